//! The `sites` table, as rows.

use std::collections::HashSet;

use branchstat_source::Candidate;
use polars::prelude::*;

use crate::Result;
use crate::results::{Results, SiteName};

/// The reason for a probe that was placed and is not in the compiled code.
pub(crate) const NOT_COMPILED: &str =
    "no compiled kernel uses it, or its operands are not plain numbers";

/// A row of `sites`. A site of host code, or from elsewhere, has no file.
pub(crate) struct SiteRow<'a> {
    pub kind: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub text: &'a str,
    pub function: &'a str,
    pub is_guard: bool,
}

impl SiteRow<'_> {
    pub fn is_automatic(&self) -> bool {
        !matches!(self.kind, "named" | "event")
    }
}

/// Adds the columns that results from before automatic probes lack.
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
    pub(crate) fn site_names(&self) -> Result<Vec<SiteName>> {
        let sites = self.sites["site"]
            .str()?
            .iter()
            .zip(self.sites["kind"].str()?.iter());
        let site = |(name, kind): (Option<&str>, _)| SiteName {
            name: name.unwrap_or_default().into(),
            is_event: kind == Some("event"),
        };
        Ok(sites.map(site).collect())
    }

    /// The rows of `sites`, in order.
    pub(crate) fn site_rows(&self) -> Result<Vec<SiteRow<'_>>> {
        let column = |name| self.sites.column(name);
        let text =
            |name, row| Ok::<_, PolarsError>(column(name)?.str()?.get(row).unwrap_or_default());
        let site_row = |row| {
            Ok(SiteRow {
                kind: text("kind", row)?,
                file: text("file", row)?,
                line: column("line")?.u32()?.get(row).unwrap_or_default(),
                text: text("text", row)?,
                function: text("function", row)?,
                is_guard: column("guard")?.bool()?.get(row).unwrap_or_default(),
            })
        };
        (0..self.sites.height()).map(site_row).collect()
    }

    /// The code that automatic probes were asked for and do not count, in source order.
    pub(crate) fn missed(&self) -> Result<Vec<&Candidate>> {
        let rows = self.site_rows()?;
        let probed: HashSet<_> = rows.iter().map(|p| (p.file, p.line, p.text)).collect();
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
