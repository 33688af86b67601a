//! The time-out that each run had, when an experiment was resumed with another.

use serde::{Deserialize, Serialize};

use crate::results::{Manifest, RunSet};

/// Runs whose limit was not [`Manifest::timeout_s`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OtherTimeout {
    timeout_s: Option<f64>,
    runs: RunSet,
}

impl Manifest {
    /// The time that a run was allowed, in seconds, if it had a limit.
    pub fn timeout_of(&self, run: u64) -> Option<f64> {
        let other = self.other_timeouts.iter().find(|it| it.runs.has(run));
        other.map_or(self.timeout_s, |other| other.timeout_s)
    }

    /// Records the limit of runs that are being stored, in place of that of any earlier try.
    pub(crate) fn record_timeout(&mut self, runs: &[u64], timeout_s: Option<f64>) {
        let others = &mut self.other_timeouts;
        if timeout_s != self.timeout_s && others.iter().all(|it| it.timeout_s != timeout_s) {
            let runs = RunSet::default();
            others.push(OtherTimeout { timeout_s, runs });
        }
        for other in others.iter_mut() {
            match other.timeout_s == timeout_s {
                true => other.runs.extend(runs.iter().copied()),
                false => runs.iter().for_each(|&run| other.runs.remove(run)),
            }
        }
        others.retain(|other| !other.runs.is_empty());
    }
}
