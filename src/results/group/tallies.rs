//! Each finished run's hits and visits, by group and site: what every statistic starts from.

use std::ops::{AddAssign, Range};

use branchstat_base::error::listed;
use branchstat_base::invalid;
use branchstat_stats::{ALPHA, Draws, Estimate, Evidence, Tally};
use polars::prelude::{PlHashSet, PlSmallStr};

use super::draws::{Clusters, Design};
use super::gather::{Group, RunCounts, gather};
use super::groups::Groups;
use super::key::Key;
use crate::Result;
use crate::results::Results;
use crate::results::manifest::origins::ORIGIN;

/// An event is tested as if every run had at least this many visits, which is the Poisson limit.
const EVENT_VISITS: u64 = 1 << 50;
/// An event is given this many visits for each hit of its worst run, if that makes more.
const VISITS_FOR_A_HIT: u64 = 1 << 20;

pub(crate) struct Tallies {
    pub groups: Groups,
    pub sites: Vec<SiteName>,
    pub missing_runs: u64,
    members: Vec<Group>,
    /// The draws of each group, or `None` where each run is a draw of its own.
    clusters: Vec<Option<Clusters>>,
    /// For each site, the visits that a run is taken to have. Only an event has any.
    event_visits: Vec<u64>,
    /// Whether a run can be in several groups, as it is in several steps.
    pub splits_runs: bool,
}

#[derive(Clone)]
pub(crate) struct SiteName {
    pub name: PlSmallStr,
    pub is_event: bool,
}

impl Tallies {
    pub fn of(results: &Results, keys: &[Key]) -> Result<Self> {
        Self::of_sites(results, keys, 0..usize::MAX, &Design::of(results)?)
    }

