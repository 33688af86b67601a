//! An estimate for each site in each group, as a table and in words.

use std::ops::Range;
use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted, or_blank, percent, rate};
use branchstat_base::invalid;
use branchstat_stats::{Estimate, Failures, RAREST_RUN};
use polars::prelude::*;

use super::answers::{Answers, Line};
use crate::Result;
use crate::report::text::format::between;
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::{Overview, print_as};
use crate::report::text::reading::{draw_noun, reading, share};
use crate::results::RunStatus;
use crate::results::group::cell::Cell;
use crate::results::group::key::Key;
use crate::results::group::tallies::Tallies;
use crate::results::{Results, Table, export};

/// A run is pointed out when it holds this share of the hits, and several times its due.
const NOTABLE_SHARE: f64 = 0.2;
/// The unseen share, in runs.
const UNSEEN_RUNS: f64 = 3.69;
/// With more rows of counts than this the sites take turns, since each row takes 20 bytes.
const MAX_ROWS_AT_ONCE: usize = 25_000_000;

pub(crate) type Summary = Answers<Summarised>;

pub(crate) struct Summarised {
    pub estimate: Estimate,
    /// A run with a notable share of the hits, as a row of `runs`, and that share.
    outlier: Option<(u32, f64)>,
}

impl Summary {
    pub fn of(results: &Results) -> Result<Self> {
        Self::in_turns(results, results.counts.height().div_ceil(MAX_ROWS_AT_ONCE))
    }

    fn in_turns(results: &Results, turns: usize) -> Result<Self> {
        let (keys, sites) = (results.keys_without(&[])?, results.sites.height());
        let at_once = sites.div_ceil(turns.max(1)).max(1);
        let mut summary = Self::of_sites(results, &keys, 0..at_once)?;
        for first in (at_once..sites).step_by(at_once) {
            let more = Self::of_sites(results, &keys, first..first + at_once)?;
            summary.lines.extend(more.lines);
        }
        summary.lines.sort_by_key(|line| line.group);
        Ok(summary)
    }

    fn of_sites(results: &Results, keys: &[Key], wanted: Range<usize>) -> Result<Self> {
        let tallies = Tallies::of_sites(results, keys, wanted.clone())?;
        let mut places = tallies.places();
        let unprobed = tallies.unprobed_places(wanted.clone());
        places.retain(|place| wanted.contains(&place.1) && !unprobed.contains(place));
        let answer = |group, site| {
            let (cell, estimate) = (tallies.cell(group, site), tallies.estimate(group, site));
            Summarised {
                outlier: outlier(cell, &estimate),
                estimate,
            }
        };
        Ok(Self::new(&tallies.groups, &tallies.sites, places, answer))
    }

    /// The hits of each site in all groups, those of failed runs included.
    fn all_hits(&self) -> PlHashMap<&str, u128> {
        let mut hits = PlHashMap::default();
        for Line { site, answer, .. } in &self.lines {
            *hits.entry(self.sites[*site].name.as_str()).or_default() +=
                answer.estimate.hits + answer.estimate.failed_hits;
        }
        hits
    }

    pub(crate) fn to_table(&self) -> Result<DataFrame> {
        let reals = |name, value: fn(&Estimate) -> Option<f64>| {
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
            reals("rate", Estimate::rate),
            reals("rate_low", |row| Some(row.interval?.low)),
            reals("rate_high", |row| Some(row.interval?.high)),
            reals("hits_per_run", Estimate::hits_per_run),
            counts("runs_with_hits", |row| Some(row.runs_with_hits.into()))?,
            reals("share_low", |row| Some(row.share?.low)),
            reals("share_high", |row| Some(row.share?.high)),
            self.column("status", |row| row.estimate.status.name()),
            counts("hits_in_failed_runs", |row| Some(row.failed_hits))?,
            counts("missing_runs", |row| Some(row.missing_runs.into()))?,
            counts("independent_draws", |row| Some(row.draws.into()))?,
            self.column("is_exact", |row| row.estimate.is_exact),
        ])
    }

    /// What no number of rows can show: the kind of run that never came up.
    fn unseen_remark(&self) -> Option<String> {
        let estimates = self.answers().map(|row| &row.estimate);
        let fewest = estimates
            .filter(|e| e.runs > 0 && !e.is_exact)
            .min_by_key(|e| e.draws)?;
        let noun = draw_noun(fewest);
        Some(format!(
            "With {}{}, up to {} of {noun}s may be worse than every {noun} seen.",
            counted(fewest.draws, noun),
            if self.groups.len() > 1 {
                " in a group"
            } else {
                ""
            },
            percent(fewest.unseen_share()?)
        ))
    }
}

