//! The ratio of two rates whose hits cluster by run.
//!
//! For unpaired runs, each rate's limits are combined by Zou and Donner's recovery of variance
//! estimates (MOVER).

use statrs::function::factorial::binomial;

use crate::estimate::{Status, status, visited};
use crate::paired::Pairs;
use crate::quantile::bisect_to;
use crate::rate::{Interval, Spread, Tally};

/// Smaller p-values are given as this.
pub const MIN_P_VALUE: f64 = 1e-12;
const MAX_P_VALUE: f64 = 0.99;

/// How much of a [`RateRatio`] can be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RatioStatus {
    /// A side has no visits or has nearly all of them in one run, or no outcome of so few runs
    /// could be significant.
    TooFewRuns,
    /// Neither side has a hit.
    NoHits,
    /// The runs of a side repeat one another, so there is a ratio and no test.
    IdenticalRuns,
    /// Neither side has any randomness, so the ratio needs no test.
    Exact,
    /// The interval and the test hold.
    Ok,
}

impl RatioStatus {
    /// Its name in the table of a comparison.
    pub fn name(self) -> &'static str {
        match self {
            Self::TooFewRuns => "too_few_runs",
            Self::NoHits => "no_hits",
            Self::IdenticalRuns => "identical_runs",
            Self::Exact => "exact",
            Self::Ok => "ok",
        }
    }
}

/// The rate of B over the rate of A.
///
/// ```
/// use branchstat_stats::{RateRatio, Tally};
///
/// let runs = |hits: std::ops::Range<u64>| -> Vec<_> {
///     hits.map(|hits| Tally { hits, visits: 1_000_000 }).collect()
/// };
/// let halved = RateRatio::of(&runs(190..210), &runs(90..110), 0.05);
/// assert!(halved.interval.is_some_and(|ratio| ratio.low < 0.5 && ratio.high < 0.6));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RateRatio {
    /// Which of the other fields can be given.
    pub status: RatioStatus,
    /// Infinite when only B has hits.
    pub ratio: Option<f64>,
    /// Its upper end is infinite when A has no hits.
    pub interval: Option<Interval>,
    test: Option<Test>,
}

#[derive(Clone, Copy, Debug)]
enum Test {
    Unpaired([Side; 2]),
    Paired { p_value: f64 },
}

impl RateRatio {
    /// From the counts of each finished run, none with more hits than visits. The runs of A are
    /// taken to be independent of those of B.
    pub fn of(a: &[Tally], b: &[Tally], alpha: f64) -> Self {
        let runs = [visited(a), visited(b)];
        let totals = runs.each_ref().map(|runs| Tally::total(runs));
        if let Some(untested) = Self::if_untestable([&runs[0], &runs[1]], totals, alpha) {
            return untested;
        }
        let [a, b] = [0, 1].map(|side| Spread::of(&runs[side], totals[side].0, totals[side].1));
        let [length_a, length_b] =
            [0, 1].map(|side| totals[side].1 as f64 / runs[side].len() as f64);
        let length = length_a / length_b;
        let (a, b) = (Side::new(a, b, length), Side::new(b, a, 1.0 / length));
        Self {
            status: RatioStatus::Ok,
            ratio: Some(b.rate() / a.rate()),
            interval: Some(Interval {
                low: lowest_ratio(&b, &a, alpha),
                high: 1.0 / lowest_ratio(&a, &b, alpha),
            }),
            test: Some(Test::Unpaired([a, b])),
        }
    }

    /// From the counts in A and in B of runs that share their input. What the two have in common
    /// cancels, so a small change shows even where the rate varies widely from run to run.
    ///
    /// ```
    /// use branchstat_stats::{RateRatio, Tally};
    ///
    /// let run = |hits| Tally { hits, visits: 1_000_000 };
    /// let pairs = Vec::from_iter((0..50).map(|size| [run(10 * size * size), run(9 * size * size)]));
    /// assert!(RateRatio::of_pairs(&pairs, 0.05).interval.is_some_and(|ratio| ratio.high < 0.91));
    /// ```
    pub fn of_pairs(pairs: &[[Tally; 2]], alpha: f64) -> Self {
        let runs = [0, 1].map(|side| {
            Vec::from_iter(
                pairs
                    .iter()
                    .map(|pair| pair[side])
                    .filter(|run| run.visits > 0),
            )
        });
        let totals = runs.each_ref().map(|runs| Tally::total(runs));
        Self::if_untestable([&runs[0], &runs[1]], totals, alpha).unwrap_or_else(|| {
            let pairs = Pairs::of(pairs, totals);
            Self {
                status: RatioStatus::Ok,
                ratio: ratio_of(totals),
                interval: Some(pairs.interval(alpha)),
                test: Some(Test::Paired {
                    p_value: pairs.p_value().max(MIN_P_VALUE),
                }),
            }
        })
    }

