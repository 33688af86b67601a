//! Chooses what a function counts in registers, and proves that no counter can overflow.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use super::ModulePlan;
use super::calls::Callee;
use super::derive::{FlowEdge, FlowSolver, Sum};
use super::exits::{Exit, exit_groups, may_wait};
use super::flush::Fields;
use super::trips;
use crate::ir::flow::{Block, Flow, Loop};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Instruction, Statement};
use crate::{Declined, Term};

/// Beyond these, a kernel's registers and code would cost more than the portable probe.
const MAX_COUNTERS: usize = 256;
const MAX_EXIT_GROUPS: usize = 16;
/// A function with more would have its result come back through memory.
const MAX_COUNTERS_IN_CALLS: usize = 16;

/// A loop that had to flush more often than this would be better off with the portable probe.
const MIN_FLUSH_INTERVAL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    /// The hits of the probe at this position.
    Hits(usize),
    Flow(FlowEdge),
    /// A counter that a function hands back: the callee's number, and the counter's.
    Returned(usize, usize),
}

/// What one function counts in registers.
#[derive(Default)]
pub(crate) struct CounterPlan {
    pub flow: Flow,
    /// Whether each block may wait for other threads.
    pub waits: Vec<bool>,
    pub exit_groups: Vec<Vec<Exit>>,
    pub counters: IndexSet<Counter>,
    pub fields: Fields,
    /// The most that a thread puts in one field.
    pub most: usize,
    /// How each probe's hits and visits follow from the counters.
    pub terms: Vec<Term>,
    /// The loops that count anything. Those with no known bound flush after `flush_interval` trips.
    pub loops: Vec<Loop>,
    pub flush_interval: usize,
    /// The block and the probe of each marker.
    markers: Vec<(usize, usize)>,
    /// The block and the callee of each call that hands back counts.
    calls: Vec<(usize, usize)>,
}

impl CounterPlan {
    /// `module` has the plans of the functions that this one calls.
    pub fn of(
        function: &Function,
        probes: &ProbeTable,
        module: &ModulePlan,
    ) -> Result<Self, Declined> {
        let (flow, mut plan) = (Flow::of(&function.body)?, Self::default());
        for (block, statement) in flow.statements() {
            match *statement {
                Statement::Marker { probe, .. } => plan.markers.push((block, probe)),
                Statement::Returned(callee) => plan.calls.push((block, callee)),
                _ => {}
            }
        }
        let counting = plan.markers.iter().chain(&plan.calls);
        plan.loops = flow.loops(counting.map(|&(block, _)| block).collect());
        for around in &mut plan.loops {
            around.most_trips = trips::most_trips(&flow, around);
        }
        let waits = |own: Instruction| may_wait(own) || (module.calls_may_wait && own.is("call"));
        let block_waits = |block: &Block| block.instructions().any(waits);
        plan.waits = flow.blocks.iter().map(block_waits).collect();
        plan.exit_groups = exit_groups(&flow, &plan.waits);
        plan.flow = flow;

        plan.choose_counters(function.is_kernel, probes, &module.callees);
        if !plan.fit(function.is_kernel, &module.callees) {
            plan.loops.iter_mut().for_each(|own| own.most_trips = None);
            if !plan.fit(function.is_kernel, &module.callees) {
                return Err(Declined::CounterOverflow);
            }
        }
        plan.check_limits(function.is_kernel)?;
        Ok(plan)
    }

    fn check_limits(&self, is_kernel: bool) -> Result<(), Declined> {
        let most = match is_kernel {
            true => MAX_COUNTERS,
            false => MAX_COUNTERS_IN_CALLS,
        };
        if self.counters.len() > most {
            Err(Declined::TooManyCounters)
        } else if is_kernel && self.exit_groups.len() > MAX_EXIT_GROUPS {
            Err(Declined::TooManyExits)
        } else if !is_kernel && self.loops.iter().any(|own| own.most_trips.is_none()) {
            // Only a kernel knows where to flush.
            Err(Declined::LoopInCall)
        } else {
            Ok(())
        }
    }

