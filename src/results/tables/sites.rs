//! The `sites` table, as rows.

use std::collections::HashSet;

use branchstat_base::invalid;
use branchstat_source::{Candidate, SiteKind};
use polars::prelude::*;

use crate::Result;
use crate::results::{Results, SiteName};

/// A row of `sites`. A site of host code, or from elsewhere, has no file.
pub(crate) struct SiteRow<'a> {
    pub name: &'a str,
    pub kind: SiteKind,
    pub file: &'a str,
    pub line: u32,
    pub text: &'a str,
    pub function: &'a str,
    pub is_guard: bool,
}

impl SiteRow<'_> {
    pub fn is_automatic(&self) -> bool {
        self.kind.is_automatic()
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
        let name = |site: SiteRow| SiteName {
            name: site.name.into(),
            is_event: site.kind == SiteKind::Event,
        };
        Ok(self.site_rows()?.into_iter().map(name).collect())
    }

    /// The rows of `sites`, in order.
    pub(crate) fn site_rows(&self) -> Result<Vec<SiteRow<'_>>> {
        let column = |name| self.sites.column(name);
        let text =
            |name, row| Ok::<_, PolarsError>(column(name)?.str()?.get(row).unwrap_or_default());
        let site_row = |row| {
            let kind = text("kind", row)?;
            let unknown = || invalid!("a site has the unknown kind `{kind}`. Update branchstat");
            Ok(SiteRow {
                name: text("site", row)?,
                kind: SiteKind::of_name(kind).ok_or_else(unknown)?,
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
