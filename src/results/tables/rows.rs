//! Results as they are gathered, row by row, and their conversion to tables.

use branchstat_source::{Site, SiteKind};
use branchstat_stats::Tally;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;

use super::runs::Failure;
use super::witnesses::WitnessRow;
use crate::Result;
use crate::results::{Manifest, Results, RunStatus};

#[derive(Clone, Copy)]
pub(crate) struct CountRow {
    /// A position in [`Rows::runs`].
    pub run: IdxSize,
    pub step: u32,
    pub kernel: IdxSize,
    pub site: IdxSize,
    pub tally: Tally,
}

#[derive(Clone, Copy)]
pub(crate) struct RecordRow {
    pub run: IdxSize,
    pub step: u32,
    pub name: IdxSize,
    pub value: f64,
}

#[derive(Clone)]
pub(crate) struct RunRow {
    pub id: u64,
    pub seed: Option<u64>,
    /// A row of the table of parameters.
    pub point: IdxSize,
    pub failure: Option<Box<Failure>>,
}

/// The parameters that vary, at each point. A grid takes no more memory than its sweeps.
#[derive(Clone, Default)]
pub(crate) struct Points {
    /// Each parameter's values, and for how many points in a row each holds.
    pub parameters: Vec<(Column, u32)>,
}

impl Points {
    /// A point for each row.
    pub fn of_table(table: DataFrame) -> Self {
        let columns = table.into_columns().into_iter();
        Self {
            parameters: columns.map(|column| (column, 1)).collect(),
        }
    }

    /// The columns `run` and the parameters, with a row for each of these runs.
    fn columns_of(&self, runs: &mut dyn Iterator<Item = &RunRow>) -> Result<Vec<Column>> {
        let (ids, points): (Vec<u64>, Vec<IdxSize>) = runs.map(|run| (run.id, run.point)).unzip();
        let mut columns = vec![column("run", ids)];
        for (values, stride) in &self.parameters {
            let len = values.len() as IdxSize;
            let positions = points.iter().map(|point| point / stride % len);
            columns.push(values.take(&IdxCa::from_vec("".into(), positions.collect()))?);
        }
        Ok(columns)
    }
}

/// The tables as they are gathered. Rows are in run order, and refer to names by position.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    pub runs: Vec<RunRow>,
    pub counts: Vec<CountRow>,
    /// With divergence, the divergent warps and all warps of each row of `counts` that has any.
    pub warps: Option<Vec<Option<Tally>>>,
    pub records: Vec<RecordRow>,
    pub witnesses: Vec<WitnessRow>,
    pub value_names: IndexSet<String>,
    pub sites: IndexMap<String, Site>,
    pub kernels: IndexSet<String>,
    pub record_names: IndexSet<String>,
}

impl Rows {
    /// The position of a site, which keeps the location that it was first given.
    pub fn site(&mut self, site: &Site) -> Result<IdxSize> {
        let entry = self.sites.entry(site.name.clone());
        let position = entry.index();
        site.check_adds_to(entry.or_insert_with(|| site.clone()))?;
        Ok(position as IdxSize)
    }

    /// The rows of all tables but `sites`.
    pub fn len(&self) -> usize {
        self.runs.len() + self.counts.len() + self.records.len() + self.witnesses.len()
    }

    /// The counts of the runs from this position on.
    pub fn counts_from(&self, run: usize) -> &[CountRow] {
        &self.counts[rows_before(&self.counts, run)..]
    }

    /// Forgets every run from this position on.
    pub fn truncate(&mut self, runs: usize) {
        self.runs.truncate(runs);
        self.counts.truncate(rows_before(&self.counts, runs));
        self.records.truncate(rows_before(&self.records, runs));
        self.witnesses.truncate(rows_before(&self.witnesses, runs));
        if let Some(warps) = &mut self.warps {
            warps.truncate(self.counts.len());
        }
    }

    /// Moves the first `runs` of `source` to the end of these rows, which have had no other source.
    pub fn take_from(&mut self, source: &mut Self, runs: usize) {
        if let Some(more) = &mut source.warps {
            let warps = self.warps.get_or_insert_default();
            warps.resize(self.counts.len(), None);
            warps.extend(more.drain(..rows_before(&source.counts, runs).min(more.len())));
        }
        let held = self.runs.len();
        self.runs.extend(source.runs.drain(..runs));
        move_rows(&mut source.counts, runs, &mut self.counts, held);
        move_rows(&mut source.records, runs, &mut self.records, held);
        move_rows(&mut source.witnesses, runs, &mut self.witnesses, held);

        let new_sites = source.sites[self.sites.len()..].iter();
        self.sites
            .extend(new_sites.map(|(name, site)| (name.clone(), site.clone())));
        for (known, all) in [
            (&mut self.kernels, &source.kernels),
            (&mut self.value_names, &source.value_names),
            (&mut self.record_names, &source.record_names),
        ] {
            known.extend(all[known.len()..].iter().cloned());
        }
    }

    pub fn to_results(&self, manifest: Manifest, points: &Points) -> Result<Results> {
        Ok(Results {
            manifest,
            grouping: None,
            failures_allowed: 0,
            is_being_replaced: false,
            counts: self.count_table(points)?.into(),
            runs: self.run_table(points)?.into(),
            records: self.record_table()?.into(),
            sites: self.site_table()?,
            witnesses: self.witness_table()?.into(),
        })
    }

