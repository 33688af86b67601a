//! How far a cell has got, from the reports of `cell/support.rs`.

use std::collections::BTreeMap;

/// A place in a generated file, or in the source of a crate.
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

/// Why a cell's function returned early.
pub enum Ending {
    Error(String, Option<Location>),
    Panic(String, Option<Location>),
    /// A stop came between two statements.
    Stopped,
    /// This stored variable does not have the type that was inferred for it.
    Mistyped(String),
}

#[derive(Default)]
pub struct Trace {
    /// Whether the variables that the cell mentions have left the store.
    pub has_taken: bool,
    /// The latest statement that was begun.
    pub statement: Option<usize>,
    pub ending: Option<Ending>,
    /// The bindings that went into the store, each with rustc's name for its type.
    pub kept: BTreeMap<usize, String>,
}

impl Trace {
    pub fn note(&mut self, report: &[&str]) {
        let ending = match *report {
            ["error", cause, ref at @ ..] => Ending::Error(cause.into(), location(at)),
            ["panic", cause, ref at @ ..] => Ending::Panic(cause.into(), location(at)),
            ["stopped"] => Ending::Stopped,
            ["mistyped", name] => Ending::Mistyped(name.into()),
            ["taken"] => return self.has_taken = true,
            ["statement", index] => return self.statement = index.parse().ok(),
            ["kept", all] => {
                let each = all.lines().filter_map(|line| line.split_once(' '));
                let each =
                    each.filter_map(|(index, kind)| Some((index.parse().ok()?, kind.into())));
                return self.kept.extend(each);
            }
            _ => return,
        };
        self.ending.get_or_insert(ending);
    }
}

fn location(words: &[&str]) -> Option<Location> {
    let [file, line, column] = words else {
        return None;
    };
    Some(Location {
        file: (*file).to_owned(),
        line: line.parse().ok()?,
        column: column.parse().ok()?,
    })
}
