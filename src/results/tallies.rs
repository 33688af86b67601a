//! Each finished run's hits and visits, by group and site: what every statistic starts from.

use std::ops::Range;

use polars::prelude::*;

use super::Results;
use super::groups::Groups;
use super::key::Key;
use crate::error::{invalid, listed};
use crate::stats::{ALPHA, Estimate, Tally};
use crate::{Error, Result};

/// The most groups times sites.
const MAX_CELLS: usize = 20_000_000;
/// An event is tested as if every run had this many visits, which is the Poisson limit.
pub(super) const EVENT_VISITS: u64 = 1 << 50;

pub(crate) struct Tallies {
    pub groups: Groups,
    pub sites: Vec<SiteName>,
    members: Vec<Group>,
    /// Whether a run can be in several groups, as it is in several steps.
    splits_runs: bool,
}

#[derive(Clone)]
pub(crate) struct SiteName {
    pub name: PlSmallStr,
    pub is_event: bool,
}

struct Group {
    /// Its finished runs, as rows of `runs`.
    runs: Vec<u32>,
    /// The failed runs that have its parameters.
    failed: u64,
    cells: Vec<Cell>,
}

/// The runs of a group that counted something at a site.
#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub runs: Vec<u32>,
    /// An event has as many visits as hits.
    pub tallies: Vec<Tally>,
    has_rows: bool,
}

impl Tallies {
    pub fn of(results: &Results, keys: &[Key]) -> Result<Self> {
        let sites = results.site_names()?;
        let (of_run, of_row) = codes(results, keys)?;
        let is_finished = results.is_finished()?;
        let mut failed = PlHashMap::<u64, u64>::default();
        for (&code, _) in of_run
            .iter()
            .zip(&is_finished)
            .filter(|&(_, &finished)| !finished)
        {
            *failed.entry(code).or_default() += 1;
        }

        let mut groups = PlIndexMap::<u64, Group>::default();
        let find = |groups: &mut PlIndexMap<u64, Group>, code: u64, run: usize| {
            let entry = groups.entry(code);
            let index = entry.index();
            if index * sites.len() > MAX_CELLS {
                return Err(too_many_groups());
            }
            let group = entry.or_insert_with(|| Group {
                runs: Vec::new(),
                failed: failed.get(&of_run[run]).copied().unwrap_or(0),
                cells: vec![Cell::default(); sites.len()],
            });
            if is_finished[run] && group.runs.last() < Some(&(run as u32)) {
                group.runs.push(run as u32);
            }
            Ok(index)
        };
        if of_row.is_none() {
            for (run, &code) in of_run.iter().enumerate() {
                find(&mut groups, code, run)?;
            }
        }

        let mut latest = (usize::MAX, 0, 0);
        for_each_count(results, &sites, |row, run, site, tally| {
            let code = of_run[run] + of_row.as_ref().map_or(0, |codes| codes[row]);
            if (latest.0, latest.1) != (run, code) {
                latest = (run, code, find(&mut groups, code, run)?);
            }
            groups[latest.2].cells[site].add(is_finished[run].then_some((run as u32, tally)))
        })?;
        groups.sort_unstable_keys();

        let (codes, members) = groups.into_iter().unzip();
        let keys = keys.iter().map(|key| key.levels.clone()).collect();
        Ok(Self {
            groups: Groups { keys, codes },
            sites,
            members,
            splits_runs: of_row.is_some(),
        })
    }

    pub fn cell(&self, group: usize, site: usize) -> &Cell {
        &self.members[group].cells[site]
    }

    /// The number of a group's runs that finished.
    pub fn runs(&self, group: usize) -> usize {
        self.members[group].runs.len()
    }

    /// A step or a kernel has only the sites that were probed in it.
    pub fn has(&self, group: usize, site: usize) -> bool {
        !self.splits_runs || self.cell(group, site).has_rows
    }

    /// Every group and site that there is something to say about.
    pub fn places(&self) -> Vec<(usize, usize)> {
        self.places_in(&self.each_group())
    }

    /// Every one of these spans of groups, and every site that it has.
    pub fn places_in(&self, spans: &[Range<usize>]) -> Vec<(usize, usize)> {
        let of_span = |span| (0..self.sites.len()).map(move |site| (span, site));
        let has =
            |&(span, site): &(usize, usize)| spans[span].clone().any(|group| self.has(group, site));
        (0..spans.len()).flat_map(of_span).filter(has).collect()
    }

    /// Each group as a span of its own.
    pub fn each_group(&self) -> Vec<Range<usize>> {
        (0..self.groups.len())
            .map(|group| group..group + 1)
            .collect()
    }

    pub fn estimate(&self, group: usize, site: usize) -> Estimate {
        self.estimate_of_first(self.runs(group), group, site)
    }

