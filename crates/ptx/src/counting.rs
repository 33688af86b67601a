//! What the host must know to launch a lowered kernel, and to read its counts.

use branchstat_source::WitnessSlot;
use branchstat_source::signature::{Access, Layout};
use serde::{Deserialize, Serialize};

use crate::abi::{CACHE_LINE_WORDS, RECORD_HEADER_WORDS};
use crate::{Declined, Declines, ProbeSymbol};

/// How one kernel counts.
///
/// Each launch has a slot in device memory, with one or more stripes. A stripe holds the flushed
/// counters, then the hits and visits of each portable probe, then each witness slot's capture count.
#[derive(Clone, Debug, Default)]
pub struct Counting {
    /// Whether the kernel takes two hidden parameters: its slot's address, and its stripes less one.
    pub takes_slot: bool,
    /// The number of counters that the kernel flushes from registers.
    pub flushed: usize,
    /// If the kernel captures values, every witness slot of the module, with its position in
    /// [`Globals::probes`](crate::Globals).
    pub witness_slots: Vec<(usize, WitnessSlot)>,
    /// The most words that a launch appends to the witness buffer.
    pub witness_words: usize,
    /// Whether the host must set [`CAPTURE_COUNTS`](crate::abi::CAPTURE_COUNTS) before each launch.
    pub reads_capture_counts: bool,
    /// How the hits and visits follow from the counters.
    pub terms: Vec<Term>,
    /// The symbol of the kernel's copy that does many runs in one grid.
    pub batched: Option<String>,
    pub declines: Declines,
    pub needs: Needs,
}

/// What a kernel needs of memory, as its own code shows before probes are added.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub access: Access,
    pub uses_heap: bool,
    /// Whether it may recurse or call `alloca`, so that `ptxas` cannot tell how much stack it takes.
    pub may_recurse: bool,
}

/// Adds a multiple of a counter to one word of a launch's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    /// The probe at position `p` has its hits in word `2 * p`, and its visits in the next.
    pub word: usize,
    /// `None` stands for the number of threads.
    pub counter: Option<usize>,
    pub weight: i64,
}

impl Term {
    /// Adds to `counts` what the terms make of the sums of a slot's counters.
    pub fn apply_all(terms: &[Self], sums: &[u64], threads: u64, counts: &mut [u64]) {
        for term in terms {
            // Partial sums may pass below zero; the whole does not.
            let amount = term.counter.map_or(threads, |counter| sums[counter]);
            let count = &mut counts[term.word];
            *count = count.wrapping_add(amount.wrapping_mul(term.weight as u64));
        }
    }
}

impl Counting {
    /// The counting of a kernel that was compiled with no markers, after its module was declined.
    pub fn without_pass(probes: &[ProbeSymbol], parameters: &[Layout], reason: Declined) -> Self {
        let mut counting = Self::default();
        (counting.needs.access, counting.needs.may_recurse) = (Access::unknown(parameters), true);
        counting.add_named(probes, (0..probes.len()).map(|at| (at, reason)).collect());
        counting.reads_capture_counts = !counting.witness_slots.is_empty();
        counting.declines.batching = Some(reason);
        counting
    }

    /// The position of the first capture count among the counters.
    pub fn first_capture_count(&self) -> usize {
        self.flushed + 2 * self.declines.portable.len()
    }

    /// The number of counters in a stripe.
    pub fn counters(&self) -> usize {
        self.first_capture_count() + self.witness_slots.len()
    }

    /// The words from one stripe to the next.
    pub fn stripe_words(&self) -> usize {
        self.counters().next_multiple_of(CACHE_LINE_WORDS)
    }

    /// Adds the witness slots and the portable probes whose variables the kernel's code names.
    pub(crate) fn add_named(&mut self, all: &[ProbeSymbol], mut named: Vec<(usize, Declined)>) {
        let witness_slot = |at: usize| Some((at, all[at].witness_slot()?));
        let reached = named.iter().filter_map(|&(at, _)| witness_slot(at));
        self.witness_words = reached
            .map(|(_, slot)| slot.limit * (RECORD_HEADER_WORDS + slot.values()))
            .sum();
        if self.witness_words > 0 {
            self.witness_slots = (0..all.len()).filter_map(witness_slot).collect();
        }
        named.retain(|&(at, _)| witness_slot(at).is_none());
        let words = named.iter().flat_map(|(at, _)| [2 * at, 2 * at + 1]);
        let terms = words.zip(self.flushed..).map(|(word, counter)| Term {
            word,
            counter: Some(counter),
            weight: 1,
        });
        self.terms.extend(terms);
        self.declines.portable = named;
    }
}
