//! A file's tokens and directives, before preprocessing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug)]
pub struct Token<'text> {
    pub text: &'text str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        let starts_well = |c: char| c.is_alphabetic() || c == '_';
        self.text.starts_with(starts_well) && !self.text.ends_with('"')
    }

    /// 1 for an opening bracket of any sort, and -1 for a closing one.
    pub fn nesting(&self) -> isize {
        match self.text {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }
}

#[derive(Debug)]
pub struct Directive<'text> {
    pub range: Range<usize>,
    /// Such as `define`.
    pub name: &'text str,
    pub operands: Vec<Token<'text>>,
}

#[derive(Debug, Default)]
pub struct Tokens<'text> {
    /// The code of every branch of the conditionals, as far as brackets then still match.
    pub code: Vec<Token<'text>>,
    /// The code of the other branches, as in `#if A` `f(int a) {` `#else` `f() {` `#endif`.
    pub alternatives: Vec<Token<'text>>,
    pub directives: Vec<Directive<'text>>,
}

/// An `#if` whose `#endif` is yet to come.
struct OpenIf {
    /// Where the present branch starts in the code.
    start: usize,
    is_never_taken: bool,
    follows_unbalanced: bool,
}

impl<'text> Tokens<'text> {
    pub fn of(text: &'text str) -> Self {
        let (mut tokens, mut open) = (Self::default(), Vec::new());
        let mut all = lex(text);
        let mut starts_line = true;
        while let Some(token) = all.next() {
            if token.text == "#" && starts_line {
                let mut line = all.by_ref().take_while(|token| token.text != "\n");
                let name = line.next().unwrap_or(token);
                let operands: Vec<_> = line.collect();
                let directive = Directive {
                    range: token.start..operands.last().unwrap_or(&name).end(),
                    name: name.text,
                    operands,
                };
                tokens.follow(&directive, &mut open);
                tokens.directives.push(directive);
                continue;
            }
            starts_line = token.text == "\n";
            if !starts_line {
                tokens.code.push(token);
            }
        }
        tokens
    }

    pub fn directives_named(&self, name: &str) -> impl Iterator<Item = &Directive<'text>> {
        self.directives.iter().filter(move |it| it.name == name)
    }

    /// The tokens of every branch that start within these bytes.
    pub fn all_within(&self, bytes: Range<usize>) -> impl Iterator<Item = &Token<'text>> {
        let code = within(&self.code, &bytes);
        let alternatives = self.alternatives.iter();
        code.iter()
            .chain(alternatives.filter(move |it| bytes.contains(&it.start)))
    }

    fn follow(&mut self, directive: &Directive, open: &mut Vec<OpenIf>) {
        let mut follows_unbalanced = false;
        if directive.name.starts_with("el") || directive.name == "endif" {
            let Some(ended) = open.pop() else { return };
            if ended.is_never_taken {
                self.code.truncate(ended.start);
            } else if ended.follows_unbalanced {
                self.alternatives.extend(self.code.drain(ended.start..));
            }
            follows_unbalanced =
                ended.follows_unbalanced || !is_balanced(&self.code[ended.start..]);
        }
        if directive.name.starts_with("if") || directive.name.starts_with("el") {
            open.push(OpenIf {
                start: self.code.len(),
                is_never_taken: matches!(directive.operands[..], [Token { text: "0", .. }]),
                follows_unbalanced,
            });
        }
    }
}

/// The tokens and the line ends of a text, without its comments.
pub fn lex(text: &str) -> impl Iterator<Item = Token<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"//(?:\\\r?\n|[^\n])*|/\*(?s:.*?)(?:\*/|\z)|\\\r?\n",
            r#"R"[^\s(]*\(|"(?:\\(?s:.)|\\\r\n|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'"#,
            r"\.?[0-9](?:[eEpP][+-]|'?[0-9A-Za-z_.])*|[0-9A-Za-z_$[^\x00-\x7f]]+",
            r"<<<|::|->|##|\+\+|--|&&|\|\||[-+*/%&|^=!<>]=|\n|[!-~]",
        ];
        Regex::new(&patterns.join("|")).expect("a valid pattern")
    });
    let mut position = 0;
    let all = std::iter::from_fn(move || {
        let found = TOKEN.find_at(text, position)?;
        position = found.end();
        if let Some(opening) = found.as_str().strip_prefix("R\"") {
            let closing = format!("){}\"", opening.trim_end_matches('('));
            let rest = text[position..].find(&closing);
            position = rest.map_or(text.len(), |rest| position + rest + closing.len());
        }
        Some(Token {
            text: &text[found.start()..position],
            start: found.start(),
        })
    });
    all.filter(|token| !["//", "/*", "\\"].iter().any(|s| token.text.starts_with(s)))
}

pub fn is_balanced(tokens: &[Token]) -> bool {
    let mut depth = 0;
    let never_below = tokens.iter().all(|token| {
        depth += token.nesting();
        depth >= 0
    });
    never_below && depth == 0
}

/// The position after the bracket that closes the one at `opening`, or else the end.
pub fn after_group(tokens: &[Token], opening: usize) -> usize {
    let mut depth = 0;
    let closing = tokens[opening..].iter().position(|token| {
        depth += token.nesting();
        depth <= 0
    });
    closing.map_or(tokens.len(), |closing| opening + closing + 1)
}

/// The tokens that no bracket encloses. Each group shows as its opening bracket.
pub fn outermost<'a, 'text>(
    tokens: &'a [Token<'text>],
) -> impl Iterator<Item = (usize, &'a Token<'text>)> {
    let first = (!tokens.is_empty()).then_some(0);
    let next = |&at: &usize| Some(after_group(tokens, at)).filter(|&next| next < tokens.len());
    std::iter::successors(first, next).map(|at| (at, &tokens[at]))
}

/// The arguments in a parenthesised list, given with its parentheses.
pub fn arguments<'a, 'text>(list: &'a [Token<'text>]) -> impl Iterator<Item = &'a [Token<'text>]> {
    let inner = list.get(1..list.len().saturating_sub(1)).unwrap_or(&[]);
    let commas = outermost(inner).filter(|(_, token)| token.text == ",");
    let ends = commas.map(|(at, _)| at).chain([inner.len()]);
    ends.scan(0, |start, end| {
        Some(&inner[std::mem::replace(start, end + 1)..end])
    })
}

/// The bytes from the first of these tokens to the last.
pub fn extent(tokens: &[Token]) -> Range<usize> {
    tokens.first().map_or(0, |first| first.start)..tokens.last().map_or(0, Token::end)
}

/// The tokens that start within these bytes.
pub fn within<'a, 'text>(tokens: &'a [Token<'text>], bytes: &Range<usize>) -> &'a [Token<'text>] {
    let position = |byte| tokens.partition_point(|token| token.start < byte);
    &tokens[position(bytes.start)..position(bytes.end.max(bytes.start))]
}

/// The tokens on one line, with a space wherever the source has a gap.
pub fn spelled(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && tokens[at - 1].end() < token.start {
            text.push(' ');
        }
        text += token.text;
    }
    text
}

/// The value of an integer literal.
pub fn integer(literal: &str) -> Option<u64> {
    let digits = literal.to_lowercase().replace('\'', "");
    let digits = digits.trim_end_matches(['u', 'l']);
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16).ok(),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// Finds the line of a byte.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    /// Lines count from 1.
    pub fn at(&self, byte: usize) -> u32 {
        self.0.partition_point(|&end| end < byte) as u32 + 1
    }
}
