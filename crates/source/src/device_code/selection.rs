//! Selects the declarations that a unit's kernels use, directly or not, going by names.

use std::collections::HashSet;

use crate::declarations::declarator::ItemKind;
use crate::declarations::items::Item;
use crate::read::known_headers::is_device_namespace;
use crate::site::named::NamedProbe;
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
    /// `kernels` are those to be launched, whose template arguments may name more of the unit.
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

    /// The items that are not kept, without the members of structs that are dropped whole.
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
        let names = &item.declarator.names;
        let is_named = || names.iter().any(|name| self.is_mentioned(name));
        let is_callable = item.is_device() || item.is("constexpr");
        if let Some(parent) = item.parent {
            let is_implicit =
                item.kind() == ItemKind::Prototype && (says("default") || says("delete"));
            let is_for_device = match item.kind() {
                ItemKind::Function | ItemKind::Prototype => is_callable || is_implicit,
                ItemKind::Data if item.is("using") || item.is("typedef") => {
                    !says("std") || is_named()
                }
                _ => true,
            };
            return self.is_kept[parent] && is_for_device;
        }
        // Headers often hold many inline functions that this file has no use for.
        let is_inline = item.is_any(&["inline", "__inline__", "__forceinline__"])
            || item.is_any(&["static", "template"]);
        let is_own = item.is_device() && item.is_function() && (item.file == 0 || !is_inline);
        let is_root = !self.is_partial
            && (item.is_kernel() || is_own || NamedProbe::MACROS.into_iter().any(says));
        let macros = &self.declarations.macros;
        match item.kind() {
            ItemKind::Fragment => is_named(),
            ItemKind::Function | ItemKind::Prototype if !is_callable => false,
            // Operators and the like are called without being named.
            ItemKind::Function | ItemKind::Prototype => {
                match item.declarator.qualifier.rsplit("::").nth(1) {
                    Some(owner) if self.is_record(owner) => self.is_mentioned(owner),
                    _ if matches!(item.name(), "operator" | "begin" | "end") => {
                        self.has_its_types(item)
                    }
                    _ => is_root || is_named() || macros.has(item.name()),
                }
            }
            ItemKind::Expansion => {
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
            ItemKind::Data if item.is("static_assert") => true,
            ItemKind::Data if item.is("using") && item.is("namespace") => self.has_namespace(item),
            ItemKind::Data if item.is_variable() => {
                let is_type = item.is_any(&["struct", "class", "enum"]);
                let is_forward = is_type && (item.mentions.len() <= 3 || item.is("template"));
                (is_callable || item.is("const") || is_forward) && is_named()
            }
            _ => is_root || is_named(),
        }
    }

    /// Whether kept code has this name, or parts that `##` may paste into it.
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
            .filter(|item| item.kind() == ItemKind::Record)
    }

    fn is_record(&self, name: &str) -> bool {
        self.records().any(|record| record.name() == name)
    }

    /// Whether kept code could call an operator. It could not if the operator takes a struct, and
    /// kept code has none of the structs that the operator names.
    fn has_its_types(&self, operator: &Item) -> bool {
        let names = || self.records().map(Item::name);
        !names().any(|name| operator.parameter_mentions.contains(name))
            || names().any(|name| operator.mentions.contains(name) && self.is_mentioned(name))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    #[test]
    fn an_operator_is_dropped_only_if_it_takes_a_struct_that_no_kernel_has() {
        let text = "struct Length { float metres; }; struct Ratio { float value; }; struct Unused {};
            template <class T> __device__ Ratio operator/(T a, T b) { return {a.metres / b.metres}; }
            __device__ Unused operator+(Unused a, Unused) { return a; }
            __global__ void k(Length a, float* out) { *out = (a / a).value; }";
        let unit = TranslationUnit::read(&Source::code(text)).unwrap();
        let selection = Selection::of(&unit, unit.declarations(), &[]);
        let dropped = Vec::from_iter(selection.dropped().map(|item| &text[item.range.clone()]));
        assert_eq!(dropped.len(), 2, "{dropped:?}");
        assert!(dropped.iter().all(|item| item.contains("Unused")));
    }
}
