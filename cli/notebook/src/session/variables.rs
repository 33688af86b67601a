//! The variables that are in the cells' store, and what became of those that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::history::Build;
use crate::cell::{Cell, Declared, words};

#[derive(Default)]
pub struct Variables {
    stored: BTreeMap<String, Variable>,
    /// Why each of the others has gone, as a sentence.
    gone: BTreeMap<String, String>,
}

struct Variable {
    is_mutable: bool,
    /// It is `None` until rust-analyzer has been asked.
    type_name: Option<String>,
    /// rustc's name for the type, whose paths may lead through private modules.
    full_type: String,
}

impl Variables {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stored.keys().map(String::as_str)
    }

    pub fn with_types(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.stored.iter()).filter_map(|(name, it)| Some((&**name, it.type_name.as_deref()?)))
    }

    pub fn untyped(&self) -> Vec<String> {
        let untyped = self.stored.iter().filter(|(_, it)| it.type_name.is_none());
        untyped.map(|(name, _)| name.clone()).collect()
    }

    pub fn set_type(&mut self, name: &str, type_name: &str) {
        if let Some(variable) = self.stored.get_mut(name) {
            variable.type_name.get_or_insert_with(|| type_name.into());
        }
    }

    /// Names a type that rust-analyzer could not, in the hope that its parts have been imported. A
    /// wrong name does no harm, since the store checks it.
    pub fn guess_type(&mut self, name: &str) {
        static PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\w+::)+").expect("it is valid"));
        match self
            .stored
            .get(name)
            .map(|it| PATH.replace_all(&it.full_type, "").into_owned())
        {
            Some(guess) if guess.contains("{{closure}}") => self.lose_for_type(name),
            Some(guess) => self.set_type(name, &guess),
            None => {}
        }
    }

    /// The variables whose types are made of any of these.
    pub fn made_of(&self, types: &BTreeSet<String>) -> Vec<String> {
        let all = self.with_types();
        let made = all.filter(|(_, kind)| words(kind).any(|word| types.contains(word)));
        made.map(|(name, _)| name.to_owned()).collect()
    }

    /// The variables that a cell may use, each with its type.
    pub fn mentioned_by(&self, cell: &Cell) -> Vec<(Declared, String)> {
        let words = cell.words();
        let is_mentioned = |name: &str| words.contains(name.trim_start_matches("r#"));
        let mentioned = self.with_types().filter(|(name, _)| is_mentioned(name));
        let described = mentioned.map(|(name, kind)| {
            let (name, is_mutable) = (name.to_owned(), self.stored[name].is_mutable);
            (Declared { name, is_mutable }, kind.to_owned())
        });
        described.collect()
    }

    pub fn why_gone(&self, name: &str) -> Option<String> {
        self.gone.get(name).cloned()
    }

    /// `cause` completes a sentence that begins with the variable's name.
    pub fn lose(&mut self, name: &str, cause: &str) {
        self.stored.remove(name);
        self.gone.insert(name.into(), format!("`{name}` {cause}"));
    }

    /// Gives their names.
    pub fn lose_all(&mut self, cause: &str) -> Vec<String> {
        let all = Vec::from_iter(self.stored.keys().cloned());
        all.iter().for_each(|name| self.lose(name, cause));
        all
    }

    pub fn lose_for_type(&mut self, name: &str) {
        self.lose(
            name,
            "lasted only for its own cell, since its type has no name that later cells can use. \
             Write its type, box it if it is a closure, or collect it if it is an iterator",
        );
    }

    /// Takes note of a cell that put back the `kept` bindings, having begun `begun` statements.
    /// Gives the earlier variables that it moved.
    pub fn update(
        &mut self,
        build: &Build,
        kept: &BTreeMap<usize, String>,
        begun: usize,
    ) -> Vec<String> {
        let bindings = &build.draft.bindings;
        let is_kept = |name: &String| kept.keys().any(|&it| bindings[it].variable.name == *name);
        let mut moved = Vec::new();
        for binding in bindings.iter().filter(|it| !is_kept(&it.variable.name)) {
            let name = &binding.variable.name;
            let mover = binding.moved_by.and_then(|index| build.statement(index));
            let cause = match (mover, binding.declared_by) {
                _ if binding.is_unnamable => continue,
                (_, Some(statement)) if statement >= begun => continue,
                _ if binding.borrows => format!(
                    "lasted only for cell [{}], since it borrows from another value. Clone it, or \
                     collect it",
                    build.number
                ),
                (Some(place), _) if binding.moved_by < Some(begun) => {
                    moved.extend(binding.declared_by.is_none().then(|| name.clone()));
                    format!("was moved by {place}. Borrow or clone it there")
                }
                _ => format!("has no value, since cell [{}] did not finish", build.number),
            };
            self.lose(name, &cause);
        }
        for (&index, full_type) in kept {
            let binding = &bindings[index];
            let Declared { name, is_mutable } = binding.variable.clone();
            if binding.declared_by.is_some() {
                let type_name = None;
                self.gone.remove(&name);
                self.stored.insert(
                    name,
                    Variable {
                        is_mutable,
                        type_name,
                        full_type: full_type.clone(),
                    },
                );
            }
        }
        moved
    }
}
