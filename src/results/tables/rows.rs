//! Results as they are gathered, row by row, and their conversion to tables.

use branchstat_source::{Site, SiteKind};
use branchstat_stats::Tally;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;

use super::witnesses::WitnessRow;
use crate::Result;
use crate::results::{Manifest, Points, Results};

/// How a run ended, if not well.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// `fault`, `timeout` or `error`.
    pub status: &'static str,
    pub message: String,
}

#[derive(Clone, Copy)]
pub(crate) struct CountRow {
    /// A position in [`Rows::runs`].
    pub run: IdxSize,
    pub step: u32,
    pub kernel: IdxSize,
    pub site: IdxSize,
    pub tally: Tally,
}

pub(crate) struct RecordRow {
    pub run: IdxSize,
    pub step: u32,
    pub name: IdxSize,
    pub value: f64,
}

pub(crate) struct RunRow {
    pub id: u64,
    pub seed: Option<u64>,
    /// A row of the table of parameters.
    pub point: IdxSize,
    pub failure: Option<Box<Failure>>,
}

/// Rows are in run order, and refer to names by position.
#[derive(Default)]
pub(crate) struct Rows {
    pub runs: Vec<RunRow>,
    pub counts: Vec<CountRow>,
    /// With divergence, the split warps and the warps of each row of `counts` that has any.
    pub warps: Option<Vec<Option<Tally>>>,
    pub records: Vec<RecordRow>,
    pub witnesses: Vec<WitnessRow>,
    pub value_names: IndexSet<String>,
    pub sites: IndexMap<String, Site>,
    pub kernels: IndexSet<String>,
    pub record_names: IndexSet<String>,
}

impl Rows {
    /// The position of a site, which keeps the first place that it was given with.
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

    /// Forgets every run from this position on.
    pub fn truncate(&mut self, runs: usize) {
        let [counts, records, witnesses] = self.rows_of_first(runs);
        self.runs.truncate(runs);
        self.counts.truncate(counts);
        self.records.truncate(records);
        self.witnesses.truncate(witnesses);
        self.warps.iter_mut().for_each(|it| it.truncate(counts));
    }

    /// Moves the first `runs` of `source` to the end of these rows, which have had no other source.
    pub fn take_from(&mut self, source: &mut Self, runs: usize) {
        fn shift<T>(
            to: &mut Vec<T>,
            from: &mut Vec<T>,
            rows: usize,
            by: [usize; 2],
            run: impl Fn(&mut T) -> &mut IdxSize,
        ) {
            to.extend(from.drain(..rows).map(|mut row| {
                *run(&mut row) += by[0] as IdxSize;
                row
            }));
            from.iter_mut()
                .for_each(|row| *run(row) -= by[1] as IdxSize);
        }
        let ([counts, records, witnesses], by) =
            (source.rows_of_first(runs), [self.runs.len(), runs]);
        if let Some(more) = &mut source.warps {
            let warps = self.warps.get_or_insert_default();
            warps.resize(self.counts.len(), None);
            warps.extend(more.drain(..counts.min(more.len())));
        }
        self.runs.extend(source.runs.drain(..runs));
        shift(&mut self.counts, &mut source.counts, counts, by, |row| {
            &mut row.run
        });
        shift(&mut self.records, &mut source.records, records, by, |row| {
            &mut row.run
        });
        shift(
            &mut self.witnesses,
            &mut source.witnesses,
            witnesses,
            by,
            |row| &mut row.run,
        );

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

    /// How many rows of `counts`, `records` and `witnesses` the first so many runs have.
    fn rows_of_first(&self, runs: usize) -> [usize; 3] {
        [
            self.counts.partition_point(|row| (row.run as usize) < runs),
            self.records
                .partition_point(|row| (row.run as usize) < runs),
            self.witnesses
                .partition_point(|row| (row.run as usize) < runs),
        ]
    }

    pub fn to_results(&self, manifest: Manifest, points: &Points) -> Result<Results> {
        let runs = &self.runs;
        let keyed = |positions: &mut dyn Iterator<Item = IdxSize>| -> Result<Vec<Column>> {
            let (ids, at): (Vec<u64>, Vec<IdxSize>) = positions
                .map(|position| &runs[position as usize])
                .map(|run| (run.id, run.point))
                .unzip();
            [Ok(column("run", ids))]
                .into_iter()
                .chain(points.at(&at))
                .collect()
        };

        let mut counts = keyed(&mut self.counts.iter().map(|row| row.run))?;
        counts.extend(self.count_columns(&self.counts)?);
        let complete = self
            .counts
            .iter()
            .map(|row| runs[row.run as usize].failure.is_none());
        counts.push(BooleanChunked::from_iter_values("complete".into(), complete).into_column());
        if let Some(warps) = &self.warps {
            let of_rows = || (0..self.counts.len()).map(|row| *warps.get(row)?);
            counts.extend([
                UInt64Chunked::from_iter_options(
                    "warp_visits".into(),
                    of_rows().map(|w| Some(w?.visits)),
                )
                .into_column(),
                UInt64Chunked::from_iter_options(
                    "divergent_warps".into(),
                    of_rows().map(|w| Some(w?.hits)),
                )
                .into_column(),
            ]);
        }

        let failures = || runs.iter().map(|run| run.failure.as_deref());
        let mut run_table = keyed(&mut (0..runs.len() as IdxSize))?;
        run_table.extend([
            Column::new(
                "seed".into(),
                runs.iter().map(|run| run.seed).collect::<Vec<_>>(),
            ),
            texts(
                "status",
                failures().map(|failure| Some(failure.map_or("ok", |f| f.status))),
            ),
            texts(
                "message",
                failures().map(|failure| Some(failure?.message.as_str())),
            ),
        ]);

        let records = &self.records;
        let records = vec![
            column(
                "run",
                records
                    .iter()
                    .map(|row| runs[row.run as usize].id)
                    .collect(),
            ),
            column("step", records.iter().map(|row| row.step).collect()),
            by_position(
                "name",
                self.record_names.iter(),
                records.iter().map(|row| row.name),
            )?,
            column("value", records.iter().map(|row| row.value).collect()),
        ];

        let places = || self.sites.values().map(|site| site.location.as_ref());
        let sites = vec![
            texts("site", self.sites.keys().map(|name| Some(name.as_str()))),
            texts(
                "kind",
                self.sites.values().map(|site| Some(site.kind.name())),
            ),
            texts("file", places().map(|place| Some(place?.file.as_str()))),
            Column::new(
                "line".into(),
                places().map(|place| Some(place?.line)).collect::<Vec<_>>(),
            ),
            texts("text", places().map(|place| Some(place?.text.as_str()))),
            texts("function", places().map(|place| place?.function.as_deref())),
            Column::new(
                "guard".into(),
                Vec::from_iter(self.sites.values().map(|site| site.is_guard)),
            ),
        ];
        Ok(Results {
            manifest,
            grouping: None,
            failures_allowed: 0,
            is_being_replaced: false,
            counts: DataFrame::new_infer_height(counts)?.into(),
            runs: DataFrame::new_infer_height(run_table)?.into(),
            records: DataFrame::new_infer_height(records)?.into(),
            sites: DataFrame::new_infer_height(sites)?,
            witnesses: self.witness_table()?.into(),
        })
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
            UInt64Chunked::from_iter_options("visits".into(), visits).into_column(),
        ])
    }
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
