//! A short table for a person, with plain words about what it does and does not show.

use std::fmt;

use polars::prelude::DataFrame;
use unicode_width::UnicodeWidthStr;

use crate::analysis::answers::Answers;

/// An answer as it is printed: a heading, a table of text, and remarks below it.
#[derive(Clone, Default)]
pub(crate) struct Printout {
    pub heading: String,
    pub columns: Vec<(String, Align)>,
    pub rows: Vec<Vec<String>>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Align {
    Left,
    Right,
    /// Source code, which is aligned left and keeps its spaces.
    Code,
}

/// A column of a printout: its name, its alignment and the text of an item.
pub(super) type TextColumn<'a, T> = (&'a str, Align, &'a dyn Fn(&T) -> String);

impl Printout {
    /// Starts a row for each answer, with its keys and its site.
    pub(super) fn of_answers<T>(heading: String, answers: &Answers<T>) -> Self {
        let keys = answers.groups.keys.iter();
        let names = keys.map(|key| key.name()).chain(["site"]);
        let rows = answers.rows.iter().map(|row| {
            let site = answers.sites[row.site].name.to_string();
            answers.groups.labels(row.group).chain([site]).collect()
        });
        Self {
            columns: names.map(|name| (name.to_owned(), Align::Left)).collect(),
            rows: rows.collect(),
            heading,
            remarks: Vec::new(),
        }
    }

    /// Adds columns on the right. There is an item for each row.
    pub(super) fn with_columns<'a, T: 'a>(
        mut self,
        items: impl Iterator<Item = &'a T>,
        columns: &[TextColumn<T>],
    ) -> Self {
        let header = |&(name, align, _): &TextColumn<T>| (name.to_owned(), align);
        self.columns.extend(columns.iter().map(header));
        for (row, item) in self.rows.iter_mut().zip(items) {
            row.extend(columns.iter().map(|(_, _, show)| show(item)));
        }
        self
    }

    pub(crate) fn with_remarks(mut self, remarks: impl IntoIterator<Item = String>) -> Self {
        self.remarks.extend(remarks);
        self
    }
}

/// An answer as a DataFrame, and in words when it is printed or ends a notebook cell.
#[derive(Clone)]
pub struct Findings {
    pub(crate) table: DataFrame,
    pub(crate) printout: Printout,
}

impl Findings {
    /// The answer with every digit. `docs/results.md` lists the columns.
    pub fn table(&self) -> DataFrame {
        self.table.clone()
    }
}

/// Implements `Display` and `Debug` alike, since notebooks and `main` print with `Debug`.
macro_rules! print_as {
    ($type:ty, |$this:ident| $printed:expr) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                std::fmt::Display::fmt(&$printed, f)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(super) use print_as;

print_as!(Findings, |findings| findings.printout);

impl fmt::Display for Printout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names come from files, and must not be able to drive the terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        let header: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        let lines = || [&header].into_iter().chain(&self.rows);
        let width_of = |cell: &str| printable(cell).width();
        let width = |column: usize| lines().map(|line| width_of(&line[column])).max();
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();

        writeln!(f, "{}\n", printable(&self.heading))?;
        for line in lines() {
            let cells = line.iter().zip(&widths).zip(&self.columns);
            let cells = cells.map(|((cell, &width), (_, align))| {
                let padding = " ".repeat(width - width_of(cell));
                match align {
                    Align::Right => padding + cell,
                    Align::Left | Align::Code => cell.clone() + &padding,
                }
            });
            let line = Vec::from_iter(cells).join("  ");
            writeln!(f, "{}", printable(line.trim_end()))?;
        }
        self.remarks
            .iter()
            .try_for_each(|remark| write!(f, "\n{}", printable(remark)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_combining_characters_stay_aligned() {
        let sites = ["特異点", "e\u{301}", "a\tb"];
        let printout = Printout {
            heading: "sites".to_owned(),
            columns: vec![("site".into(), Align::Left), ("hits".into(), Align::Right)],
            rows: sites.map(|site| vec![site.into(), "1".into()]).into(),
            remarks: Vec::new(),
        };
        let table = "site    hits\n特異点     1\ne\u{301}          1\na b        1\n";
        assert_eq!(printout.to_string(), format!("sites\n\n{table}"));
    }
}
