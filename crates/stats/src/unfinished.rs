//! How far the runs that failed or are missing could move an estimate.
//!
//! Such runs are seldom a fair sample: the run that hangs is the one that is missing. So they are
//! given the worst counts that they could have had, as in Manski's bounds.

use crate::rate::clopper_pearson;
use crate::{Estimate, Interval};

/// What is assumed of the runs that failed.
#[derive(Clone, Copy, PartialEq)]
pub enum Failures {
    /// They could have gone on to count anything.
    Unknown,
    /// The user accepts what they had counted as all there is.
    Allowed,
}

impl Failures {
    /// How many of these failed and missing runs could have counted anything.
    pub fn unknown_runs(self, failed: u64, missing: u64) -> u64 {
        match self {
            Self::Unknown => missing.saturating_add(failed),
            Self::Allowed => missing,
        }
    }
}

/// The most hits that one of a few unknown runs is taken to have: twice those of the worst run
/// seen, which is what every interval allows for.
pub fn twice_the_worst(most_hits: u64) -> u64 {
    most_hits.max(1).saturating_mul(2)
}

/// For branchstat's verdicts.
#[doc(hidden)]
impl Estimate {
    /// The rate, or for an event the hits in a run.
    pub fn frequency(&self) -> Option<f64> {
        match self.visits {
            Some(_) => self.rate(),
            None => self.hits_per_run(),
        }
    }

    /// The runs that could have counted anything.
    pub fn unknown_runs(&self, failures: Failures) -> u64 {
        failures.unknown_runs(self.failed_runs, self.missing_runs)
    }

    /// Widens an interval of the finished runs' [`frequency`](Self::frequency) to one for all runs.
    /// An unknown run may be as long as the longest seen, and have from no hits up to `hits_at_most`,
    /// or with no such limit a hit at every visit.
    pub fn with_unfinished(
        &self,
        ends: Interval,
        failures: Failures,
        hits_at_most: Option<u64>,
    ) -> Interval {
        let unknown = self.unknown_runs(failures) as f64;
        let (finished, others, length) = match self.visits {
            Some(visits) => {
                let length = self.most.visits as f64;
                (
                    visits as f64,
                    self.failed_visits as f64 + unknown * length,
                    length,
                )
            }
            None => (
                self.runs as f64,
                self.unknown_runs(Failures::Unknown) as f64,
                f64::MAX,
            ),
        };
        let most_hits = unknown * hits_at_most.map_or(length, |hits| length.min(hits as f64));
        if others == 0.0 {
            return ends;
        }
        let seen = self.expected_failed_hits();
        Interval {
            low: (ends.low * finished + seen.low) / (finished + others),
            high: (ends.high * finished + seen.high + most_hits) / (finished + others),
        }
    }

    /// The lowest share of all runs with a hit that is plausible, if the runs that did not finish
    /// had none but those seen.
    pub fn lowest_share(&self) -> f64 {
        let (finished, low) = (self.runs as f64, self.share.map_or(0.0, |ends| ends.low));
        let seen = self.failed_share().low * (finished + self.failed_runs as f64);
        (low * finished + seen) / (finished + self.unknown_runs(Failures::Unknown) as f64)
    }

    /// The hits of failed runs are as uncertain as the number of runs that hold them.
    fn expected_failed_hits(&self) -> Interval {
        if self.failed_hits == 0 {
            return Interval::point(0.0);
        }
        let in_each = self.failed_hits as f64 / self.failed_runs_with_hits as f64;
        let (share, runs) = (self.failed_share(), (self.runs + self.failed_runs) as f64);
        Interval {
            low: share.low * runs * in_each,
            high: share.high * runs * in_each,
        }
    }

    /// The share of runs that hit and fail.
    fn failed_share(&self) -> Interval {
        let runs = self.runs + self.failed_runs;
        clopper_pearson(self.failed_runs_with_hits.into(), runs.into(), self.alpha)
    }
}
