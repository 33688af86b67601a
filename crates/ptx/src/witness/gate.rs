//! Decides, at a thread's end, whether it should [retrace](super::retrace) its steps.
//!
//! The thread must have hit a probe that lists values, and win a reservation in that probe's witness
//! slot. A slot has as many reservations as witnesses, and each yields at least one. So no witness
//! is lost, and in a flood of hits only a few threads retrace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Declined;
use crate::abi::CAPTURE_COUNTS;
use crate::count::flush::{Fields, STRIPE_MASK};
use crate::count::plan::CounterPlan;
use crate::ir::flow::{Edge, Flow};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{PtxModule, Statement, ptx};

/// For each probe, how many more markers count its hits than capture its values.
///
/// Probes of one name on one line share an id. If only some list values, the hits of the others
/// would use up the reservations and capture nothing.
pub(crate) struct UncapturedMarkers(HashMap<usize, isize>);

impl UncapturedMarkers {
    pub fn of(module: &PtxModule, probes: &ProbeTable) -> Self {
        let change = |statement: &Statement| match *statement {
            Statement::Marker { key, .. } => Some((probes.position(key).ok()?, 1)),
            Statement::Capture { key, .. } => Some((probes.captured_probe(key)?, -1)),
            _ => None,
        };
        let mut surplus = HashMap::new();
        let statements = module.functions.iter().flat_map(|function| &function.body);
        for (probe, change) in statements.filter_map(change) {
            *surplus.entry(probe).or_default() += change;
        }
        Self(surplus)
    }
}

pub(crate) struct Gate {
    /// Each counter of hits, with the symbol of its witness slot.
    counters: Vec<(usize, String)>,
    limit: usize,
}

impl Gate {
    /// The gate for the witness slots that have these keys.
    pub fn of(
        keys: &BTreeSet<u64>,
        plan: &CounterPlan,
        probes: &ProbeTable,
        uncaptured: &UncapturedMarkers,
    ) -> Result<Self, Declined> {
        let (mut counters, mut limit) = (Vec::new(), 0);
        for &key in keys {
            let (symbol, slot) = probes.witness_slot(key)?;
            let probe = probes.captured_probe(key).ok_or(Declined::UnreadablePtx)?;
            if uncaptured.0.get(&probe) != Some(&0) {
                return Err(Declined::SharedLine);
            }
            for term in plan.terms.iter().filter(|term| term.word == 2 * probe) {
                counters.push((
                    term.counter.ok_or(Declined::UnreadablePtx)?,
                    symbol.to_owned(),
                ));
            }
            limit = limit.max(slot.limit);
        }
        counters.sort();
        Ok(Self { counters, limit })
    }

    /// Joins a `text` for each word of counters that holds such hits, given the mask of their bits.
    fn for_each_word(&self, fields: &Fields, text: impl Fn(usize, u32) -> String) -> String {
        let mut masks = BTreeMap::new();
        for &(counter, _) in &self.counters {
            let (word, mask) = fields.mask(counter);
            *masks.entry(word).or_default() |= mask;
        }
        masks
            .into_iter()
            .map(|(word, mask)| text(word, mask))
            .collect()
    }

    pub fn declare(&self, fields: &Fields) -> Vec<Statement> {
        let hits = |word, _| format!(".reg .b32 %hits{word}; mov.b32 %hits{word}, 0;");
        ptx!(
            ".reg .pred %is_wanted, %always; {}",
            self.for_each_word(fields, hits)
        )
    }

    /// Notes which probes have hit, before the counters are cleared.
    pub fn remember(&self, fields: &Fields) -> Vec<Statement> {
        let note = |word, _| format!("or.b32 %hits{word}, %hits{word}, %packed{word};");
        ptx!("{}", self.for_each_word(fields, note))
    }

    /// Adds tests that lead to the block `then` or else end the thread, and gives the first. Each
    /// costs more than the last, and is reached less often. After them `%always` is true, but `ptxas` cannot tell.
    pub fn add_to(&self, flow: &mut Flow, fields: &Fields, then: usize) -> usize {
        let gather =
            |word, mask| format!("and.b32 %bits, %hits{word}, {mask}; or.b32 %any, %any, %bits;");
        let has_hit = ptx!(
            "{{ .reg .b32 %bits, %any; mov.b32 %any, 0; {} setp.ne.u32 %is_wanted, %any, 0; }}",
            self.for_each_word(fields, gather)
        );
        let always = ptx!(
            "{{ .reg .b32 %mask; ld.param.u32 %mask, [{STRIPE_MASK}]; setp.ge.s32 %always, %mask, 0; }}"
        );
        // A reservation too starts with a cached load, which spares a flood most of its atomics.
        let reserve = format!(
            "setp.lt.and.u32 %if, %reservations, {}, %if; @%if atom.global.add.u32 %reservations, [%own+4], 1;",
            self.limit
        );
        let tests = [
            [self.remember(fields), has_hit].concat(),
            [always, self.has_reservations_left(fields, "")].concat(),
            self.has_reservations_left(fields, &reserve),
        ];
        tests.into_iter().rfold(then, |next, test| {
            let block = flow.add(test, Some(next));
            let unwanted = Edge::when("!%is_wanted", None);
            flow.blocks[block].edges.insert(0, unwanted);
            block
        })
    }

    /// Reads the `%reservations` of each probe that hit, and then does `reserve`.
    fn has_reservations_left(&self, fields: &Fields, reserve: &str) -> Vec<Statement> {
        // `selp` stops `ptxas` from holding one test's predicates for the next, and from
        // fetching the address again for each probe.
        let disguise = |word, _| format!("selp.b32 %hits{word}, %hits{word}, 0, %always;");
        let mut text = self.for_each_word(fields, disguise);
        for (counter, symbol) in &self.counters {
            let (word, mask) = fields.mask(*counter);
            text += &format!(
                "ld.global.u32 %bits, [{symbol}]; mad.wide.u32 %own, %bits, 8, %capture_counts;
                 and.b32 %bits, %hits{word}, {mask}; setp.ne.u32 %if, %bits, 0;
                 ld.global.ca.u32 %reservations, [%own+4]; {reserve} @%if min.u32 %least, %least, %reservations;"
            );
        }
        ptx!(
            "{{ .reg .b32 %bits, %reservations, %least; .reg .b64 %capture_counts, %own; .reg .pred %if;
             ld.global.u64 %capture_counts, [{CAPTURE_COUNTS}]; selp.b64 %capture_counts, %capture_counts, 0, %always;
             mov.u32 %least, {limit}; {text} setp.lt.u32 %is_wanted, %least, {limit}; }}",
            limit = self.limit
        )
    }
}
