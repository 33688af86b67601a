//! What the rest of the crate asks about the shape of results. None of it reads a table whole.

use polars::prelude::*;

use crate::Result;
use crate::results::{Results, SiteName, is_column_name};

impl Results {
    pub(crate) fn chosen_grouping(&self) -> Option<&[String]> {
        self.grouping.as_deref()
    }

    /// Whether a key holds text, which has no order.
    pub(crate) fn is_text(&self, name: &str) -> bool {
        let column = self
            .runs
            .layout()
            .column(name)
            .or(self.counts.layout().column(name));
        column.is_ok_and(|column| column.dtype().is_string())
    }

    pub(crate) fn grouping(&self) -> Vec<&str> {
        match &self.grouping {
            Some(keys) => keys.iter().map(String::as_str).collect(),
            None => self.manifest.swept.keys().map(String::as_str).collect(),
        }
    }

    /// The columns that have one value in a run: swept parameters, then sampled ones.
    pub(crate) fn parameters(&self) -> Vec<&str> {
        further_columns(self.runs.layout()).collect()
    }

    /// The columns of `counts` that can vary within a run.
    pub(crate) fn labels(&self) -> Vec<&str> {
        let further = further_columns(self.counts.layout())
            .filter(|name| self.runs.layout().column(name).is_err());
        ["step", "kernel"].into_iter().chain(further).collect()
    }

    pub(crate) fn has_steps(&self) -> Result<bool> {
        let mut ends = PlHashSet::default();
        for piece in self.counts.pieces(&["step"]) {
            let piece = piece?;
            let steps = piece["step"].u32()?;
            ends.extend(steps.min().into_iter().chain(steps.max()));
        }
        Ok(ends.len() > 1)
    }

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

    /// For each row of `runs`, its id and whether it finished.
    pub(crate) fn outcomes(&self) -> Result<(Vec<u64>, Vec<bool>)> {
        let is_ok = |status: &Column| Ok(status.str()?.equal("ok").into_column());
        let table = self.runs.with_run("status", is_ok)?;
        let flags = table["status"].bool()?.iter();
        Ok((
            table["run"].u64()?.into_no_null_iter().collect(),
            flags.map(|flag| flag == Some(true)).collect(),
        ))
    }

    pub(crate) fn is_finished(&self) -> Result<Vec<bool>> {
        Ok(self.outcomes()?.1)
    }
}

fn further_columns(table: &DataFrame) -> impl Iterator<Item = &str> {
    let names = table.columns().iter().map(|column| column.name().as_str());
    names.filter(|name| !is_column_name(name))
}
