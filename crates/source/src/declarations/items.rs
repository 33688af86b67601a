//! Splits a file into its declarations, and those of its structs.
//!
//! The splitter goes by brackets alone. A full parse of code that has not been preprocessed fails on one real
//! file in eight, and host code must be told from device code in all of them.

use std::collections::HashSet;
use std::ops::Range;

use super::declarator::{Declarator, ItemKind};
use super::macros::Macros;
use crate::syntax::tokens::{Token, Tokens, after_group, extent, within};

/// Structs nested deeper than this are taken whole, so that no file can exhaust the stack.
const MAX_DEPTH: usize = 32;

/// One declaration, at namespace scope or in a struct.
#[derive(Debug)]
pub(crate) struct Item {
    pub file: usize,
    /// The bytes from the item's first token to its last.
    pub range: Range<usize>,
    /// Where the next item starts. This item's other preprocessor branches may reach that far.
    pub limit: usize,
    /// For a member, the position of its struct among the items.
    pub parent: Option<usize>,
    /// The enclosing namespaces and structs, each followed by `::`.
    pub scope: String,
    pub declarator: Declarator,
    /// The item's tokens, without those of its members, and all that macros may expand them to.
    pub mentions: HashSet<String>,
    /// The same for a function's parameters alone.
    pub parameter_mentions: HashSet<String>,
    /// The same for the tokens in front of the item's name.
    specifiers: HashSet<String>,
}

impl Item {
    pub const DEVICE_MARKS: [&str; 5] = [
        "__global__",
        "__device__",
        "__constant__",
        "__managed__",
        "__shared__",
    ];

    pub fn name(&self) -> &str {
        self.declarator.names.first().map_or("", String::as_str)
    }

    pub fn full_name(&self) -> String {
        format!("{}{}{}", self.scope, self.declarator.qualifier, self.name())
    }

    pub fn kind(&self) -> ItemKind {
        self.declarator.kind
    }

    pub fn declares(&self, name: &str) -> bool {
        self.declarator.names.iter().any(|own| own == name)
    }

    pub fn is_any(&self, specifiers: &[&str]) -> bool {
        specifiers.iter().any(|specifier| self.is(specifier))
    }

    pub fn is(&self, specifier: &str) -> bool {
        self.specifiers.contains(specifier)
    }

    pub fn is_kernel(&self) -> bool {
        self.is("__global__")
    }

    /// Whether the item is marked for the device. A library's macro for that, such as
    /// `EIGEN_DEVICE_FUNC`, is known only by its name.
    pub fn is_device(&self) -> bool {
        let is_library_mark =
            |word: &String| word.contains("_DEVICE") || word == "BRANCHSTAT_INLINE";
        self.is_any(&Self::DEVICE_MARKS) || self.specifiers.iter().any(is_library_mark)
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind(), ItemKind::Function | ItemKind::Prototype)
    }

    pub fn is_texture_reference(&self) -> bool {
        let is_template = self.is_any(&["texture", "surface"]) && self.is("<");
        is_template && self.is_variable() && self.parent.is_none() && !self.is_device()
    }

    /// Whether the item declares storage, as opposed to a type or a function.
    pub fn is_variable(&self) -> bool {
        let others = ["typedef", "using", "namespace", "friend", "static_assert"];
        self.kind() == ItemKind::Data && !self.is_any(&others)
    }
}

pub(super) struct Splitter<'a> {
    pub file: usize,
    pub tokens: &'a Tokens<'a>,
    pub macros: &'a Macros,
    pub items: &'a mut Vec<Item>,
}

impl Splitter<'_> {
    pub fn split_file(&mut self, length: usize) {
        self.split(&self.tokens.code, length, None, Vec::new());
    }

    /// Makes one item of a file that is included in the middle of the item `whole`.
    pub fn take_as_fragment(&mut self, whole: usize) {
        let (whole, range) = (&self.items[whole], extent(&self.tokens.code));
        let fragment = Item {
            file: self.file,
            limit: range.end,
            parent: None,
            scope: whole.scope.clone(),
            declarator: Declarator {
                kind: ItemKind::Fragment,
                names: vec![whole.name().to_owned()],
                ..Declarator::default()
            },
            mentions: self.expand(self.tokens.code.iter().chain(&self.tokens.alternatives)),
            parameter_mentions: HashSet::new(),
            specifiers: whole.specifiers.clone(),
            range,
        };
        self.items.push(fragment);
    }

    fn split(
        &mut self,
        mut rest: &[Token],
        end: usize,
        parent: Option<usize>,
        mut scopes: Vec<String>,
    ) {
        while let Some(first) = rest.first() {
            let length = if let Some((length, scope)) = scope_opening(rest) {
                scopes.push(scope);
                length
            } else if first.text == "}" {
                scopes.pop();
                1
            } else if matches!(first.text, "public" | "protected" | "private" | ":" | ";") {
                1
            } else {
                let (declarator, length) = Declarator::read(rest, self.macros);
                let limit = rest.get(length).map_or(end, |next| next.start);
                self.add(&rest[..length], declarator, limit, parent, &scopes);
                length
            };
            rest = &rest[length..];
        }
    }

    fn add(
        &mut self,
        own: &[Token],
        declarator: Declarator,
        limit: usize,
        parent: Option<usize>,
        scopes: &[String],
    ) {
        let members = declarator
            .members
            .clone()
            .filter(|_| scopes.len() < MAX_DEPTH);
        let members = members.unwrap_or(own.len()..own.len());
        let range = extent(own);
        let alternatives = self.tokens.alternatives.iter();
        let alternatives = alternatives.filter(|token| (range.start..limit).contains(&token.start));
        let outside = own[..members.start].iter().chain(&own[members.end..]);
        let item = Item {
            file: self.file,
            limit,
            parent,
            scope: scopes.concat(),
            mentions: self.expand(outside.chain(alternatives)),
            parameter_mentions: self.expand(within(own, &declarator.parameters).iter()),
            specifiers: self.expand(within(own, &declarator.specifiers).iter()),
            declarator,
            range,
        };
        let scopes = [scopes, &[format!("{}::", item.name())]].concat();
        self.items.push(item);
        let members = &own[members];
        self.split(
            members,
            extent(members).end,
            Some(self.items.len() - 1),
            scopes,
        );
    }

    fn expand<'t>(&self, tokens: impl Iterator<Item = &'t Token<'t>>) -> HashSet<String> {
        let tokens: Vec<_> = tokens.map(|token| token.text).collect();
        let expanded = self.macros.expand(tokens);
        expanded.into_iter().map(str::to_owned).collect()
    }
}

/// The length of a leading `namespace name {` or `extern "C" {`, and what it adds to names.
fn scope_opening(tokens: &[Token]) -> Option<(usize, String)> {
    let is_inline = tokens[0].text == "inline";
    let mut at = usize::from(is_inline);
    match (tokens.get(at)?.text, tokens.get(at + 1)?.text) {
        ("extern", "\"C\"" | "\"C++\"") if tokens.get(at + 2)?.text == "{" => {
            return Some((at + 3, String::new()));
        }
        ("namespace", _) => at += 1,
        _ => return None,
    }
    let mut scope = String::new();
    while tokens.get(at)?.text != "{" {
        match tokens[at].text {
            "=" | ";" => return None,
            _ if tokens[at].is_word() && !is_inline => scope += &format!("{}::", tokens[at].text),
            _ => {}
        }
        at = after_group(tokens, at);
    }
    Some((at + 1, scope))
}