    /// The estimate as it stood after so many of the group's runs.
    pub fn estimate_of_first(&self, runs: usize, group: usize, site: usize) -> Estimate {
        let (
            Group {
                runs: all, failed, ..
            },
            cell,
        ) = (&self.members[group], self.cell(group, site));
        let counted = match all.get(runs) {
            Some(next) => cell.runs.partition_point(|run| run < next),
            None => cell.runs.len(),
        };
        let is_event = self.sites[site].is_event;
        Estimate::new(
            &cell.tallies[..counted],
            runs as u64,
            *failed,
            is_event,
            ALPHA,
        )
    }

    /// Every finished run of a group with its counts, zeros included, in the form that tests take.
    pub fn each_run(&self, group: usize, site: usize) -> impl Iterator<Item = (u32, Tally)> {
        let cell = self.cell(group, site);
        let mut counted = cell.runs.iter().zip(&cell.tallies).peekable();
        let least_visits = if self.sites[site].is_event {
            EVENT_VISITS
        } else {
            0
        };
        self.members[group].runs.iter().map(move |&run| {
            let own = counted.next_if(|&(&other, _)| other == run);
            let Tally { hits, visits } = own.map(|(_, &tally)| tally).unwrap_or_default();
            (
                run,
                Tally {
                    hits,
                    visits: visits.max(least_visits),
                },
            )
        })
    }
}

impl Cell {
    /// A failed run gives no counts.
    fn add(&mut self, counts: Option<(u32, Tally)>) -> Result<()> {
        self.has_rows = true;
        let Some((run, tally)) = counts.filter(|(_, tally)| tally.visits > 0) else {
            return Ok(());
        };
        match self.tallies.last_mut() {
            Some(sum) if self.runs.last() == Some(&run) => {
                let overflow = || invalid!("the counts of one run do not fit in 64 bits");
                sum.visits = sum.visits.checked_add(tally.visits).ok_or_else(overflow)?;
                sum.hits += tally.hits;
            }
            _ => {
                self.runs.push(run);
                self.tallies.push(tally);
            }
        }
        Ok(())
    }
}

/// The position of a site that a user has named.
pub(crate) fn find_site(sites: &[SiteName], name: &str) -> Result<usize> {
    sites
        .iter()
        .position(|site| site.name == name)
        .ok_or_else(|| {
            let known = listed(sites.iter().map(|site| &site.name));
            invalid!("there is no site `{name}`. The sites: {known}")
        })
}

/// A group's code is that of its run, plus that of its row if any key varies within a run.
fn codes(results: &Results, keys: &[Key]) -> Result<(Vec<u64>, Option<Vec<u64>>)> {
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
    Ok((of_run, of_row))
}

/// Gives each row of `counts` with its number, and its run and site as positions.
fn for_each_count(
    results: &Results,
    sites: &[SiteName],
    mut visit: impl FnMut(usize, usize, usize, Tally) -> Result<()>,
) -> Result<()> {
    let damaged = |what| invalid!("the results are damaged: `counts` has {what}");
    let positions: PlIndexSet<&str> = sites.iter().map(|site| site.name.as_str()).collect();
    let ids: Vec<_> = results.runs["run"].u64()?.into_no_null_iter().collect();
    let mut counts = results.counts.select(["run", "site", "hits", "visits"])?;

    let (mut row, mut run, mut site) = (0, 0, 0);
    // Iterating over one array is several times faster than over a chain of them.
    for chunk in counts.align_chunks_par().split_chunks() {
        let integers = |name: &str| Ok::<_, Error>(chunk[name].u64()?.downcast_as_array());
        let (runs, hits, visits) = (integers("run")?, integers("hits")?, integers("visits")?);
        let names = chunk["site"].str()?.downcast_as_array().values_iter();
        let numbers = runs.values_iter().zip(hits.values_iter()).zip(visits);
        for (((id, &hits), visits), name) in numbers.zip(names) {
            let ahead = ids[run..].iter().position(|known| known == id);
            run += ahead.ok_or_else(|| damaged("an unknown run"))?;
            // Sites mostly come round in order, which saves hashing.
            site = if site + 1 < sites.len() { site + 1 } else { 0 };
            if positions.get_index(site) != Some(&name) {
                site = positions
                    .get_index_of(name)
                    .ok_or_else(|| damaged("an unknown site"))?;
            }
            let visits = visits.copied().unwrap_or(hits);
            if hits > visits {
                return Err(damaged("more hits than visits"));
            }
            visit(row, run, site, Tally { hits, visits })?;
            row += 1;
        }
    }
    Ok(())
}

fn too_many_groups() -> Error {
    invalid!("groups times sites are over the limit of {MAX_CELLS}. Group by less, or use bins")
}
