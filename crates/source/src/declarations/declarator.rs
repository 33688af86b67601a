//! Reads one declaration off the front of some tokens: where it ends, and what it declares.

use std::ops::Range;

use super::macros::Macros;
use crate::syntax::tokens::{Token, after_group, extent, outermost};

/// Words whose parentheses are not a function's parameters.
const ATTRIBUTES: [&str; 11] = [
    "__align__",
    "__attribute__",
    "__builtin_align__",
    "__cluster_dims__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
    "__typeof__",
    "_Pragma",
    "alignas",
    "decltype",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ItemKind {
    /// Variables, an alias, or anything else that ends at a semicolon.
    #[default]
    Data,
    Function,
    Prototype,
    /// A struct, class or union.
    Record,
    Enum,
    /// A macro that stands for whole declarations.
    Expansion,
    /// A file that is included within another declaration.
    Fragment,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Declarator {
    pub kind: ItemKind,
    /// The names that are declared. An operator is called `operator`.
    pub names: Vec<String>,
    /// The `Type::` in front of a member that is defined outside its struct.
    pub qualifier: String,
    pub template_parameters: Option<Vec<String>>,
    /// The bytes up to the first name.
    pub specifiers: Range<usize>,
    /// The bytes of a function's parameters, with their parentheses.
    pub parameters: Range<usize>,
    /// The positions of the tokens between a record's braces.
    pub members: Option<Range<usize>>,
}

impl Declarator {
    /// Reads the first declaration, and gives the number of its tokens too, which is at least one.
    pub fn read(tokens: &[Token], macros: &Macros) -> (Self, usize) {
        let mut cursor = Cursor {
            tokens,
            macros,
            at: 0,
            candidate: None,
            keyword: None,
            found: Self::default(),
        };
        match macros.any(tokens[0].text, |m| m.is_complete) {
            true => cursor.expansion(),
            false => cursor.declaration(),
        }
        (cursor.found, cursor.at.clamp(1, tokens.len()))
    }
}

struct Cursor<'a> {
    tokens: &'a [Token<'a>],
    macros: &'a Macros,
    at: usize,
    /// The position of the latest word, which is the name if a declarator ends here.
    candidate: Option<usize>,
    /// The `struct` or the like whose braces may come.
    keyword: Option<ItemKind>,
    found: Declarator,
}

