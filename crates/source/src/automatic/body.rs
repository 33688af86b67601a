//! The syntax tree of one function. Each is parsed alone, so that errors elsewhere do not affect it.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use crate::declarations::declarator::ItemKind;
use crate::declarations::items::Item;
use crate::declarations::macros::Macros;
use crate::syntax::tokens::{
    Token, Tokens, after_group, arguments, extent, is_balanced, spelled, within,
};
use crate::syntax::{self, descendants};

pub(super) struct Body<'a> {
    pub function: &'a Item,
    /// The function's tokens from its parameters on.
    pub code: &'a [Token<'a>],
    pub file: &'a Tokens<'a>,
    /// Those tokens, spaced as in the file, after an opening that makes them a function.
    text: String,
    opening: usize,
    start: usize,
    tree: Tree,
}

impl<'a> Body<'a> {
    pub fn parse(function: &'a Item, file: &'a Tokens<'a>) -> Self {
        let parameters = &function.declarator.parameters;
        let has_initialisers = within(&file.code, &(parameters.end..function.range.end))
            .first()
            .is_some_and(|token| token.text == ":");
        let (opening, start, closing) = match function.kind() {
            ItemKind::Fragment => ("void f() {", function.range.start, "}"),
            _ if has_initialisers => ("f", parameters.start, ""),
            _ => ("void f", parameters.start, ""),
        };
        let code = within(&file.code, &(start..function.range.end));
        let mut text = opening.to_owned();
        for token in code {
            let gap = opening.len() + token.start - start - text.len();
            text.extend(std::iter::repeat_n(' ', gap));
            text += token.text;
        }
        text += closing;
        Self {
            function,
            code,
            file,
            tree: syntax::parse(&text),
            text,
            opening: opening.len(),
            start,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        descendants(self.root())
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    /// The text that the tree's byte offsets refer to.
    pub fn parsed(&self) -> &str {
        &self.text
    }

    pub fn text(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    /// A field's text, or nothing.
    pub fn field(&self, node: Node, name: &str) -> &str {
        node.child_by_field_name(name)
            .map_or("", |field| self.text(field))
    }

    /// Where a node is in the file.
    pub fn range(&self, node: Node) -> Range<usize> {
        let in_file = |byte: usize| self.start + byte.saturating_sub(self.opening);
        in_file(node.start_byte())..in_file(node.end_byte())
    }

    pub fn tokens(&self, range: &Range<usize>) -> &'a [Token<'a>] {
        within(self.code, range)
    }

    pub fn spelled(&self, node: Node) -> String {
        spelled(self.tokens(&self.range(node)))
    }

    pub fn token_before(&self, byte: usize) -> &str {
        self.tokens(&(0..byte))
            .last()
            .map_or("", |token| token.text)
    }

    /// The bytes of each argument that a macro may turn into a string, which would show a probe.
    pub fn stringified_arguments(&self, macros: &Macros) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        for (at, pair) in self.code.windows(2).enumerate() {
            if pair[1].text == "(" && macros.has(pair[0].text) {
                let list = &self.code[at + 1..after_group(self.code, at + 1)];
                let all = arguments(list).enumerate();
                let quoted = all.filter(|&(number, _)| macros.may_stringify(pair[0].text, number));
                ranges.extend(quoted.map(|(_, argument)| extent(argument)));
            }
        }
        ranges
    }

    /// Whether these bytes can be a macro's argument: they have matching brackets and no directive.
    pub fn can_wrap(&self, range: &Range<usize>) -> bool {
        let mut directives = self.file.directives.iter();
        is_balanced(self.tokens(range)) && !directives.any(|d| range.contains(&d.range.start))
    }
}