    fn count_table(&self, points: &Points) -> Result<DataFrame> {
        let runs = || self.counts.iter().map(|row| &self.runs[row.run as usize]);
        let mut columns = points.columns_of(&mut runs())?;
        columns.extend(self.count_columns(&self.counts)?);
        let complete = runs().map(|run| run.failure.is_none());
        columns.push(BooleanChunked::from_iter_values("complete".into(), complete).into_column());
        if let Some(warps) = &self.warps {
            let warps = || (0..self.counts.len()).map(|row| *warps.get(row)?);
            columns.push(optional("warp_visits", warps().map(|it| Some(it?.visits))));
            columns.push(optional(
                "divergent_warps",
                warps().map(|it| Some(it?.hits)),
            ));
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }

    fn run_table(&self, points: &Points) -> Result<DataFrame> {
        let failures = || self.runs.iter().map(|run| run.failure.as_deref());
        let statuses = failures().map(|it| it.map_or(RunStatus::Ok, |it| it.status));
        let mut columns = points.columns_of(&mut self.runs.iter())?;
        columns.extend([
            optional("seed", self.runs.iter().map(|run| run.seed)),
            texts("status", statuses.map(|status| Some(status.name()))),
            texts("message", failures().map(|it| Some(it?.message.as_str()))),
        ]);
        Ok(DataFrame::new_infer_height(columns)?)
    }

    fn record_table(&self) -> Result<DataFrame> {
        let (rows, names) = (|| self.records.iter(), self.record_names.iter());
        let ids = rows().map(|row| self.runs[row.run as usize].id);
        Ok(DataFrame::new_infer_height(vec![
            column("run", ids.collect()),
            column("step", rows().map(|row| row.step).collect()),
            by_position("name", names, rows().map(|row| row.name))?,
            column("value", rows().map(|row| row.value).collect()),
        ])?)
    }

    fn site_table(&self) -> Result<DataFrame> {
        let sites = || self.sites.values();
        let locations = || sites().map(|site| site.location.as_ref());
        let guards = Vec::from_iter(sites().map(|site| site.is_guard));
        Ok(DataFrame::new_infer_height(vec![
            texts("site", self.sites.keys().map(|name| Some(name.as_str()))),
            texts("kind", sites().map(|site| Some(site.kind.name()))),
            texts("file", locations().map(|it| Some(it?.file.as_str()))),
            optional("line", locations().map(|it| Some(it?.line))),
            texts("text", locations().map(|it| Some(it?.text.as_str()))),
            texts("function", locations().map(|it| it?.function.as_deref())),
            Column::new("guard".into(), guards),
        ])?)
    }

    /// The columns `step`, `kernel`, `site`, `hits` and `visits`.
    pub fn count_columns(&self, rows: &[CountRow]) -> Result<Vec<Column>> {
        let has_visits: Vec<_> = self
            .sites
            .values()
            .map(|s| s.kind != SiteKind::Event)
            .collect();
        let visits = rows
            .iter()
            .map(|row| has_visits[row.site as usize].then_some(row.tally.visits));
        Ok(vec![
            column("step", rows.iter().map(|row| row.step).collect()),
            by_position(
                "kernel",
                self.kernels.iter(),
                rows.iter().map(|row| row.kernel),
            )?,
            by_position("site", self.sites.keys(), rows.iter().map(|row| row.site))?,
            column("hits", rows.iter().map(|row| row.tally.hits).collect()),
            optional("visits", visits),
        ])
    }
}

/// A row that names its run by a position in [`Rows::runs`].
trait RowOfRun: Copy {
    fn run(&mut self) -> &mut IdxSize;
}

macro_rules! rows_of_runs {
    ($($row:ty),*) => {$(
        impl RowOfRun for $row {
            fn run(&mut self) -> &mut IdxSize {
                &mut self.run
            }
        }
    )*};
}
rows_of_runs!(CountRow, RecordRow, WitnessRow);

/// How many rows the runs before this position have.
fn rows_before(rows: &[impl RowOfRun], run: usize) -> usize {
    rows.partition_point(|&(mut row)| (*row.run() as usize) < run)
}

/// Moves the rows of the first `runs` to a table that has those of `held` runs.
fn move_rows<T: RowOfRun>(from: &mut Vec<T>, runs: usize, to: &mut Vec<T>, held: usize) {
    let start = to.len();
    to.extend(from.drain(..rows_before(from, runs)));
    to[start..]
        .iter_mut()
        .for_each(|row| *row.run() += held as IdxSize);
    from.iter_mut()
        .for_each(|row| *row.run() -= runs as IdxSize);
}

/// The position of a name, which is added if it is new.
pub(crate) fn intern(names: &mut IndexSet<String>, name: &str) -> IdxSize {
    let known = names.get_index_of(name);
    known.unwrap_or_else(|| names.insert_full(name.to_owned()).0) as IdxSize
}

pub(crate) fn column<T: NumericNative>(name: &str, values: Vec<T>) -> Column
where
    T::PolarsType: PolarsNumericType<Native = T>,
{
    ChunkedArray::<T::PolarsType>::from_vec(name.into(), values).into_column()
}

pub(crate) fn optional<T: NumericNative>(
    name: &str,
    values: impl Iterator<Item = Option<T>>,
) -> Column
where
    T::PolarsType: PolarsNumericType<Native = T>,
{
    ChunkedArray::<T::PolarsType>::from_iter_options(name.into(), values).into_column()
}

pub(crate) fn texts<'a>(name: &str, values: impl Iterator<Item = Option<&'a str>>) -> Column {
    StringChunked::from_iter_options(name.into(), values).into_column()
}

pub(crate) fn by_position<'a>(
    name: &str,
    values: impl Iterator<Item = &'a String>,
    positions: impl Iterator<Item = IdxSize>,
) -> Result<Column> {
    let values = texts(name, values.map(|value| Some(value.as_str())));
    Ok(values.take(&IdxCa::from_vec("".into(), positions.collect()))?)
}
