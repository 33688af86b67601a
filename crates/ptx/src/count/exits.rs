//! Finds where threads may wait for each other, and so which of a kernel's exits may share a flush.

use crate::ir::flow::{Flow, reached, reached_within};
use crate::ir::syntax::Instruction;

/// An edge out of a kernel: its block, and its position there.
pub(crate) type Exit = (usize, usize);

pub(super) fn may_wait(instruction: Instruction) -> bool {
    instruction.is_any(&["bar", "barrier", "mbarrier"]) || instruction.opcode.contains(".sync")
}

/// The exits of a kernel, in groups that may share a flush. `waits` tells which blocks may wait.
///
/// Threads that leave together are best flushed together, but the compiler makes threads wait to
/// rejoin at shared code. A thread that returns early must not wait for one that is at a barrier, so
/// exits share a flush only if no barrier lies ahead of the paths between them.
pub(super) fn exit_groups(flow: &Flow, waits: &[bool]) -> Vec<Vec<Exit>> {
    let (successors, predecessors) = (flow.successors(), flow.predecessors());
    let waiting = (0..flow.blocks.len()).filter(|&block| waits[block]);
    let before_waits = waiting.flat_map(|block| predecessors[block].clone());
    let has_wait_ahead = reached(before_waits.collect(), &predecessors);

    let neighbours = successors.into_iter().zip(predecessors);
    let neighbours = Vec::from_iter(neighbours.map(|(a, b)| [a, b].concat()));
    // Each group has the blocks that lead to its flush, and its exits.
    let mut groups = Vec::<(Vec<bool>, Vec<Exit>)>::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        for position in (0..block.edges.len()).filter(|&at| block.edges[at].to.is_none()) {
            if let Some((_, exits)) = groups.iter_mut().find(|(blocks, _)| blocks[number]) {
                exits.push((number, position));
            } else {
                let blocks = reached_within(vec![number], &neighbours, |own| !has_wait_ahead[own]);
                groups.push((blocks, vec![(number, position)]));
            }
        }
    }
    groups.into_iter().map(|(_, exits)| exits).collect()
}
