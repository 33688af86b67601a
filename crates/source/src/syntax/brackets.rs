//! Finds the bracket that has no partner.

use super::tokens::Token;

/// The first bracket that cannot be paired, and a pair of braces that may be the real cause.
pub struct Unmatched<'text> {
    pub bracket: Token<'text>,
    /// Braces that pair up but are indented differently, as those do that follow a lost one.
    pub misaligned: Option<[Token<'text>; 2]>,
}

impl<'text> Unmatched<'text> {
    /// `code` holds tokens of `text`.
    pub fn among(code: &[Token<'text>], text: &str) -> Option<Self> {
        let (mut open, mut misaligned) = (Vec::<Token>::new(), Vec::new());
        let mut stray = None;
        for &token in code {
            if token.nesting() > 0 {
                open.push(token);
            } else if token.nesting() < 0 {
                let is_partner = |it: &Token| partner(it.text) == token.text;
                match open.pop_if(|it| is_partner(it)) {
                    Some(opening) if is_misaligned(opening, token, text) => {
                        misaligned.push([opening, token]);
                    }
                    Some(_) => {}
                    None => {
                        // If it closes an outer bracket, the innermost was left open.
                        stray = (!open.iter().any(is_partner)).then_some(token);
                        break;
                    }
                }
            }
        }
        let bracket = stray.or(open.pop())?;
        let is_related = |[opening, closing]: &[Token; 2]| match bracket.text {
            "{" => opening.start > bracket.start,
            // The brace that closed early is the last, and is indented more than its partner.
            "}" => indentation(*closing, text) > indentation(*opening, text),
            _ => false,
        };
        misaligned.retain(is_related);
        let misaligned = match stray {
            Some(_) => misaligned.last(),
            None => misaligned.first(),
        };
        Some(Self {
            bracket,
            misaligned: misaligned.copied(),
        })
    }
}

fn partner(opening: &str) -> &'static str {
    match opening {
        "(" => ")",
        "[" => "]",
        _ => "}",
    }
}

fn is_misaligned(opening: Token, closing: Token, text: &str) -> bool {
    // A brace at the end of a continued line, such as a long list of parameters, is no guide.
    let before = line_before(opening, text);
    let is_continued = before.matches(')').count() > before.matches('(').count();
    opening.text == "{"
        && !is_continued
        && line_before(closing, text).trim().is_empty()
        && indentation(opening, text) != indentation(closing, text)
}

fn indentation(token: Token, text: &str) -> usize {
    let before = line_before(token, text);
    before.len() - before.trim_start().len()
}

fn line_before<'text>(token: Token, text: &'text str) -> &'text str {
    text[..token.start].rsplit('\n').next().unwrap_or_default()
}
