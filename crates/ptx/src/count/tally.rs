//! Chooses what a function counts in registers, and proves that no counter can overflow.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::derive::{FlowEdge, FlowSolver, Sum};
use super::flush::Fields;
use super::trips;
use crate::Term;
use crate::ir::flow::{Flow, Loop};
use crate::ir::probes::Places;
use crate::ir::syntax::Statement;

/// A loop that had to flush more often than this would be better off with the portable probe.
const MIN_LAPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    Hits(usize),
    Passages(FlowEdge),
    /// A counter of a function that hands its own back, by that function's position in [`Callees`].
    Returned(usize, usize),
}

/// What each call of a function hands back. Its terms that have no counter are for each call.
pub(crate) struct Returns {
    /// Whole words of 16-bit fields.
    pub words: usize,
    /// The most that one call puts in a field.
    pub most: usize,
    pub terms: Vec<Term>,
}

pub(crate) type Callees = IndexMap<String, Returns>;

pub(crate) struct Tally {
    pub flow: Flow,
    pub counters: IndexSet<Counter>,
    /// How each place's hits and visits follow from the counters.
    pub terms: Vec<Term>,
    /// The loops that count anything, each with its most trips if that is known. The others must
    /// flush after `laps`.
    pub loops: Vec<(Loop, Option<usize>)>,
    pub laps: usize,
    /// The bits of a field, and the most that a thread puts in one.
    pub width: usize,
    pub most: usize,
    /// The block and the place of each marker.
    markers: Vec<(usize, usize)>,
    /// The block of each call that hands back counts, and the function called.
    calls: Vec<(usize, usize)>,
}

impl Tally {
    /// `None` if the function is better left to the portable probe.
    pub fn plan(
        body: &[Statement],
        is_kernel: bool,
        places: &Places,
        callees: &Callees,
    ) -> Option<Self> {
        let flow = Flow::of(body)?;
        let (mut markers, mut calls) = (Vec::new(), Vec::new());
        for (block, code) in flow.blocks.iter().enumerate() {
            for statement in &code.statements {
                match statement {
                    Statement::Marker { key, .. } => markers.push((block, places.number(*key)?)),
                    Statement::Returned(callee) => {
                        calls.push((block, callees.get_index_of(callee)?))
                    }
                    _ => {}
                }
            }
        }
        let counting: IndexSet<_> = markers
            .iter()
            .chain(&calls)
            .map(|&(block, _)| block)
            .collect();
        let loops = flow.loops(counting).into_iter().map(|around| {
            let trips = trips::most_trips(&flow, &around);
            (around, trips)
        });
        let mut tally = Self {
            loops: loops.collect(),
            flow,
            counters: IndexSet::new(),
            terms: Vec::new(),
            laps: 0,
            width: 0,
            most: 0,
            markers,
            calls,
        };
        tally.choose_counters(is_kernel, places, callees);
        // Words pass between functions whole, so all of those use the one width.
        let widths = if is_kernel && tally.calls.is_empty() {
            &[8, 16][..]
        } else {
            &[16]
        };
        if !tally.fit(widths, callees) {
            tally.loops.iter_mut().for_each(|(_, trips)| *trips = None);
            tally.fit(widths, callees).then_some(())?;
        }
        Some(tally)
    }

