//! The preprocessor's output as tokens, in which no macro hides anything.

use std::fmt::Write;
use std::sync::LazyLock;

use branchstat_source::lex;
use regex::Regex;

/// The line of a main file at which the back end's own headers end and the user's code begins.
pub(super) const BEGINNING: &str = "#pragma branchstat user_code\n";

/// The compiler tells no columns apart beyond 4,096, so a longer line is continued in pieces.
const MAX_COLUMNS: usize = 3000;
/// A piece has its line's number, plus this for each piece before it. See `cpu/undefined.h`.
pub(super) const PIECE: u32 = 1 << 24;
const MAX_LINE: u32 = i32::MAX as u32;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct SourcePosition<'text> {
    /// In quotes, as the preprocessor spells it.
    pub file: &'text str,
    pub line: u32,
    pub is_system: bool,
}

/// A token, or a whole `#pragma`.
pub(super) struct Token<'text> {
    pub text: &'text str,
    pub position: SourcePosition<'text>,
}

pub(super) struct Preprocessed<'text> {
    headers: &'text str,
    pub tokens: Vec<Token<'text>>,
}

impl<'text> Preprocessed<'text> {
    pub fn of(text: &'text str) -> Self {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^# (\d+) (".*")( [12])?( 3)?"#).expect("a valid pattern")
        });
        let (headers, code) = text.split_once(BEGINNING).unwrap_or((text, ""));
        let mut position = SourcePosition {
            file: "\"\"",
            line: 1,
            is_system: false,
        };
        let mut tokens: Vec<Token> = Vec::new();
        let (mut lexed, mut last) = (lex(code), 0..0);
        while let Some(token) = lexed.next() {
            let mut range = token.start..token.end();
            if token.text == "\n" {
                position.line += 1;
                continue;
            }
            if token.text == "#" {
                let line_end = lexed.find(|token| token.text == "\n");
                range.end = line_end.map_or(code.len(), |end| end.start);
                if let Some(marker) = MARKER.captures(&code[range.clone()]) {
                    position.line = marker[1].parse().unwrap_or(1);
                    position.file = marker.get(2).map_or(position.file, |file| file.as_str());
                    // Otherwise the flag is for a system's macro that the same file uses.
                    if marker.get(3).is_some() {
                        position.is_system = marker.get(4).is_some();
                    }
                    continue;
                }
            } else if last.end == range.start && are_one_token(&code[last.clone()], token.text) {
                range.start = last.start;
                tokens.pop();
            }
            let text = &code[range.clone()];
            tokens.push(Token { text, position });
            position.line +=
                (token.text.matches('\n').count() + usize::from(token.text == "#")) as u32;
            last = range;
        }
        Self { headers, tokens }
    }

    /// The whole text again, with each token spelt and positioned as `edit` says.
    pub fn text<Spelling: AsRef<str>>(
        &self,
        mut edit: impl FnMut(usize, &Token<'text>) -> (Spelling, SourcePosition<'text>),
    ) -> String {
        let mut text = self.headers.to_owned();
        let (mut previous, mut line, mut line_start) = (None::<SourcePosition>, 0, 0);
        for (index, token) in self.tokens.iter().enumerate() {
            let (spelling, position) = edit(index, token);
            let is_pragma = token.text.starts_with('#');
            let is_same_line = previous == Some(position) && !is_pragma;
            if is_same_line && (text.len() - line_start < MAX_COLUMNS || line > MAX_LINE - PIECE) {
                text.push(' ');
            } else {
                let follows = previous.is_some_and(|previous| {
                    (previous.file, line + 1) == (position.file, position.line)
                });
                line = if is_same_line {
                    line + PIECE
                } else {
                    position.line
                };
                text.push('\n');
                if !follows {
                    let flag = if position.is_system { " 3" } else { "" };
                    _ = writeln!(text, "# {line} {}{flag}", position.file);
                }
                line_start = text.len();
            }
            text += spelling.as_ref();
            previous = Some(position).filter(|_| !is_pragma && !token.text.contains('\n'));
        }
        text + "\n"
    }
}

/// The bracket that matches this one. Any other token is its own partner.
pub(super) fn partner(tokens: &[Token], index: usize) -> usize {
    let nesting = |at: usize| match tokens.get(at).map(|token| token.text) {
        Some("(" | "[" | "{") => 1,
        Some(")" | "]" | "}") => -1,
        _ => 0,
    };
    let mut depth = 0;
    let closes = |&at: &usize| {
        depth += nesting(at);
        depth == 0
    };
    let partner = match nesting(index) {
        -1 => (0..=index).rev().find(closes),
        _ => (index..tokens.len()).find(closes),
    };
    partner.unwrap_or(index)
}

/// The lexer serves a parser of brackets, and splits some of C++'s tokens.
fn are_one_token(first: &str, second: &str) -> bool {
    let is_quote = |c: char| c == '"' || c == '\'';
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    matches!(
        (first, second),
        ("<", "<" | "<=") | (">", ">" | ">=") | ("." | "..", ".") | ("." | "->", "*")
    ) || (first.ends_with(is_letter) && second.starts_with(is_quote))
        || (first.ends_with(is_quote) && second.starts_with(is_letter))
}

#[test]
fn tokens_keep_their_spelling_and_their_lines() {
    let code = "# 5 \"a.cu\" 1\nx <<= L'a' >> f(y...);\n#pragma unroll\nR\"(\n# 1 \"b\")\" z\n";
    let text = format!("int a;\n{BEGINNING}{code}");
    let again = Preprocessed::of(&text).text(|_, token| (token.text, token.position));
    let expected = "int a;\n\n# 5 \"a.cu\"\nx <<= L'a' >> f ( y ... ) ;\n#pragma unroll\n\
        # 7 \"a.cu\"\nR\"(\n# 1 \"b\")\"\n# 8 \"a.cu\"\nz\n";
    assert_eq!(again, expected);
}