    /// Between two sides that have no randomness.
    pub fn exact(a: &[Tally], b: &[Tally]) -> Self {
        let totals = [a, b].map(Tally::total);
        match ratio_of(totals) {
            _ if totals.iter().any(|&(_, visits)| visits == 0) => {
                Self::untested(RatioStatus::TooFewRuns, None)
            }
            None => Self::untested(RatioStatus::NoHits, None),
            Some(ratio) => Self {
                interval: Some(Interval::point(ratio)),
                ..Self::untested(RatioStatus::Exact, Some(ratio))
            },
        }
    }

    fn if_untestable(
        visited: [&[Tally]; 2],
        totals: [(u128, u128); 2],
        alpha: f64,
    ) -> Option<Self> {
        let statuses = [0, 1].map(|side| status(visited[side], totals[side].0, totals[side].1));
        let [size_a, size_b] = visited.map(|runs| runs.len() as u64);
        if statuses.contains(&Status::NoVisits) || statuses.contains(&Status::SingleRun) {
            Some(Self::untested(RatioStatus::TooFewRuns, None))
        } else if statuses == [Status::NoHits; 2] {
            Some(Self::untested(RatioStatus::NoHits, None))
        } else if 2.0 / binomial(size_a + size_b, size_a) > alpha {
            Some(Self::untested(RatioStatus::TooFewRuns, None))
        } else if statuses.contains(&Status::IdenticalRuns) {
            Some(Self::untested(RatioStatus::IdenticalRuns, ratio_of(totals)))
        } else {
            None
        }
    }

    fn untested(status: RatioStatus, ratio: Option<f64>) -> Self {
        Self {
            status,
            ratio,
            interval: None,
            test: None,
        }
    }

    /// The p-value for equal rates, two-sided and not corrected for other sites. For unpaired runs
    /// it takes some twenty times as long as the interval.
    pub fn p_value(&self) -> Option<f64> {
        match &self.test {
            Some(Test::Unpaired([a, b])) if a.rate() > b.rate() => Some(p_value(a, b)),
            Some(Test::Unpaired([a, b])) => Some(p_value(b, a)),
            Some(Test::Paired { p_value }) => Some(*p_value),
            None => (self.status == RatioStatus::NoHits).then_some(1.0),
        }
    }
}

/// B over A, from each side's hits and visits. `None` if neither has a hit.
fn ratio_of(totals: [(u128, u128); 2]) -> Option<f64> {
    let [a, b] = totals.map(|(hits, visits)| hits as f64 / visits as f64);
    Some(b / a).filter(|ratio| !ratio.is_nan())
}

/// One side, which allows for a run as extreme as the other side's most extreme. Otherwise one
/// burst against none would look decisive.
#[derive(Clone, Copy, Debug)]
struct Side {
    spread: Spread,
    extra_hits: f64,
    extra_misses: f64,
}

impl Side {
    /// `length` is this side's visits in a run over the other's.
    fn new(spread: Spread, other: Spread, length: f64) -> Self {
        Self {
            spread,
            extra_hits: spread.excess_hits.max(length * (other.excess_hits - 1.0)),
            extra_misses: spread
                .excess_misses
                .max(length * (other.excess_misses - 1.0)),
        }
    }

    fn rate(&self) -> f64 {
        self.spread.p
    }

    fn lower(&self, alpha: f64) -> f64 {
        self.spread
            .lower(self.spread.effect(alpha), self.extra_misses, alpha)
    }

    fn upper(&self, alpha: f64) -> f64 {
        self.spread
            .upper(self.spread.effect(alpha), self.extra_hits, alpha)
    }
}

fn lowest_ratio(above: &Side, below: &Side, alpha: f64) -> f64 {
    let (y, low) = (above.rate(), above.lower(alpha));
    let (x, high) = (below.rate(), below.upper(alpha));
    let c = low * (2.0 * y - low);
    match c > 0.0 {
        // Multiplied out, this would underflow.
        true => c / (x * y + f64::hypot(x * (y - low), c.sqrt() * (high - x))),
        false => 0.0,
    }
}

/// The level at which the ratio's interval just leaves out 1.
fn p_value(higher: &Side, lower: &Side) -> f64 {
    let differ = |alpha| {
        let doubt = f64::hypot(
            higher.rate() - higher.lower(alpha),
            lower.upper(alpha) - lower.rate(),
        );
        higher.rate() - lower.rate() > doubt
    };
    if !differ(MAX_P_VALUE) {
        1.0
    } else if differ(MIN_P_VALUE) {
        MIN_P_VALUE
    } else {
        // Eight digits, at four quantiles a halving.
        bisect_to(32, MIN_P_VALUE, MAX_P_VALUE, |alpha| !differ(alpha))
    }
}
