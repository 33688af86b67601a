//! What can honestly be said about a site, given its runs.

use std::borrow::Cow;

use super::rate::{Interval, Spread, Tally, clopper_pearson};

/// How far an [`Estimate`] can be trusted. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// No run finished.
    NoRuns,
    /// The site counts hits only, so it has no rate.
    Event,
    /// It was never reached, which is not a rate of zero.
    NoVisits,
    /// One run holds over 90% of the visits, so the variation between runs is unknown.
    SingleRun,
    /// It was reached and never true.
    NoHits,
    /// It was reached and always true.
    AllHits,
    /// Five or more runs all gave the same counts.
    IdenticalRuns,
    /// The interval rests on fewer than ten effective runs, and may be too narrow.
    FewRuns,
    /// The interval holds.
    Ok,
}

impl Status {
    /// Its name in the `summary` table.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoRuns => "no_runs",
            Self::Event => "event",
            Self::NoVisits => "no_visits",
            Self::SingleRun => "single_run",
            Self::NoHits => "no_hits",
            Self::AllHits => "all_hits",
            Self::IdenticalRuns => "identical_runs",
            Self::FewRuns => "few_runs",
            Self::Ok => "ok",
        }
    }
}

/// A site's rate and share of runs, with their uncertainty.
///
/// ```
/// use branchstat::stats::{Estimate, Status, Tally};
///
/// let runs: Vec<_> = (90..110).map(|hits| Tally { hits, visits: 1_000_000 }).collect();
/// let estimate = Estimate::of_condition(&runs, 0, 0.05);
/// assert_eq!(estimate.status, Status::Ok);
/// assert!(estimate.interval.is_some_and(|rate| rate.low < 1e-4 && 1e-4 < rate.high));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// Which of the other fields can be given, and how far to trust them.
    pub status: Status,
    /// The runs that finished.
    pub runs: u64,
    /// The runs that did not. Their counts are left out.
    pub failed_runs: u64,
    /// Hits in all finished runs.
    pub hits: u128,
    /// Visits in all finished runs, or `None` for an event.
    pub visits: Option<u128>,
    /// The interval of [`rate`](Self::rate), when the status is `Ok` or `FewRuns`.
    pub interval: Option<Interval>,
    /// The finished runs with at least one hit.
    pub runs_with_hits: u64,
    /// The interval of the share of runs with a hit. It is exact under any clustering, and its
    /// upper end counts each failed run as one with a hit.
    pub share: Option<Interval>,
    alpha: f64,
}

impl Estimate {
    /// From the counts of each finished run, in run order, none with more hits than visits.
    pub fn of_condition(runs: &[Tally], failed_runs: u64, alpha: f64) -> Self {
        Self::new(runs, runs.len() as u64, failed_runs, false, alpha)
    }

    /// `runs` may leave out any of the `finished` that counted nothing.
    pub(crate) fn new(
        runs: &[Tally],
        finished: u64,
        failed_runs: u64,
        is_event: bool,
        alpha: f64,
    ) -> Self {
        let (hits, visits) = Tally::total(runs);
        let runs_with_hits = runs.iter().filter(|run| run.hits > 0).count() as u64;
        let visited = visited(runs);
        let status = match (finished, is_event) {
            (0, _) => Status::NoRuns,
            (_, true) => Status::Event,
            _ => status(&visited, hits, visits),
        };
        let share = |failed: u64| {
            clopper_pearson(
                (runs_with_hits + failed).into(),
                (finished + failed).into(),
                alpha,
            )
        };
        Self {
            status,
            runs: finished,
            failed_runs,
            hits,
            visits: (!is_event).then_some(visits),
            interval: matches!(status, Status::Ok | Status::FewRuns)
                .then(|| Spread::of(&visited, hits, visits).interval(alpha)),
            runs_with_hits,
            share: (finished > 0).then(|| match failed_runs {
                0 => share(0),
                failed => Interval {
                    low: share(0).low,
                    ..share(failed)
                },
            }),
            alpha,
        }
    }

    /// Hits over visits.
    pub fn rate(&self) -> Option<f64> {
        let visits = self.visits.filter(|&visits| visits > 0)?;
        Some(self.hits as f64 / visits as f64)
    }

    /// The mean number of hits in a finished run.
    pub fn hits_per_run(&self) -> Option<f64> {
        (self.runs > 0).then(|| self.hits as f64 / self.runs as f64)
    }

    /// The textbook interval, which holds only if visits are independent. They seldom are.
    pub fn interval_if_independent(&self) -> Option<Interval> {
        let visits = self.visits.filter(|&visits| visits > 0)?;
        Some(clopper_pearson(self.hits, visits, self.alpha))
    }

    /// Up to this share of runs may be worse than every run seen.
    pub fn unseen_share(&self) -> Option<f64> {
        (self.runs > 0).then(|| -((self.alpha / 2.0).ln() / self.runs as f64).exp_m1())
    }
}

/// The runs with visits.
pub(super) fn visited(runs: &[Tally]) -> Cow<'_, [Tally]> {
    match runs.iter().all(|run| run.visits > 0) {
        true => runs.into(),
        false => runs.iter().copied().filter(|run| run.visits > 0).collect(),
    }
}

pub(super) fn status(visited: &[Tally], hits: u128, visits: u128) -> Status {
    let Some(most_visits) = visited.iter().map(|run| u128::from(run.visits)).max() else {
        return Status::NoVisits;
    };
    if 10 * most_visits > 9 * visits {
        Status::SingleRun
    } else if hits == 0 {
        Status::NoHits
    } else if hits == visits {
        Status::AllHits
    } else if visited.len() >= 5 && visited.iter().all(|run| *run == visited[0]) {
        Status::IdenticalRuns
    } else {
        let rarer = visited.iter().map(|run| match 2 * hits > visits {
            true => (run.visits - run.hits) as f64,
            false => run.hits as f64,
        });
        let (sum, squares) = rarer.fold((0.0, 0.0), |(sum, squares), y| (sum + y, squares + y * y));
        // The margin keeps ten equal runs from failing by rounding.
        match sum * sum < 10.0 * (1.0 - 1e-9) * squares {
            true => Status::FewRuns,
            false => Status::Ok,
        }
    }
}
