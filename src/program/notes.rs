//! What a reader of a program's results should know.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use branchstat_base::error::listed;
use branchstat_base::format::counted;
use branchstat_program::Transcript;
use indexmap::IndexSet;

use crate::results::tables::rows::CountRow;

/// So many of the kernels that were not counted are named.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Notes {
    pub visits_outside_runs: u64,
    /// The kernels of modules with no probes.
    uncounted: IndexSet<String>,
    /// Each kernel that the driver refused to launch, and its reason.
    refusals: IndexSet<(String, String)>,
    /// A hash of the counts at each point, for as long as every repeat gives the same.
    counts_at: HashMap<u32, u64>,
    hasher: RandomState,
    has_repeats: bool,
    have_differed: bool,
}

impl Notes {
    pub fn add_run(&mut self, point: u32, counts: &[CountRow], transcript: &Transcript) {
        let uncounted = transcript.kernels.iter().filter(|(_, own)| !own.is_probed);
        let names = uncounted.map(|(name, _)| name.split('<').next().unwrap_or(name));
        self.uncounted.extend(names.map(str::to_owned));
        self.refusals.extend(transcript.refusals.iter().cloned());
        if self.have_differed || counts.is_empty() {
            return;
        }
        let tallies = counts.iter().map(|row| (row.tally.hits, row.tally.visits));
        let hash = self.hasher.hash_one(Vec::from_iter(tallies));
        if let Some(earlier) = self.counts_at.insert(point, hash) {
            (self.has_repeats, self.have_differed) = (true, earlier != hash);
        }
    }

    /// The notes as sentences. One shard's runs are too few to say that all runs are alike.
    pub fn words(&self, is_shard: bool) -> Vec<String> {
        let refusals = self.refusals.iter();
        let mut notes = Vec::from_iter(refusals.map(|(kernel, reason)| {
            format!("A launch of `{kernel}` failed, and so counted nothing: {reason}.")
        }));
        if !self.uncounted.is_empty() {
            let others = self.uncounted.len().saturating_sub(MAX_NAMED) as u64;
            let others = if others > 0 {
                format!(" and {}", counted(others, "other"))
            } else {
                String::new()
            };
            let names = listed(self.uncounted.iter().take(MAX_NAMED));
            notes.push(format!(
                "The program also ran kernels that have no probes: {names}{others}."
            ));
        }
        if self.has_repeats && !self.have_differed && !is_shard {
            notes.push(
                "The runs at each point all gave the same counts. If they should differ, pass \
                 `{seed}` in an argument, or read BRANCHSTAT_SEED."
                    .to_owned(),
            );
        }
        if self.visits_outside_runs > 0 {
            notes.push(format!(
                "Left out: {} before a process's first `next_run` or after its last run.",
                counted(self.visits_outside_runs, "visit")
            ));
        }
        notes
    }
}
