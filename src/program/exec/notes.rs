//! What a reader of a program's results should know.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use branchstat_base::format::counted;

use crate::results::tables::rows::CountRow;

#[derive(Default)]
pub(super) struct Notes {
    pub visits_outside_runs: u64,
    /// A hash of the counts at each point, for as long as every repeat gives the same.
    counts_at: HashMap<u32, u64>,
    hasher: RandomState,
    has_repeats: bool,
    have_differed: bool,
}

impl Notes {
    pub fn add_run(&mut self, point: u32, counts: &[CountRow]) {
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
    pub fn words(&self, has_sites: bool, is_shard: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if !has_sites {
            notes.push("Automatic probes found nothing to count in the chosen code.".to_owned());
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
