//! The `sites` table, as rows.

use std::collections::HashSet;

use branchstat_source::Candidate;
use polars::prelude::*;

use crate::Result;
use crate::report::text::format::counted;
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::{Findings, Overview};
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

    /// The code that automatic probes were asked for and do not count: `file`, `line`, `text` and
    /// `reason`.
    pub fn unprobed(&self) -> Result<Findings> {
        let missed = self.missed()?;
        let texts = |text: fn(&Candidate) -> &str| Vec::from_iter(missed.iter().map(|&c| text(c)));
        let table = df!(
            "file" => texts(|candidate| &candidate.file),
            "line" => Vec::from_iter(missed.iter().map(|candidate| candidate.line)),
            "text" => texts(|candidate| &candidate.text),
            "reason" => texts(reason),
        )?;
        let row = |c: &&Candidate| {
            vec![
                c.file.clone(),
                c.line.to_string(),
                c.text.clone(),
                reason(c).to_owned(),
            ]
        };
        let columns = [
            ("file", Left),
            ("line", Right),
            ("text", Left),
            ("reason", Left),
        ];
        let overview = Overview {
            heading: format!(
                "{} with no automatic probe",
                counted(missed.len() as u64, "place")
            ),
            columns: columns.map(|(name, align)| (name.to_owned(), align)).into(),
            rows: missed.iter().map(row).collect(),
            remarks: Vec::new(),
        };
        Ok(Findings { table, overview })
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
