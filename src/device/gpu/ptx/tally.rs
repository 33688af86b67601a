//! Lowers a kernel's markers to counters in registers.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use super::derive::{Passage, Sum, Traffic};
use super::flow::{Edge, Flow, Loop, spread};
use super::flush::Fields;
use super::syntax::{Instruction, Statement};
use super::{Places, Term, shard_words};

/// Beyond these, the registers and the code would cost more than the portable probe.
const MAX_COUNTERS: usize = 256;
const MAX_COUNTERS_IN_LOOPS: usize = 96;
const MAX_EXIT_GROUPS: usize = 16;
const MIN_LAPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    Hits(usize),
    Passages(Passage),
}

/// What a kernel counts, and how each place's hits and visits follow from that.
pub(super) struct Tally {
    flow: Flow,
    counters: IndexSet<Counter>,
    /// The loops that count anything. Each flushes when it has gone round `laps` times, so that no
    /// field overflows.
    loops: Vec<Loop>,
    laps: usize,
    width: usize,
    /// The edges out of the kernel, in groups that may share a flush.
    exits: Vec<Vec<(usize, usize)>>,
    pub terms: Vec<Term>,
}

impl Tally {
    /// `None` if the kernel is better left to the portable probe. `waits` tells which instructions
    /// may wait for other threads.
    pub fn plan(body: &[Statement], places: &Places, waits: impl Fn(Instruction) -> bool) -> Option<Self> {
        let flow = Flow::of(body)?;
        let mut markers = Vec::new();
        for (number, block) in flow.blocks.iter().enumerate() {
            for statement in &block.statements {
                if let Statement::Marker { key, .. } = statement {
                    markers.push((number, places.number(*key)?));
                }
            }
        }
        let mut marked: Vec<_> = markers.iter().map(|&(block, _)| block).collect();
        marked.dedup();
        let loops = flow.loops(&marked);

        let mut counters = IndexSet::new();
        let mut traffic = Traffic::of(&flow);
        for Loop { header, .. } in &loops {
            traffic.count(*header);
            counters.insert(Counter::Passages(Passage::Block(*header)));
        }
        let guards = guards(&flow, &loops);
        let mut runs_of = HashMap::<usize, Sum>::new();
        // The weight of each counter, or of the number of threads, in each word of the counts.
        let mut weights = BTreeMap::<(usize, Option<usize>), i64>::new();
        for &(block, place) in &markers {
            let is_event = places.is_event(place);
            // It is the event that is rare, and not the way round it.
            let rare = if is_event { &[][..] } else { &guards };
            let runs = runs_of.entry(block).or_insert_with(|| traffic.require(block, rare));
            for &(passage, sign) in runs.iter() {
                let counter = (passage != Passage::Start).then(|| counters.insert_full(Counter::Passages(passage)).0);
                for word in [2 * place + 1].into_iter().chain(is_event.then_some(2 * place)) {
                    *weights.entry((word, counter)).or_default() += sign;
                }
            }
            if !is_event {
                weights.insert((2 * place, Some(counters.insert_full(Counter::Hits(place)).0)), 1);
            }
        }

        let (width, laps) = field_width(&markers, &counters, &loops)?;
        let exits = exit_groups(&flow, waits);
        let most = if loops.is_empty() { MAX_COUNTERS } else { MAX_COUNTERS_IN_LOOPS };
        let terms = weights.into_iter().map(|((word, counter), weight)| Term { word, counter, weight });
        let tally = Self { flow, counters, loops, laps, width, exits, terms: terms.collect() };
        (tally.counters.len() <= most && tally.exits.len() <= MAX_EXIT_GROUPS).then_some(tally)
    }

    pub fn counters(&self) -> usize {
        self.counters.len()
    }

