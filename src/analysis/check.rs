//! Results against budgets, for continuous integration.

use branchstat_base::format::{count, or_blank, percent, rate};
use branchstat_base::invalid;
use branchstat_stats::{Estimate, Interval};
use polars::prelude::*;

use super::answers::{Answers, Line};
use super::budget::{Budget, Gaps, Measure, Verdict};
use super::twins::Twin;
use crate::Result;
use crate::report::text::format::between;
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::{Findings, print_as};
use crate::results::Results;
use crate::results::RunStatus;
use crate::results::group::tallies::Tallies;

/// Whether results keep to their budgets. Printing it gives the reasons.
#[derive(Clone)]
pub struct Check {
    verdict: Verdict,
    pub(crate) findings: Findings,
}

impl Check {
    /// The worst verdict of any budget in any group.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// A row for each budget and group. `docs/results.md` lists the columns.
    pub fn table(&self) -> DataFrame {
        self.findings.table()
    }
}

print_as!(Check, |check| check.findings);

struct Judged {
    measure: Measure,
    limit: f64,
    value: Option<f64>,
    interval: Option<Interval>,
    verdict: Verdict,
    reason: String,
}

impl Results {
    /// Judges each budget in each group.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let results = Experiment::new("ci").runs(400).run(&Device::cpu()?, |sim| {
    ///     sim.add_counts("singular", sim.seed() % 3, 10_000_000)
    /// })?;
    /// assert_eq!(results.check(&[Budget::rate("singular", 1e-6)])?.verdict(), Verdict::Held);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With no budget, an unknown site, a limit outside 0 to 1, or a limit on an event's rate.
    pub fn check(&self, budgets: &[Budget]) -> Result<Check> {
        if budgets.is_empty() {
            return Err(invalid!("there is no budget to check"));
        }
        let tallies = Tallies::of(self, &self.keys_without(&[])?)?;
        let unprobed = tallies.unprobed_places(0..usize::MAX);
        let (mut lines, mut is_any_unjudged) = (Vec::new(), false);
        for budget in budgets {
            let (twins, gaps) = (self.sites_meant_by(&budget.site)?, self.gaps_for(budget)?);
            let mut of_twins = Vec::new();
            for twin in &twins {
                budget.validate(tallies.sites[twin.site].is_event)?;
                let groups =
                    (0..tallies.groups.len()).filter(|&group| tallies.has(group, twin.site));
                of_twins.push(Vec::from_iter(groups.map(|group| Line {
                    group,
                    site: twin.site,
                    answer: Judged::of(budget, &tallies.estimate(group, twin.site), gaps),
                })));
            }
            for line in of_twins
                .iter_mut()
                .flatten()
                .filter(|line| unprobed.contains(&(line.group, line.site)))
            {
                line.answer.verdict = Verdict::Undecided;
                line.answer.reason = "this origin does not have the site".to_owned();
            }
            is_any_unjudged |= of_twins.iter().any(Vec::is_empty);
            mark_if_ambiguous(&twins, &mut of_twins);
            lines.extend(of_twins.into_iter().flatten());
        }
        let listing = Answers {
            groups: tallies.groups,
            sites: tallies.sites,
            lines,
        };
        let verdicts = listing.answers().map(|row| row.verdict);
        let verdict = verdicts
            .chain(is_any_unjudged.then_some(Verdict::Undecided))
            .max();
        let verdict = verdict.unwrap_or(Verdict::Undecided);
        Ok(Check {
            verdict,
            findings: self.present_check(&listing, verdict)?,
        })
    }

