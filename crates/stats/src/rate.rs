//! An interval for a rate whose hits cluster by run.
//!
//! It is Clopper-Pearson at the effective sample size (Korn and Graubard), widened in the manner of
//! Fay and Feuer to allow for one more run, twice as extreme as any seen.

use crate::quantile;
use crate::quantile::Tail;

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

impl Tally {
    /// The hits and the visits of all the runs.
    pub fn total(runs: &[Self]) -> (u128, u128) {
        runs.iter().fold((0, 0), |(hits, visits), run| {
            (hits + u128::from(run.hits), visits + u128::from(run.visits))
        })
    }

    /// The hits beyond those expected at the rate `p`, which is `1 - q`.
    pub(crate) fn residual(self, p: f64, q: f64) -> f64 {
        // Working from the rarer side keeps the digits.
        match p > 0.5 {
            true => q * self.visits as f64 - (self.visits - self.hits) as f64,
            false => self.hits as f64 - p * self.visits as f64,
        }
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

impl Interval {
    /// A value with no uncertainty.
    pub fn point(value: f64) -> Self {
        Self {
            low: value,
            high: value,
        }
    }
}

/// The exact interval for `hits` in `trials` independent trials.
///
/// ```
/// let none_in_1000 = branchstat_stats::clopper_pearson(0, 1000, 0.05);
/// assert!((none_in_1000.high - 0.00368).abs() < 1e-5);
/// ```
pub fn clopper_pearson(hits: u128, trials: u128, alpha: f64) -> Interval {
    beta_limits(hits as f64, trials.saturating_sub(hits) as f64, alpha)
}

/// The same for a share of an effective number of trials.
pub(crate) fn clopper_pearson_of_share(share: f64, trials: f64, alpha: f64) -> Interval {
    beta_limits(share * trials, (1.0 - share) * trials, alpha)
}

fn beta_limits(hits: f64, misses: f64, alpha: f64) -> Interval {
    Interval {
        low: quantile::beta(hits, misses + 1.0, Tail::Lower, alpha / 2.0),
        high: quantile::beta(hits + 1.0, misses, Tail::Upper, alpha / 2.0),
    }
}

/// How the runs of a site spread about their pooled rate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spread {
    hits: f64,
    misses: f64,
    pub p: f64,
    q: f64,
    /// The variance of the rate, over what independent visits would give.
    design_effect: f64,
    degrees_of_freedom: f64,
    /// The largest excess of hits, and of misses, in a run, beyond what binomial noise explains.
    pub excess_hits: f64,
    pub excess_misses: f64,
}

impl Spread {
    /// `runs` are two or more with visits.
    pub fn of(runs: &[Tally], hits: u128, visits: u128) -> Self {
        let (total, misses) = (visits as f64, (visits - hits) as f64);
        let (p, q) = (hits as f64 / total, misses / total);
        let noise_scale = 2.0 * (runs.len() as f64).ln() * p * q;

        let (mut scatter, mut squared_visits, mut above, mut below) = (0.0, 0.0, 0f64, 0f64);
        for run in runs {
            let n = run.visits as f64;
            let residual = run.residual(p, q);
            let noise = (noise_scale * n).sqrt();
            // Exact either way, but converting 128 bits is slow.
            let others = match visits < 1 << 53 {
                true => total - n,
                false => (visits - u128::from(run.visits)) as f64,
            };
            scatter += residual * residual * total / others;
            squared_visits += n * n;
            above = above.max(residual - noise);
            below = below.max(-residual - noise);
        }
        // With no hits or no misses there is no spread to see.
        let over = |spread: f64, scale: f64| if scale > 0.0 { spread / scale } else { 0.0 };
        Self {
            hits: hits as f64,
            misses,
            p,
            q,
            design_effect: over(scatter, total * p * q),
            degrees_of_freedom: (total * total / squared_visits - 1.0).max(1.0),
            excess_hits: over(above, q),
            excess_misses: over(below, p),
        }
    }

    pub fn interval(&self, alpha: f64) -> Interval {
        let effect = self.effect(alpha);
        Interval {
            low: self.lower(effect, 2.0 * self.excess_misses, alpha),
            high: self.upper(effect, 2.0 * self.excess_hits, alpha),
        }
    }

    /// Where a few samples hold the hits, their repeats have measured those few and no more. So the
    /// interval is at least as wide as for a single run of each sample.
    pub fn interval_of_few_repeated(&self, repeats: f64, alpha: f64) -> Interval {
        let own = self.interval(alpha);
        if self.excess_hits.max(self.excess_misses) == 0.0 {
            return own;
        }
        let once = beta_limits(self.hits / repeats, self.misses / repeats, alpha);
        Interval {
            low: own.low.min(once.low),
            high: own.high.max(once.high),
        }
    }

    /// The design effect, raised for having been estimated from few runs.
    pub fn effect(&self, alpha: f64) -> f64 {
        let tail = alpha / 2.0;
        let small_sample =
            quantile::student(self.degrees_of_freedom, tail) / quantile::normal(tail);
        (self.design_effect * small_sample * small_sample).max(1.0)
    }

    /// The lower limit, allowing for one more run with so many extra misses.
    pub fn lower(&self, effect: f64, extra_misses: f64, alpha: f64) -> f64 {
        let extra = effect.max(extra_misses);
        let weight = mean_weight(effect, self.misses, extra, self.p);
        let (a, b) = (self.hits / weight, (self.misses + extra) / weight);
        quantile::beta(a, b, Tail::Lower, alpha / 2.0).min(self.p)
    }

    /// The upper limit, allowing for one more run with so many extra hits.
    pub fn upper(&self, effect: f64, extra_hits: f64, alpha: f64) -> f64 {
        let extra = effect.max(extra_hits);
        let weight = mean_weight(effect, self.hits, extra, self.q);
        let (a, b) = ((self.hits + extra) / weight, self.misses / weight);
        quantile::beta(a, b, Tail::Upper, alpha / 2.0).max(self.p)
    }
}

/// The design effect once one more run brings `extra` outcomes that count as a single one.
fn mean_weight(effect: f64, outcomes: f64, extra: f64, other_share: f64) -> f64 {
    (effect * outcomes + other_share * extra * extra) / (outcomes + other_share * extra)
}
