//! What a reader of a program's results should know.

use std::collections::HashMap;

use crate::results::format::counted;
use crate::results::rows::{CountRow, Rows};

pub(super) fn about(rows: &Rows, visits_outside_runs: u64) -> Vec<String> {
    let mut notes = Vec::new();
    if rows.sites.is_empty() {
        notes.push("Automatic probes found nothing to count in the chosen code.".to_owned());
    }
    if are_repeats_alike(rows) {
        notes.push(
            "The runs at each point all gave the same counts. If they should differ, pass \
             `{seed}` in an argument, or read BRANCHSTAT_SEED."
                .to_owned(),
        );
    }
    if visits_outside_runs > 0 {
        notes.push(format!(
            "Left out: {} before a process's first `next_run` or after its last run.",
            counted(visits_outside_runs, "visit")
        ));
    }
    notes
}

/// Whether there were repeats, and each gave just the counts of the one before it at its point.
fn are_repeats_alike(rows: &Rows) -> bool {
    let tallies = |counts: &[CountRow]| Vec::from_iter(counts.iter().map(|row| row.tally));
    let (mut latest, mut has_repeats) = (HashMap::new(), false);
    for counts in rows.counts.chunk_by(|a, b| a.run == b.run) {
        match latest.insert(rows.runs[counts[0].run as usize].point, counts) {
            Some(earlier) if tallies(earlier) != tallies(counts) => return false,
            Some(_) => has_repeats = true,
            None => {}
        }
    }
    has_repeats
}
