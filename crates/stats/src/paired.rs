//! The ratio of two rates from runs that share their input.
//!
//! It is Fieller's interval, with a variance that is robust to clustering. As for one rate, it allows
//! for one more pair as extreme as any seen.

use crate::quantile::{bisect_to, student, student_tails};
use crate::rate::{Interval, Tally};

/// Ratios are sought between this and its inverse.
const MAX_RATIO: f64 = 1e30;

pub(crate) struct Pairs {
    sides: [Side; 2],
    degrees_of_freedom: f64,
}

struct Side {
    rate: f64,
    /// What one hit adds to the rate.
    one_hit: f64,
    /// What each pair adds to the rate, beyond its due.
    residuals: Vec<f64>,
}

impl Pairs {
    /// `totals` has each side's hits and visits. No pair has nearly all the visits of a side.
    pub fn of(pairs: &[[Tally; 2]], totals: [(u128, u128); 2]) -> Self {
        let runs = |side: usize| pairs.iter().map(move |pair| pair[side]);
        let sides = [0, 1].map(|side| {
            let (hits, visits) = totals[side];
            let all = visits as f64;
            let (p, q) = (hits as f64 / all, (visits - hits) as f64 / all);
            // A run pulls the rate towards its own, which makes its residual too small.
            let residual =
                |run: Tally| run.residual(p, q) / (all * (all - run.visits as f64)).sqrt();
            Side {
                rate: p,
                one_hit: 1.0 / all,
                residuals: runs(side).map(residual).collect(),
            }
        });
        let [a, b] = [0, 1].map(|side| {
            let shares = runs(side).map(|run| run.visits as f64 * sides[side].one_hit);
            1.0 / shares.map(|share| share * share).sum::<f64>()
        });
        Self {
            sides,
            degrees_of_freedom: (a.min(b) - 1.0).max(1.0),
        }
    }

    pub fn interval(&self, alpha: f64) -> Interval {
        let ([a, b], critical) = (&self.sides, student(self.degrees_of_freedom, alpha / 2.0));
        Interval {
            low: lowest_ratio(b, a, critical),
            high: 1.0 / lowest_ratio(a, b, critical),
        }
    }

    pub fn p_value(&self) -> f64 {
        let [a, b] = &self.sides;
        let larger = statistic(a, b, 1.0).max(statistic(b, a, 1.0));
        student_tails(self.degrees_of_freedom, larger.max(0.0))
    }
}

fn lowest_ratio(above: &Side, below: &Side, critical: f64) -> f64 {
    let is_too_low = |ratio| statistic(above, below, ratio) > critical;
    match is_too_low(1.0 / MAX_RATIO) {
        true => {
            let found = (above.rate / below.rate).min(MAX_RATIO);
            bisect_to(36, 1.0 / MAX_RATIO, found, is_too_low)
        }
        false => 0.0,
    }
}

/// By how many standard errors the rate of `above` exceeds `ratio` times that of `below`.
fn statistic(above: &Side, below: &Side, ratio: f64) -> f64 {
    // Pairs that agree to the last hit do not show that every pair would, so one hit is the floor.
    let one_hit = above.one_hit.max(ratio * below.one_hit);
    let (mut variance, mut largest) = (one_hit * one_hit, one_hit);
    for (above, below) in above.residuals.iter().zip(&below.residuals) {
        let residual = above - ratio * below;
        variance += residual * residual;
        largest = largest.max(residual.abs());
    }
    (above.rate - ratio * below.rate - largest) / variance.sqrt()
}
