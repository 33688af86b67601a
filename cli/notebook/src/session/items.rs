//! What a cell's items do to those of earlier cells.
//!
//! evcxr compiles all items again for each cell, and replaces one only by its name.

use std::collections::{BTreeMap, BTreeSet};

use super::history::History;
use crate::cell::item::Definition;
use crate::cell::{Cell, cut_at, words};

/// How the names begin that evcxr files an `impl` under.
pub const IMPL_KEY: &str = "BRANCHSTAT_IMPL_";

impl History {
    /// The cell's items, as evcxr should be given them.
    ///
    /// evcxr keeps an `impl` with the named item before it. So each gets a constant for a name,
    /// which is defined again to take it away. Each `static` gets a symbol, so that the loader binds
    /// every later cell's copy to the first.
    pub fn items_of(&self, cell: &Cell) -> String {
        let key = |build, item| format!("const {IMPL_KEY}{build}_{item}: () = ();\n");
        let mut text = String::new();
        for (index, item) in cell.items.iter().enumerate() {
            text.extend(item.implements.iter().map(|_| key(self.0.len(), index)));
            for (number, part) in cut_at(&item.range, &item.statics).enumerate() {
                if number > 0 {
                    let symbol = symbol(self.0.len(), part.start);
                    text += &format!("#[unsafe(export_name = \"{symbol}\")] ");
                }
                text += cell.text(&part);
            }
            text += "\n";
        }
        let changed = self.types_changed_by(cell);
        for (build, earlier) in self.0.iter().enumerate() {
            // A cell that is run again brings its own `impl`s, and a changed type needs new ones.
            let goes_with = |name: &str| {
                let is_in = |cell| definitions(cell).any(|it| it.key == name);
                is_in(cell) && (is_in(&earlier.cell) || changed.contains(name))
            };
            for (index, item) in earlier.cell.items.iter().enumerate() {
                let mut new = cell.items.iter().flat_map(|item| &item.implements);
                if let Some(old) = &item.implements
                    && (new.any(|it| it.clashes_with(old))
                        || old.owner.as_deref().is_some_and(goes_with))
                {
                    text += &key(build, index);
                }
            }
        }
        text
    }

    /// The symbols of statics whose types have changed, each with one that starts them afresh.
    pub fn renamed_statics(&self, changed_now: &BTreeSet<String>) -> Vec<(String, String)> {
        let mut renamed = Vec::new();
        for (index, build) in self.0.iter().enumerate() {
            for item in &build.cell.items {
                let later = self.0[index + 1..]
                    .iter()
                    .map(|it| &it.changed)
                    .chain([changed_now]);
                let mentions = |types: &&BTreeSet<String>| {
                    words(build.cell.text(&item.range)).any(|it| types.contains(it))
                };
                let changes = later.filter(mentions).count();
                let symbols = item.statics.iter().map(|&start| symbol(index, start));
                renamed.extend(
                    symbols
                        .filter(|_| changes > 0)
                        .map(|it| (it.clone(), format!("{it}{changes}"))),
                );
            }
        }
        renamed
    }

    /// The names that the cell gives another meaning, and the types that are made of those.
    pub fn types_changed_by(&self, cell: &Cell) -> BTreeSet<String> {
        let mut known = self.latest_definitions();
        let is_changed = |new: &&Definition| {
            known
                .get(&*new.key)
                .is_some_and(|old| old.shape != new.shape)
        };
        let names = definitions(cell)
            .filter(is_changed)
            .flat_map(|it| it.names.clone());
        let mut changed = BTreeSet::from_iter(names);
        loop {
            let is_affected =
                |_: &_, it: &mut &Definition| words(&it.shape).any(|word| changed.contains(word));
            let affected = Vec::from_iter(known.extract_if(.., is_affected));
            if affected.is_empty() {
                return changed;
            }
            changed.extend(affected.into_iter().flat_map(|(_, it)| it.names.clone()));
        }
    }

    /// Whether this is the notebook's own macro, and declares a variable by a name that it is given.
    pub fn is_declaring_macro(&self, cell: &Cell, name: &str) -> bool {
        let own = definitions(cell).find(|it| it.key == name);
        let definition = own.or_else(|| self.latest_definitions().remove(name));
        definition.is_some_and(|it| {
            ["let $", "let mut $"]
                .iter()
                .any(|form| it.shape.contains(form))
        })
    }

    fn latest_definitions(&self) -> BTreeMap<&str, &Definition> {
        let all = self.0.iter().flat_map(|build| definitions(&build.cell));
        all.map(|it| (it.key.as_str(), it)).collect()
    }
}

fn definitions(cell: &Cell) -> impl Iterator<Item = &Definition> {
    cell.items.iter().flat_map(|item| &item.definitions)
}

fn symbol(build: usize, start: usize) -> String {
    format!("branchstat_static_{build}_{start}_")
}