fn outlier(cell: &Cell, estimate: &Estimate) -> Option<(u32, f64)> {
    let runs = cell.runs.iter().zip(&cell.tallies);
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

    /// The same results, whose comparisons, trends and budgets give verdicts although up to so many
    /// runs failed in all. What those runs counted before they failed is still taken into account.
    pub fn allow_failed(&self, runs: u64) -> Self {
        Self {
            failures_allowed: runs,
            ..self.clone()
        }
    }

    /// Any of the tables.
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

    /// A table of stored results as a lazy query, which reads only what it needs. The rows of
    /// shards are not in run order, and a query fails if a writer has since merged its files.
    #[cfg(feature = "lazy")]
    pub fn scan(path: impl AsRef<Path>, table: Table) -> Result<LazyFrame> {
        match crate::results::scan::of_parts(path.as_ref(), table)? {
            Some(query) => Ok(query),
            None => Ok(Self::load(path)?.table(table)?.lazy()),
        }
    }

    /// The summary for a person, as text. Printing the results gives the same.
    pub fn overview(&self) -> Result<String> {
        Ok(self.summary_overview()?.to_string())
    }

    pub(crate) fn summary_overview(&self) -> Result<Overview> {
        let mut summary = Summary::of(self)?.ranked(self)?;
        let unseen = summary.unseen_remark();
        let hits = summary.all_hits();
        let witnesses = self.witness_remark(|site| hits.get(site).copied().unwrap_or(0))?;
        drop(hits);
        let folded = summary.fold(self)?;
        let has_outlier = summary.answers().any(|row| row.outlier.is_some());
        let ids = has_outlier
            .then(|| self.outcomes())
            .transpose()?
            .unwrap_or_default()
            .0;
        let words = |row: &Summarised| {
            let outlier = or_blank(row.outlier, |(run, share)| {
                let id = ids[run as usize];
                format!("; run {id} holds {} of the hits", percent(share))
            });
            reading(&row.estimate) + &outlier
        };
        let no_probes = (summary.sites.is_empty() && self.runs.height() > 0)
            .then(|| "Nothing was counted: there are no probes.".to_owned());
        let remarks = [self.failure_remark()?, unseen, no_probes];
        let remarks = folded
            .into_iter()
            .chain(remarks.into_iter().flatten())
            .chain(self.pooling_remarks()?)
            .chain(witnesses)
            .chain(self.manifest.notes.clone());
        let mut overview = summary.overview(
            format!("{}: {}", self.manifest.name, self.headline()?),
            &[
                ("hits", Right, &|row| count(row.estimate.hits)),
                ("visits", Right, &|row| or_blank(row.estimate.visits, count)),
                ("rate", Right, &|row| or_blank(row.estimate.rate(), rate)),
                ("95% interval", Right, &|row| {
                    or_blank(row.estimate.interval, |ends| between(ends, rate))
                }),
                ("runs with hits", Right, &|row| share(&row.estimate)),
                ("reading", Left, &words),
            ],
            remarks.collect(),
        );
        summary.add_lines(self, &mut overview)?;
        Ok(overview)
    }

    /// How many runs there were, on what, and how many failed or are missing.
    pub(crate) fn headline(&self) -> Result<String> {
        let failed = match self.failures()?.0 {
            0 => "none".to_owned(),
            failed => count(failed),
        };
        let device = or_blank(self.manifest.device.as_ref(), |device| {
            format!(" on the {} ({})", device.kind, device.name)
        });
        let runs = counted(self.runs.height() as u64, "run");
        let missing = match self.missing_runs() {
            0 => String::new(),
            missing => format!(", {} missing", count(missing)),
        };
        Ok(format!("{runs}{device}, {failed} failed{missing}"))
    }

    pub(crate) fn failure_remark(&self) -> Result<Option<String>> {
        let remark = |(run, message)| {
            format!("Rates leave out failed runs. The first was run {run}: {message}")
        };
        Ok(self.failures()?.1.map(remark))
    }

    /// What a verdict is to assume of the failed runs, if a budget allows so many more than the results do.
    pub(crate) fn failure_rule(&self, allowed: u64) -> Result<Failures> {
        Ok(
            match self.failures()?.0 <= allowed.max(self.failures_allowed) {
                true => Failures::Allowed,
                false => Failures::Unknown,
            },
        )
    }

    /// Whether the runs of unknown outcome are too few to be a kind of run that the others would show.
    pub(crate) fn has_few_unknown_runs(&self, failures: Failures) -> Result<bool> {
        let failed = if failures == Failures::Unknown {
            self.failures()?.0
        } else {
            0
        };
        Ok((failed + self.missing_runs()) as f64
            <= UNSEEN_RUNS.max(RAREST_RUN * self.run_count() as f64))
    }

    /// How many runs failed, and the first that has a message.
    pub(crate) fn failures(&self) -> Result<(u64, Option<(u64, String)>)> {
        let (mut failed, mut firsts) = (0, Vec::new());
        for piece in self.runs.pieces(&["run", "status", "message"]) {
            let piece = piece?;
            failed += u64::from(
                piece["status"]
                    .str()?
                    .not_equal(RunStatus::Ok.name())
                    .sum()
                    .unwrap_or(0),
            );
            let messages = piece["message"].str()?;
            if let Some(row) = messages.first_non_null() {
                let message = messages.get(row).map(str::to_owned);
                firsts.extend(piece["run"].u64()?.get(row).zip(message));
            }
        }
        Ok((failed, firsts.into_iter().min()))
    }

    /// Says what the runs are pooled over.
    pub(crate) fn pooling_remarks(&self) -> Result<impl Iterator<Item = String>> {
        Ok(self
            .grouping_remark()
            .into_iter()
            .chain(self.lone_sample_remark()?))
    }

    /// Says what else there is to group by, unless the user has chosen.
    pub(crate) fn grouping_remark(&self) -> Option<String> {
        let mut pooled = [self.parameters(), self.labels()].concat();
        pooled.retain(|name| !["step", "kernel"].contains(name) && !self.grouping().contains(name));
        (self.grouping.is_none() && !pooled.is_empty()).then(|| {
            format!(
                "Runs are pooled over {}. To group them, use `--by`, or `by` in Rust.",
                listed(pooled)
            )
        })
    }
}

print_as!(Results, |results| results
    .overview()
    .unwrap_or_else(|error| error.to_string()));

#[cfg(all(test, target_os = "linux"))]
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