    /// Tallies the `wanted` sites only, which takes less memory. Several calls can share a design.
    pub fn of_sites(
        results: &Results,
        keys: &[Key],
        wanted: Range<usize>,
        design: &Design,
    ) -> Result<Self> {
        let sites = results.site_names()?;
        let (codes, members): (_, Vec<Group>) =
            gather(results, keys, &sites, wanted)?.into_iter().unzip();
        let clusters = Vec::from_iter(
            members
                .iter()
                .map(|group| design.clusters(&group.runs, keys)),
        );

        // Adding up the runs of a draw must not overflow.
        let sizes = clusters
            .iter()
            .flatten()
            .flat_map(|it| draw_sizes(&it.draw_of));
        let room = u64::MAX / sizes.max().unwrap_or(1);
        let mut event_visits = vec![0; sites.len()];
        for (site, named) in sites
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_event || room < u64::MAX)
        {
            let runs = members.iter().flat_map(|group| &group.sites[site].tallies);
            let most = runs.map(|run| run.visits).max().unwrap_or(0);
            if most > room {
                return Err(invalid!(
                    "the counts of one sample at `{}` do not fit in 64 bits",
                    named.name
                ));
            } else if named.is_event {
                event_visits[site] = most
                    .saturating_mul(VISITS_FOR_A_HIT)
                    .max(EVENT_VISITS)
                    .min(room);
            }
        }
        Ok(Self {
            splits_runs: keys.iter().any(|key| !key.is_of_run),
            groups: Groups {
                keys: keys.iter().map(|key| key.levels.clone()).collect(),
                codes,
            },
            missing_runs: results.missing_runs(),
            sites,
            members,
            clusters,
            event_visits,
        })
    }

    pub fn counts(&self, group: usize, site: usize) -> &RunCounts {
        &self.members[group].sites[site]
    }

    /// The number of a group's runs that finished.
    pub fn runs(&self, group: usize) -> usize {
        self.members[group].runs.len()
    }

    /// A group's finished runs, as rows of `runs`.
    pub fn finished(&self, group: usize) -> &[u32] {
        &self.members[group].runs
    }

    /// The failed runs that have a group's parameters, as rows of `runs`.
    pub fn failed(&self, group: usize) -> &[u32] {
        &self.members[group].failed
    }

    /// Whether a group's draws are samples, and not runs.
    pub fn is_by_sample(&self, group: usize) -> bool {
        self.clusters[group]
            .as_ref()
            .is_some_and(|it| it.is_by_sample)
    }

    /// Whether a group's runs have no randomness.
    pub fn is_exact(&self, group: usize) -> bool {
        self.clusters[group].as_ref().is_some_and(|it| it.is_exact)
    }

    /// The factor that turns an event's tested rate into hits in a run. It is 1 for a condition.
    pub fn scale(&self, site: usize) -> f64 {
        self.event_visits[site].max(1) as f64
    }

    /// Whether a group has a site. A step or a kernel has only the sites that were probed in it.
    pub fn has(&self, group: usize, site: usize) -> bool {
        !self.splits_runs || self.counts(group, site).has_rows
    }

    /// The groups and sites of merged results whose origin did not probe the site at all.
    pub fn unprobed(&self, sites: Range<usize>) -> PlHashSet<(usize, usize)> {
        let Some(key) = self.groups.keys.iter().position(|key| key.name() == ORIGIN) else {
            return PlHashSet::default();
        };
        let mut all = self.group_sites();
        all.retain(|(_, site)| sites.contains(site));
        let in_origin = |&(group, site): &(usize, usize)| (self.groups.level(group, key), site);
        let with_rows = all
            .iter()
            .filter(|&&(group, site)| self.counts(group, site).has_rows);
        let probed: PlHashSet<_> = with_rows.map(in_origin).collect();
        all.into_iter()
            .filter(|pair| !probed.contains(&in_origin(pair)))
            .collect()
    }

    /// Every group and site that there is something to say about.
    pub fn group_sites(&self) -> Vec<(usize, usize)> {
        self.group_sites_in(&self.strata(false).1)
    }

    /// The same, with the position of each of these spans of groups in place of a group.
    pub fn group_sites_in(&self, spans: &[Range<usize>]) -> Vec<(usize, usize)> {
        let of_span = |span| (0..self.sites.len()).map(move |site| (span, site));
        let has =
            |&(span, site): &(usize, usize)| spans[span].clone().any(|group| self.has(group, site));
        (0..spans.len()).flat_map(of_span).filter(has).collect()
    }

    /// The groups without their last key, and the groups that each of those spans. Unless
    /// `drops_last_key`, every group is a stratum of its own.
    pub fn strata(&self, drops_last_key: bool) -> (Groups, Vec<Range<usize>>) {
        let mut keys = self.groups.keys.clone();
        let last = keys
            .pop_if(|_| drops_last_key)
            .map_or(1, |levels| levels.len() as u64);
        let (mut codes, mut spans, mut start) = (Vec::new(), Vec::new(), 0);
        for stratum in self.groups.codes.chunk_by(|a, b| a / last == b / last) {
            codes.push(stratum[0] / last);
            spans.push(start..start + stratum.len());
            start += stratum.len();
        }
        (Groups { keys, codes }, spans)
    }

    pub fn estimate(&self, group: usize, site: usize) -> Estimate {
        let (tallies, is_event) = (&self.counts(group, site).tallies, self.sites[site].is_event);
        self.estimate_from(tallies, self.runs(group), group, site, is_event)
    }

    /// The estimate of a rate after so many of the group's runs. An event is taken as it is tested:
    /// as a rate, with very many visits in every run.
    pub fn rate_after_runs(&self, runs: usize, group: usize, site: usize) -> Estimate {
        let counts = self.counts(group, site);
        let tallies = match (self.sites[site].is_event, self.finished(group).get(runs)) {
            (true, _) => &Vec::from_iter(self.each_run(group, site).take(runs).map(|it| it.1))[..],
            (_, Some(next)) => &counts.tallies[..counts.runs.partition_point(|run| run < next)],
            (_, None) => &counts.tallies[..],
        };
        self.estimate_from(tallies, runs, group, site, false)
    }

    fn estimate_from(
        &self,
        tallies: &[Tally],
        runs: usize,
        group: usize,
        site: usize,
        is_event: bool,
    ) -> Estimate {
        let draws = self.clusters[group].as_ref().map(|clusters| {
            let sums = sum_by_draw(clusters, self.each_run(group, site).take(runs));
            Draws::new(
                sums,
                &draw_sizes(&clusters.draw_of[..runs]),
                clusters.is_exact,
            )
        });
        let failed = self.counts(group, site).failed.iter().map(|it| it.1);
        let evidence = Evidence {
            runs: tallies,
            finished: runs as u64,
            draws,
            failed: &Vec::from_iter(failed),
            failed_runs: self.failed(group).len() as u64,
            missing_runs: self.missing_runs,
            is_event,
        };
        Estimate::new(&evidence, ALPHA)
    }

    /// Every finished run of a group with its counts, zeros included, in the form that tests take.
    pub fn each_run(&self, group: usize, site: usize) -> impl Iterator<Item = (u32, Tally)> {
        let counts = self.counts(group, site);
        let mut counted = counts.runs.iter().zip(&counts.tallies).peekable();
        self.finished(group).iter().map(move |&run| {
            let own = counted.next_if(|&(&other, _)| other == run);
            (
                run,
                self.as_tested(site, own.map(|(_, &tally)| tally).unwrap_or_default()),
            )
        })
    }

    pub fn as_tested(&self, site: usize, tally: Tally) -> Tally {
        Tally {
            visits: tally.visits.max(self.event_visits[site]),
            ..tally
        }
    }

    /// For each finished run of a group, the first run of its draw. A copy has none.
    pub fn draw_of_each_run(&self, group: usize) -> impl Iterator<Item = Option<u32>> {
        let runs = self.finished(group).iter().enumerate();
        runs.map(move |(position, &run)| match &self.clusters[group] {
            Some(clusters) => Some(clusters.firsts[clusters.draw_of[position]? as usize]),
            None => Some(run),
        })
    }

    /// Every independent draw of a group, by its first run, with its counts as tests take them.
    pub fn each_draw(&self, group: usize, site: usize) -> Vec<(u32, Tally)> {
        let runs = self.each_run(group, site);
        match &self.clusters[group] {
            Some(clusters) => clusters
                .firsts
                .iter()
                .copied()
                .zip(sum_by_draw(clusters, runs))
                .collect(),
            None => runs.collect(),
        }
    }
}

/// How many runs each draw has. Draws are numbered as they first appear.
fn draw_sizes(draw_of: &[Option<u32>]) -> Vec<u64> {
    sum_at(draw_of.iter().map(|&draw| (draw, 1)))
}

fn sum_by_draw(clusters: &Clusters, runs: impl Iterator<Item = (u32, Tally)>) -> Vec<Tally> {
    sum_at(
        clusters
            .draw_of
            .iter()
            .zip(runs)
            .map(|(&draw, (_, tally))| (draw, tally)),
    )
}

fn sum_at<T: AddAssign>(terms: impl Iterator<Item = (Option<u32>, T)>) -> Vec<T> {
    let mut sums = Vec::new();
    for (draw, term) in terms.filter_map(|(draw, term)| Some((draw? as usize, term))) {
        match sums.get_mut(draw) {
            Some(sum) => *sum += term,
            None => sums.push(term),
        }
    }
    sums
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
