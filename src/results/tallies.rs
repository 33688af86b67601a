//! Each finished run's hits and visits, by group and site: what every statistic starts from.

use std::ops::Range;

use polars::prelude::PlSmallStr;

use super::Results;
use super::cell::Cell;
use super::gather::{Group, gather};
use super::groups::Groups;
use super::key::Key;
use crate::Result;
use crate::error::{invalid, listed};
use crate::stats::{ALPHA, Estimate, Tally};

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

impl Tallies {
    pub fn of(results: &Results, keys: &[Key]) -> Result<Self> {
        Self::of_sites(results, keys, 0..usize::MAX)
    }

    /// Has counts for these sites only, and so takes less memory.
    pub fn of_sites(results: &Results, keys: &[Key], wanted: Range<usize>) -> Result<Self> {
        let sites = results.site_names()?;
        let (codes, members) = gather(results, keys, &sites, wanted)?.into_iter().unzip();
        let splits_runs = keys.iter().any(|key| !key.is_of_run);
        let keys = keys.iter().map(|key| key.levels.clone()).collect();
        Ok(Self {
            groups: Groups { keys, codes },
            sites,
            members,
            splits_runs,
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