impl<'a> Cursor<'a> {
    fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    /// Moves past a token, or a whole group in brackets, and gives it.
    fn advance(&mut self) -> &'a [Token<'a>] {
        let start = self.at.min(self.tokens.len());
        self.at = after_group(self.tokens, start);
        &self.tokens[start..self.at]
    }

    fn skip_until(&mut self, ends: &[&str]) {
        while !matches!(self.text(self.at), "" | "}") && !ends.contains(&self.text(self.at)) {
            self.advance();
        }
    }

    fn expansion(&mut self) {
        self.advance();
        if self.text(1) == "(" {
            self.advance();
        }
        let own = &self.tokens[..self.at];
        // The macro may declare anything that it is given, or that it spells out.
        let words = self.macros.expand(own.iter().map(|token| token.text));
        self.found.names = words.into_iter().map(str::to_owned).collect();
        self.found.kind = ItemKind::Expansion;
        self.found.specifiers = extent(own);
    }

    fn declaration(&mut self) {
        loop {
            match self.text(self.at) {
                "" | "}" => return self.name(),
                ";" => {
                    self.name();
                    self.at += 1;
                    return;
                }
                "template" if self.text(self.at + 1) == "<" => self.template_header(),
                "<" => self.skip_angles(),
                "enum" => self.tag(ItemKind::Enum),
                "struct" | "class" | "union" => self.tag(ItemKind::Record),
                "operator" => {
                    self.candidate = Some(self.at);
                    self.at += 2;
                    self.at += usize::from(matches!(self.text(self.at), ")" | "]"));
                    self.skip_until(&["(", ";"]);
                }
                "(" if matches!(self.text(self.at + 1), "*" | "&") => self.function_pointer(),
                "(" if self.is_parameter_list() => return self.function(),
                "{" if self.keyword.is_some() => self.members(),
                ":" if self.keyword.is_some() => self.skip_until(&["{", ";"]),
                "[" if self.text(self.at + 1) == "[" => _ = self.advance(),
                "," | "[" | "{" | "(" => {
                    self.name();
                    self.advance();
                }
                "=" | ":" => {
                    self.name();
                    self.skip_until(&[",", ";"]);
                }
                _ if self.is_attribute() => self.at = after_group(self.tokens, self.at + 1),
                word => {
                    if self.tokens[self.at].is_word() && word != "final" {
                        self.candidate = Some(self.at);
                    }
                    self.at += 1;
                }
            }
        }
    }

    /// Takes the latest word as a name.
    fn name(&mut self) {
        let Some(at) = self.candidate.take() else {
            return;
        };
        if self.found.names.is_empty() {
            self.found.specifiers = extent(&self.tokens[..=at]);
            let mut first = at;
            while first >= 2 && self.text(first - 1) == "::" && self.tokens[first - 2].is_word() {
                first -= 2;
            }
            self.found.qualifier = self.tokens[first..at].iter().map(|t| t.text).collect();
        }
        self.found.names.push(self.text(at).to_owned());
        self.keyword = None;
    }

    fn is_attribute(&self) -> bool {
        let word = self.text(self.at);
        // A macro may also stand for a function's name and parameters.
        let is_macro = || {
            let next = self.text(after_group(self.tokens, self.at + 1));
            self.macros.any(word, |m| m.takes_arguments)
                && (self.keyword.is_some() || !matches!(next, "{" | ";" | "("))
        };
        self.text(self.at + 1) == "(" && (ATTRIBUTES.contains(&word) || is_macro())
    }

    /// Whether parameters open here, as opposed to the `(3)` of
    /// `const int n(3)`, or the parentheses of a function's type.
    fn is_parameter_list(&self) -> bool {
        let first = self.text(self.at + 1);
        !first.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '"')
            && self.found.names.is_empty()
            && !matches!(self.text(0), "typedef" | "static_assert")
    }

    fn tag(&mut self, kind: ItemKind) {
        self.keyword.get_or_insert(kind);
        (self.candidate, self.at) = (None, self.at + 1);
    }

    fn skip_angles(&mut self) {
        let mut depth = 0;
        while !matches!(self.text(self.at), "" | ";" | "{" | "}") {
            depth += match self.advance()[0].text {
                "<" => 1,
                ">" | ">=" => -1,
                _ => 0,
            };
            if depth == 0 {
                return;
            }
        }
    }

    fn template_header(&mut self) {
        self.at += 1;
        let start = self.at;
        self.skip_angles();
        let pairs = self.tokens[start..self.at].windows(2);
        let names = pairs.filter(|p| p[0].is_word() && matches!(p[1].text, "," | ">" | "="));
        let parameters = self.found.template_parameters.get_or_insert_default();
        parameters.extend(names.map(|pair| pair[0].text.to_owned()));
    }

    fn function_pointer(&mut self) {
        let start = self.at;
        let inner = outermost(&self.advance()[1..]);
        let word = inner.filter(|(_, token)| token.is_word()).last();
        self.candidate = word.map(|(at, _)| start + 1 + at);
        self.name();
    }

    fn members(&mut self) {
        let (kind, start) = (self.keyword.take().unwrap_or_default(), self.at);
        self.found.specifiers = extent(&self.tokens[..=start]);
        self.name();
        self.found.kind = kind;
        let group = self.advance();
        let inner = group.get(1..group.len() - 1).unwrap_or_default();
        if kind == ItemKind::Record {
            self.found.members = Some(start + 1..start + 1 + inner.len());
            return;
        }
        let firsts = outermost(inner).filter(|&(at, _)| matches!(group[at].text, "{" | ","));
        self.found
            .names
            .extend(firsts.map(|(_, name)| name.text.to_owned()));
    }

    fn function(&mut self) {
        self.name();
        self.found.kind = ItemKind::Prototype;
        self.found.parameters = extent(self.advance());
        let mut has_initialisers = false;
        loop {
            let before = self.tokens[self.at - 1];
            match self.text(self.at) {
                "" | "}" => return,
                ";" => return self.at += 1,
                ":" => has_initialisers = true,
                "{" if has_initialisers && (before.is_word() || before.text == ">") => {}
                "{" => {
                    self.found.kind = ItemKind::Function;
                    self.advance();
                    return;
                }
                _ => {}
            }
            self.advance();
        }
    }
}
