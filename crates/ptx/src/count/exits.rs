//! Finds where threads may wait for each other, and so which of a kernel's exits may share a flush.

use crate::ir::flow::{Block, Flow, reached, spread};
use crate::ir::syntax::{Instruction, PtxModule};

/// Tells which code of a module may wait for other threads.
#[derive(Clone, Copy)]
pub(crate) struct Waits {
    in_calls: bool,
}

impl Waits {
    pub fn of(module: &PtxModule) -> Self {
        let in_calls = module.called_instructions().any(may_wait);
        Self { in_calls }
    }

    pub fn in_block(self, block: &Block) -> bool {
        let mut instructions = block.instructions();
        instructions.any(|own| may_wait(own) || (self.in_calls && own.is("call")))
    }
}

fn may_wait(instruction: Instruction) -> bool {
    instruction.is_any(&["bar", "barrier", "mbarrier"]) || instruction.opcode.contains(".sync")
}

/// The edges out of a kernel, each as a block and a position, in groups that may share a flush.
///
/// Threads that leave together are best flushed together, but the compiler makes threads wait to
/// rejoin at shared code. A thread that returns early must not wait for one that is at a barrier, so
/// exits share a flush only if no barrier lies ahead of the paths between them.
pub(crate) fn exit_groups(flow: &Flow, waits: Waits) -> Vec<Vec<(usize, usize)>> {
    let (successors, predecessors) = (flow.successors(), flow.predecessors());
    let waiting = (0..flow.blocks.len()).filter(|&block| waits.in_block(&flow.blocks[block]));
    let before_waits = waiting.flat_map(|block| predecessors[block].clone());
    let has_wait_ahead = reached(before_waits.collect(), &predecessors);

    let neighbours = successors.into_iter().zip(predecessors);
    let neighbours = Vec::from_iter(neighbours.map(|(a, b)| [a, b].concat()));
    let mut group_of = vec![None; flow.blocks.len()];
    let mut groups = Vec::<Vec<_>>::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        for position in (0..block.edges.len()).filter(|&at| block.edges[at].to.is_none()) {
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
