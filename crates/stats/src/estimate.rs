//! What can honestly be said about a site, given its runs.

use std::borrow::Cow;

use crate::precision::{RAREST_RUN, runs_to_meet};
use crate::rate::{Interval, Spread, Tally, clopper_pearson, clopper_pearson_of_share};

/// How far an [`Estimate`] can be trusted. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// No run finished.
    NoRuns,
    /// Only runs that failed have hits, so a rate from the finished runs would mislead.
    HitsInFailedRuns,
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
    /// The interval may be too narrow: it rests on fewer than ten effective runs, or on too few for
    /// how skewed their rates are.
    FewRuns,
    /// The interval holds.
    Ok,
}

impl Status {
    /// Its name in the `summary` table.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoRuns => "no_runs",
            Self::HitsInFailedRuns => "hits_in_failed_runs",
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
/// use branchstat_stats::{Estimate, Status, Tally};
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
    /// The independent draws among them: fewer, where runs repeat a sample or copy one another.
    pub draws: u64,
    /// Whether the runs have no randomness, so that the rate and the share have no uncertainty.
    pub is_exact: bool,
    /// The runs that failed. Their counts are left out of the rate.
    pub failed_runs: u64,
    /// The hits that those runs counted before they failed.
    pub failed_hits: u128,
    /// The failed runs with at least one such hit.
    pub failed_runs_with_hits: u64,
    /// The runs that were planned and have not been done, in this group or any other.
    pub missing_runs: u64,
    /// Hits in all finished runs.
    pub hits: u128,
    /// Visits in all finished runs, or `None` for an event.
    pub visits: Option<u128>,
    /// The interval of [`rate`](Self::rate), when the status is `Ok` or `FewRuns`, or it is exact.
    pub interval: Option<Interval>,
    /// The finished runs with at least one hit.
    pub runs_with_hits: u64,
    /// The interval of the share of runs with a hit. It holds under any clustering, and its upper
    /// end counts each failed run as one with a hit.
    pub share: Option<Interval>,
    /// The visits that the failed runs counted before they failed.
    pub failed_visits: u128,
    /// The most hits, and the most visits, of any run, finished or not.
    pub most: Tally,
    /// The hits and visits, less those of copies.
    distinct: (u128, u128),
    pub(crate) alpha: f64,
}

/// What was seen of one site in one group of runs.
pub struct Evidence<'a> {
    /// The counts of the finished runs. Those that counted nothing may be left out.
    pub runs: &'a [Tally],
    pub finished: u64,
    /// `None` if each run is a draw of its own.
    pub draws: Option<Draws>,
    /// The counts of the failed runs, likewise.
    pub failed: &'a [Tally],
    pub failed_runs: u64,
    pub missing_runs: u64,
    pub is_event: bool,
}

/// The finished runs as independent draws.
pub struct Draws {
    /// The sum over each draw's runs, without the copies.
    tallies: Vec<Tally>,
    /// Kish's effective number of draws, which is lower where some have more runs than others.
    effective: f64,
    /// The mean number of runs in a draw, likewise.
    size: f64,
    is_exact: bool,
}

impl Estimate {
    /// From the counts of each finished run, in run order, none with more hits than visits.
    pub fn of_condition(runs: &[Tally], failed_runs: u64, alpha: f64) -> Self {
        Self::new(&Evidence::of_runs(runs, failed_runs), alpha)
    }

    /// From the counts of the runs of each sample, all of which finished. The sample is the unit.
    ///
    /// ```
    /// use branchstat_stats::{Estimate, Tally};
    ///
    /// let samples = Vec::from_iter((1..=20).map(|size| [Tally { hits: 100 * size, visits: 10_000 }; 50]));
    /// let estimate = Estimate::of_samples(&samples, 0.05);
    /// assert_eq!((estimate.runs, estimate.draws), (1000, 20));
    /// ```
    pub fn of_samples(samples: &[impl AsRef<[Tally]>], alpha: f64) -> Self {
        let each = || samples.iter().map(AsRef::as_ref);
        let sum = |runs: &[Tally]| {
            let mut sum = Tally::default();
            runs.iter().for_each(|&run| sum += run);
            sum
        };
        let sizes = Vec::from_iter(each().map(|runs| runs.len() as u64));
        let runs = Vec::from_iter(each().flatten().copied());
        let draws = Draws::new(each().map(sum).collect(), &sizes, false);
        Self::new(
            &Evidence {
                draws: Some(draws),
                ..Evidence::of_runs(&runs, 0)
            },
            alpha,
        )
    }

