//! When an experiment has run enough.

use serde::{Deserialize, Serialize};

use crate::{ALPHA, Estimate, Failures, Interval};

/// By default, a kind of run matters if it makes up this share of all runs.
pub const RAREST_RUN: f64 = 0.01;

/// The runs that it takes to meet a kind of run that makes up this share of all, 39 times in 40.
///
/// ```
/// assert_eq!(branchstat_stats::runs_to_meet(0.01), 368);
/// ```
pub fn runs_to_meet(share: f64) -> u64 {
    ((ALPHA / 2.0).ln() / (-share).ln_1p()).ceil() as u64
}

/// How well rates should be known before an experiment stops, for `Experiment::until`. In an
/// experiment file it is the table `[until]`, with the same names.
///
/// ```
/// let precision = branchstat_stats::Precision::within(0.2).sites(&["singular"]);
/// assert_eq!(precision.next_check(0), 368);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Precision {
    /// How far from a rate the ends of its interval may lie, as a fraction of it.
    pub within: f64,
    /// The sites to wait for, or none for all that have a rate.
    #[serde(default)]
    pub sites: Vec<String>,
    /// The rarest kind of run that matters, as a share of all runs.
    #[serde(default = "rarest_run")]
    pub rarest: f64,
}

fn rarest_run() -> f64 {
    RAREST_RUN
}

impl Precision {
    /// Both ends of every rate's interval are to lie within this fraction of the rate.
    pub fn within(fraction: f64) -> Self {
        Self {
            within: fraction,
            sites: Vec::new(),
            rarest: RAREST_RUN,
        }
    }

    /// Waits for these sites only. A site with no hits never becomes precise.
    pub fn sites(mut self, names: &[impl AsRef<str>]) -> Self {
        self.sites = names.iter().map(|name| name.as_ref().to_owned()).collect();
        self
    }

    /// The rarest kind of run that matters, as a share of all runs. It sets the fewest runs, which
    /// is what keeps a quiet start from ending the experiment.
    pub fn rarest(mut self, share: f64) -> Self {
        self.rarest = share;
        self
    }

    /// The number of runs at which to look next, after `runs`.
    pub fn next_check(&self, runs: u64) -> u64 {
        runs_to_meet(self.rarest).max(runs.saturating_add(runs.div_ceil(2)))
    }

    /// Whether a site's estimate is precise enough, and from enough independent draws.
    pub fn is_met(&self, estimate: &Estimate) -> bool {
        let known = estimate.rate().zip(estimate.interval);
        self.has_enough_draws(estimate)
            && !self.is_spoilt_by_failures(estimate)
            && known.is_some_and(|(rate, ends)| self.holds(rate, ends))
    }

    #[doc(hidden)]
    pub fn has_enough_draws(&self, estimate: &Estimate) -> bool {
        estimate.is_exact || estimate.draws >= runs_to_meet(self.rarest)
    }

    /// Whether the runs that failed are a kind of run that matters, or have enough hits to move the
    /// rate by more than the precision.
    #[doc(hidden)]
    pub fn is_spoilt_by_failures(&self, estimate: &Estimate) -> bool {
        let all_runs = (estimate.runs + estimate.failed_runs) as f64;
        let is_moved = |rate| {
            let pooled = estimate.with_unfinished(Interval::point(rate), Failures::Allowed, None);
            !self.holds(rate, pooled)
        };
        estimate.failed_runs as f64 > self.rarest * all_runs
            || (estimate.failed_hits > 0 && estimate.rate().is_none_or(is_moved))
    }

    fn holds(&self, rate: f64, ends: Interval) -> bool {
        (ends.high - rate).max(rate - ends.low) <= self.within * rate
    }
}