    fn choose_counters(&mut self, is_kernel: bool, probes: &ProbeTable, callees: &[Callee]) {
        let counters = &mut self.counters;
        // The weight of each counter, or else of each start of the function, in each word of counts.
        let mut weights = BTreeMap::<(usize, Option<usize>), i64>::new();
        // The counters of callees come first, so that they fill whole words.
        for callee in IndexSet::<_>::from_iter(self.calls.iter().map(|&(_, callee)| callee)) {
            let (first, Callee { words, terms, .. }) = (counters.len(), &callees[callee]);
            counters.extend((0..2 * words).map(|own| Counter::Returned(callee, own)));
            for term in terms.iter().filter(|term| term.counter.is_some()) {
                let counter = term.counter.map(|own| first + own);
                weights.insert((term.word, counter), term.weight);
            }
        }
        let mut solver = FlowSolver::of(&self.flow);
        for around in &self.loops {
            solver.count(around.header);
            counters.insert(Counter::Flow(FlowEdge::Block(around.header)));
        }

        // What each run of a block adds to a word, and whether the block is likely to be reached.
        let mut additions = Vec::new();
        for &(block, probe) in &self.markers {
            additions.push((block, 2 * probe + 1, 1, !probes.is_event(probe)));
            if probes.is_event(probe) {
                additions.push((block, 2 * probe, 1, false));
            } else {
                let (hits, _) = counters.insert_full(Counter::Hits(probe));
                weights.insert((2 * probe, Some(hits)), 1);
            }
        }
        for &(block, callee) in &self.calls {
            let terms = callees[callee].terms.iter();
            let for_each_call = terms.filter(|term| term.counter.is_none());
            additions.extend(for_each_call.map(|term| (block, term.word, term.weight, true)));
        }
        let guards = guards(&self.flow, &self.loops);
        let mut runs_of = HashMap::<usize, Sum>::new();
        for (block, word, weight, is_likely) in additions {
            let rare = if is_kernel && is_likely {
                &guards[..]
            } else {
                &[]
            };
            let derive = || solver.require(block, rare);
            for &mut (edge, sign) in runs_of.entry(block).or_insert_with(derive) {
                let counter =
                    (edge != FlowEdge::Start).then(|| counters.insert_full(Counter::Flow(edge)).0);
                *weights.entry((word, counter)).or_default() += sign * weight;
            }
        }
        let terms = weights.into_iter().map(|((word, counter), weight)| Term {
            word,
            counter,
            weight,
        });
        self.terms = terms.collect();
        self.fields.counters = counters.len();
    }

    /// Settles on the narrowest field and the longest flush interval that cannot overflow, if any.
    fn fit(&mut self, is_kernel: bool, callees: &[Callee]) -> bool {
        // Words pass between functions whole, so all of those use the one width.
        let is_alone = is_kernel && self.calls.is_empty();
        for width in [if is_alone { 8 } else { 16 }, 16] {
            for power in (MIN_FLUSH_INTERVAL.ilog2()..=10).rev() {
                (self.fields.width, self.flush_interval) = (width, 1 << power);
                let each = self.counters.iter().map(|&own| self.most_in(own, callees));
                self.most = each.max().unwrap_or(0);
                if self.most <= self.fields.capacity() {
                    return true;
                }
            }
        }
        false
    }

    fn most_in(&self, counter: Counter, callees: &[Callee]) -> usize {
        // Between two runs of a block, the header of some loop around it runs.
        let most_runs = |block: usize| {
            let around = self.loops.iter().filter(|own| own.blocks.contains(&block));
            let trips = around.map(|own| own.most_trips);
            let flushing = trips.clone().filter(Option::is_none).count();
            let between_flushes = 1 + self.flush_interval * flushing;
            trips.flatten().fold(between_flushes, usize::saturating_mul)
        };
        let over_all = |points: &[(usize, usize)], wanted: usize| {
            let own = points.iter().filter(|&&(_, which)| which == wanted);
            own.map(|&(block, _)| most_runs(block))
                .fold(0, usize::saturating_add)
        };
        match counter {
            Counter::Hits(probe) => over_all(&self.markers, probe),
            Counter::Returned(callee, _) => {
                over_all(&self.calls, callee).saturating_mul(callees[callee].most)
            }
            Counter::Flow(FlowEdge::Block(block)) => most_runs(block),
            Counter::Flow(_) => 1,
        }
    }
}

/// Early returns such as `if (i >= n) return`, which few threads take. Counting those and
/// subtracting leaves most warps with nothing to flush. A test for equality, as in
/// `if (threadIdx.x != 0) return`, is more likely to send most threads out.
fn guards(flow: &Flow, loops: &[Loop]) -> Vec<FlowEdge> {
    let guard = |(number, block): (usize, &Block)| {
        let exit = block.edges.iter().position(|edge| edge.to.is_none())?;
        let predicate = block.edges[0].guard.as_ref()?.trim_start_matches('!');
        let sets_predicate = |own: &Instruction| own.operand(0) == Some(predicate);
        let is_equality = block
            .instructions()
            .rfind(sets_predicate)
            .is_some_and(|test| {
                test.is("setp") && (test.has_modifier("eq") || test.has_modifier("ne"))
            });
        let is_in_loop = loops.iter().any(|own| own.blocks.contains(&number));
        (!is_equality && !is_in_loop).then_some(FlowEdge::Edge(number, exit))
    };
    flow.blocks.iter().enumerate().filter_map(guard).collect()
}
