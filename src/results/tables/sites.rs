//! The `sites` table, as rows.

use std::collections::HashSet;

use branchstat_source::Candidate;
use polars::prelude::*;

use crate::Result;
use crate::results::Results;

/// The reason for a probe that was placed and is not in the compiled code.
pub(crate) const NOT_COMPILED: &str =
    "no compiled kernel uses it, or its operands are not plain numbers";

/// Where a site is. A site of host code, or from elsewhere, has no file.
pub(crate) struct Place<'a> {
    pub kind: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub text: &'a str,
    pub function: &'a str,
    pub is_guard: bool,
}

impl Place<'_> {
    pub fn is_automatic(&self) -> bool {
        !matches!(self.kind, "named" | "event")
    }
}

/// Results from before automatic probes lack these.
pub(crate) fn add_later_columns(sites: &mut DataFrame) -> Result<()> {
    let height = sites.height();
    let blanks = [
        Column::full_null("function".into(), height, &DataType::String),
        Column::new("guard".into(), vec![false; height]),
    ];
    for blank in blanks {
        if sites.column(blank.name()).is_err() {
            sites.with_column(blank)?;
        }
    }
    Ok(())
}

impl Results {
    /// In the order of the sites.
    pub(crate) fn places(&self) -> Result<Vec<Place<'_>>> {
        let column = |name| self.sites.column(name);
        let text =
            |name, row| Ok::<_, PolarsError>(column(name)?.str()?.get(row).unwrap_or_default());
        let place = |row| {
            Ok(Place {
                kind: text("kind", row)?,
                file: text("file", row)?,
                line: column("line")?.u32()?.get(row).unwrap_or_default(),
                text: text("text", row)?,
                function: text("function", row)?,
                is_guard: column("guard")?.bool()?.get(row).unwrap_or_default(),
            })
        };
        (0..self.sites.height()).map(place).collect()
    }

    /// In source order.
    pub(crate) fn missed(&self) -> Result<Vec<&Candidate>> {
        let places = self.places()?;
        let probed: HashSet<_> = places.iter().map(|p| (p.file, p.line, p.text)).collect();
        let candidates = self
            .manifest
            .all_sources()
            .flat_map(|source| &source.candidates);
        let mut missed: Vec<_> = candidates
            .filter(|c| !probed.contains(&(&c.file, c.line, &c.text)))
            .collect();
        missed.sort();
        missed.dedup();
        Ok(missed)
    }
}

pub(crate) fn reason(candidate: &Candidate) -> &str {
    candidate.obstacle.as_deref().unwrap_or(NOT_COMPILED)
}
