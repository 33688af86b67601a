//! The one pass over `counts`, which sorts its rows into groups and sums them by run.

use std::ops::Range;
use std::sync::Arc;

use branchstat_base::invalid;
use branchstat_stats::Tally;
use polars::prelude::*;
use rayon::prelude::*;

use super::key::Key;
use super::tallies::SiteName;
use crate::results::Results;
use crate::{Error, Result};

/// The limit on groups times sites.
const MAX_GROUP_SITES: usize = 20_000_000;
/// Fewer rows than this are not worth another thread.
const MIN_ROWS: usize = 100_000;

type ByCode = PlIndexMap<u64, Group>;

pub(super) struct Group {
    /// Its finished runs, as rows of `runs`.
    pub runs: Vec<u32>,
    /// The failed runs that have its parameters, as rows of `runs`.
    pub failed: Arc<[u32]>,
    pub sites: Vec<RunCounts>,
}

/// The groups in order of their codes. Only the counts of the `wanted` sites are filled.
pub(super) fn gather(
    results: &Results,
    keys: &[Key],
    sites: &[SiteName],
    wanted: Range<usize>,
) -> Result<ByCode> {
    let gatherer = Gatherer::new(results, keys, sites, wanted)?;
    let mut groups = ByCode::default();
    if gatherer.of_row.is_none() {
        // A run with no rows belongs to its group all the same.
        for (run, &code) in gatherer.of_run.iter().enumerate() {
            gatherer.enter(&mut groups, code, run)?;
        }
    }

    // Where most runs have rows for few of the sites, room for every run would be wasted.
    let all_rows = results.counts.height() as f64;
    let density = (all_rows / (gatherer.ids.len() * sites.len()) as f64).min(1.0);
    // A key that varies within runs has had the table read whole, so its codes fit the one piece.
    let pieces = results.counts.pieces(&["run", "site", "hits", "visits"]);
    for (number, piece) in pieces.enumerate() {
        let mut piece = piece?;
        piece.align_chunks_par();
        let height = piece.height();
        let share = height.div_ceil(rayon::current_num_threads()).max(MIN_ROWS);
        let starts = Vec::from_iter((0..height).step_by(share));
        let parts = starts.into_par_iter().map(|start| {
            // Growing a vector is slower than filling it. The first part gets room for all the others.
            let fraction = match (number, start) {
                (0, 0) => 1.0,
                _ => 1.05 * share.min(height) as f64 / all_rows,
            };
            let room = |code| {
                let runs = groups.get(&code).map_or(0, |group| group.runs.len());
                (density * fraction * runs as f64) as usize
            };
            gatherer.read(&piece, start..height.min(start + share), &room)
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        for (code, later) in parts.into_iter().flatten() {
            match groups.get_mut(&code) {
                Some(group) => group.append(later)?,
                None => _ = groups.insert(code, later),
            }
        }
    }
    let sites = groups.values_mut().flat_map(|group| &mut group.sites);
    sites.for_each(RunCounts::put_in_run_order);
    groups.sort_unstable_keys();
    Ok(groups)
}

struct Gatherer<'a> {
    sites: PlIndexSet<&'a str>,
    wanted: Range<usize>,
    ids: Vec<u64>,
    is_finished: Vec<bool>,
    /// A group's code is that of its run, plus that of its row if any key varies within a run.
    of_run: Vec<u64>,
    of_row: Option<Vec<u64>>,
    /// The failed runs with each code.
    failed: PlHashMap<u64, Arc<[u32]>>,
}

impl<'a> Gatherer<'a> {
    fn new(
        results: &Results,
        keys: &[Key],
        sites: &'a [SiteName],
        wanted: Range<usize>,
    ) -> Result<Self> {
        let (mut of_run, mut of_row) = (vec![0; results.runs.height()], None);
        let mut stride = 1u64;
        for key in keys.iter().rev() {
            let next = stride
                .checked_mul(key.levels.len() as u64)
                .ok_or_else(too_many_groups)?;
            let sums = match key.is_of_run {
                true => &mut of_run,
                false => of_row.get_or_insert_with(|| vec![0; key.codes.len()]),
            };
            for (sum, &code) in sums.iter_mut().zip(&key.codes) {
                *sum += stride * u64::from(code);
            }
            stride = next;
        }
        let (ids, is_finished) = results.outcomes()?;
        let mut failed = PlHashMap::<u64, Vec<u32>>::default();
        for run in (0..ids.len()).filter(|&run| !is_finished[run]) {
            failed.entry(of_run[run]).or_default().push(run as u32);
        }
        Ok(Self {
            wanted,
            sites: sites.iter().map(|site| site.name.as_str()).collect(),
            ids,
            is_finished,
            of_run,
            of_row,
            failed: failed
                .into_iter()
                .map(|(code, runs)| (code, runs.into()))
                .collect(),
        })
    }

    /// `room` gives the runs to expect in the group with a code.
    fn read(
        &self,
        counts: &DataFrame,
        rows: Range<usize>,
        room: &dyn Fn(u64) -> usize,
    ) -> Result<ByCode> {
        let mut groups = ByCode::default();
        let (mut row, mut run, mut site) = (rows.start, 0, 0);
        let (mut latest, mut group) = (None, 0);
        // Iterating over one array is several times faster than over a chain of them.
        for chunk in counts.slice(rows.start as i64, rows.len()).split_chunks() {
            let integers = |name: &str| Ok::<_, Error>(chunk[name].u64()?.downcast_as_array());
            let (runs, hits, visits) = (integers("run")?, integers("hits")?, integers("visits")?);
            let names = chunk["site"].str()?.downcast_as_array().values_iter();
            let numbers = runs.values_iter().zip(hits.values_iter()).zip(visits);
            for (((id, &hits), visits), name) in numbers.zip(names) {
                if self.ids.get(run) != Some(id) {
                    run = self
                        .position(*id, run)
                        .ok_or_else(|| damaged("an unknown run"))?;
                }
                // Sites mostly come round in order and groups mostly repeat, which saves hashing.
                site = if site + 1 < self.sites.len() {
                    site + 1
                } else {
                    0
                };
                if self.sites.get_index(site) != Some(&name) {
                    site = self
                        .sites
                        .get_index_of(name)
                        .ok_or_else(|| damaged("an unknown site"))?;
                }
                let code = self.of_run[run] + self.of_row.as_ref().map_or(0, |codes| codes[row]);
                if latest.replace((run, code)) != Some((run, code)) {
                    group = self.enter(&mut groups, code, run)?;
                }
                row += 1;
                if !self.wanted.contains(&site) {
                    continue;
                }

                let of_site = &mut groups[group].sites[site];
                let visits = visits.copied().unwrap_or(hits);
                if !of_site.has_rows {
                    *of_site = RunCounts::with_room(room(code));
                }
                if hits > visits {
                    return Err(damaged("more hits than visits"));
                } else if visits > 0 && self.is_finished[run] {
                    of_site.add(run as u32, Tally { hits, visits })?;
                } else if visits > 0 {
                    of_site.add_failed(run as u32, Tally { hits, visits })?;
                }
            }
        }
        Ok(groups)
    }

    /// The row of `runs` with this id. It follows from the `last` row unless runs are missing between.
    fn position(&self, id: u64, last: usize) -> Option<usize> {
        let guess = last.wrapping_add(id.wrapping_sub(*self.ids.get(last)?) as usize);
        match self.ids.get(guess) == Some(&id) {
            true => Some(guess),
            false => self.ids.binary_search(&id).ok(),
        }
    }

    /// Notes that a run is in a group, and gives the group's position.
    fn enter(&self, groups: &mut ByCode, code: u64, run: usize) -> Result<usize> {
        let entry = groups.entry(code);
        let position = entry.index();
        if position * self.sites.len() > MAX_GROUP_SITES {
            return Err(too_many_groups());
        }
        let group = entry.or_insert_with(|| Group {
            runs: Vec::new(),
            failed: self
                .failed
                .get(&self.of_run[run])
                .cloned()
                .unwrap_or_default(),
            sites: vec![RunCounts::default(); self.sites.len()],
        });
        if self.is_finished[run] && group.runs.last() < Some(&(run as u32)) {
            group.runs.push(run as u32);
        }
        Ok(position)
    }
}

impl Group {
    fn append(&mut self, later: Self) -> Result<()> {
        let known = later
            .runs
            .partition_point(|run| Some(run) <= self.runs.last());
        self.runs.extend(&later.runs[known..]);
        let sites = self.sites.par_iter_mut().zip(later.sites);
        sites.try_for_each(|(of_site, later)| of_site.append(later))
    }
}

pub(super) fn damaged(what: &str) -> Error {
    invalid!("the results are damaged: `counts` has {what}")
}

fn too_many_groups() -> Error {
    invalid!(
        "groups times sites are over the limit of {MAX_GROUP_SITES}. Group by less, or use bins"
    )
}

/// The runs of a group that counted something at a site.
#[derive(Clone, Default)]
pub(crate) struct RunCounts {
    pub runs: Vec<u32>,
    /// An event has as many visits as hits.
    pub tallies: Vec<Tally>,
    /// The failed runs that counted something, with their counts.
    pub failed: Vec<(u32, Tally)>,
    pub(super) has_rows: bool,
}

impl RunCounts {
    fn with_room(runs: usize) -> Self {
        Self {
            runs: Vec::with_capacity(runs),
            tallies: Vec::with_capacity(runs),
            failed: Vec::new(),
            has_rows: true,
        }
    }

    #[inline]
    fn add(&mut self, run: u32, tally: Tally) -> Result<()> {
        match self.tallies.last_mut() {
            Some(sum) if self.runs.last() == Some(&run) => add_checked(sum, tally)?,
            _ => {
                self.runs.push(run);
                self.tallies.push(tally);
            }
        }
        Ok(())
    }

    fn add_failed(&mut self, run: u32, tally: Tally) -> Result<()> {
        match self.failed.last_mut() {
            Some((last, sum)) if *last == run => add_checked(sum, tally)?,
            _ => self.failed.push((run, tally)),
        }
        Ok(())
    }

    /// The counts of the finished runs, and then of the failed ones.
    pub fn of_all_runs(&self) -> impl Iterator<Item = (u32, Tally)> {
        let finished = self.runs.iter().copied().zip(self.tallies.iter().copied());
        finished.chain(self.failed.iter().copied())
    }

    /// Sorts the runs, since those of different shards interleave.
    fn put_in_run_order(&mut self) {
        self.failed.sort_by_key(|&(run, _)| run);
        if !self.runs.is_sorted() {
            let mut rows = Vec::from_iter(self.runs.drain(..).zip(self.tallies.drain(..)));
            rows.sort_by_key(|&(run, _)| run);
            (self.runs, self.tallies) = rows.into_iter().unzip();
        }
    }

    fn append(&mut self, later: Self) -> Result<()> {
        self.has_rows |= later.has_rows;
        for (run, tally) in later.failed {
            self.add_failed(run, tally)?;
        }
        if self.runs.capacity() == 0 {
            (self.runs, self.tallies) = (later.runs, later.tallies);
        } else if let Some(&first) = later.runs.first() {
            // The first run of the later part may also have rows in this one.
            self.add(first, later.tallies[0])?;
            self.runs.extend(&later.runs[1..]);
            self.tallies.extend(&later.tallies[1..]);
        }
        Ok(())
    }
}

#[inline]
fn add_checked(sum: &mut Tally, more: Tally) -> Result<()> {
    let overflow = || invalid!("the counts of one run do not fit in 64 bits");
    sum.visits = sum.visits.checked_add(more.visits).ok_or_else(overflow)?;
    sum.hits += more.hits;
    Ok(())
}
