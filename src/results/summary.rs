//! Sums each run's counts, groups the runs, and estimates each site in each group.

use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;
use rayon::prelude::*;

use super::Results;
use super::rows::texts;
use crate::Result;
use crate::error::{invalid, listed};
use crate::stats::{ALPHA, Estimate, Interval, Tally};

/// An estimate for every site in every group.
pub(crate) struct Summary {
    /// A row for each group, with the columns grouped by.
    pub groups: DataFrame,
    pub sites: Vec<String>,
    /// Group by group, each in the order of `sites`.
    pub estimates: Vec<Estimate>,
}

/// The runs that share their parameters.
#[derive(Default)]
struct Point {
    first_run: IdxSize,
    finished: u64,
    failed: u64,
}

/// A point, and a step and a kernel where those are grouped by.
type GroupKey = (usize, u32, usize);

struct Group {
    /// The finished runs with a row in this group, and the last of them.
    runs: u64,
    last_run: usize,
    /// For each site, the last run that counted something there, and the tallies of all that did.
    sites: Vec<(usize, Vec<Tally>)>,
}

const NO_RUN: usize = usize::MAX;

impl Summary {
    pub fn of(results: &Results, by: &[&str]) -> Result<Self> {
        let known = [results.parameters(), vec!["step", "kernel"]].concat();
        if let Some(unknown) = by.iter().find(|name| !known.contains(name)) {
            return Err(invalid!(
                "cannot group by `{unknown}`. The choices: {}",
                listed(known)
            ));
        }
        let parameters = by
            .iter()
            .copied()
            .filter(|name| !["step", "kernel"].contains(name));
        Self::by_keys(results, &results.runs.select(parameters)?, by)
    }

    /// Groups by the rows of `keys`, one for each run, and by `step` and `kernel` if `by` has them.
    pub fn by_keys(results: &Results, keys: &DataFrame, by: &[&str]) -> Result<Self> {
        let (by_step, by_kernel) = (by.contains(&"step"), by.contains(&"kernel"));
        let (points, point_of_run) = points(results, keys)?;
        let sites: IndexSet<&str> = results.sites["site"].str()?.iter().flatten().collect();
        let kinds = results.sites["kind"].str()?.iter();
        let is_event: Vec<_> = kinds.map(|kind| kind == Some("event")).collect();

        let new_group = || Group {
            runs: 0,
            last_run: NO_RUN,
            sites: vec![(NO_RUN, Vec::new()); sites.len()],
        };
        let mut groups = IndexMap::<GroupKey, Group>::new();
        if !by_step && !by_kernel {
            groups.extend((0..points.len()).map(|point| ((point, 0, 0), new_group())));
        }
        let mut kernels = IndexSet::new();

        let counts = &results.counts;
        let ids: Vec<_> = results.runs["run"].u64()?.iter().collect();
        let rows = counts["run"]
            .u64()?
            .iter()
            .zip(counts["site"].str()?.iter());
        let rows = rows.zip(
            counts["hits"]
                .u64()?
                .iter()
                .zip(counts["visits"].u64()?.iter()),
        );
        let (mut steps, mut kernel_names) =
            (counts["step"].u32()?.iter(), counts["kernel"].str()?.iter());
        let damaged = |what| invalid!("the results are damaged: `counts` has {what}");
        let (mut run, mut site, mut group) = (0, 0, 0);
        for ((id, name), (hits, visits)) in rows {
            let step = by_step
                .then(|| steps.next())
                .flatten()
                .flatten()
                .unwrap_or(0);
            let kernel = by_kernel.then(|| kernels.insert_full(kernel_names.next().flatten()).0);
            run += ids[run..]
                .iter()
                .position(|&known| known == id)
                .ok_or_else(|| damaged("an unknown run"))?;
            let Some(point) = point_of_run[run] else {
                continue;
            };
            // Sites mostly come round in order and groups mostly repeat, which saves hashing.
            site = if site + 1 < sites.len() { site + 1 } else { 0 };
            if sites.get_index(site).copied() != name {
                site = name
                    .and_then(|name| sites.get_index_of(name))
                    .ok_or_else(|| damaged("an unknown site"))?;
            }
            let key = (point, step, kernel.unwrap_or(0));
            if groups.get_index(group).is_none_or(|(&last, _)| last != key) {
                let entry = groups.entry(key);
                group = entry.index();
                entry.or_insert_with(new_group);
            }
            let hits = hits.unwrap_or(0);
            let tally = Tally {
                hits,
                visits: visits.unwrap_or(hits),
            };
            groups[group]
                .add(run, site, tally)
                .ok_or_else(|| damaged("impossible numbers"))?;
        }
        groups.sort_keys();

        let cells = groups.iter().flat_map(|(&(point, ..), group)| {
            let Point {
                finished, failed, ..
            } = points[point];
            let runs = if by_step || by_kernel {
                group.runs
            } else {
                finished
            };
            let sites = group.sites.iter().zip(&is_event);
            sites.map(move |((_, tallies), &is_event)| (tallies, runs, failed, is_event))
        });
        let estimates = cells.collect::<Vec<_>>().into_par_iter();
        let estimates = estimates.map(|(tallies, runs, failed, is_event)| {
            Estimate::new(tallies, runs, failed, is_event, ALPHA)
        });

        let first_runs = groups.keys().map(|&(point, ..)| points[point].first_run);
        let first_runs = IdxCa::from_vec("".into(), first_runs.collect());
        let columns = by.iter().map(|&name| match name {
            "step" => Ok(Column::new(
                name.into(),
                groups.keys().map(|key| key.1).collect::<Vec<_>>(),
            )),
            "kernel" => Ok(texts(name, groups.keys().map(|key| kernels[key.2]))),
            _ => keys.column(name)?.take(&first_runs),
        });
        Ok(Self {
            groups: DataFrame::new(groups.len(), columns.collect::<PolarsResult<_>>()?)?,
            sites: sites.iter().map(|&name| name.to_owned()).collect(),
            estimates: estimates.collect(),
        })
    }

