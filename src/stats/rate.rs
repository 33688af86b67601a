//! An interval for a rate whose hits cluster by run.
//!
//! It is Clopper-Pearson at the effective sample size (Korn and Graubard), widened in the manner of
//! Fay and Feuer to allow for one more run, twice as extreme as any seen.

use super::quantile::{self, Tail};

/// One run's counts at one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How often the condition was true.
    pub hits: u64,
    /// How often it was evaluated.
    pub visits: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.visits += other.visits;
    }
}

/// A two-sided confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower limit.
    pub low: f64,
    /// The upper limit.
    pub high: f64,
}

/// The exact interval for `hits` in `trials` independent trials.
///
/// ```
/// let none_in_1000 = branchstat::stats::clopper_pearson(0, 1000, 0.05);
/// assert!((none_in_1000.high - 0.00368).abs() < 1e-5);
/// ```
pub fn clopper_pearson(hits: u128, trials: u128, alpha: f64) -> Interval {
    let (hits, misses) = (hits as f64, trials.saturating_sub(hits) as f64);
    Interval {
        low: quantile::beta(hits, misses + 1.0, Tail::Lower, alpha / 2.0),
        high: quantile::beta(hits + 1.0, misses, Tail::Upper, alpha / 2.0),
    }
}

/// How the runs of a site spread about their pooled rate.
pub(super) struct Spread {
    hits: f64,
    misses: f64,
    p: f64,
    q: f64,
    /// The variance of the rate, over what independent visits would give.
    design_effect: f64,
    degrees_of_freedom: f64,
    /// The largest excess of hits, and of misses, in a run, beyond what binomial noise explains.
    excess_hits: f64,
    excess_misses: f64,
}

impl Spread {
    /// `runs` are two or more with visits, with a hit and a miss among them.
    pub fn of(runs: &[Tally], hits: u128, visits: u128) -> Self {
        let (total, misses) = (visits as f64, (visits - hits) as f64);
        let (p, q) = (hits as f64 / total, misses / total);
        let noise_scale = 2.0 * (runs.len() as f64).ln() * p * q;

        let (mut scatter, mut squared_visits, mut above, mut below) = (0.0, 0.0, 0f64, 0f64);
        for run in runs {
            let n = run.visits as f64;
            // Working from the rarer side keeps the digits.
            let residual = match p > 0.5 {
                true => q * n - (run.visits - run.hits) as f64,
                false => run.hits as f64 - p * n,
            };
            let noise = (noise_scale * n).sqrt();
            scatter += residual * residual * total / (visits - u128::from(run.visits)) as f64;
            squared_visits += n * n;
            above = above.max(residual - noise);
            below = below.max(-residual - noise);
        }
        Self {
            hits: hits as f64,
            misses,
            p,
            q,
            design_effect: scatter / (total * p * q),
            degrees_of_freedom: (total * total / squared_visits - 1.0).max(1.0),
            excess_hits: above / q,
            excess_misses: below / p,
        }
    }

    pub fn interval(&self, alpha: f64) -> Interval {
        let Self {
            hits, misses, p, q, ..
        } = *self;
        let tail = alpha / 2.0;
        let small_sample =
            quantile::student(self.degrees_of_freedom, tail) / quantile::normal(tail);
        let effect = (self.design_effect * small_sample * small_sample).max(1.0);

        let extra_hits = effect.max(2.0 * self.excess_hits);
        let extra_misses = effect.max(2.0 * self.excess_misses);
        let up = (effect * hits + q * extra_hits * extra_hits) / (hits + q * extra_hits);
        let down =
            (effect * misses + p * extra_misses * extra_misses) / (misses + p * extra_misses);
        Interval {
            low: quantile::beta(
                hits / down,
                (misses + extra_misses) / down,
                Tail::Lower,
                tail,
            )
            .min(p),
            high: quantile::beta((hits + extra_hits) / up, misses / up, Tail::Upper, tail).max(p),
        }
    }
}
