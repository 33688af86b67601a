//! An estimate for each site in each group, and the rank by which the telling sites come first.

use std::ops::Range;
use std::path::Path;

use branchstat_base::invalid;
use branchstat_source::SiteKind;
use branchstat_stats::Estimate;
use polars::prelude::*;

use super::answers::Answers;
use crate::Result;
use crate::results::group::draws::Design;
use crate::results::group::gather::RunCounts;
use crate::results::tables::sites::SiteRow;
use crate::results::{Results, Table, Tallies, export};

/// A run is pointed out when it holds this share of the hits, and several times its due.
const NOTABLE_SHARE: f64 = 0.2;
/// With more rows of counts than this, the sites are summarised in turns. Each row takes 20 bytes.
const MAX_ROWS_AT_ONCE: usize = 25_000_000;

pub(crate) type Summary = Answers<SiteSummary>;

pub(crate) struct SiteSummary {
    pub estimate: Estimate,
    /// A run with a notable share of the hits, as a row of `runs`, and that share.
    pub outlier: Option<(u32, f64)>,
}

/// What a site's counts say, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SiteRank {
    /// A NaN or an infinity was born, however often.
    Nonfinite,
    BothSides,
    OneSide,
    Finite,
    Guard,
    Unreached,
}

impl SiteRank {
    pub fn of(site: &SiteRow, estimate: &Estimate) -> Self {
        let (hits, visits) = with_failed_runs(estimate);
        match (site.kind, hits, visits) {
            (_, _, Some(0)) => Self::Unreached,
            _ if site.is_guard => Self::Guard,
            (SiteKind::Nonfinite, 0, _) => Self::Finite,
            (SiteKind::Nonfinite, _, _) => Self::Nonfinite,
            (_, hits, visits) if hits == 0 || visits == Some(hits) => Self::OneSide,
            _ => Self::BothSides,
        }
    }
}

/// The share of visits that went the less usual way.
pub(crate) fn rarer_side(estimate: &Estimate) -> f64 {
    match with_failed_runs(estimate) {
        (hits, Some(visits @ 1..)) => hits.min(visits - hits) as f64 / visits as f64,
        _ => 0.0,
    }
}

/// The hits and visits of all runs. The hit that matters most is often the last of its run.
pub(crate) fn with_failed_runs(estimate: &Estimate) -> (u128, Option<u128>) {
    let visits = estimate
        .visits
        .map(|visits| visits + estimate.failed_visits);
    (estimate.hits + estimate.failed_hits, visits)
}

impl Summary {
    pub fn of(results: &Results) -> Result<Self> {
        Self::in_turns(results, results.counts.height().div_ceil(MAX_ROWS_AT_ONCE))
    }

    fn in_turns(results: &Results, turns: usize) -> Result<Self> {
        let (keys, design) = (results.keys_without(&[])?, Design::of(results)?);
        let of_sites = |wanted: Range<usize>| {
            let tallies = Tallies::of_sites(results, &keys, wanted.clone(), &design)?;
            let (mut rows, unprobed) = (tallies.group_sites(), tallies.unprobed(wanted.clone()));
            rows.retain(|row| wanted.contains(&row.1) && !unprobed.contains(row));
            let answer = |group, site| {
                let estimate = tallies.estimate(group, site);
                let outlier = outlier(tallies.counts(group, site), &estimate);
                SiteSummary { estimate, outlier }
            };
            Result::<_>::Ok(Self::new(&tallies.groups, &tallies.sites, rows, answer))
        };
        let sites = results.sites.height();
        let at_once = sites.div_ceil(turns.max(1)).max(1);
        let mut summary = of_sites(0..at_once)?;
        for first in (at_once..sites).step_by(at_once) {
            summary.rows.extend(of_sites(first..first + at_once)?.rows);
        }
        summary.rows.sort_by_key(|row| row.group);
        Ok(summary)
    }

    /// If there are automatic sites, orders each group's sites by rank and then by their rarer side.
    pub fn ranked(mut self, results: &Results) -> Result<Self> {
        let sites = results.site_rows()?;
        if sites.iter().any(SiteRow::is_automatic) {
            self.rows.sort_by_cached_key(|row| {
                let estimate = &row.answer.estimate;
                // Floats that are not negative have the same order as their bits.
                let rarity = rarer_side(estimate).to_bits();
                (row.group, SiteRank::of(&sites[row.site], estimate), rarity)
            });
        }
        Ok(self)
    }

    /// Removes the automatic sites that have nothing to show in any group, and returns each of them
    /// with its best rank.
    pub fn fold<'a>(&mut self, sites: &'a [SiteRow<'a>]) -> Vec<(&'a SiteRow<'a>, SiteRank)> {
        let mut best = vec![SiteRank::Unreached; sites.len()];
        for row in &self.rows {
            let rank = SiteRank::of(&sites[row.site], &row.answer.estimate);
            best[row.site] = best[row.site].min(rank);
        }
        // With no finished run, nothing is known to be dull.
        let has_runs = self.answers().any(|row| row.estimate.runs > 0);
        let is_dull =
            |site: usize| has_runs && sites[site].is_automatic() && best[site] >= SiteRank::Finite;
        self.rows.retain(|row| !is_dull(row.site));
        let dull = (0..sites.len()).filter(|&site| is_dull(site));
        dull.map(|site| (&sites[site], best[site])).collect()
    }

