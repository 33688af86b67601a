//! A short table for a person, with plain words about what it does and does not show.

use std::fmt;

use polars::prelude::DataFrame;

#[derive(Clone)]
pub(crate) struct Overview {
    pub heading: String,
    pub columns: Vec<(String, Align)>,
    pub rows: Vec<Vec<String>>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Align {
    Left,
    Right,
    /// To the left, with its spaces kept.
    Code,
}

/// An answer as a DataFrame, and in words when it is printed or ends a notebook cell.
#[derive(Clone)]
pub struct Findings {
    pub(crate) table: DataFrame,
    pub(crate) overview: Overview,
}

impl Findings {
    /// The answer with every digit. `docs/results.md` lists the columns.
    pub fn table(&self) -> DataFrame {
        self.table.clone()
    }
}

/// Notebooks and `main` print with `Debug`, so both ways give the overview.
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
pub(crate) use print_as;

print_as!(Findings, |findings| findings.overview);

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names come from files, and must not be able to drive the terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        let header: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        let lines = || [&header].into_iter().chain(&self.rows);
        let width = |column: usize| lines().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();

        writeln!(f, "{}\n", printable(&self.heading))?;
        for line in lines() {
            let cells = line.iter().zip(&widths).zip(&self.columns);
            let cells = cells.map(|((cell, &width), (_, align))| {
                let padding = " ".repeat(width - cell.chars().count());
                match align {
                    Align::Right => padding + cell,
                    Align::Left | Align::Code => cell.clone() + &padding,
                }
            });
            writeln!(
                f,
                "{}",
                printable(cells.collect::<Vec<_>>().join("  ").trim_end())
            )?;
        }
        self.remarks
            .iter()
            .try_for_each(|remark| write!(f, "\n{}", printable(remark)))
    }
}
