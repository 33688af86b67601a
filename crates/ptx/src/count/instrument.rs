//! Writes a [`Tally`] into its function: the additions, and the flushes or the return.

use super::derive::FlowEdge;
use super::flush::Fields;
use super::tally::{Callees, Counter, Tally};
use crate::ir::flow::{Edge, Flow, Loop, spread};
use crate::ir::probes::Places;
use crate::ir::syntax::{Instruction, Statement, ptx};
use crate::witness::retrace::Retrace;

/// Beyond these, the registers and the code would cost more than the portable probe.
const MAX_COUNTERS: usize = 256;
const MAX_COUNTERS_IN_LOOPS: usize = 96;
const MAX_EXIT_GROUPS: usize = 16;

/// Tells which instructions may wait for other threads.
pub(crate) type Waits<'a> = &'a dyn Fn(Instruction) -> bool;

impl Tally {
    pub fn suits_a_kernel(&self, waits: Waits) -> bool {
        let most = if self.loops.is_empty() {
            MAX_COUNTERS
        } else {
            MAX_COUNTERS_IN_LOOPS
        };
        self.counters.len() <= most && exit_groups(&self.flow, waits).len() <= MAX_EXIT_GROUPS
    }

    pub fn into_kernel(
        mut self,
        fields: &Fields,
        places: &Places,
        callees: &Callees,
        waits: Waits,
        mut retrace: Option<Retrace>,
    ) -> Vec<Statement> {
        self.add_counting(fields, places, callees);
        if self.counters.is_empty() {
            return self.flow.into_body();
        }
        let mut declarations = fields.declare();
        let mut remember = Vec::new();
        if let Some(retrace) = &retrace {
            declarations.extend(retrace.gate.declare(fields));
            declarations.extend_from_slice(&retrace.declarations);
            remember = retrace.gate.remember(fields);
        }
        for (group, exits) in exit_groups(&self.flow, waits).into_iter().enumerate() {
            let retraced = retrace.take_if(|retrace| retrace.exit_group == group).map(
                |Retrace { gate, copy, .. }| {
                    let copy = self.flow.append(copy);
                    gate.add_to(&mut self.flow, fields, copy)
                },
            );
            let flush = fields.flush(&format!("$exit{group}"), self.loops.is_empty());
            let flush = self.flow.add(flush, retraced);
            for (block, edge) in exits {
                let counter = self
                    .counters
                    .get_index_of(&Counter::Passages(FlowEdge::Edge(block, edge)));
                let counted =
                    counter.map(|counter| self.flow.add(fields.add(counter), Some(flush)));
                self.flow.blocks[block].edges[edge].to = Some(counted.unwrap_or(flush));
            }
        }
        for (around, _) in self.loops.iter().filter(|(_, trips)| trips.is_none()) {
            let header = around.header;
            let laps = self
                .counters
                .get_index_of(&Counter::Passages(FlowEdge::Block(header)));
            let full = format!("%full{header}");
            declarations.extend(ptx!(".reg .pred {full};"));
            let test = fields.test(laps.expect("every header is counted"), self.laps, &full);
            let spill = [
                fields.flush(&format!("$spill{header}"), false),
                remember.clone(),
                fields.clear(),
            ]
            .concat();
            flush_when_full(&mut self.flow, around, &full, &test, spill, waits);
        }
        [declarations, self.flow.into_body()].concat()
    }

    /// The function stores its words in its result, from `offset` on.
    pub fn into_callee(
        mut self,
        fields: &Fields,
        places: &Places,
        callees: &Callees,
        offset: usize,
    ) -> Vec<Statement> {
        self.add_counting(fields, places, callees);
        let stores = fields.words().flat_map(|word| {
            ptx!(
                "st.param.b32 [func_retval0+{}], %tally{word};",
                offset + 4 * word
            )
        });
        let end = self.flow.add(stores.collect(), None);
        for edge in self.flow.blocks[..end]
            .iter_mut()
            .flat_map(|block| &mut block.edges)
        {
            edge.to.get_or_insert(end);
        }
        [fields.declare(), self.flow.into_body()].concat()
    }

