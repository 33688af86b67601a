//! A limit on how often a site may hit, and whether an estimate keeps to it.

use super::format::{count, counted, percent, rate};
use crate::Result;
use crate::error::invalid;
use crate::stats::{Estimate, RAREST_RUN, Status, runs_to_meet};

/// A limit for one site, to hold in every group. See [`Results::check`](crate::Results::check).
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub(super) site: String,
    pub(super) measure: Measure,
    pub(super) limit: f64,
    rarest: f64,
    failures_allowed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    Rate,
    Share,
}

/// What the runs say of a budget, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The whole interval is within the budget.
    Held,
    /// There are too few runs to tell, the site was never reached, or runs failed.
    Undecided,
    /// The whole interval is over the budget.
    Exceeded,
}

impl Verdict {
    /// Its name in the table of a check.
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Undecided => "undecided",
            Self::Exceeded => "exceeded",
        }
    }
}

impl Budget {
    /// The site is to hit in at most this share of its visits. With 0, any hit exceeds it.
    pub fn rate(site: impl Into<String>, limit: f64) -> Self {
        Self {
            site: site.into(),
            measure: Measure::Rate,
            limit,
            rarest: RAREST_RUN,
            failures_allowed: 0,
        }
    }

    /// At most this share of runs is to have a hit. It suits events, and assumes nothing about how
    /// hits cluster.
    pub fn share_of_runs(site: impl Into<String>, limit: f64) -> Self {
        Self {
            measure: Measure::Share,
            ..Self::rate(site, limit)
        }
    }

    /// The rarest kind of run that matters, as a share of all runs. A rate is not taken to hold
    /// before there are enough runs to have met it: 368 for the default of 0.01.
    pub fn rarest(mut self, share: f64) -> Self {
        self.rarest = share;
        self
    }

    /// Lets the budget hold although up to so many runs failed in all.
    pub fn allow_failed(mut self, runs: u64) -> Self {
        self.failures_allowed = runs;
        self
    }

    pub(super) fn validate(&self, is_event: bool) -> Result<()> {
        let Self {
            site,
            limit,
            rarest,
            ..
        } = self;
        if !(0.0..=1.0).contains(limit) {
            Err(invalid!(
                "the budget of `{site}` is {limit}; give a share from 0 to 1"
            ))
        } else if !(*rarest > 0.0 && *rarest < 1.0) {
            Err(invalid!(
                "`rarest` is {rarest}; give a share between 0 and 1, such as 0.01"
            ))
        } else if is_event && self.measure == Measure::Rate {
            Err(invalid!(
                "`{site}` is an event, which has no rate. Limit its share of runs instead \
                 (`--max-share` or `Budget::share_of_runs`)"
            ))
        } else {
            Ok(())
        }
    }

    /// The verdict and its reason. `failed` counts the failed runs of every group.
    pub(super) fn judge(&self, estimate: &Estimate, failed: u64) -> (Verdict, String) {
        let (verdict, reason) = match (estimate.status, self.measure) {
            (Status::NoRuns, _) => (Verdict::Undecided, "no run finished".to_owned()),
            (Status::NoVisits, _) => (Verdict::Undecided, "never reached".to_owned()),
            _ if self.limit == 0.0 && estimate.hits > 0 => {
                (Verdict::Exceeded, "it was to have no hits".to_owned())
            }
            _ if self.limit == 0.0 => self.if_enough_runs(estimate, "no hits"),
            (_, Measure::Rate) => self.judge_rate(estimate),
            (_, Measure::Share) => self.judge_share(estimate),
        };
        match verdict == Verdict::Held && failed > self.failures_allowed {
            true => (
                Verdict::Undecided,
                format!("{} failed", counted(failed, "run")),
            ),
            false => (verdict, reason),
        }
    }

    fn judge_rate(&self, estimate: &Estimate) -> (Verdict, String) {
        let is_over = estimate.rate().is_some_and(|rate| rate > self.limit);
        let bound = estimate
            .interval_if_independent()
            .map_or(1.0, |ends| ends.high);
        let (verdict, reason) = match (estimate.status, estimate.interval) {
            (_, Some(ends)) if ends.low > self.limit => {
                (Verdict::Exceeded, "the whole interval is over it")
            }
            (_, Some(ends)) if ends.high <= self.limit => {
                return self.if_enough_runs(estimate, "the whole interval is under it");
            }
            (_, Some(_)) => (
                Verdict::Undecided,
                "the interval spans it; more runs would narrow it",
            ),
            (Status::NoHits, _) if bound <= self.limit => {
                let reason = format!(
                    "no hits, so under {} if visits were independent",
                    rate(bound)
                );
                return self.if_enough_runs(estimate, &reason);
            }
            (Status::NoHits, _) => (
                Verdict::Undecided,
                "no hits, but too few visits to show so low a rate",
            ),
            (Status::AllHits | Status::IdenticalRuns, _) if is_over => {
                (Verdict::Exceeded, "every run is over it")
            }
            (Status::SingleRun, _) => (Verdict::Undecided, "one run has nearly all the visits"),
            _ => (
                Verdict::Undecided,
                "every run is the same; does the seed reach the input?",
            ),
        };
        (verdict, reason.to_owned())
    }

    fn judge_share(&self, estimate: &Estimate) -> (Verdict, String) {
        let hit = format!(
            "hits in {} of {}",
            count(estimate.runs_with_hits),
            counted(estimate.runs, "run")
        );
        match estimate.share {
            Some(ends) if ends.low > self.limit => (Verdict::Exceeded, hit),
            Some(ends) if ends.high <= self.limit => (Verdict::Held, hit),
            _ => {
                let needed = counted(runs_to_meet(self.limit), "run");
                (
                    Verdict::Undecided,
                    format!("{hit}; even with no hits it takes {needed}"),
                )
            }
        }
    }

    /// A rate says nothing of a kind of run that has not come up yet.
    fn if_enough_runs(&self, estimate: &Estimate, reason: &str) -> (Verdict, String) {
        let (runs, needed) = (estimate.runs, runs_to_meet(self.rarest));
        let unseen = percent(estimate.unseen_share().unwrap_or(1.0));
        let reason = format!("{reason}; up to {unseen} of runs may be worse");
        match runs >= needed {
            true => (Verdict::Held, reason),
            false => (
                Verdict::Undecided,
                format!(
                    "{reason}, so it takes {}, not {}",
                    counted(needed, "run"),
                    count(runs)
                ),
            ),
        }
    }
}