    pub fn estimate(&self, group: usize, site: usize) -> &Estimate {
        &self.estimates[group * self.sites.len() + site]
    }

    pub fn into_table(self) -> Result<DataFrame> {
        let (rows, sites) = (&self.estimates, self.sites.len());
        let reals = |name: &str, value: fn(&Estimate) -> Option<f64>| {
            Float64Chunked::from_iter_options(name.into(), rows.iter().map(value)).into_column()
        };
        let counts = |name: &str, value: fn(&Estimate) -> Option<u128>| {
            let values = rows
                .iter()
                .map(|row| value(row).map(u64::try_from).transpose());
            let values: Result<Vec<_>, _> = values.collect();
            let values =
                values.map_err(|_| invalid!("the sum of `{name}` does not fit in 64 bits"))?;
            Ok::<_, crate::Error>(Column::new(name.into(), values))
        };
        let group_of_row = (0..rows.len()).map(|row| (row / sites) as IdxSize);
        let group_of_row = IdxCa::from_vec("".into(), group_of_row.collect());
        let keys = self
            .groups
            .columns()
            .iter()
            .map(|key| key.take(&group_of_row));
        let mut columns = keys.collect::<PolarsResult<Vec<_>>>()?;
        columns.extend([
            texts(
                "site",
                (0..rows.len()).map(|row| Some(self.sites[row % sites].as_str())),
            ),
            counts("runs", |row| Some(row.runs.into()))?,
            counts("failed_runs", |row| Some(row.failed_runs.into()))?,
            counts("hits", |row| Some(row.hits))?,
            counts("visits", |row| row.visits)?,
            reals("rate", Estimate::rate),
            reals("rate_low", |row| {
                row.interval.map(|Interval { low, .. }| low)
            }),
            reals("rate_high", |row| {
                row.interval.map(|Interval { high, .. }| high)
            }),
            reals("hits_per_run", Estimate::hits_per_run),
            counts("runs_with_hits", |row| Some(row.runs_with_hits.into()))?,
            reals("share_low", |row| row.share.map(|Interval { low, .. }| low)),
            reals("share_high", |row| {
                row.share.map(|Interval { high, .. }| high)
            }),
            texts("status", rows.iter().map(|row| Some(row.status.name()))),
        ]);
        Ok(DataFrame::new(rows.len(), columns)?)
    }
}

/// The points in order of first appearance, and the point of each run that finished.
fn points(results: &Results, keys: &DataFrame) -> Result<(Vec<Point>, Vec<Option<usize>>)> {
    let mut point_of_run = vec![Some(0); results.runs.height()];
    let mut points = vec![Point::default()];
    if keys.width() > 0 {
        let grouped = keys.group_by_stable(keys.get_column_names_owned())?;
        points.clear();
        for members in grouped.get_groups().iter() {
            let first_run = members.first();
            let mut join = |run: IdxSize| point_of_run[run as usize] = Some(points.len());
            match members {
                GroupsIndicator::Idx((_, runs)) => runs.iter().copied().for_each(join),
                GroupsIndicator::Slice([start, len]) => (start..start + len).for_each(&mut join),
            }
            points.push(Point {
                first_run,
                ..Point::default()
            });
        }
    }
    for (point, status) in point_of_run
        .iter_mut()
        .zip(results.runs["status"].str()?.iter())
    {
        let counted = &mut points[point.unwrap_or(0)];
        match status {
            Some("ok") => counted.finished += 1,
            _ => (counted.failed, *point) = (counted.failed + 1, None),
        }
    }
    Ok((points, point_of_run))
}

impl Group {
    /// `None` if the tally cannot be right.
    fn add(&mut self, run: usize, site: usize, tally: Tally) -> Option<()> {
        if std::mem::replace(&mut self.last_run, run) != run {
            self.runs += 1;
        }
        let (last_run, tallies) = &mut self.sites[site];
        match tallies.last_mut() {
            _ if tally.hits > tally.visits => return None,
            Some(sum) if *last_run == run => {
                sum.visits = sum.visits.checked_add(tally.visits)?;
                sum.hits += tally.hits;
            }
            _ if tally.visits == 0 => {}
            _ => {
                *last_run = run;
                tallies.push(tally);
            }
        }
        Some(())
    }
}