    fn add_counting(&mut self, fields: &Fields, places: &Places, callees: &Callees) {
        let find = |counter| self.counters.get_index_of(&counter);
        let lower = |statement| match &statement {
            Statement::Marker { key, hit } => {
                let counter = places
                    .number(*key)
                    .and_then(|place| find(Counter::Hits(place)));
                counter.map_or_else(Vec::new, |counter| fields.add_if(counter, hit))
            }
            Statement::Returned(name) => {
                let (callee, _, returns) = callees.get_full(name).expect("it was planned for");
                let first = find(Counter::Returned(callee, 0)).unwrap_or(0) / 2;
                let words = (0..returns.words).zip(first..);
                words
                    .flat_map(|(own, word)| {
                        ptx!("add.u32 %tally{word}, %tally{word}, %from_{name}_{own};")
                    })
                    .collect()
            }
            _ => vec![statement],
        };
        for (number, block) in self.flow.blocks.iter_mut().enumerate() {
            let runs =
                find(Counter::Passages(FlowEdge::Block(number))).map(|counter| fields.add(counter));
            let lowered = std::mem::take(&mut block.statements)
                .into_iter()
                .flat_map(lower);
            block.statements = lowered.chain(runs.unwrap_or_default()).collect();
        }
    }
}

/// Has a loop run `spill` whenever `test` sets the predicate `full`.
fn flush_when_full(
    flow: &mut Flow,
    around: &Loop,
    full: &str,
    test: &[Statement],
    spill: Vec<Statement>,
    waits: Waits,
) {
    let header = Some(around.header);
    let goes_round = |block: usize| {
        flow.blocks[block]
            .edges
            .iter()
            .filter(|edge| edge.to == header)
            .count()
    };
    let latches: Vec<_> = around
        .blocks
        .iter()
        .copied()
        .filter(|&block| goes_round(block) > 0)
        .collect();
    let are_plain = latches
        .iter()
        .all(|&latch| goes_round(latch) == 1 && flow.blocks[latch].edges.len() <= 2);
    let when = |guard: String, to| Edge {
        guard: Some(guard),
        ..Edge::always(to)
    };

    // A thread that steps out of the loop waits for the rest of its warp, so it must not be needed
    // at a barrier inside. Then the test is a branch of its own, which costs a little more.
    if !are_plain
        || around
            .blocks
            .iter()
            .any(|&block| has_wait(flow, block, waits))
    {
        let onward = flow.add(Vec::new(), None);
        let spill = flow.add(spill, Some(onward));
        let header = &mut flow.blocks[around.header];
        header.statements.extend_from_slice(test);
        let edges = vec![
            when(full.to_owned(), Some(spill)),
            Edge::always(Some(onward)),
        ];
        flow.blocks[onward].edges = std::mem::replace(&mut header.edges, edges);
        return;
    }
    let spill = flow.add(spill, header);
    for latch in latches {
        let block = &mut flow.blocks[latch];
        block.statements.extend_from_slice(test);
        let back = usize::from(block.edges[0].to != header);
        // From here on, the predicate says to go straight round.
        block.statements.extend(match &block.edges[0].guard {
            None => ptx!("not.pred {full}, {full};"),
            Some(guard) => {
                let not = if guard.starts_with('!') == (back == 0) {
                    "!"
                } else {
                    ""
                };
                ptx!(
                    "and.pred {full}, {not}{}, !{full};",
                    guard.trim_start_matches('!')
                )
            }
        });
        block.edges[back].to = Some(spill);
        block
            .edges
            .iter_mut()
            .for_each(|edge| edge.is_uniform = false);
        block.edges.insert(0, when(full.to_owned(), header));
    }
}

fn has_wait(flow: &Flow, block: usize, waits: Waits) -> bool {
    flow.blocks[block]
        .statements
        .iter()
        .filter_map(Statement::instruction)
        .any(waits)
}

/// The edges out of the kernel, in groups that may share a flush.
///
/// Threads that leave together are best flushed together, but the compiler makes threads wait to
/// rejoin at shared code. One that returns early must not wait for one that is at a barrier, so
/// exits share a flush only if no barrier lies ahead of the paths between them.
pub(crate) fn exit_groups(flow: &Flow, waits: Waits) -> Vec<Vec<(usize, usize)>> {
    let (successors, predecessors) = (flow.successors(), flow.predecessors());
    let waiting = (0..flow.blocks.len()).filter(|&block| has_wait(flow, block, waits));
    let has_wait_ahead = flow.reached_from(
        waiting.flat_map(|block| predecessors[block].clone()),
        &predecessors,
    );

    let neighbours: Vec<_> = successors
        .into_iter()
        .zip(predecessors)
        .map(|(a, b)| [a, b].concat())
        .collect();
    let mut group_of = vec![None; flow.blocks.len()];
    let mut groups = Vec::<Vec<_>>::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        for (position, _) in block
            .edges
            .iter()
            .enumerate()
            .filter(|(_, edge)| edge.to.is_none())
        {
            let group = group_of[number].unwrap_or(groups.len());
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push((number, position));
            spread(vec![number], &neighbours, |near| {
                !has_wait_ahead[near] && group_of[near].replace(group).is_none()
            });
        }
    }
    groups
}
