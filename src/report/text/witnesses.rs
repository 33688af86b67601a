//! The values that were kept at hits.

use branchstat_base::format::count;
use polars::prelude::*;

use super::overview::{Align, Findings, Overview};
use crate::Result;
use crate::results::Results;

impl Results {
    /// [`witnesses_at`](Self::witnesses_at) for a person to read, with every digit.
    pub fn show_witnesses(&self, site: &str) -> Result<Findings> {
        let table = self.witnesses_at(site)?;
        let cell = |column: &Column, row| match column.get(row) {
            Ok(AnyValue::Float64(real)) => format!("{real:?}"),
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

    /// Says how many hits have witnesses, if any have, given the hits of a site in all runs.
    pub(crate) fn witness_remark(&self, hits: impl Fn(&str) -> u128) -> Result<Option<String>> {
        let sites = self.kept_at_each_site()?;
        let kept: u128 = sites.values().copied().map(u128::from).sum();
        let all: u128 = sites.keys().map(|site| hits(site)).sum();
        let (kept, others) = (count(kept), count(all.saturating_sub(kept)));
        let remark = format!("Hits with their values in `witnesses`: {kept}. Not kept: {others}.");
        Ok((!sites.is_empty()).then_some(remark))
    }
}
