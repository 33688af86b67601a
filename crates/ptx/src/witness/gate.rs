//! Decides, at a thread's end, whether it should [retrace](super::retrace) its steps.
//!
//! The thread must have hit a probe that lists values, and win a reservation in that probe's witness
//! slot. A slot has as many reservations as witnesses, and each yields at least one. So no witness
//! is lost, and in a flood of hits only a few threads retrace.

use std::collections::{BTreeMap, BTreeSet};

use super::capture::LIMIT;
use crate::abi::CAPTURE_COUNTS;
use crate::count::flush::STRIPE_MASK;
use crate::count::plan::CounterPlan;
use crate::ir::flow::{Edge, Flow};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Statement, ptx};

/// The register whose sign `ptxas` must not know.
pub(crate) const OPAQUE: &str = "%mask";

pub(crate) struct Gate {
    /// The word and the mask of each counter of hits, with the symbol of its witness slot.
    counters: Vec<((usize, u32), String)>,
    limit: usize,
}

impl Gate {
    /// The gate for these witness slots.
    pub fn of(slots: &BTreeSet<usize>, plan: &CounterPlan, probes: &ProbeTable) -> Option<Self> {
        let (mut counters, mut limit) = (Vec::new(), 0);
        for &position in slots {
            let (symbol, slot) = probes.witness_slot(position);
            let probe = probes.probe_of(position)?;
            for term in plan.terms.iter().filter(|term| term.word == 2 * probe) {
                counters.push((plan.fields.mask(term.counter?), symbol.to_owned()));
            }
            limit = limit.max(slot.limit);
        }
        counters.sort();
        Some(Self { counters, limit })
    }

    /// Joins a `text` for each word of counters that holds such hits, given the mask of their bits.
    fn for_each_word(&self, text: impl Fn(usize, u32) -> String) -> String {
        let mut masks = BTreeMap::new();
        for &((word, mask), _) in &self.counters {
            *masks.entry(word).or_default() |= mask;
        }
        String::from_iter(masks.into_iter().map(|(word, mask)| text(word, mask)))
    }

    pub fn declare(&self) -> Vec<Statement> {
        let hits = |word, _| format!(".reg .b32 %hits{word}; mov.b32 %hits{word}, 0;");
        ptx!(
            ".reg .pred %is_wanted, %always; {}",
            self.for_each_word(hits)
        )
    }

    /// Notes which probes have hit, before the counters are cleared.
    pub fn remember(&self) -> Vec<Statement> {
        let note = |word, _| format!("or.b32 %hits{word}, %hits{word}, %packed{word};");
        ptx!("{}", self.for_each_word(note))
    }

    /// Adds tests that lead to `copy` or else end the thread, and gives the first. Each
    /// costs more than the last, and is reached less often. After them `%always` is true, but `ptxas` cannot tell.
    pub fn add_to(&self, flow: &mut Flow, copy: Flow) -> usize {
        let gather =
            |word, mask| format!("and.b32 %bits, %hits{word}, {mask}; or.b32 %any, %any, %bits;");
        let has_hit = ptx!(
            "{{ .reg .b32 %bits, %any; mov.b32 %any, 0; {} setp.ne.u32 %is_wanted, %any, 0; }}",
            self.for_each_word(gather)
        );
        let always = ptx!(
            "{{ .reg .b32 {OPAQUE}; ld.param.u32 {OPAQUE}, [{STRIPE_MASK}]; setp.ge.s32 %always, {OPAQUE}, 0; }}"
        );
        // A reservation too starts with a cached load, which spares a flood most of its atomics.
        let reserve = format!(
            "setp.lt.and.u32 %if, %reservations, {LIMIT}, %if; @%if atom.global.add.u32 %reservations, [%own+4], 1;"
        );
        let tests = [
            [self.remember(), has_hit].concat(),
            [always, self.has_reservations_left("")].concat(),
            self.has_reservations_left(&reserve),
        ];
        tests.into_iter().rfold(flow.append(copy), |next, test| {
            let block = flow.add(test, Some(next));
            let unwanted = Edge::when("!%is_wanted", None);
            flow.blocks[block].edges.insert(0, unwanted);
            block
        })
    }

    /// Reads the `%reservations` of each probe that hit, and then does `reserve`.
    fn has_reservations_left(&self, reserve: &str) -> Vec<Statement> {
        // `selp` stops `ptxas` from holding one test's predicates for the next, and from
        // fetching the address again for each probe.
        let disguise = |word, _| format!("selp.b32 %hits{word}, %hits{word}, 0, %always;");
        let mut text = self.for_each_word(disguise);
        for ((word, mask), symbol) in &self.counters {
            text += &format!(
                "ld.global.u32 %bits, [{symbol}]; mad.wide.u32 %own, %bits, 8, %capture_counts;
                 and.b32 %bits, %hits{word}, {mask}; setp.ne.u32 %if, %bits, 0;
                 ld.global.ca.u32 %reservations, [%own+4]; {reserve} @%if min.u32 %least, %least, %reservations;"
            );
        }
        ptx!(
            "{{ .reg .b32 %bits, %reservations, %least, {LIMIT}; .reg .b64 %capture_counts, %own; .reg .pred %if;
             ld.global.u64 %capture_counts, [{CAPTURE_COUNTS}]; selp.b64 %capture_counts, %capture_counts, 0, %always;
             mov.u32 {LIMIT}, {limit}; mov.u32 %least, {LIMIT}; {text} setp.lt.u32 %is_wanted, %least, {LIMIT}; }}",
            limit = self.limit
        )
    }
}