    #[doc(hidden)]
    pub fn new(evidence: &Evidence, alpha: f64) -> Self {
        let &Evidence {
            runs,
            finished,
            failed,
            is_event,
            ..
        } = evidence;
        let draws = evidence.draws.as_ref();
        let is_exact = draws.is_some_and(|draws| draws.is_exact);
        let (hits, visits) = Tally::total(runs);
        let (failed_hits, failed_visits) = Tally::total(failed);
        let distinct = draws.map_or((hits, visits), |draws| Tally::total(&draws.tallies));
        let (units, totals) = match draws {
            Some(draws) if !is_exact => (visited(&draws.tallies), distinct),
            _ => (visited(runs), (hits, visits)),
        };
        let status = match (finished, is_event) {
            (0, _) => Status::NoRuns,
            _ if hits == 0 && failed_hits > 0 => Status::HitsInFailedRuns,
            (_, true) => Status::Event,
            _ => status(&units, totals.0, totals.1),
        };
        let interval = match status {
            _ if is_event || visits == 0 => None,
            Status::HitsInFailedRuns => None,
            _ if is_exact => Some(Interval::point(distinct.0 as f64 / distinct.1 as f64)),
            Status::Ok | Status::FewRuns => {
                let spread = Spread::of(&units, totals.0, totals.1);
                Some(match draws.filter(|_| status == Status::FewRuns) {
                    Some(draws) => spread.interval_of_few_repeated(draws.size, alpha),
                    None => spread.interval(alpha),
                })
            }
            _ => None,
        };
        let runs_with_hits = with_hits(runs);
        Self {
            status,
            runs: finished,
            draws: draws.map_or(finished, |draws| draws.tallies.len() as u64),
            is_exact,
            failed_runs: evidence.failed_runs,
            failed_hits,
            failed_runs_with_hits: with_hits(failed),
            missing_runs: evidence.missing_runs,
            hits,
            visits: (!is_event).then_some(visits),
            interval,
            runs_with_hits,
            share: (finished > 0).then(|| evidence.share(runs_with_hits, alpha)),
            failed_visits,
            most: runs
                .iter()
                .chain(failed)
                .fold(Tally::default(), |most, run| Tally {
                    hits: most.hits.max(run.hits),
                    visits: most.visits.max(run.visits),
                }),
            distinct,
            alpha,
        }
    }

    /// Hits over visits. Copies of a run count once.
    pub fn rate(&self) -> Option<f64> {
        self.visits.filter(|&visits| visits > 0)?;
        Some(self.distinct.0 as f64 / self.distinct.1 as f64)
    }

    /// The mean number of hits in a finished run.
    pub fn hits_per_run(&self) -> Option<f64> {
        let (hits, runs) = if self.is_exact {
            (self.distinct.0, self.draws)
        } else {
            (self.hits, self.runs)
        };
        (runs > 0).then(|| hits as f64 / runs as f64)
    }

    /// The textbook interval, which holds only if visits are independent. They seldom are.
    pub fn interval_if_independent(&self) -> Option<Interval> {
        self.visits.filter(|&visits| visits > 0)?;
        Some(clopper_pearson(
            self.distinct.0,
            self.distinct.1,
            self.alpha,
        ))
    }

    /// Up to this share of draws may be worse than every one seen.
    pub fn unseen_share(&self) -> Option<f64> {
        let unseen = || -((self.alpha / 2.0).ln() / self.draws as f64).exp_m1();
        (self.runs > 0).then(|| if self.is_exact { 0.0 } else { unseen() })
    }
}

impl Draws {
    /// `sizes` has the number of runs in each of the `tallies`.
    pub fn new(tallies: Vec<Tally>, sizes: &[u64], is_exact: bool) -> Self {
        let runs = sizes.iter().sum::<u64>() as f64;
        let squares: f64 = sizes.iter().map(|&size| (size as f64).powi(2)).sum();
        Self {
            tallies,
            effective: runs * runs / squares,
            size: runs / sizes.len() as f64,
            is_exact,
        }
    }
}

impl<'a> Evidence<'a> {
    fn of_runs(runs: &'a [Tally], failed_runs: u64) -> Self {
        Self {
            runs,
            finished: runs.len() as u64,
            draws: None,
            failed: &[],
            failed_runs,
            missing_runs: 0,
            is_event: false,
        }
    }

    /// The interval of the share of runs with a hit. A draw in which some runs hit and others do
    /// not varies less than one in which all agree, so fractions of a draw err on the safe side.
    fn share(&self, runs_with_hits: u64, alpha: f64) -> Interval {
        let with = |failed: u64| {
            let (hit, all) = (runs_with_hits + failed, self.finished + failed);
            let share = hit as f64 / all as f64;
            match &self.draws {
                None => clopper_pearson(hit.into(), all.into(), alpha),
                Some(draws) if draws.is_exact => {
                    let hit = with_hits(&draws.tallies) + failed;
                    Interval::point(hit as f64 / (draws.tallies.len() as u64 + failed) as f64)
                }
                Some(draws) => clopper_pearson_of_share(share, draws.effective, alpha),
            }
        };
        match self.failed_runs {
            0 => with(0),
            failed => Interval {
                low: with(0).low,
                ..with(failed)
            },
        }
    }
}

fn with_hits(runs: &[Tally]) -> u64 {
    runs.iter().filter(|run| run.hits > 0).count() as u64
}

/// The runs with visits.
pub(crate) fn visited(runs: &[Tally]) -> Cow<'_, [Tally]> {
    match runs.iter().all(|run| run.visits > 0) {
        true => runs.into(),
        false => runs.iter().copied().filter(|run| run.visits > 0).collect(),
    }
}

pub(crate) fn status(visited: &[Tally], hits: u128, visits: u128) -> Status {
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
        match sum * sum < 10.0 * (1.0 - 1e-9) * squares || is_too_skewed(visited, hits, visits) {
            true => Status::FewRuns,
            false => Status::Ok,
        }
    }
}

/// Cochran's rule asks for 25 runs times the squared skewness. It is needless where binomial noise
/// explains the spread, and with enough runs to have met the long tail.
fn is_too_skewed(visited: &[Tally], hits: u128, visits: u128) -> bool {
    if visited.len() as u64 >= runs_to_meet(RAREST_RUN) {
        return false;
    }
    let (p, q) = (
        hits as f64 / visits as f64,
        (visits - hits) as f64 / visits as f64,
    );
    let moment = |power| {
        visited
            .iter()
            .map(|run| run.residual(p, q).powi(power))
            .sum::<f64>()
    };
    let is_overdispersed = moment(2) > 2.0 * visits as f64 * p * q;
    is_overdispersed && 25.0 * moment(3).powi(2) > moment(2).powi(3)
}
