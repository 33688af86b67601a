//! A limit on how often a site may hit, and whether an estimate keeps to it.

use branchstat_base::invalid;
use branchstat_stats::{Estimate, Failures, Interval, RAREST_RUN, Status, runs_to_meet};

use super::unfinished::Unfinished;
use crate::Result;

/// A limit for one site, to hold in every group. See [`Results::check`](crate::Results::check).
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub(crate) site: String,
    pub(crate) measure: Measure,
    pub(crate) limit: f64,
    rarest: f64,
    pub(crate) failures_allowed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    Rate,
    Share,
}

/// What the runs say of a budget, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The whole interval is within the budget.
    Held,
    /// There are too few runs to tell, the site was never reached, or runs failed or are missing.
    Undecided,
    /// The whole interval is over the budget.
    Exceeded,
}

/// Why a budget has its verdict at one site in one group.
#[derive(Clone)]
pub(crate) enum Reason {
    Under(Support),
    ShareUnder,
    HasHits,
    ExactlyOver,
    IntervalOver,
    EveryDrawOver,
    ShareOver,
    NeedsDraws(Support, u64),
    ShareNeedsDraws(u64),
    IntervalSpans,
    ShareSpans,
    SingleDraw,
    IdenticalDraws,
    TooFewVisits,
    Unreached,
    UnreachedInFinishedRuns,
    NoRunFinished,
    MissingRuns,
    FailedRuns,
    FailedHits,
    LostCounts,
    OverInFinishedRuns,
    BeingReplaced,
    NotInOrigin,
    /// The name may mean any of several sites, whose own verdicts differ.
    Ambiguous {
        sites: usize,
        line: u32,
        full_name: String,
        own: Verdict,
    },
}

/// What shows that a rate is under its limit.
#[derive(Clone, Copy)]
pub(crate) enum Support {
    NoHits,
    ExactRate,
    Interval,
    BoundIfIndependent(f64),
}

impl Reason {
    pub fn verdict(&self) -> Verdict {
        use Reason::*;
        match self {
            Under(_) | ShareUnder => Verdict::Held,
            HasHits | ExactlyOver | IntervalOver | EveryDrawOver | ShareOver => Verdict::Exceeded,
            _ => Verdict::Undecided,
        }
    }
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

    /// Lets the budget hold although up to so many runs failed in all. The hits that they counted
    /// before they failed still count against it.
    pub fn allow_failed(mut self, runs: u64) -> Self {
        self.failures_allowed = runs;
        self
    }

    pub(crate) fn validate(&self, is_event: bool) -> Result<()> {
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

    /// Judges one site in one group. `unfinished` already has this budget's allowance.
    pub(crate) fn judge(&self, estimate: &Estimate, unfinished: &Unfinished) -> Reason {
        if unfinished.is_being_replaced {
            return Reason::BeingReplaced;
        } else if self.limit == 0.0 && estimate.hits + estimate.failed_hits > 0 {
            return Reason::HasHits;
        }
        let is_incomplete = estimate.unknown_runs(Failures::Unknown) > 0;
        let of_finished_runs = match (estimate.runs, estimate.visits, self.measure) {
            (0, ..) => Reason::NoRunFinished,
            (_, Some(0), _) if is_incomplete => Reason::UnreachedInFinishedRuns,
            (_, Some(0), _) => Reason::Unreached,
            _ if self.limit == 0.0 => self.if_enough_draws(estimate, Support::NoHits),
            (.., Measure::Rate) => self.judge_rate(estimate),
            (.., Measure::Share) => self.judge_share(estimate),
        };

        // The runs that did not finish can take a verdict away, and never give one.
        let of_all_runs =
            || estimate.with_unfinished(bounds(estimate), unfinished.failures(), None);
        let lowest = || match self.measure {
            Measure::Rate => of_all_runs().low,
            Measure::Share => estimate.lowest_share(),
        };
        let could_exceed = || self.measure == Measure::Rate && of_all_runs().high > self.limit;
        let is_unknown = unfinished.failures() == Failures::Unknown;
        let has_failed_hits = estimate.failed_hits > 0;
        match of_finished_runs.verdict() {
            Verdict::Held if estimate.missing_runs > 0 => Reason::MissingRuns,
            Verdict::Held if has_failed_hits && (is_unknown || could_exceed()) => {
                Reason::FailedHits
            }
            Verdict::Held if is_unknown => Reason::FailedRuns,
            Verdict::Held if self.limit == 0.0 && unfinished.has_lost_counts => Reason::LostCounts,
            Verdict::Exceeded if is_incomplete && lowest() <= self.limit => {
                Reason::OverInFinishedRuns
            }
            Verdict::Undecided if has_failed_hits => Reason::FailedHits,
            _ => of_finished_runs,
        }
    }

    fn judge_rate(&self, estimate: &Estimate) -> Reason {
        let ends = bounds(estimate);
        let (is_over, is_under) = (ends.low > self.limit, ends.high <= self.limit);
        let under = |support| self.if_enough_draws(estimate, support);
        match (estimate.status, estimate.interval) {
            _ if estimate.is_exact && is_over => Reason::ExactlyOver,
            _ if estimate.is_exact => under(Support::ExactRate),
            (_, Some(_)) if is_over => Reason::IntervalOver,
            (_, Some(_)) if is_under => under(Support::Interval),
            (_, Some(_)) => Reason::IntervalSpans,
            (Status::SingleRun, _) => Reason::SingleDraw,
            _ if estimate.hits == 0 && is_under => under(Support::BoundIfIndependent(ends.high)),
            _ if estimate.hits == 0 => Reason::TooFewVisits,
            _ if is_over => Reason::EveryDrawOver,
            _ => Reason::IdenticalDraws,
        }
    }

    fn judge_share(&self, estimate: &Estimate) -> Reason {
        match estimate.share {
            Some(ends) if ends.low > self.limit => Reason::ShareOver,
            Some(ends) if ends.high <= self.limit => Reason::ShareUnder,
            _ if estimate.runs_with_hits > 0 => Reason::ShareSpans,
            _ => Reason::ShareNeedsDraws(runs_to_meet(self.limit)),
        }
    }

    /// A low rate says nothing of a kind of draw that has not come up yet.
    fn if_enough_draws(&self, estimate: &Estimate, support: Support) -> Reason {
        match runs_to_meet(self.rarest) {
            needed if estimate.is_exact || estimate.draws >= needed => Reason::Under(support),
            needed => Reason::NeedsDraws(support, needed),
        }
    }
}

/// The interval of the finished runs' rate, or what stands in for one.
fn bounds(estimate: &Estimate) -> Interval {
    let if_no_hits = || {
        estimate
            .interval_if_independent()
            .filter(|_| estimate.hits == 0 && !estimate.is_exact)
    };
    let found = Interval::point(estimate.rate().unwrap_or(0.0));
    estimate.interval.or_else(if_no_hits).unwrap_or(found)
}
