//! Works out how often blocks ran from the few things that are counted.
//!
//! Threads are conserved: as many leave any set of blocks as enter it. So if cutting the graph at
//! one block severs only edges whose traffic is known, that block's traffic is known too. This is
//! Knuth's spanning-tree argument, applied one block at a time.

use std::collections::HashSet;

use crate::ir::flow::{Flow, spread};

/// Something that happens a number of times in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FlowEdge {
    /// A thread starts. The launch's shape gives this for nothing.
    Start,
    Block(usize),
    /// A thread takes this edge of this block.
    Edge(usize, usize),
}

/// Passages, each added or subtracted.
pub(crate) type Sum = Vec<(FlowEdge, i64)>;

pub(crate) struct FlowSolver {
    /// Each passage with the nodes that it joins. A block is a passage from its own first node to
    /// its second, and the last node is the outside.
    passages: Vec<(FlowEdge, usize, usize)>,
    known: HashSet<FlowEdge>,
    outside: usize,
}

impl FlowSolver {
    pub fn of(flow: &Flow) -> Self {
        let outside = 2 * flow.blocks.len();
        let mut passages = vec![(FlowEdge::Start, outside, 0)];
        for (number, block) in flow.blocks.iter().enumerate() {
            passages.push((FlowEdge::Block(number), 2 * number, 2 * number + 1));
            for (position, edge) in block.edges.iter().enumerate() {
                let to = edge.to.map_or(outside, |to| 2 * to);
                passages.push((FlowEdge::Edge(number, position), 2 * number + 1, to));
            }
        }
        let known = HashSet::from([FlowEdge::Start]);
        Self {
            passages,
            known,
            outside,
        }
    }

    /// How often a block ran. If that does not follow from what is counted already, it follows from
    /// counting some of the `rare` edges, or failing that from counting the block.
    pub fn require(&mut self, block: usize, rare: &[FlowEdge]) -> Sum {
        let sum = self.derive(block, &[]).or_else(|| self.derive(block, rare));
        let sum = sum.unwrap_or_else(|| vec![(FlowEdge::Block(block), 1)]);
        self.known.extend(sum.iter().map(|&(passage, _)| passage));
        sum
    }

    pub fn count(&mut self, block: usize) {
        self.known.insert(FlowEdge::Block(block));
    }

    /// `None` unless the `extra` and known passages settle it.
    fn derive(&self, block: usize, extra: &[FlowEdge]) -> Option<Sum> {
        let wanted = FlowEdge::Block(block);
        if self.known.contains(&wanted) {
            return Some(vec![(wanted, 1)]);
        }
        let mut neighbours = vec![Vec::new(); self.outside + 1];
        for &(passage, from, to) in &self.passages {
            if passage != wanted && !self.known.contains(&passage) && !extra.contains(&passage) {
                neighbours[from].push(to);
                neighbours[to].push(from);
            }
        }
        let mut upstream = vec![false; neighbours.len()];
        spread(vec![2 * block], &neighbours, |node| {
            !std::mem::replace(&mut upstream[node], true)
        });
        let severed = self
            .passages
            .iter()
            .filter(|&&(passage, from, to)| passage != wanted && upstream[from] != upstream[to]);
        let sum = severed.map(|&(passage, _, to)| (passage, if upstream[to] { 1 } else { -1 }));
        (!upstream[2 * block + 1]).then(|| sum.collect())
    }
}
