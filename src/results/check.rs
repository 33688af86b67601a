//! Results against budgets, for continuous integration.

use polars::prelude::*;

use super::Results;
use super::budget::{Budget, Measure, Verdict};
use super::format::{between, count, or_blank, percent, rate};
use super::listing::{Line, Listing};
use super::overview::Align::{Left, Right};
use super::overview::{Findings, print_as};
use super::tallies::{Tallies, find_site};
use crate::Result;
use crate::error::invalid;
use crate::stats::Interval;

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
        let failed = self
            .is_finished()?
            .iter()
            .filter(|&&finished| !finished)
            .count() as u64;
        let (mut lines, mut is_any_unjudged) = (Vec::new(), false);
        for budget in budgets {
            let site = find_site(&tallies.sites, &budget.site)?;
            budget.validate(tallies.sites[site].is_event)?;
            let before = lines.len();
            for group in (0..tallies.groups.len()).filter(|&group| tallies.has(group, site)) {
                let estimate = tallies.estimate(group, site);
                let share = (estimate.runs > 0)
                    .then(|| estimate.runs_with_hits as f64 / estimate.runs as f64);
                let (value, interval) = match budget.measure {
                    Measure::Rate => (estimate.rate(), estimate.interval),
                    Measure::Share => (share, estimate.share),
                };
                let (verdict, reason) = budget.judge(&estimate, failed);
                let (measure, limit) = (budget.measure, budget.limit);
                let answer = Judged {
                    measure,
                    limit,
                    value,
                    interval,
                    verdict,
                    reason,
                };
                lines.push(Line {
                    group,
                    site,
                    answer,
                });
            }
            is_any_unjudged |= lines.len() == before;
        }
        let listing = Listing {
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

    fn present_check(&self, listing: &Listing<Judged>, verdict: Verdict) -> Result<Findings> {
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

impl Judged {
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