    /// The `sites` table with the hits and visits of all runs, from a summary with one group.
    pub fn site_totals(&self, results: &Results) -> Result<DataFrame> {
        let totals = |name: &str, total: fn(&Estimate) -> Option<u128>| {
            let mut values = vec![None; results.sites.height()];
            for row in &self.rows {
                values[row.site] =
                    total(&row.answer.estimate).and_then(|sum| u64::try_from(sum).ok());
            }
            Column::new(name.into(), values)
        };
        Ok(results.sites.hstack(&[
            totals("hits", |estimate| Some(with_failed_runs(estimate).0)),
            totals("visits", |estimate| with_failed_runs(estimate).1),
        ])?)
    }

    fn to_table(&self) -> Result<DataFrame> {
        let floats = |name, value: fn(&Estimate) -> Option<f64>| {
            self.column(name, |row| value(&row.estimate))
        };
        let counts = |name, value: fn(&Estimate) -> Option<u128>| {
            let values = self
                .answers()
                .map(|row| value(&row.estimate).map(u64::try_from).transpose());
            match values.collect::<Result<Vec<_>, _>>() {
                Ok(values) => Ok(Column::new(PlSmallStr::from_static(name), values)),
                Err(_) => Err(invalid!("the sum of `{name}` does not fit in 64 bits")),
            }
        };
        self.table(vec![
            counts("runs", |row| Some(row.runs.into()))?,
            counts("failed_runs", |row| Some(row.failed_runs.into()))?,
            counts("hits", |row| Some(row.hits))?,
            counts("visits", |row| row.visits)?,
            floats("rate", Estimate::rate),
            floats("rate_low", |row| Some(row.interval?.low)),
            floats("rate_high", |row| Some(row.interval?.high)),
            floats("hits_per_run", Estimate::hits_per_run),
            counts("runs_with_hits", |row| Some(row.runs_with_hits.into()))?,
            floats("share_low", |row| Some(row.share?.low)),
            floats("share_high", |row| Some(row.share?.high)),
            self.column("status", |row| row.estimate.status.name()),
            counts("hits_in_failed_runs", |row| Some(row.failed_hits))?,
            counts("missing_runs", |row| Some(row.missing_runs.into()))?,
            counts("independent_draws", |row| Some(row.draws.into()))?,
            self.column("is_exact", |row| row.estimate.is_exact),
        ])
    }
}

fn outlier(counts: &RunCounts, estimate: &Estimate) -> Option<(u32, f64)> {
    let runs = counts.runs.iter().zip(&counts.tallies);
    let (&run, tally) = runs.max_by_key(|(_, tally)| tally.hits)?;
    let share = tally.hits as f64 / estimate.hits as f64;
    (tally.hits > 1 && share >= NOTABLE_SHARE.max(4.0 / estimate.runs as f64))
        .then_some((run, share))
}

impl Results {
    /// A row for each sweep point and site, with rates and 95% intervals. Samples are pooled,
    /// and a sample with its repeats counts as one draw.
    /// With automatic probes, the sites of each point are ranked by their rarer side.
    pub fn summary(&self) -> Result<DataFrame> {
        Summary::of(self)?.ranked(self)?.to_table()
    }

    /// The summary in other groups: short for [`by`](Self::by) and then [`summary`](Self::summary).
    pub fn summary_by(&self, keys: &[&str]) -> Result<DataFrame> {
        self.by(keys)?.summary()
    }

    /// Any of the tables, the summary included.
    pub fn table(&self, table: Table) -> Result<DataFrame> {
        match table {
            Table::Summary => self.summary(),
            stored => self.stored_table(stored),
        }
    }

    /// Writes a table as CSV or Parquet, by the file's extension.
    pub fn export(&self, table: Table, file: impl AsRef<Path>) -> Result<()> {
        export(&self.table(table)?, file)
    }

    /// A table of stored results as a lazy query. It reads one part at a time, decodes only the
    /// columns that the query uses, and stops at a `limit`.
    ///
    /// The rows of shards are not in run order, and a query fails if a writer has since merged its
    /// files. The summary, `sites` and counts from elsewhere are loaded whole.
    #[cfg(feature = "lazy")]
    pub fn scan(path: impl AsRef<Path>, table: Table) -> Result<LazyFrame> {
        match crate::results::scan::of_parts(path.as_ref(), table)? {
            Some(query) => Ok(query),
            None => Ok(Self::load(path)?.table(table)?.lazy()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Experiment};

    #[test]
    fn sites_that_take_turns_give_the_same_summary() -> Result<()> {
        let experiment = Experiment::new("turns").runs(20).sweep("x", [1, 2, 3]);
        let results = experiment.run(&Device::cpu()?, |sim| {
            (0..5).try_for_each(|site| {
                (0..site % 2).for_each(|_| sim.next_step());
                sim.add_counts(&format!("site {site}"), sim.seed() >> site & 7, 9)
            })
        })?;
        for results in [results.by(&["step"])?, results] {
            let table = |turns| Summary::in_turns(&results, turns)?.to_table();
            for turns in [2, 9] {
                assert!(table(turns)?.equals_missing(&table(1)?));
            }
        }
        Ok(())
    }
}
