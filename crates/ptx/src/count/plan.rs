//! Chooses what a function counts in registers, and proves that no counter can overflow.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::derive::{FlowEdge, FlowSolver, Sum};
use super::exits::{Waits, exit_groups};
use super::flush::Fields;
use super::trips;
use crate::ir::flow::{Flow, Loop};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Statement};
use crate::{Declined, Term};

/// Beyond these, a kernel's registers and code would cost more than the portable probe.
const MAX_COUNTERS: usize = 256;
const MAX_COUNTERS_IN_LOOPS: usize = 96;
const MAX_EXIT_GROUPS: usize = 16;

/// A loop that had to flush more often than this would be better off with the portable probe.
const MIN_FLUSH_INTERVAL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    /// The hits of the probe at this position.
    Hits(usize),
    Flow(FlowEdge),
    /// A counter that a function hands back: the function's position in [`Callees`], and the counter's.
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

/// What one function counts in registers.
pub(crate) struct CounterPlan {
    pub flow: Flow,
    pub counters: IndexSet<Counter>,
    /// How each probe's hits and visits follow from the counters.
    pub terms: Vec<Term>,
    /// The loops that count anything, each with its most trips if that is known. The others must
    /// flush after `flush_interval` trips.
    pub loops: Vec<(Loop, Option<usize>)>,
    pub flush_interval: usize,
    /// The bits of a field, and the most that a thread puts in one.
    pub width: usize,
    pub most: usize,
    /// The block and the probe of each marker.
    markers: Vec<(usize, usize)>,
    /// The block of each call that hands back counts, and the function called.
    calls: Vec<(usize, usize)>,
}

impl CounterPlan {
    pub fn of(
        function: &Function,
        probes: &ProbeTable,
        callees: &Callees,
    ) -> Result<Self, Declined> {
        let (flow, is_kernel) = (Flow::of(&function.body)?, function.is_kernel);
        let (mut markers, mut calls) = (Vec::new(), Vec::new());
        for (block, code) in flow.blocks.iter().enumerate() {
            for statement in &code.statements {
                match statement {
                    Statement::Marker { key, .. } => markers.push((block, probes.position(*key)?)),
                    Statement::Returned(callee) => calls.push((
                        block,
                        callees.get_index_of(callee).ok_or(Declined::UnusualCall)?,
                    )),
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
        let mut plan = Self {
            loops: loops.collect(),
            flow,
            counters: IndexSet::new(),
            terms: Vec::new(),
            flush_interval: 0,
            width: 0,
            most: 0,
            markers,
            calls,
        };
        plan.choose_counters(is_kernel, probes, callees);
        // Words pass between functions whole, so all of those use the one width.
        let widths = if is_kernel && plan.calls.is_empty() {
            &[8, 16][..]
        } else {
            &[16]
        };
        if !plan.fit(widths, callees) {
            plan.loops.iter_mut().for_each(|(_, trips)| *trips = None);
            if !plan.fit(widths, callees) {
                return Err(Declined::CounterOverflow);
            }
        }
        Ok(plan)
    }

    pub fn within_kernel_limits(self, waits: Waits) -> Result<Self, Declined> {
        let most = match self.loops.is_empty() {
            true => MAX_COUNTERS,
            false => MAX_COUNTERS_IN_LOOPS,
        };
        if self.counters.len() > most {
            Err(Declined::TooManyCounters)
        } else if exit_groups(&self.flow, waits).len() > MAX_EXIT_GROUPS {
            Err(Declined::TooManyExits)
        } else {
            Ok(self)
        }
    }

    pub fn fields(&self) -> Fields {
        Fields {
            counters: self.counters.len(),
            width: self.width,
        }
    }

    fn choose_counters(&mut self, is_kernel: bool, probes: &ProbeTable, callees: &Callees) {
        let counters = &mut self.counters;
        // The weight of each counter, or else of each start of the function, in each word of counts.
        let mut weights = BTreeMap::<(usize, Option<usize>), i64>::new();
        // The counters of callees come first, so that they fill whole words.
        let called = IndexSet::<_>::from_iter(self.calls.iter().map(|&(_, callee)| callee));
        for callee in called {
            let first = counters.len();
            counters
                .extend((0..2 * callees[callee].words).map(|own| Counter::Returned(callee, own)));
            for term in &callees[callee].terms {
                weights.extend(
                    term.counter
                        .map(|own| ((term.word, Some(first + own)), term.weight)),
                );
            }
        }
        let mut solver = FlowSolver::of(&self.flow);
        for (Loop { header, .. }, _) in &self.loops {
            solver.count(*header);
            counters.insert(Counter::Flow(FlowEdge::Block(*header)));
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
            for &(edge, sign) in &*runs_of
                .entry(block)
                .or_insert_with(|| solver.require(block, rare))
            {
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
    }

    /// Settles on the narrowest field and the longest flush interval that cannot overflow, if any.
    fn fit(&mut self, widths: &[usize], callees: &Callees) -> bool {
        for &width in widths {
            for flush_interval in (MIN_FLUSH_INTERVAL.ilog2()..=10)
                .rev()
                .map(|power| 1 << power)
            {
                let most = self
                    .counters
                    .iter()
                    .map(|&counter| self.most_in(counter, flush_interval, callees))
                    .max();
                (self.width, self.flush_interval, self.most) =
                    (width, flush_interval, most.unwrap_or(0));
                if self.most <= Fields::capacity(width) {
                    return true;
                }
            }
        }
        false
    }

    fn most_in(&self, counter: Counter, flush_interval: usize, callees: &Callees) -> usize {
        // Between two runs of a block, the header of some loop around it runs.
        let most_runs = |block: usize| {
            let around = self
                .loops
                .iter()
                .filter(|(around, _)| around.blocks.contains(&block));
            let flushing = around.clone().filter(|(_, trips)| trips.is_none()).count();
            around
                .filter_map(|(_, trips)| *trips)
                .fold(1 + flush_interval * flushing, usize::saturating_mul)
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
fn guards(flow: &Flow, loops: &[(Loop, Option<usize>)]) -> Vec<FlowEdge> {
    let guards = flow
        .blocks
        .iter()
        .enumerate()
        .filter_map(|(number, block)| {
            let exit = block.edges.iter().position(|edge| edge.to.is_none())?;
            let predicate = block.edges[0].guard.as_ref()?.trim_start_matches('!');
            let test = block
                .instructions()
                .rfind(|own| own.operand(0) == Some(predicate));
            let is_equality = test.is_some_and(|test| {
                test.is("setp") && (test.has_modifier("eq") || test.has_modifier("ne"))
            });
            let is_in_loop = loops
                .iter()
                .any(|(around, _)| around.blocks.contains(&number));
            (!is_equality && !is_in_loop).then_some(FlowEdge::Edge(number, exit))
        });
    guards.collect()
}
