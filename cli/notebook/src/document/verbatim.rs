//! Carries through a `Value` the JSON that it cannot hold as written: numbers beyond a double,
//! Python's `NaN`, strings with half of a surrogate pair, and very deep nests.

use std::sync::LazyLock;

use branchstat_base::files::content_hash;
use regex::{Captures, Regex};
use serde_json::Value;

/// serde_json reads no deeper than 128.
const MAX_DEPTH: usize = 100;

/// The pieces of a text that were replaced by strings. Each string is the mark and a position.
pub struct Verbatim {
    mark: String,
    pieces: Vec<String>,
}

impl Verbatim {
    pub fn parse(text: &str) -> serde_json::Result<(Value, Self)> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let number = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|-?Infinity|NaN";
            Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|[\[\]{{}}]|{number}"#)).expect("a pattern")
        });
        // No text holds its own hash.
        let mark = content_hash(text.as_bytes());
        let (mut plain, mut pieces) = (String::new(), Vec::new());
        let (mut copied, mut depth, mut start) = (0, 0_usize, 0);
        for token in TOKEN.find_iter(text) {
            if depth <= MAX_DEPTH {
                start = token.start();
            }
            let is_piece = match token.as_str() {
                "[" | "{" => {
                    depth += 1;
                    false
                }
                "]" | "}" => {
                    depth = depth.saturating_sub(1);
                    depth == MAX_DEPTH
                }
                scalar => depth <= MAX_DEPTH && !survives(scalar),
            };
            if is_piece {
                plain += &format!("{}\"{mark}{}\"", &text[copied..start], pieces.len());
                pieces.push(text[start..token.end()].to_owned());
                copied = token.end();
            }
        }
        let json = serde_json::from_str(&(plain + &text[copied..]))?;
        Ok((json, Self { mark, pieces }))
    }

    /// JSON text with its pieces back in place.
    pub fn restore(&self, json: &str) -> String {
        let stand_in = Regex::new(&format!(r#""({}[0-9]+)""#, self.mark)).expect("a pattern");
        let piece = |found: &Captures| self.piece(&found[1]).unwrap_or(&found[0]).to_owned();
        stand_in.replace_all(json, piece).into_owned()
    }

    /// The text of a value that was a string, with U+FFFD for each lone surrogate.
    pub fn text(&self, value: &Value) -> Option<String> {
        let text = value.as_str()?;
        self.piece(text).map_or(Some(text.to_owned()), lossy)
    }

    fn piece(&self, stand_in: &str) -> Option<&str> {
        let position: usize = stand_in.strip_prefix(&self.mark)?.parse().ok()?;
        self.pieces.get(position).map(String::as_str)
    }
}

/// Whether a `Value` gives this string or number back. A malformed string is left to be refused.
fn survives(token: &str) -> bool {
    let value = || serde_json::from_str::<Value>(token);
    match token.starts_with('"') {
        true => !token.contains("\\u") || value().is_ok() || lossy(token).is_none(),
        false => value().is_ok_and(|number| format!("{number}") == token),
    }
}

fn lossy(string: &str) -> Option<String> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)";
        Regex::new(&format!(r"{pair}|(\\u(?i:d[89a-f][0-9a-f]{{2}}))|\\.")).expect("a pattern")
    });
    let replacement = |found: &Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned();
    serde_json::from_str(&ESCAPE.replace_all(string, replacement)).ok()
}
