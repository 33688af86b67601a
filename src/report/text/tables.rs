//! Two tables that need no analysis, in words: the witnesses of a site, and the code with no probe.

use branchstat_base::format::counted;
use polars::prelude::*;

use super::printout::Align::{self, Left, Right};
use super::printout::{Findings, Printout};
use crate::Result;
use crate::results::Results;

impl Results {
    /// [`witnesses_at`](Self::witnesses_at) for a person to read, with every digit.
    pub fn show_witnesses(&self, site: &str) -> Result<Findings> {
        let heading = format!("Witnesses of {site}");
        Ok(in_full(heading, self.witnesses_at(site)?, |_| Right))
    }

    /// The code that automatic probes were asked for and do not count: `file`, `line`, `text` and
    /// `reason`.
    pub fn unprobed(&self) -> Result<Findings> {
        let missed = self.missed()?;
        let not_compiled = "no compiled kernel uses it, or its operands are not plain numbers";
        let reasons = missed
            .iter()
            .map(|it| it.obstacle.as_deref().unwrap_or(not_compiled));
        let table = df!(
            "file" => Vec::from_iter(missed.iter().map(|it| it.file.as_str())),
            "line" => Vec::from_iter(missed.iter().map(|it| it.line)),
            "text" => Vec::from_iter(missed.iter().map(|it| it.text.as_str())),
            "reason" => Vec::from_iter(reasons),
        )?;
        let heading = counted(missed.len() as u64, "place") + " with no automatic probe";
        let align = |column: &Column| {
            if column.dtype().is_string() {
                Left
            } else {
                Right
            }
        };
        Ok(in_full(heading, table, align))
    }
}

/// A table that prints with every row and every digit.
fn in_full(heading: String, table: DataFrame, align: fn(&Column) -> Align) -> Findings {
    let cell = |column: &Column, row| match column.get(row) {
        Ok(AnyValue::Float64(float)) => format!("{float:?}"),
        Ok(AnyValue::Null) | Err(_) => String::new(),
        Ok(other) => other.str_value().into_owned(),
    };
    let columns = || table.columns().iter();
    let row = |row| columns().map(|column| cell(column, row)).collect();
    let printout = Printout {
        heading,
        columns: Vec::from_iter(columns().map(|it| (it.name().to_string(), align(it)))),
        rows: (0..table.height()).map(row).collect(),
        remarks: Vec::new(),
    };
    Findings { table, printout }
}