    fn choose_counters(&mut self, is_kernel: bool, places: &Places, callees: &Callees) {
        let counters = &mut self.counters;
        // The weight of each counter, or else of each start of the function, in each word of counts.
        let mut weights = BTreeMap::<(usize, Option<usize>), i64>::new();
        // These come first, so that they fill whole words.
        for callee in self
            .calls
            .iter()
            .map(|&(_, callee)| callee)
            .collect::<IndexSet<_>>()
        {
            let first = counters.len();
            counters
                .extend((0..2 * callees[callee].words).map(|own| Counter::Returned(callee, own)));
            for &Term {
                word,
                counter,
                weight,
            } in &callees[callee].terms
            {
                weights.extend(counter.map(|own| ((word, Some(first + own)), weight)));
            }
        }
        let mut traffic = FlowSolver::of(&self.flow);
        for (Loop { header, .. }, _) in &self.loops {
            traffic.count(*header);
            counters.insert(Counter::Passages(FlowEdge::Block(*header)));
        }

        // What each run of a block adds to a word, and whether the block is likely to be reached.
        let mut additions = Vec::new();
        for &(block, place) in &self.markers {
            additions.push((block, 2 * place + 1, 1, !places.is_event(place)));
            if places.is_event(place) {
                additions.push((block, 2 * place, 1, false));
            } else {
                weights.insert(
                    (
                        2 * place,
                        Some(counters.insert_full(Counter::Hits(place)).0),
                    ),
                    1,
                );
            }
        }
        for &(block, callee) in &self.calls {
            let for_each_call = callees[callee]
                .terms
                .iter()
                .filter(|term| term.counter.is_none());
            additions.extend(for_each_call.map(|term| (block, term.word, term.weight, true)));
        }
        let guards = if is_kernel {
            guards(&self.flow, &self.loops)
        } else {
            Vec::new()
        };
        let mut runs_of = HashMap::<usize, Sum>::new();
        for (block, word, weight, is_likely) in additions {
            let rare = if is_likely { &guards[..] } else { &[] };
            for &(passage, sign) in &*runs_of
                .entry(block)
                .or_insert_with(|| traffic.require(block, rare))
            {
                let counter = (passage != FlowEdge::Start)
                    .then(|| counters.insert_full(Counter::Passages(passage)).0);
                *weights.entry((word, counter)).or_default() += sign * weight;
            }
        }
        let terms = weights.into_iter().map(|((word, counter), weight)| Term {
            word,
            counter,
            weight,
        });
        self.terms = terms.collect();
    }

    /// Settles on the narrowest field and the most laps that cannot overflow, if any.
    fn fit(&mut self, widths: &[usize], callees: &Callees) -> bool {
        for &width in widths {
            for laps in (MIN_LAPS.ilog2()..=10).rev().map(|power| 1 << power) {
                let most = self
                    .counters
                    .iter()
                    .map(|&counter| self.most_in(counter, laps, callees))
                    .max();
                (self.width, self.laps, self.most) = (width, laps, most.unwrap_or(0));
                if self.most <= Fields::capacity(width) {
                    return true;
                }
            }
        }
        false
    }

    fn most_in(&self, counter: Counter, laps: usize, callees: &Callees) -> usize {
        // Between two runs of a block, the header of some loop around it runs.
        let most_runs = |block: usize| {
            let around = self
                .loops
                .iter()
                .filter(|(around, _)| around.blocks.contains(&block));
            let flushing = around.clone().filter(|(_, trips)| trips.is_none()).count();
            around
                .filter_map(|(_, trips)| *trips)
                .fold(1 + laps * flushing, usize::saturating_mul)
        };
        let over_all = |points: &[(usize, usize)], wanted: usize| {
            let own = points.iter().filter(|&&(_, which)| which == wanted);
            own.map(|&(block, _)| most_runs(block))
                .fold(0, usize::saturating_add)
        };
        match counter {
            Counter::Hits(place) => over_all(&self.markers, place),
            Counter::Returned(callee, _) => {
                over_all(&self.calls, callee).saturating_mul(callees[callee].most)
            }
            Counter::Passages(FlowEdge::Block(block)) => most_runs(block),
            Counter::Passages(_) => 1,
        }
    }
}

/// Early returns such as `if (i >= n) return`, which few threads take. Counting those and
/// subtracting leaves most warps with nothing to flush. A test for equality, as in
/// `if (threadIdx.x != 0) return`, is more likely to send most threads out.
fn guards(flow: &Flow, loops: &[(Loop, Option<usize>)]) -> Vec<FlowEdge> {
    let guards = flow
        .blocks
        .iter()
        .enumerate()
        .filter_map(|(number, block)| {
            let exit = block.edges.iter().position(|edge| edge.to.is_none())?;
            let predicate = block.edges[0].guard.as_ref()?.trim_start_matches('!');
            let mut instructions = block.statements.iter().filter_map(Statement::instruction);
            let test = instructions.rfind(|instruction| instruction.operand(0) == Some(predicate));
            let is_equality = test.is_some_and(|test| {
                ["setp.eq.", "setp.ne."]
                    .iter()
                    .any(|t| test.opcode.starts_with(t))
            });
            let is_in_loop = loops
                .iter()
                .any(|(around, _)| around.blocks.contains(&number));
            (!is_equality && !is_in_loop).then_some(FlowEdge::Edge(number, exit))
        });
    guards.collect()
}
