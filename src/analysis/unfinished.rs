//! The runs that failed or are missing, which every verdict has to allow for.

use branchstat_stats::{Failures, RAREST_RUN};
use polars::prelude::*;

use crate::results::{Results, RunStatus};
use crate::{DeviceKind, Result};

/// A kind of run that is expected this many times is still missed 1 time in 40.
const UNSEEN_RUNS: f64 = 3.69;

/// What keeps results from being complete. An analysis finds it once, in one pass over `runs`.
#[derive(Clone)]
pub(crate) struct Unfinished {
    pub failed: u64,
    pub missing: u64,
    /// The id and the message of the first failed run that has a message.
    pub first_failure: Option<(u64, String)>,
    /// Whether a run ended in a way that loses the counts of its last launch.
    pub has_lost_counts: bool,
    /// Whether newer runs are to take the place of these results.
    pub is_being_replaced: bool,
    stored_runs: u64,
    failures_allowed: u64,
}

impl Unfinished {
    pub fn of(results: &Results) -> Result<Self> {
        let device = results.manifest.device.as_ref();
        let is_on_cpu = device.is_some_and(|device| device.kind == DeviceKind::Cpu);
        let loses_counts = |status: &str| match RunStatus::of_name(status) {
            Some(RunStatus::Ok) => false,
            // Nothing is known of how a run from elsewhere failed.
            Some(RunStatus::Error) => !results.manifest.says_what_was_run(),
            // The CPU keeps the counts of a launch that faults, and a GPU does not.
            Some(RunStatus::Fault) => !is_on_cpu,
            Some(RunStatus::Timeout) | None => true,
        };
        let (mut failed, mut has_lost_counts, mut firsts) = (0, false, Vec::new());
        for piece in results.runs.pieces(&["run", "status", "message"]) {
            let piece = piece?;
            let (statuses, messages) = (piece["status"].str()?, piece["message"].str()?);
            let failures = statuses.filter(&!RunStatus::is_ok(&piece["status"])?)?;
            failed += failures.len() as u64;
            has_lost_counts |= failures.iter().flatten().any(loses_counts);
            if let Some(row) = messages.first_non_null() {
                let message = messages.get(row).map(str::to_owned);
                firsts.extend(piece["run"].u64()?.get(row).zip(message));
            }
        }
        Ok(Self {
            failed,
            missing: results.missing_runs(),
            first_failure: firsts.into_iter().min(),
            has_lost_counts,
            is_being_replaced: results.is_being_replaced,
            stored_runs: results.run_count(),
            failures_allowed: results.failures_allowed,
        })
    }

    /// Adds the allowance of a budget, or of the other side of a comparison. The larger one applies.
    pub fn allowing(&self, failed_runs: u64) -> Self {
        Self {
            failures_allowed: self.failures_allowed.max(failed_runs),
            ..self.clone()
        }
    }

    /// What a verdict is to assume of the failed runs.
    pub fn failures(&self) -> Failures {
        match self.failed <= self.failures_allowed {
            true => Failures::Allowed,
            false => Failures::Unknown,
        }
    }

    /// How many runs could have had any outcome, in a group with `failed` failed runs.
    pub fn unknown_runs(&self, failed: u64) -> u64 {
        self.failures().unknown_runs(failed, self.missing)
    }

    /// Whether the runs of unknown outcome are too few to be a kind of run that the others would show.
    pub fn are_few(&self) -> bool {
        let few = UNSEEN_RUNS.max(RAREST_RUN * self.stored_runs as f64);
        self.unknown_runs(self.failed) as f64 <= few
    }
}

impl Results {
    /// The same results, whose comparisons, trends and budgets give verdicts although up to so many
    /// runs failed in all. What those runs counted before they failed is still taken into account.
    pub fn allow_failed(&self, runs: u64) -> Self {
        Self {
            failures_allowed: runs,
            ..self.clone()
        }
    }
}
