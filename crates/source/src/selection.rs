//! Which of a program's declarations its kernels lead to, going by names.

use std::collections::HashSet;

use crate::declarations::Probe;
use crate::declarator::Shape;
use crate::items::Item;
use crate::known_headers::is_device_namespace;
use crate::syntax::words;
use crate::{DeclarationIndex, TranslationUnit};

pub(crate) struct Selection<'a> {
    declarations: &'a DeclarationIndex,
    is_partial: bool,
    /// The words of what is kept.
    pub mentions: HashSet<&'a str>,
    is_kept: Vec<bool>,
}

impl<'a> Selection<'a> {
    /// `kernels` are those to be launched, whose template arguments may name more of the program.
    pub fn of(
        unit: &'a TranslationUnit,
        declarations: &'a DeclarationIndex,
        kernels: &'a [String],
    ) -> Self {
        let asked_for = kernels
            .iter()
            .chain(&unit.variables)
            .flat_map(|name| words(name));
        let mut selection = Self {
            declarations,
            is_partial: unit.is_partial,
            mentions: declarations.macros.expand(asked_for),
            is_kept: vec![false; declarations.items.len()],
        };
        while selection.grow() {}
        selection
    }

    pub fn kept(&self) -> impl Iterator<Item = &'a Item> {
        let items = self.declarations.items.iter().zip(&self.is_kept);
        items.filter_map(|(item, &is_kept)| is_kept.then_some(item))
    }

    /// Without the members of structs that are themselves dropped.
    pub fn dropped(&self) -> impl Iterator<Item = &'a Item> {
        let is_outermost = |item: &Item| item.parent.is_none_or(|parent| self.is_kept[parent]);
        let items = self.declarations.items.iter().zip(&self.is_kept);
        items.filter_map(move |(item, &is_kept)| (!is_kept && is_outermost(item)).then_some(item))
    }

    /// Keeps what is needed by what has been kept so far, and tells whether that was anything.
    fn grow(&mut self) -> bool {
        let mut has_grown = false;
        // Backwards, since things are declared before they are used.
        for (number, item) in self.declarations.items.iter().enumerate().rev() {
            if !self.is_kept[number] && self.needs(item) {
                self.mentions
                    .extend(item.mentions.iter().map(String::as_str));
                (self.is_kept[number], has_grown) = (true, true);
            }
        }
        has_grown
    }

    fn needs(&self, item: &Item) -> bool {
        let says = |word| item.mentions.contains(word);
        let is_named = || {
            item.declarator
                .names
                .iter()
                .any(|name| self.is_mentioned(name))
        };
        let is_callable = item.is_device() || item.is("constexpr");
        if let Some(parent) = item.parent {
            let is_implicit =
                item.shape() == Shape::Prototype && (says("default") || says("delete"));
            let is_for_device = match item.shape() {
                Shape::Function | Shape::Prototype => is_callable || is_implicit,
                Shape::Data if item.is("using") || item.is("typedef") => !says("std") || is_named(),
                _ => true,
            };
            return self.is_kept[parent] && is_for_device;
        }
        // Headers often hold many inline functions that this file has no use for.
        let is_inline = [
            "inline",
            "__inline__",
            "__forceinline__",
            "static",
            "template",
        ]
        .into_iter()
        .any(|word| item.is(word));
        let is_own = item.is_device() && item.is_function() && (item.file == 0 || !is_inline);
        let is_root =
            !self.is_partial && (item.is_kernel() || is_own || Probe::MACROS.into_iter().any(says));
        let macros = &self.declarations.macros;
        match item.shape() {
            Shape::Fragment => is_named(),
            Shape::Function | Shape::Prototype if !is_callable => false,
            // Operators and the like are called without being named.
            Shape::Function | Shape::Prototype => {
                match item.declarator.qualifier.rsplit("::").nth(1) {
                    Some(owner) if self.is_record(owner) => self.is_mentioned(owner),
                    _ if matches!(item.name(), "operator" | "begin" | "end") => {
                        self.has_its_types(item)
                    }
                    _ => is_root || is_named() || macros.has(item.name()),
                }
            }
            Shape::Expansion => {
                let is_scope = item
                    .mentions
                    .iter()
                    .any(|word| macros.any(word, |m| !m.is_balanced));
                let declares = [
                    "typedef",
                    "using",
                    "struct",
                    "class",
                    "enum",
                    "const",
                    "constexpr",
                ];
                let is_host = says("<<<") || (says("(") && says("return") && !says("struct"));
                is_scope || item.is_device() || (declares.into_iter().any(says) && !is_host)
            }
            Shape::Data if item.is("static_assert") => true,
            Shape::Data if item.is("using") && item.is("namespace") => self.has_namespace(item),
            Shape::Data if item.is_variable() => {
                let is_type = item.is("struct") || item.is("class") || item.is("enum");
                let is_forward = is_type && (item.mentions.len() <= 3 || item.is("template"));
                (is_callable || item.is("const") || is_forward) && is_named()
            }
            _ => is_root || is_named(),
        }
    }

    /// Also by a name that `##` may paste together.
    pub fn is_mentioned(&self, name: &str) -> bool {
        let has = |part| self.mentions.contains(part);
        let splits = || name.char_indices().skip(1).map(|(at, _)| name.split_at(at));
        let is_pasted = |(head, tail): (&str, &str)| {
            let ends = tail.char_indices().map(|(at, _)| tail.split_at(at));
            self.mentions.contains(head) && { ends }.any(|(middle, end)| {
                (middle.is_empty() || self.mentions.contains(middle)) && self.mentions.contains(end)
            })
        };
        has(name) || (has("##") && splits().any(is_pasted))
    }

    fn records(&self) -> impl Iterator<Item = &Item> {
        self.declarations
            .items
            .iter()
            .filter(|item| item.shape() == Shape::Record)
    }

    fn is_record(&self, name: &str) -> bool {
        self.records().any(|record| record.name() == name)
    }

    /// Whether an operator could apply: not if it is for a struct that no kernel has.
    fn has_its_types(&self, operator: &Item) -> bool {
        let own = |record: &&Item| operator.mentions.contains(record.name());
        let mut records = self.records().filter(own).peekable();
        records.peek().is_none() || records.any(|record| self.is_mentioned(record.name()))
    }

    /// Whether a `using namespace` names one that will exist.
    fn has_namespace(&self, using: &Item) -> bool {
        let declares = |item: &Item| {
            words(&item.scope).any(|scope| scope == using.name())
                || (item.is("namespace") && !item.is("using") && item.name() == using.name())
        };
        self.declarations.items.iter().any(declares) || is_device_namespace(using.name())
    }
}
