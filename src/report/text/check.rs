//! Verdicts on budgets, with their reasons in words.

use branchstat_base::format::{count, counted, or_blank, percent, rate};
use polars::prelude::DataFrame;

use super::printout::Align::{Left, Right};
use super::printout::{Findings, Printout, print_as};
use super::remarks::{self, EXACT};
use crate::Result;
use crate::analysis::budget::{Budget, Measure, Reason, Support, Verdict};
use crate::analysis::check::{Judgement, Judgements};
use crate::phrases::{between, draw_noun, missing, unfinished};
use crate::results::Results;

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
        let judged = Judgements::of(self, budgets)?;
        let (rows, verdict, unfinished) = (&judged.budgets, judged.verdict, &judged.unfinished);
        let reason = |row: &Judgement| reason(row, unfinished.failed);
        // Unlike those of other answers, this table has a column of words.
        let table = rows.table(vec![
            rows.column("measure", |row| notation(row).0),
            rows.column("limit", |row| row.limit),
            rows.column("value", Judgement::value),
            rows.column("low", |row| Some(row.interval()?.low)),
            rows.column("high", |row| Some(row.interval()?.high)),
            rows.column("verdict", |row| row.reason.verdict().name()),
            rows.column("reason", reason),
        ])?;
        let budget = |row: &Judgement| {
            let (measure, show) = notation(row);
            format!("{measure} <= {}", show(row.limit))
        };
        let interval =
            |row: &Judgement| or_blank(row.interval(), |ends| between(ends, notation(row).1));
        let totals = [Verdict::Held, Verdict::Exceeded, Verdict::Undecided].map(|verdict| {
            let rows = rows.answers().filter(|row| row.reason.verdict() == verdict);
            format!("{} {}", count(rows.count() as u64), verdict.name())
        });
        let conclusion = format!("Verdict: {} ({}).", verdict.name(), totals.join(", "));
        let printout = Printout::of_answers(remarks::heading(self, unfinished), rows)
            .with_columns(
                rows.answers(),
                &[
                    ("budget", Left, &budget),
                    ("found", Right, &|row| {
                        or_blank(row.value(), notation(row).1)
                    }),
                    ("95% interval", Right, &interval),
                    ("verdict", Left, &|row| row.reason.verdict().name().into()),
                    ("reason", Left, &reason),
                ],
            )
            .with_remarks(remarks::failures_left_out(unfinished))
            .with_remarks(remarks::pooling(self)?)
            .with_remarks(self.manifest.notes.clone())
            .with_remarks([conclusion]);
        let findings = Findings { table, printout };
        Ok(Check { verdict, findings })
    }
}

/// The name of what a budget limits, and how its values are written.
fn notation(row: &Judgement) -> (&'static str, fn(f64) -> String) {
    match row.measure {
        Measure::Rate => ("rate", rate),
        Measure::Share => ("share", percent),
    }
}

/// `failed` is the number of failed runs in all groups.
fn reason(row: &Judgement, failed: u64) -> String {
    use Reason::*;
    let (estimate, noun) = (&row.estimate, draw_noun(&row.estimate));
    let unfinished = unfinished(estimate).unwrap_or_default();
    let exact = or_blank(estimate.is_exact.then_some(EXACT), |it| format!("; {it}"));
    let (with_hits, runs) = (
        count(estimate.runs_with_hits),
        counted(estimate.runs, "run"),
    );
    let share = format!("hits in {with_hits} of {runs}{exact}");
    let under = |support| {
        let found = match support {
            Support::NoHits => "no hits",
            Support::ExactRate => "under it",
            Support::Interval => "the whole interval is under it",
            Support::BoundIfIndependent(bound) => &format!(
                "no hits, so under {} if visits were independent",
                rate(bound)
            ),
        };
        let unseen = percent(estimate.unseen_share().unwrap_or(1.0));
        match estimate.is_exact {
            true => format!("{found}{exact}"),
            false => format!("{found}; up to {unseen} of {noun}s may be worse"),
        }
    };
    let words = match row.reason {
        Under(support) => under(support),
        ShareUnder | ShareOver => share,
        HasHits if estimate.failed_hits == 0 => "it was to have no hits".into(),
        HasHits => {
            let hits = count(estimate.failed_hits);
            format!("it was to have no hits, and has {hits} in failed runs")
        }
        ExactlyOver => format!("over it{exact}"),
        IntervalOver => "the whole interval is over it".into(),
        EveryDrawOver => format!("every {noun} is over it"),
        NeedsDraws(support, needed) => {
            let (needed, draws) = (counted(needed, noun), count(estimate.draws));
            format!("{}, so it takes {needed}, not {draws}", under(support))
        }
        ShareNeedsDraws(needed) => {
            format!(
                "{share}; even with no hits it takes {}",
                counted(needed, noun)
            )
        }
        IntervalSpans => format!("the interval spans it; more {noun}s would narrow it"),
        ShareSpans => format!("{share}; the interval spans it"),
        SingleDraw => format!("one {noun} has nearly all the visits"),
        IdenticalDraws => format!("every {noun} is the same; does the seed reach the input?"),
        TooFewVisits => "no hits, but too few visits to show so low a rate".into(),
        Unreached => "never reached".into(),
        UnreachedInFinishedRuns => "not reached in a finished run".into(),
        NoRunFinished => "no run finished".into(),
        MissingRuns => missing(estimate.missing_runs).unwrap_or_default(),
        FailedRuns => format!("{} failed", counted(failed, "run")),
        FailedHits => unfinished,
        LostCounts => {
            "a failed run lost the counts of its last launch, which may have had a hit".into()
        }
        OverInFinishedRuns => format!("the finished runs are over it, but {unfinished}"),
        BeingReplaced => "these are old results, whose replacement is unfinished".into(),
        NotInOrigin => "this origin does not have the site".into(),
        Ambiguous {
            sites,
            line,
            ref full_name,
            own,
        } => format!(
            "ambiguous: {sites} sites have this text. For the one on line {line} ({}), name \
             `{full_name}`",
            own.name()
        ),
    };
    match row.reason.verdict() == Verdict::Held && failed > 0 {
        true => format!("with {} allowed, {words}", counted(failed, "failed run")),
        false => words,
    }
}
