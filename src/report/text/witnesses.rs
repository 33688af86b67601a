//! The values that were kept at hits.

use branchstat_base::format::count;
use polars::prelude::*;

use super::overview::{Align, Findings, Overview};
use crate::Result;
use crate::analysis::ranking::with_failed_runs;
use crate::analysis::summary::Summary;
use crate::results::Results;

impl Results {
    /// [`witnesses_at`](Self::witnesses_at) for a person to read, with every digit.
    pub fn show_witnesses(&self, site: &str) -> Result<Findings> {
        let table = self.witnesses_at(site)?;
        let cell = |column: &Column, row| match column.get(row) {
            Ok(AnyValue::Float64(float)) => format!("{float:?}"),
            Ok(AnyValue::Null) | Err(_) => String::new(),
            Ok(other) => other.str_value().into_owned(),
        };
        let columns = table.columns().iter();
        let overview = Overview {
            heading: format!("Witnesses of {site}"),
            columns: columns
                .clone()
                .map(|column| (column.name().to_string(), Align::Right))
                .collect(),
            rows: (0..table.height())
                .map(|row| columns.clone().map(|column| cell(column, row)).collect())
                .collect(),
            remarks: Vec::new(),
        };
        Ok(Findings { table, overview })
    }
}

/// Says how many hits have witnesses, if any have.
pub(super) fn remark(results: &Results, summary: &Summary) -> Result<Option<String>> {
    let sites = results.kept_at_each_site()?;
    let kept: u128 = sites.values().copied().map(u128::from).sum();
    let rows = summary.rows.iter();
    let rows = rows.filter(|row| sites.contains_key(summary.sites[row.site].name.as_str()));
    let hits: u128 = rows
        .map(|row| with_failed_runs(&row.answer.estimate).0)
        .sum();
    let (kept, others) = (count(kept), count(hits.saturating_sub(kept)));
    let remark = format!("Hits with their values in `witnesses`: {kept}. Not kept: {others}.");
    Ok((!sites.is_empty()).then_some(remark))
}
