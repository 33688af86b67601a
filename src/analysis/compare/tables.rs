//! A comparison as DataFrames.

use branchstat_stats::Estimate;
use polars::prelude::*;

use super::records::RecordComparison;
use super::site::SiteComparison;
use crate::analysis::answers::Answers;
use crate::{Result, Results};

pub(super) fn of_sites(sites: &Answers<SiteComparison>) -> Result<DataFrame> {
    let count = |name: &str, side: usize, value: fn(&Estimate) -> u64| {
        let name = format!("{name}_{}", ["a", "b"][side]);
        sites.column(&name, |row| row.sides[side].as_ref().map(value))
    };
    let mut columns = Vec::new();
    for (side, rate) in ["rate_a", "rate_b"].into_iter().enumerate() {
        columns.extend([
            count("runs", side, |estimate| estimate.runs),
            count("failed_runs", side, |estimate| estimate.failed_runs),
            count("runs_with_hits", side, |estimate| estimate.runs_with_hits),
            sites.column(rate, |row| row.frequency(side)),
        ]);
    }
    columns.extend([
        sites.column("ratio", |row| row.ratio.ratio),
        sites.column("ratio_low", |row| Some(row.ratio.interval?.low)),
        sites.column("ratio_high", |row| Some(row.ratio.interval?.high)),
        sites.column("p_value", |row| row.p_value),
        sites.column("p_adjusted", |row| row.p_adjusted),
        sites.column("change", |row| row.change.name()),
        sites.column("status", SiteComparison::status),
        sites.column("pairs", |row| row.pairs),
        sites.column("runs_lower", |row| Some(row.signs()?[0])),
        sites.column("runs_higher", |row| Some(row.signs()?[1])),
    ]);
    sites.table(columns)
}

pub(super) fn of_records(records: &Answers<RecordComparison>) -> Result<DataFrame> {
    let mut table = records.table(vec![
        records.column("mean_a", |row| row.means[0]),
        records.column("mean_b", |row| row.means[1]),
        records.column("median_a", |row| row.medians[0]),
        records.column("median_b", |row| row.medians[1]),
        records.column("pairs_lower", |row| Some(row.signs?[0])),
        records.column("pairs_higher", |row| Some(row.signs?[1])),
        records.column("p_value", |row| row.p_adjusted.and(row.p_value())),
        records.column("p_adjusted", |row| row.p_adjusted),
        records.column("change", |row| row.change.name()),
    ])?;
    table.rename("site", "record".into())?;
    Ok(table)
}

pub(super) fn of_worse_runs(
    sites: &Answers<SiteComparison>,
    sides: &[Results; 2],
) -> Result<DataFrame> {
    let worse = sites.exploded(SiteComparison::worse);
    let of_runs = |side: usize, name: &str| {
        let rows = Vec::from_iter(worse.answers().map(|pair| pair[side].0 as IdxSize));
        Result::<_>::Ok(sides[side].runs.whole()?.column(name)?.take_slice(&rows)?)
    };
    let mut columns = vec![
        of_runs(0, "run")?.with_name("run_a".into()),
        of_runs(1, "run")?.with_name("run_b".into()),
        of_runs(1, "seed")?,
    ];
    for (side, suffix) in ["a", "b"].into_iter().enumerate() {
        let visits = worse
            .rows
            .iter()
            .map(|row| (!worse.sites[row.site].is_event).then_some(row.answer[side].1.visits));
        columns.extend([
            worse.column(&format!("hits_{suffix}"), |pair| pair[side].1.hits),
            Column::new(format!("visits_{suffix}").into(), Vec::from_iter(visits)),
        ]);
    }
    let mut table = worse.table(columns)?;
    for name in sides[1].parameters() {
        if table.column(name).is_err() {
            table.with_column(of_runs(1, name)?)?;
        }
    }
    Ok(table)
}
