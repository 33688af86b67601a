//! A program without its host code, which NVRTC rejects and the CPU back end has no runtime for.
//!
//! What the kernels lead to, by name, stays. The rest becomes blank, so that lines keep their
//! numbers, and directives stay wherever they are.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexSet;

use super::declarator::Shape;
use super::includes::{self, Fate};
use super::items::Item;
use super::outline::Probe;
use super::syntax::words;
use super::tokens::{Tokens, lex};
use super::{Edit, Outline, Program};
use crate::Error;
use crate::error::listed;

pub(crate) struct DeviceCode {
    /// The name and text of each file, as [`Program::snapshots`] gives them.
    pub files: Vec<(String, String)>,
    /// Every name that a field of one of its structs may have.
    pub fields: IndexSet<String>,
    /// Headers that were not found and may not be the host's alone.
    missing: IndexSet<String>,
    /// The headers from outside the program that it keeps.
    libraries: Vec<String>,
    from_std: HashSet<String>,
    host_functions: Vec<String>,
}

impl DeviceCode {
    /// `kernels` are those to be launched, whose template arguments may name more of the program.
    pub fn of(program: &Program, outline: &Outline, kernels: &[String]) -> Self {
        let asked_for = kernels
            .iter()
            .chain(&program.variables)
            .flat_map(|name| words(name));
        let mut selection = Selection {
            outline,
            is_partial: program.is_partial,
            mentions: outline.macros.expand(asked_for),
            is_kept: vec![false; outline.items.len()],
        };
        while selection.grow() {}
        let Selection {
            mentions, is_kept, ..
        } = selection;

        let items = || outline.items.iter().zip(&is_kept);
        let (mut missing, mut libraries) = (IndexSet::new(), Vec::new());
        let files = program.snapshots(|number, file| {
            let is_outermost = |item: &Item| item.parent.is_none_or(|parent| is_kept[parent]);
            let dropped =
                items().filter(|&(item, kept)| item.file == number && !kept && is_outermost(item));
            let dropped: Vec<_> = dropped.map(|(item, _)| item).collect();
            let mut edits = blank(&file.text, &dropped);
            for include in &file.includes {
                let is_in_host_code = dropped
                    .iter()
                    .any(|item| item.range.contains(&include.range.start));
                match includes::fate(include, &mentions) {
                    Fate::Kept if !is_in_host_code => {
                        libraries.extend(include.file.is_none().then(|| include.name.clone()));
                        continue;
                    }
                    Fate::Missing => _ = missing.insert(include.name.clone()),
                    _ => {}
                }
                edits.push(blanked(&file.text, include.range.clone()));
            }
            edits
        });

        let members =
            items().filter(|&(item, &kept)| kept && item.parent.is_some() && !item.is_function());
        let is_field = |name: &&String| name.starts_with(|c: char| c.is_alphabetic() || c == '_');
        let fields =
            members.filter(|(item, _)| item.is_variable() || item.shape() == Shape::Record);
        let fields = fields
            .flat_map(|(item, _)| &item.declarator.names)
            .filter(is_field);
        let host_functions = mentions
            .iter()
            .filter(|name| outline.is_host_function(name));
        let is_undeclared = |name: &str| !outline.items.iter().any(|item| item.name() == name);
        let opens_std =
            items().any(|(item, &kept)| kept && item.is("using") && item.name() == "std");
        let from_std = files
            .iter()
            .flat_map(|(_, text)| std_names(text, opens_std, is_undeclared));
        let from_std = from_std
            .filter(|name| mentions.contains(name))
            .map(str::to_owned)
            .collect();
        Self {
            files,
            fields: fields.cloned().collect(),
            missing,
            libraries,
            host_functions: host_functions.map(|&name| name.to_owned()).collect(),
            from_std,
        }
    }

    pub fn includes(&self, start: &str) -> bool {
        self.libraries.iter().any(|name| name.starts_with(start))
    }

    /// Whether it says `std::name`, or says `name` where only a `using namespace std` explains that.
    pub fn takes_from_std(&self, name: &str) -> bool {
        self.from_std.contains(name)
    }

    /// Adds what a compiler's complaints may be due to.
    pub fn with_hints(&self, error: Error) -> Error {
        let (log, mut hints) = (error.to_string(), String::new());
        let complaints = log.lines().filter(|line| line.contains("error"));
        let named: HashSet<_> = complaints.flat_map(words).collect();
        for function in self
            .host_functions
            .iter()
            .filter(|name| named.contains(name.as_str()))
        {
            hints +=
                &format!("\n`{function}` is host code; mark it `__device__` if kernels call it");
        }
        if !self.missing.is_empty() {
            hints += &format!(
                "\nThese headers were not found, and were left out: {}. If kernels need one, add \
                 its folder with `include_dir` or `include_dirs`",
                listed(&self.missing)
            );
        }
        Error::new(error.kind(), log + &hints)
    }
}

struct Selection<'a> {
    outline: &'a Outline,
    is_partial: bool,
    mentions: HashSet<&'a str>,
    is_kept: Vec<bool>,
}

impl Selection<'_> {
    /// Keeps what is needed by what has been kept so far, and tells whether that was anything.
    fn grow(&mut self) -> bool {
        let mut has_grown = false;
        // Backwards, since things are declared before they are used.
        for (number, item) in self.outline.items.iter().enumerate().rev() {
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
        let is_root = !self.is_partial && (item.is_kernel() || Probe::MACROS.into_iter().any(says));
        let macros = &self.outline.macros;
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
    fn is_mentioned(&self, name: &str) -> bool {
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
        self.outline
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
        self.outline.items.iter().any(declares) || includes::is_device_namespace(using.name())
    }
}

/// Unqualified, only a template with arguments is taken to be the library's, as in `array<int, 2>`.
fn std_names(text: &str, opens_std: bool, is_undeclared: impl Fn(&str) -> bool) -> Vec<&str> {
    let tokens: Vec<_> = lex(text).map(|token| token.text).collect();
    let names = tokens.windows(4).filter_map(|four| match *four {
        [before, "std", "::", name] if before != "::" => Some(name),
        [before, name, "<", next]
            if opens_std && before != "::" && !next.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            Some(name).filter(|name| name.len() > 4 && is_undeclared(name))
        }
        _ => None,
    });
    names.collect()
}

/// Blanks these items, all but the directives within them.
fn blank(text: &str, items: &[&Item]) -> Vec<Edit> {
    let directives = Tokens::of(text).directives;
    let mut edits = Vec::new();
    for item in items {
        let mut start = item.range.start;
        let later = &directives[directives.partition_point(|d| d.range.start < start)..];
        for directive in later.iter().take_while(|d| d.range.start < item.limit) {
            edits.push(blanked(text, start..directive.range.start));
            start = directive.range.end;
        }
        edits.push(blanked(text, start..item.limit.max(start)));
    }
    edits
}

fn blanked(text: &str, range: Range<usize>) -> Edit {
    let blank = text[range.clone()].chars();
    (
        range,
        blank.map(|c| if c == '\n' { c } else { ' ' }).collect(),
    )
}
