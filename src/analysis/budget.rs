//! A limit on how often a site may hit, and whether an estimate keeps to it.

use branchstat_base::format::{count, counted, percent, rate};
use branchstat_base::invalid;
use branchstat_stats::{Estimate, Failures, Interval, RAREST_RUN, Status, runs_to_meet};

use crate::Result;
use crate::report::text::reading::{EXACT, draw_noun, missing, unfinished};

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

/// What keeps the results as a whole from being complete.
#[derive(Clone, Copy)]
pub(crate) struct Gaps {
    pub failed_runs: u64,
    pub failures: Failures,
    /// Whether a run was ended in a way that loses the counts of its last launch.
    pub lost_counts: bool,
    pub is_being_replaced: bool,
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

    /// The verdict and its reason.
    pub(crate) fn judge(&self, estimate: &Estimate, gaps: Gaps) -> (Verdict, String) {
        if gaps.is_being_replaced {
            return (
                Verdict::Undecided,
                "these are old results, whose replacement is unfinished".to_owned(),
            );
        } else if self.limit == 0.0 && estimate.hits + estimate.failed_hits > 0 {
            let failures = match estimate.failed_hits {
                0 => String::new(),
                hits => format!(", and has {} in failed runs", count(hits)),
            };
            return (
                Verdict::Exceeded,
                format!("it was to have no hits{failures}"),
            );
        }
        let (verdict, reason) = match (estimate.runs, estimate.visits, self.measure) {
            (0, ..) => (Verdict::Undecided, "no run finished".to_owned()),
            (_, Some(0), _) if estimate.unknown_runs(Failures::Unknown) > 0 => (
                Verdict::Undecided,
                "not reached in a finished run".to_owned(),
            ),
            (_, Some(0), _) => (Verdict::Undecided, "never reached".to_owned()),
            _ if self.limit == 0.0 => self.if_enough_draws(estimate, "no hits"),
            (.., Measure::Rate) => self.judge_rate(estimate),
            (.., Measure::Share) => self.judge_share(estimate),
        };
        let doubt = match verdict {
            Verdict::Held => self.doubt_of_holding(estimate, gaps),
            Verdict::Exceeded => self.doubt_of_exceeding(estimate, gaps),
            Verdict::Undecided if estimate.failed_hits > 0 => unfinished(estimate),
            Verdict::Undecided => None,
        };
        match (doubt, verdict) {
            (Some(doubt), _) => (Verdict::Undecided, doubt),
            (None, Verdict::Held) if gaps.failed_runs > 0 => (
                verdict,
                format!(
                    "with {} allowed, {reason}",
                    counted(gaps.failed_runs, "failed run")
                ),
            ),
            (None, _) => (verdict, reason),
        }
    }

    /// Why the budget may not hold in all runs, although it does in the finished ones.
    fn doubt_of_holding(&self, estimate: &Estimate, gaps: Gaps) -> Option<String> {
        let is_moved = || {
            estimate
                .with_unfinished(bounds(estimate), gaps.failures, None)
                .high
                > self.limit
        };
        if estimate.missing_runs > 0 {
            missing(estimate.missing_runs)
        } else if estimate.failed_hits > 0
            && (gaps.failures == Failures::Unknown || self.measure == Measure::Rate && is_moved())
        {
            unfinished(estimate)
        } else if gaps.failures == Failures::Unknown {
            Some(format!("{} failed", counted(gaps.failed_runs, "run")))
        } else {
            (self.limit == 0.0 && gaps.lost_counts).then(|| {
                "a failed run lost the counts of its last launch, which may have had a hit"
                    .to_owned()
            })
        }
    }

    /// Why the budget may hold in all runs, although the finished ones exceed it.
    fn doubt_of_exceeding(&self, estimate: &Estimate, gaps: Gaps) -> Option<String> {
        let unfinished = unfinished(estimate)?;
        let lowest = match self.measure {
            Measure::Rate => {
                estimate
                    .with_unfinished(bounds(estimate), gaps.failures, None)
                    .low
            }
            Measure::Share => estimate.lowest_share(),
        };
        (lowest <= self.limit).then(|| format!("the finished runs are over it, but {unfinished}"))
    }

    fn judge_rate(&self, estimate: &Estimate) -> (Verdict, String) {
        let (ends, noun) = (bounds(estimate), draw_noun(estimate));
        let (is_over, is_under) = (ends.low > self.limit, ends.high <= self.limit);
        let undecided = |reason: String| (Verdict::Undecided, reason);
        match (estimate.status, estimate.interval) {
            _ if estimate.is_exact && is_over => (Verdict::Exceeded, format!("over it; {EXACT}")),
            _ if estimate.is_exact => self.if_enough_draws(estimate, "under it"),
            (_, Some(_)) if is_over => (
                Verdict::Exceeded,
                "the whole interval is over it".to_owned(),
            ),
            (_, Some(_)) if is_under => {
                self.if_enough_draws(estimate, "the whole interval is under it")
            }
            (_, Some(_)) => undecided(format!(
                "the interval spans it; more {noun}s would narrow it"
            )),
            (Status::SingleRun, _) => undecided(format!("one {noun} has nearly all the visits")),
            _ if estimate.hits == 0 && is_under => {
                let reason = format!(
                    "no hits, so under {} if visits were independent",
                    rate(ends.high)
                );
                self.if_enough_draws(estimate, &reason)
            }
            _ if estimate.hits == 0 => {
                undecided("no hits, but too few visits to show so low a rate".to_owned())
            }
            _ if is_over => (Verdict::Exceeded, format!("every {noun} is over it")),
            _ => undecided(format!(
                "every {noun} is the same; does the seed reach the input?"
            )),
        }
    }

    fn judge_share(&self, estimate: &Estimate) -> (Verdict, String) {
        let mut hit = format!(
            "hits in {} of {}",
            count(estimate.runs_with_hits),
            counted(estimate.runs, "run")
        );
        if estimate.is_exact {
            hit = format!("{hit}; {EXACT}");
        }
        match estimate.share {
            Some(ends) if ends.low > self.limit => (Verdict::Exceeded, hit),
            Some(ends) if ends.high <= self.limit => (Verdict::Held, hit),
            _ if estimate.runs_with_hits > 0 => {
                (Verdict::Undecided, format!("{hit}; the interval spans it"))
            }
            _ => {
                let needed = counted(runs_to_meet(self.limit), draw_noun(estimate));
                (
                    Verdict::Undecided,
                    format!("{hit}; even with no hits it takes {needed}"),
                )
            }
        }
    }

    /// A rate says nothing of a kind of draw that has not come up yet.
    fn if_enough_draws(&self, estimate: &Estimate, reason: &str) -> (Verdict, String) {
        if estimate.is_exact {
            return (Verdict::Held, format!("{reason}; {EXACT}"));
        }
        let (draws, needed, noun) = (
            estimate.draws,
            runs_to_meet(self.rarest),
            draw_noun(estimate),
        );
        let unseen = percent(estimate.unseen_share().unwrap_or(1.0));
        let reason = format!("{reason}; up to {unseen} of {noun}s may be worse");
        match draws >= needed {
            true => (Verdict::Held, reason),
            false => (
                Verdict::Undecided,
                format!(
                    "{reason}, so it takes {}, not {}",
                    counted(needed, noun),
                    count(draws)
                ),
            ),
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
