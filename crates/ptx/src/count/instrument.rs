//! Writes a [`CounterPlan`] into its function: the additions, and the flushes or the return.

use super::calls::Callee;
use super::derive::FlowEdge;
use super::flush::Flush;
use super::plan::{Counter, CounterPlan};
use crate::ir::flow::{Edge, Flow, Loop};
use crate::ir::syntax::{Statement, ptx};
use crate::witness::retrace::Retrace;

impl CounterPlan {
    /// The body of a kernel that flushes its counters at its exits and in its long loops.
    pub fn into_kernel(
        mut self,
        flush: &Flush,
        callees: &[Callee],
        mut retrace: Option<Retrace>,
    ) -> Vec<Statement> {
        self.add_counting(callees);
        if self.counters.is_empty() {
            return self.flow.into_body();
        }
        let (mut flow, fields) = (self.flow, self.fields);
        let counter_of = |edge| self.counters.get_index_of(&Counter::Flow(edge));
        let mut declarations = fields.declare();
        let mut remember = Vec::new();
        if let Some(retrace) = &retrace {
            declarations.extend(retrace.gate.declare());
            declarations.extend_from_slice(&retrace.declarations);
            remember = retrace.gate.remember();
        }
        for (group, exits) in self.exit_groups.into_iter().enumerate() {
            let retraced = retrace.take_if(|retrace| retrace.exit_group == group);
            let retraced = retraced.map(|own| own.gate.add_to(&mut flow, own.copy));
            let last = flush.code(&format!("$exit{group}"), self.loops.is_empty());
            let last = flow.add(last, retraced);
            for (block, edge) in exits {
                let counter = counter_of(FlowEdge::Edge(block, edge));
                let counted = counter.map(|counter| flow.add(fields.add(counter), Some(last)));
                flow.blocks[block].edges[edge].to = Some(counted.unwrap_or(last));
            }
        }
        for around in self.loops.iter().filter(|own| own.most_trips.is_none()) {
            let (header, full) = (around.header, format!("%full{}", around.header));
            declarations.extend(ptx!(".reg .pred {full};"));
            let trips = counter_of(FlowEdge::Block(header)).expect("every header is counted");
            let test = fields.test(trips, self.flush_interval, &full);
            let spill = flush.code(&format!("$spill{header}"), false);
            let spill = [spill, remember.clone(), fields.clear()].concat();
            let waits = around.blocks.iter().any(|&block| self.waits[block]);
            flush_when_full(&mut flow, around, &full, &test, spill, waits);
        }
        [declarations, flow.into_body()].concat()
    }

    /// The body of a function that stores its counters in its result, from `offset` on.
    pub fn into_callee(mut self, callees: &[Callee], offset: usize) -> Vec<Statement> {
        self.add_counting(callees);
        let end = self.flow.blocks.len();
        for edge in self.flow.edges_mut() {
            edge.to.get_or_insert(end);
        }
        let stores = self.fields.words().flat_map(|word| {
            let at = offset + 4 * word;
            ptx!("st.param.b32 [func_retval0+{at}], %packed{word};")
        });
        self.flow.add(stores.collect(), None);
        [self.fields.declare(), self.flow.into_body()].concat()
    }

    fn add_counting(&mut self, callees: &[Callee]) {
        let find = |counter| self.counters.get_index_of(&counter);
        for (number, block) in self.flow.blocks.iter_mut().enumerate() {
            let code = &mut block.statements;
            for statement in std::mem::take(code) {
                match statement {
                    Statement::Marker { probe, hit } => {
                        if let Some(counter) = find(Counter::Hits(probe)) {
                            code.extend(self.fields.add_if(counter, &hit));
                        }
                    }
                    Statement::Returned(callee) => {
                        let Callee { name, words, .. } = &callees[callee];
                        let first = find(Counter::Returned(callee, 0)).unwrap_or(0) / 2;
                        for (own, to) in (0..*words).zip(first..) {
                            code.extend(ptx!(
                                "add.u32 %packed{to}, %packed{to}, %from_{name}_{own};"
                            ));
                        }
                    }
                    other => code.push(other),
                }
            }
            if let Some(counter) = find(Counter::Flow(FlowEdge::Block(number))) {
                code.extend(self.fields.add(counter));
            }
        }
    }
}

/// Has a loop run `spill` whenever `test` sets the predicate `full`. `waits` tells whether the loop
/// may wait for other threads.
fn flush_when_full(
    flow: &mut Flow,
    around: &Loop,
    full: &str,
    test: &[Statement],
    spill: Vec<Statement>,
    waits: bool,
) {
    let header = Some(around.header);
    let (mut latches, mut are_plain) = (Vec::new(), true);
    for &block in &around.blocks {
        let edges = &flow.blocks[block].edges;
        let back_edges = edges.iter().filter(|edge| edge.to == header).count();
        if back_edges > 0 {
            latches.push(block);
            are_plain &= back_edges == 1 && edges.len() <= 2;
        }
    }

    // A thread that steps out of the loop waits for the rest of its warp, so it must not be needed
    // at a barrier inside. Then the test is a branch of its own, which costs a little more.
    if waits || !are_plain {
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
                let (predicate, is_negated) =
                    (guard.trim_start_matches('!'), guard.starts_with('!'));
                let not = if is_negated == (back == 0) { "!" } else { "" };
                ptx!("and.pred {full}, {not}{predicate}, !{full};")
            }
        });
        block.edges[back].to = Some(spill);
        block.edges.iter_mut().for_each(|it| it.is_uniform = false);
        block.edges.insert(0, Edge::when(full, header));
    }
}
