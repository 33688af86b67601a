//! The runs with the most hits, in words.

use branchstat_base::format::{count, counted, or_blank, percent, rate};

use super::printout::Align::{Left, Right};
use super::printout::{Findings, Printout};
use super::remarks;
use crate::Result;
use crate::analysis::unfinished::Unfinished;
use crate::analysis::worst::{WorstRun, WorstRuns};
use crate::phrases::missing;
use crate::results::Results;
use crate::results::group::levels::label;

impl Results {
    /// For each site, up to `most` runs with the most hits, failed ones too, with their parameters and
    /// seeds, and how few runs hold half of the hits. After [`by`](Self::by), each group has its own list.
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
        let (worst, unfinished) = (WorstRuns::of(self, most)?, Unfinished::of(self)?);
        let heading = format!("{}: the runs with the most hits", self.manifest.name);
        let mut printout = Printout::of_answers(heading, &worst.runs);
        let known = worst
            .identity
            .iter()
            .filter(|column| column.null_count() < column.len());
        let status = (unfinished.failed > 0).then_some(&self.runs.whole()?["status"]);
        for column in known.chain(status) {
            let show = |run: &WorstRun| label(column, run.row);
            printout = printout.with_columns(worst.runs.answers(), &[(column.name(), Left, &show)]);
        }
        let printout = printout.with_columns(
            worst.runs.answers(),
            &[
                ("hits", Right, &|run| count(run.hits)),
                ("visits", Right, &|run| or_blank(run.visits, count)),
                ("rate", Right, &|run| or_blank(run.rate(), rate)),
                ("share of hits", Right, &|run| percent(run.share)),
            ],
        );

        let mut halves = Vec::from_iter(worst.sites.rows.iter().filter_map(|row| {
            let site = &worst.sites.sites[row.site].name;
            let (few, all) = (
                count(row.answer.holding_half?),
                counted(row.answer.all_runs, "run"),
            );
            let group = match worst.sites.groups.describe(row.group) {
                pooled if pooled.is_empty() => pooled,
                group => format!(" at {group}"),
            };
            Some(format!(
                "Half of the hits of `{site}`{group} are in {few} of {all}."
            ))
        }));
        if halves.is_empty() {
            halves.push("No hit was counted.".to_owned());
        }
        let treatment = "A failed run may have had more hits than it counted.";
        let printout = printout
            .with_remarks(halves)
            .with_remarks(remarks::failures(&unfinished, treatment))
            .with_remarks(missing(unfinished.missing).map(|runs| runs + ", and could be worse."));
        let table = worst.to_table(self)?;
        Ok(Findings { table, printout })
    }
}
