//! Writes a [`CounterPlan`] into its function: the additions, and the flushes or the return.

use super::ModulePlan;
use super::derive::FlowEdge;
use super::exits::{Waits, exit_groups};
use super::flush::Flush;
use super::plan::{Callees, Counter, CounterPlan};
use crate::ir::flow::{Edge, Flow, Loop};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Statement, ptx};
use crate::witness::retrace::Retrace;

impl CounterPlan {
    /// The body of a kernel that flushes its counters at its exits and in its long loops.
    pub fn into_kernel(
        mut self,
        flush: &Flush,
        probes: &ProbeTable,
        module: &ModulePlan,
        mut retrace: Option<Retrace>,
    ) -> Vec<Statement> {
        let (fields, waits) = (&flush.fields, module.waits);
        self.add_counting(probes, &module.callees);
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
            let last = flush.code(&format!("$exit{group}"), self.loops.is_empty());
            let last = self.flow.add(last, retraced);
            for (block, edge) in exits {
                let counter = self
                    .counters
                    .get_index_of(&Counter::Flow(FlowEdge::Edge(block, edge)));
                let counted = counter.map(|counter| self.flow.add(fields.add(counter), Some(last)));
                self.flow.blocks[block].edges[edge].to = Some(counted.unwrap_or(last));
            }
        }
        for (around, _) in self.loops.iter().filter(|(_, trips)| trips.is_none()) {
            let header = around.header;
            let trips = self
                .counters
                .get_index_of(&Counter::Flow(FlowEdge::Block(header)));
            let full = format!("%full{header}");
            declarations.extend(ptx!(".reg .pred {full};"));
            let test = fields.test(
                trips.expect("every header is counted"),
                self.flush_interval,
                &full,
            );
            let spill = [
                flush.code(&format!("$spill{header}"), false),
                remember.clone(),
                fields.clear(),
            ]
            .concat();
            flush_when_full(&mut self.flow, around, &full, &test, spill, waits);
        }
        [declarations, self.flow.into_body()].concat()
    }

    /// The body of a function that stores its counters in its result, from `offset` on.
    pub fn into_callee(
        mut self,
        probes: &ProbeTable,
        callees: &Callees,
        offset: usize,
    ) -> Vec<Statement> {
        self.add_counting(probes, callees);
        let fields = self.fields();
        let stores = fields.words().flat_map(|word| {
            ptx!(
                "st.param.b32 [func_retval0+{}], %packed{word};",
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

    fn add_counting(&mut self, probes: &ProbeTable, callees: &Callees) {
        let fields = self.fields();
        let find = |counter| self.counters.get_index_of(&counter);
        let lower = |statement| match &statement {
            Statement::Marker { key, hit } => {
                let counter = probes
                    .position(*key)
                    .ok()
                    .and_then(|probe| find(Counter::Hits(probe)));
                counter.map_or_else(Vec::new, |counter| fields.add_if(counter, hit))
            }
            Statement::Returned(name) => {
                let (callee, _, returns) = callees.get_full(name).expect("it was planned for");
                let first = find(Counter::Returned(callee, 0)).unwrap_or(0) / 2;
                let words = (0..returns.words).zip(first..);
                words
                    .flat_map(|(own, word)| {
                        ptx!("add.u32 %packed{word}, %packed{word}, %from_{name}_{own};")
                    })
                    .collect()
            }
            _ => vec![statement],
        };
        for (number, block) in self.flow.blocks.iter_mut().enumerate() {
            let runs =
                find(Counter::Flow(FlowEdge::Block(number))).map(|counter| fields.add(counter));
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

    // A thread that steps out of the loop waits for the rest of its warp, so it must not be needed
    // at a barrier inside. Then the test is a branch of its own, which costs a little more.
    if !are_plain
        || around
            .blocks
            .iter()
            .any(|&block| waits.in_block(&flow.blocks[block]))
    {
        let onward = flow.add(Vec::new(), None);
        let spill = flow.add(spill, Some(onward));
        let header = &mut flow.blocks[around.header];
        header.statements.extend_from_slice(test);
        let edges = vec![Edge::when(full, Some(spill)), Edge::always(Some(onward))];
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
        block.edges.insert(0, Edge::when(full, header));
    }
}
