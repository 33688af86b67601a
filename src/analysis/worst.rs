//! The runs that hold most of the hits.

use std::cmp::Reverse;

use polars::prelude::*;

use super::answers::Answers;
use crate::Result;
use crate::results::{Results, Tallies};

pub(crate) struct WorstRuns {
    pub sites: Answers<RankedRuns>,
    /// The worst runs of all sites, with a row for each.
    pub runs: Answers<WorstRun>,
    /// The columns of `runs` that identify a run.
    pub identity: Vec<Column>,
}

/// How the hits of one site cluster by run.
pub(crate) struct RankedRuns {
    worst: Vec<WorstRun>,
    /// The fewest runs that hold half of the hits, if there are hits.
    pub holding_half: Option<u64>,
    pub all_runs: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct WorstRun {
    /// A row of `runs`.
    pub row: usize,
    pub hits: u64,
    pub visits: Option<u64>,
    pub share: f64,
    cumulative_share: f64,
}

impl WorstRun {
    pub fn rate(&self) -> Option<f64> {
        Some(self.hits as f64 / self.visits? as f64)
    }
}

impl WorstRuns {
    /// Keeps up to `most` runs for each site, in each group if the user has chosen a grouping.
    pub fn of(results: &Results, most: usize) -> Result<Self> {
        let keys = match results.grouping {
            Some(_) => results.keys_without(&[])?,
            None => Vec::new(),
        };
        let tallies = Tallies::of(results, &keys)?;
        let rank = |group, site| rank(&tallies, group, site, most);
        let sites = Answers::new(&tallies.groups, &tallies.sites, tallies.group_sites(), rank);
        let names = [
            vec!["run"],
            results.parameters(),
            vec!["seed", "origin_run"],
        ];
        let runs = results.runs.whole()?;
        let identity = names
            .iter()
            .flatten()
            .filter(|&&name| {
                !keys
                    .iter()
                    .any(|key| key.name() == name && key.levels.ranges.is_none())
            })
            .filter_map(|name| runs.column(name).ok());
        Ok(Self {
            runs: sites.exploded(|site| &site.worst),
            sites,
            identity: identity.cloned().collect(),
        })
    }

    pub fn to_table(&self, results: &Results) -> Result<DataFrame> {
        let runs = &self.runs;
        let rows = Vec::from_iter(runs.answers().map(|run| run.row as IdxSize));
        let columns = self.identity.iter().map(|column| column.take_slice(&rows));
        let mut columns = columns.collect::<PolarsResult<Vec<_>>>()?;
        columns.extend([
            runs.column("hits", |run| run.hits),
            runs.column("visits", |run| run.visits),
            runs.column("rate", WorstRun::rate),
            runs.column("share_of_hits", |run| run.share),
            runs.column("cumulative_share", |run| run.cumulative_share),
            results.runs.whole()?["status"].take_slice(&rows)?,
        ]);
        runs.table(columns)
    }
}

fn rank(tallies: &Tallies, group: usize, site: usize, most: usize) -> RankedRuns {
    let runs = tallies
        .counts(group, site)
        .of_all_runs()
        .filter(|(_, tally)| tally.hits > 0);
    let mut runs =
        Vec::from_iter(runs.map(|(run, tally)| (Reverse(tally.hits), run, tally.visits)));
    runs.sort_unstable();
    let total: u128 = runs.iter().map(|(hits, ..)| u128::from(hits.0)).sum();

    let ranked = runs.iter().scan(0, |sum, &(Reverse(hits), run, visits)| {
        *sum += u128::from(hits);
        Some(WorstRun {
            row: run as usize,
            hits,
            visits: (!tallies.sites[site].is_event).then_some(visits),
            share: hits as f64 / total as f64,
            cumulative_share: *sum as f64 / total as f64,
        })
    });
    let last_of_half = ranked.clone().position(|run| run.cumulative_share >= 0.5);
    RankedRuns {
        worst: ranked.take(most).collect(),
        holding_half: last_of_half.map(|last| last as u64 + 1),
        all_runs: (tallies.runs(group) + tallies.failed(group).len()) as u64,
    }
}