    fn gaps_for(&self, budget: &Budget) -> Result<Gaps> {
        // The CPU keeps the counts of a launch that faults. A GPU does not, and a time-out ends either.
        let is_on_cpu = self
            .manifest
            .device
            .as_ref()
            .is_some_and(|device| device.kind == crate::DeviceKind::Cpu);
        // Of counts from elsewhere, nothing is known.
        let is_imported = !self.manifest.says_what_was_run();
        let loses_counts = |status: &str| match RunStatus::of_name(status) {
            Some(RunStatus::Ok) => false,
            Some(RunStatus::Error) => is_imported,
            Some(RunStatus::Fault) => !is_on_cpu,
            Some(RunStatus::Timeout) | None => true,
        };
        let mut lost_counts = false;
        for piece in self.runs.pieces(&["status"]) {
            lost_counts |= piece?["status"].str()?.iter().flatten().any(loses_counts);
        }
        Ok(Gaps {
            failed_runs: self.failures()?.0,
            failures: self.failure_rule(budget.failures_allowed)?,
            lost_counts,
            is_being_replaced: self.is_being_replaced,
        })
    }

    fn present_check(&self, listing: &Answers<Judged>, verdict: Verdict) -> Result<Findings> {
        let table = listing.table(vec![
            listing.column("measure", Judged::measure),
            listing.column("limit", |row| row.limit),
            listing.column("value", |row| row.value),
            listing.column("low", |row| Some(row.interval?.low)),
            listing.column("high", |row| Some(row.interval?.high)),
            listing.column("verdict", |row| row.verdict.name()),
            listing.column("reason", |row| row.reason.clone()),
        ])?;
        let tally = [Verdict::Held, Verdict::Exceeded, Verdict::Undecided].map(|verdict| {
            let rows = listing.answers().filter(|row| row.verdict == verdict);
            format!("{} {}", count(rows.count() as u64), verdict.name())
        });
        let conclusion = format!("Verdict: {} ({}).", verdict.name(), tally.join(", "));
        let remarks = self
            .failure_remark()?
            .into_iter()
            .chain(self.pooling_remarks()?)
            .chain(self.manifest.notes.clone());
        let overview = listing.overview(
            format!("{}: {}", self.manifest.name, self.headline()?),
            &[
                ("budget", Left, &|row| {
                    format!("{} <= {}", row.measure(), row.format()(row.limit))
                }),
                ("found", Right, &|row| or_blank(row.value, row.format())),
                ("95% interval", Right, &|row| {
                    or_blank(row.interval, |ends| between(ends, row.format()))
                }),
                ("verdict", Left, &|row| row.verdict.name().to_owned()),
                ("reason", Left, &|row| row.reason.clone()),
            ],
            remarks.chain([conclusion]).collect(),
        );
        Ok(Findings { table, overview })
    }
}

/// A name that may mean any of several twins has a verdict only if they all have the same one.
fn mark_if_ambiguous(twins: &[Twin], lines: &mut [Vec<Line<Judged>>]) {
    let worst = |lines: &[Line<Judged>]| lines.iter().map(|line| line.answer.verdict).max();
    if lines.iter().all(|own| worst(own) == worst(&lines[0])) {
        return;
    }
    for (twin, lines) in twins.iter().zip(lines) {
        for Line { answer, .. } in lines {
            answer.reason = format!(
                "ambiguous: {} sites have this text. For the one on line {} ({}), name `{}`",
                twins.len(),
                twin.line,
                answer.verdict.name(),
                twin.full_name(twins)
            );
            answer.verdict = Verdict::Undecided;
        }
    }
}

impl Judged {
    fn of(budget: &Budget, estimate: &Estimate, gaps: Gaps) -> Self {
        let share =
            (estimate.runs > 0).then(|| estimate.runs_with_hits as f64 / estimate.runs as f64);
        let (value, interval) = match budget.measure {
            Measure::Rate => (estimate.rate(), estimate.interval),
            Measure::Share if estimate.is_exact => {
                (estimate.share.map(|ends| ends.low), estimate.share)
            }
            Measure::Share => (share, estimate.share),
        };
        let (verdict, reason) = budget.judge(estimate, gaps);
        Self {
            measure: budget.measure,
            limit: budget.limit,
            value,
            interval,
            verdict,
            reason,
        }
    }

    fn measure(&self) -> &'static str {
        match self.measure {
            Measure::Rate => "rate",
            Measure::Share => "share",
        }
    }

    fn format(&self) -> fn(f64) -> String {
        match self.measure {
            Measure::Rate => rate,
            Measure::Share => percent,
        }
    }
}
