//! The runs that hold most of the hits.

use std::cmp::Reverse;

use branchstat_base::format::{count, counted, or_blank, percent, rate};
use polars::prelude::*;

use super::answers::{Answers, Field, Line};
use crate::Result;
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::Findings;
use crate::report::text::reading::missing;
use crate::results::Results;
use crate::results::group::levels::label;
use crate::results::group::tallies::Tallies;

struct WorstRun {
    /// A row of `runs`.
    row: usize,
    hits: u64,
    visits: Option<u64>,
    share: f64,
    cumulative_share: f64,
}

impl WorstRun {
    fn rate(&self) -> Option<f64> {
        Some(self.hits as f64 / self.visits? as f64)
    }
}

impl Results {
    /// For each site, up to `most` runs with the most hits, failed ones too, with their parameters and
    /// seeds, and how few runs hold half of the hits.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let results = Experiment::new("burst").runs(100).run(&Device::cpu()?, |sim| {
    ///     sim.add_counts("singular", if sim.run() == 42 { 900 } else { 1 }, 1000)
    /// })?;
    /// assert_eq!(results.worst_runs(3)?.table()["run"].u64()?.get(0), Some(42));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn worst_runs(&self, most: usize) -> Result<Findings> {
        let tallies = Tallies::of(self, &[])?;
        let ranked = Answers::new(
            &tallies.groups,
            &tallies.sites,
            tallies.places(),
            |group, site| rank(&tallies, group, site, most),
        );
        let (mut lines, mut remarks) = (Vec::new(), Vec::new());
        for Line {
            group,
            site,
            answer: (worst, remark),
        } in ranked.lines
        {
            lines.extend(worst.into_iter().map(|answer| Line {
                group,
                site,
                answer,
            }));
            remarks.extend(remark);
        }
        if remarks.is_empty() {
            remarks.push("No hit was counted.".to_owned());
        }
        remarks.extend(self.failures()?.1.map(|(run, message)| {
            format!("A failed run may have had more hits than it counted. The first was run {run}: {message}")
        }));
        remarks.extend(
            missing(self.missing_runs()).map(|runs| format!("{runs}, and could be worse.")),
        );
        let listing = Answers {
            groups: ranked.groups,
            sites: ranked.sites,
            lines,
        };

        let has_failures = self.failures()?.0 > 0;
        let described = [vec!["run"], self.parameters(), vec!["seed", "origin_run"]].concat();
        let runs = self.runs.whole()?;
        let described: Vec<_> = described
            .iter()
            .filter_map(|name| runs.column(name).ok())
            .collect();
        let rows: Vec<_> = listing.answers().map(|run| run.row as IdxSize).collect();
        let columns = described.iter().map(|column| column.take_slice(&rows));
        let mut columns = columns.collect::<PolarsResult<Vec<_>>>()?;
        columns.extend([
            listing.column("hits", |run| run.hits),
            listing.column("visits", |run| run.visits),
            listing.column("rate", WorstRun::rate),
            listing.column("share_of_hits", |run| run.share),
            listing.column("cumulative_share", |run| run.cumulative_share),
            runs.column("status")?.take_slice(&rows)?,
        ]);

        let known = described
            .into_iter()
            .filter(|column| column.null_count() < column.len());
        let status = runs.column("status").ok().filter(|_| has_failures);
        let labels = known
            .chain(status)
            .map(|column| (column.name(), move |run: &WorstRun| label(column, run.row)));
        let labels: Vec<_> = labels.collect();
        let own: [Field<WorstRun>; _] = [
            ("hits", Right, &|run| count(run.hits)),
            ("visits", Right, &|run| or_blank(run.visits, count)),
            ("rate", Right, &|run| or_blank(run.rate(), rate)),
            ("share of hits", Right, &|run| percent(run.share)),
        ];
        let fields = labels
            .iter()
            .map(|(name, show)| -> Field<WorstRun> { (name, Left, show) });
        let heading = format!("{}: the runs with the most hits", self.manifest.name);
        Ok(Findings {
            table: listing.table(columns)?,
            overview: listing.overview(heading, &fields.chain(own).collect::<Vec<_>>(), remarks),
        })
    }
}

/// A site's worst runs, and in words how far its hits cluster.
fn rank(
    tallies: &Tallies,
    group: usize,
    site: usize,
    most: usize,
) -> (Vec<WorstRun>, Option<String>) {
    let (cell, name) = (tallies.cell(group, site), &tallies.sites[site]);
    let finished = cell.runs.iter().copied().zip(cell.tallies.iter().copied());
    let runs = finished
        .chain(cell.failed.iter().copied())
        .filter(|(_, tally)| tally.hits > 0);
    let mut runs =
        Vec::from_iter(runs.map(|(run, tally)| (Reverse(tally.hits), run, tally.visits)));
    let total: u128 = runs
        .iter()
        .map(|&(Reverse(hits), ..)| u128::from(hits))
        .sum();
    runs.sort_unstable();

    let ranked = || {
        runs.iter()
            .scan(0, |sum: &mut u128, &(Reverse(hits), run, visits)| {
                *sum += u128::from(hits);
                Some(WorstRun {
                    row: run as usize,
                    hits,
                    visits: (!name.is_event).then_some(visits),
                    share: hits as f64 / total as f64,
                    cumulative_share: *sum as f64 / total as f64,
                })
            })
    };
    let remark = ranked()
        .position(|run| run.cumulative_share >= 0.5)
        .map(|last| {
            let (holding, all) = (
                count(last as u64 + 1),
                counted(
                    (tallies.runs(group) + tallies.failed(group).len()) as u64,
                    "run",
                ),
            );
            format!(
                "Half of the hits of `{}` are in {holding} of {all}.",
                name.name
            )
        });
    (ranked().take(most).collect(), remark)
}
