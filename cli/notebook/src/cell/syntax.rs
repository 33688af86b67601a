//! A cell's syntax tree, by rust-analyzer's parser, which gives one for unfinished code too.

use std::ops::Range;

use ra_ap_syntax::{
    AstNode, Edition, SourceFile, SyntaxKind, SyntaxNode, SyntaxToken, T, TextRange, ast,
};

/// Statements parse only inside a function.
const OPENING: &str = "fn cell() {";

pub struct Syntax<'a> {
    pub source: &'a str,
    pub commands: Vec<Range<usize>>,
    root: SyntaxNode,
}

impl<'a> Syntax<'a> {
    pub fn parse(source: &'a str) -> Self {
        let is_preamble = |line: &Range<usize>| {
            let text = source[line.clone()].trim_start();
            text.is_empty() || text.starts_with("//") || is_command(text) || is_shell(text)
        };
        let is_shell_line = |line: &Range<usize>| is_shell(&source[line.clone()]);
        let is_command_line = |line: &Range<usize>| is_command(source[line.clone()].trim_start());
        let preamble = lines(source).take_while(is_preamble);
        let first = preamble.filter(|line| is_command_line(line) || is_shell_line(line));
        let mut syntax = Self::without(source, first.collect());
        // A later command is one that stands outside brackets, strings and comments.
        loop {
            let is_outside = |line: &Range<usize>| {
                let mut tokens = syntax.tokens();
                tokens.any(|(token, at)| token.kind() == T![:] && at.start == line.start)
                    && syntax.open_brackets(line.start) == Ok(Vec::new())
            };
            let Some(later) = lines(source).filter(is_command_line).find(is_outside) else {
                return syntax;
            };
            syntax.commands.push(later);
            syntax = Self::without(source, syntax.commands);
        }
    }

    fn without(source: &'a str, commands: Vec<Range<usize>>) -> Self {
        let code = blanked(source, &commands);
        let file = SourceFile::parse(&format!("{OPENING}{code}\n}}"), Edition::Edition2024);
        Self {
            source,
            commands,
            root: file.syntax_node(),
        }
    }

    /// The source, with spaces in place of the commands.
    pub fn code(&self) -> String {
        blanked(self.source, &self.commands)
    }

    /// The statements and items outside any brackets.
    pub fn top_level(&self) -> impl Iterator<Item = SyntaxNode> + use<> {
        let body = self.root.descendants().find_map(ast::StmtList::cast);
        body.into_iter().flat_map(|body| body.syntax().children())
    }

    /// Where a range of the tree lies in the source.
    pub fn range(&self, range: TextRange) -> Range<usize> {
        let place = |offset| usize::from(offset).saturating_sub(OPENING.len());
        let [start, end] = [range.start(), range.end()].map(|it| place(it).min(self.source.len()));
        start..end
    }

    /// Where an item lies. The parser gives it the comments above it, even those above a command.
    pub fn range_of_item(&self, item: &SyntaxNode) -> Range<usize> {
        let whole = self.range(item.text_range());
        let mut starts = self.tokens().map(|(_, at)| at.start);
        let code = starts.find(|&start| start >= whole.start).unwrap_or(0);
        let commands = self.commands.iter().filter(|it| it.end <= code);
        commands.map(|it| it.end).fold(whole.start, usize::max)..whole.end
    }

    /// The source's tokens, less spaces and comments.
    pub fn tokens(&self) -> impl Iterator<Item = (SyntaxToken, Range<usize>)> {
        let all = self.root.descendants_with_tokens();
        let code = all.filter_map(|it| it.into_token().filter(|it| !it.kind().is_trivia()));
        let placed = code.map(|token| (token.clone(), self.range(token.text_range())));
        placed.filter(|(_, range)| !range.is_empty())
    }

    /// The end of the last token before `next`, or of the last of all.
    pub fn code_end_before(&self, next: Option<&SyntaxNode>) -> usize {
        let last = match next {
            Some(next) => next.first_token(),
            None => self.root.last_token(),
        };
        let earlier = std::iter::successors(last, SyntaxToken::prev_token).skip(1);
        let mut code = earlier.filter(|token| !token.kind().is_trivia());
        code.next().map_or(0, |it| self.range(it.text_range()).end)
    }

    /// The places of the brackets that are open at `offset`. The error is the place of one that has
    /// no partner before that.
    pub fn open_brackets(&self, offset: usize) -> Result<Vec<usize>, usize> {
        let mut open: Vec<usize> = Vec::new();
        for (token, range) in self.tokens().take_while(|(_, at)| at.start < offset) {
            match token.kind() {
                T!['('] | T!['['] | T!['{'] => open.push(range.start),
                T![')'] | T![']'] | T!['}'] => match open.pop() {
                    Some(start) if self.closer(start) == token.text() => {}
                    Some(start) => return Err(start),
                    None => return Err(range.start),
                },
                _ => {}
            }
        }
        Ok(open)
    }

    /// The bracket that closes the one at `offset`.
    pub fn closer(&self, offset: usize) -> &'static str {
        match self.source.as_bytes()[offset] {
            b'(' => ")",
            b'[' => "]",
            _ => "}",
        }
    }

    /// The place of a bracket, quote or comment that would swallow the code around the cell.
    pub fn unmatched(&self) -> Option<usize> {
        let last = self.root.last_token()?;
        if last.kind() != SyntaxKind::R_CURLY {
            return Some(self.range(last.text_range()).start);
        }
        let open = self.open_brackets(self.source.len());
        open.map_or_else(Some, |open| open.last().copied())
    }
}

fn blanked(source: &str, parts: &[Range<usize>]) -> String {
    let mut code = source.to_owned();
    for part in parts {
        code.replace_range(part.clone(), &" ".repeat(part.len()));
    }
    code
}

fn is_command(line: &str) -> bool {
    (line.strip_prefix(':')).is_some_and(|name| name.starts_with(|c: char| c.is_ascii_lowercase()))
}

fn is_shell(line: &str) -> bool {
    line.starts_with('!')
}

/// Each line, without its end.
fn lines(source: &str) -> impl Iterator<Item = Range<usize>> {
    source.split_inclusive('\n').scan(0, |next, line| {
        let start = std::mem::replace(next, *next + line.len());
        Some(start..start + line.trim_end().len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unmatched_bracket_or_quote_is_found() {
        for (source, expected) in [
            ("f(\")\", '{') // (", None),
            ("if a {\n f(1;\n}", Some(9)),
            ("a; }", Some(3)),
            ("for a in b { c", Some(11)),
            ("let a = \"b;", Some(8)),
            ("a /* b", Some(2)),
        ] {
            assert_eq!(Syntax::parse(source).unmatched(), expected, "{source}");
        }
    }
}