    /// The kernel's new body. Its shards have room for `further_words` after its own counters.
    pub fn into_body(mut self, places: &Places, further_words: usize, architecture: u32) -> Vec<Statement> {
        let fields = Fields {
            counters: self.counters.len(),
            width: self.width,
            shard_bytes: 8 * shard_words(self.counters.len() + further_words),
            architecture,
        };
        let find = |counter| self.counters.get_index_of(&counter);
        let add = |passage| find(Counter::Passages(passage)).map(|counter| fields.add(counter));
        for (number, block) in self.flow.blocks.iter_mut().enumerate() {
            let lowered = std::mem::take(&mut block.statements).into_iter().flat_map(|statement| {
                let Statement::Marker { key, hit } = &statement else {
                    return vec![statement];
                };
                let counter = places.number(*key).and_then(|place| find(Counter::Hits(place)));
                counter.map_or_else(Vec::new, |counter| fields.add_if(counter, hit))
            });
            block.statements = lowered.chain(add(Passage::Block(number)).unwrap_or_default()).collect();
        }
        if fields.counters == 0 {
            return self.flow.into_body();
        }

        for (group, exits) in self.exits.iter().enumerate() {
            let flush = fields.flush(&format!("$exit{group}"), self.loops.is_empty());
            let flush = self.flow.add(flush, None);
            for &(block, edge) in exits {
                let counted = add(Passage::Edge(block, edge)).map(|add| self.flow.add(add, Some(flush)));
                self.flow.blocks[block].edges[edge].to = Some(counted.unwrap_or(flush));
            }
        }
        for (counter, Loop { header, .. }) in self.loops.iter().enumerate() {
            let onward = self.flow.add(Vec::new(), None);
            let spill = [fields.flush(&format!("$spill{header}"), false), fields.clear()].concat();
            let spill = Edge {
                guard: Some("%tally_if".to_owned()),
                ..Edge::always(Some(self.flow.add(spill, Some(onward))))
            };
            let header = &mut self.flow.blocks[*header];
            header.statements.extend(fields.test(counter, self.laps));
            let edges = std::mem::replace(&mut header.edges, vec![spill, Edge::always(Some(onward))]);
            self.flow.blocks[onward].edges = edges;
        }
        [fields.declare(), self.flow.into_body()].concat()
    }
}

/// Early returns such as `if (i >= n) return`, which few threads take. Counting those and
/// subtracting leaves most warps with nothing to flush. A test for equality, as in
/// `if (threadIdx.x != 0) return`, is more likely to send most threads out.
fn guards(flow: &Flow, loops: &[Loop]) -> Vec<Passage> {
    let blocks = flow.blocks.iter().enumerate();
    let blocks = blocks.filter(|(number, _)| loops.iter().all(|around| !around.blocks.contains(number)));
    let guards = blocks.filter_map(|(number, block)| {
        let predicate = block.edges.first()?.guard.as_ref()?.trim_start_matches('!');
        let mut instructions = block.statements.iter().filter_map(Statement::instruction);
        let test = instructions.rfind(|instruction| instruction.operand(0) == Some(predicate));
        let is_equality = test.is_some_and(|test| test.opcode.starts_with("setp.eq.") || test.opcode.starts_with("setp.ne."));
        let exit = block.edges.iter().position(|edge| edge.to.is_none())?;
        (!is_equality).then_some(Passage::Edge(number, exit))
    });
    guards.collect()
}

/// The narrowest field that cannot overflow, and the laps of a loop after which it must be flushed.
fn field_width(markers: &[(usize, usize)], counters: &IndexSet<Counter>, loops: &[Loop]) -> Option<(usize, usize)> {
    // Between two runs of a block, the header of some loop around it runs.
    let most_runs = |block: usize, laps: usize| {
        1 + laps * loops.iter().filter(|around| around.blocks.contains(&block)).count()
    };
    let most_in = |counter: &Counter, laps| match *counter {
        Counter::Hits(place) => {
            let own = markers.iter().filter(|&&(_, marked)| marked == place);
            own.map(|&(block, _)| most_runs(block, laps)).sum()
        }
        Counter::Passages(Passage::Block(block)) => most_runs(block, laps),
        Counter::Passages(_) => 1,
    };
    let laps = std::iter::successors(Some(1024), |laps| Some(laps / 2)).take_while(|&laps| laps >= MIN_LAPS);
    let mut choices = [(8, 1024)].into_iter().chain(laps.map(|laps| (16, laps)));
    choices.find(|&(width, laps)| counters.iter().all(|c| most_in(c, laps) <= Fields::capacity(width)))
}

/// Threads that leave together are best flushed together, but the compiler makes threads wait to
/// rejoin at shared code. One that returns early must not wait for one that is at a barrier, so
/// exits share a flush only if no barrier lies ahead of the paths between them.
fn exit_groups(flow: &Flow, waits: impl Fn(Instruction) -> bool) -> Vec<Vec<(usize, usize)>> {
    let (successors, predecessors) = (flow.successors(), flow.predecessors());
    let has_wait = |block: &usize| flow.blocks[*block].statements.iter().filter_map(Statement::instruction).any(&waits);
    let before_waits = (0..flow.blocks.len()).filter(has_wait).flat_map(|block| predecessors[block].clone());
    let has_wait_ahead = flow.reached_from(before_waits, &predecessors);

    let neighbours: Vec<_> = successors.into_iter().zip(predecessors).map(|(a, b)| [a, b].concat()).collect();
    let mut group_of = vec![None; flow.blocks.len()];
    let mut groups = Vec::<Vec<_>>::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        for (position, _) in block.edges.iter().enumerate().filter(|(_, edge)| edge.to.is_none()) {
            let group = group_of[number].unwrap_or(groups.len());
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push((number, position));
            spread(vec![number], &neighbours, |near| !has_wait_ahead[near] && group_of[near].replace(group).is_none());
        }
    }
    groups
}
