//! The ratio of two rates whose hits cluster by run.
//!
//! Each rate's limits are combined by Zou and Donner's recovery of variance estimates (MOVER).

use statrs::function::factorial::binomial;

use super::estimate::{Status, status, visited};
use super::quantile::bisect_to;
use super::rate::{Interval, Spread, Tally};

/// Smaller p-values are given as this.
pub const MIN_P_VALUE: f64 = 1e-12;
const MAX_P_VALUE: f64 = 0.99;

/// How much of a [`RateRatio`] can be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RatioStatus {
    /// A side has no visits or has nearly all of them in one run, or no outcome of so few runs
    /// could be significant.
    TooFewRuns,
    /// Neither side has a hit.
    NoHits,
    /// The runs of a side repeat one another, so there is a ratio and no test.
    IdenticalRuns,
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
            Self::Ok => "ok",
        }
    }
}

/// The rate of B over the rate of A, from unpaired runs.
///
/// ```
/// use branchstat::stats::{RateRatio, Tally};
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
    sides: Option<[Side; 2]>,
}

impl RateRatio {
    /// From the counts of each finished run, none with more hits than visits.
    pub fn of(a: &[Tally], b: &[Tally], alpha: f64) -> Self {
        let runs = [visited(a), visited(b)];
        let totals = runs.each_ref().map(|runs| Tally::total(runs));
        let statuses = [0, 1].map(|side| status(&runs[side], totals[side].0, totals[side].1));
        let [size_a, size_b] = runs.each_ref().map(|runs| runs.len() as u64);
        let untested = |status, ratio| Self {
            status,
            ratio,
            interval: None,
            sides: None,
        };

        if statuses.contains(&Status::NoVisits) || statuses.contains(&Status::SingleRun) {
            return untested(RatioStatus::TooFewRuns, None);
        } else if statuses == [Status::NoHits; 2] {
            return untested(RatioStatus::NoHits, None);
        } else if 2.0 / binomial(size_a + size_b, size_a) > alpha {
            return untested(RatioStatus::TooFewRuns, None);
        }
        let [a, b] = [0, 1].map(|side| Spread::of(&runs[side], totals[side].0, totals[side].1));
        let ratio = Some(b.p / a.p);
        if statuses.contains(&Status::IdenticalRuns) {
            return untested(RatioStatus::IdenticalRuns, ratio);
        }

        let length = (totals[0].1 as f64 / size_a as f64) / (totals[1].1 as f64 / size_b as f64);
        let (a, b) = (Side::new(a, b, length), Side::new(b, a, 1.0 / length));
        Self {
            status: RatioStatus::Ok,
            ratio,
            interval: Some(Interval {
                low: lowest_ratio(&b, &a, alpha),
                high: 1.0 / lowest_ratio(&a, &b, alpha),
            }),
            sides: Some([a, b]),
        }
    }

    /// The p-value for equal rates, two-sided and not corrected for other sites. It takes some
    /// twenty times as long as the interval.
    pub fn p_value(&self) -> Option<f64> {
        match &self.sides {
            Some([a, b]) if a.rate() > b.rate() => Some(p_value(a, b)),
            Some([a, b]) => Some(p_value(b, a)),
            None => (self.status == RatioStatus::NoHits).then_some(1.0),
        }
    }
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
