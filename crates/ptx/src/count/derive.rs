//! Works out how often blocks ran from the few things that are counted.
//!
//! Threads are conserved: as many leave any set of blocks as enter it. So if cutting the graph at
//! one block severs only edges whose traffic is known, that block's traffic is known too. This is
//! Knuth's spanning-tree argument, applied one block at a time.

use std::collections::HashSet;

use crate::ir::flow::{Flow, reached};

/// Something that threads pass through, and that could be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FlowEdge {
    /// A thread starts. The launch's shape gives this for nothing.
    Start,
    Block(usize),
    /// A thread takes this edge of this block.
    Edge(usize, usize),
}

/// Counts of edges, each added or subtracted.
pub(crate) type Sum = Vec<(FlowEdge, i64)>;

pub(crate) struct FlowSolver {
    /// Each edge with the nodes that it joins. A block is an edge from its own first node to
    /// its second, and the last node is the outside.
    edges: Vec<(FlowEdge, usize, usize)>,
    known: HashSet<FlowEdge>,
    outside: usize,
}

impl FlowSolver {
    pub fn of(flow: &Flow) -> Self {
        let outside = 2 * flow.blocks.len();
        let mut edges = vec![(FlowEdge::Start, outside, 0)];
        for (number, block) in flow.blocks.iter().enumerate() {
            edges.push((FlowEdge::Block(number), 2 * number, 2 * number + 1));
            for (position, edge) in block.edges.iter().enumerate() {
                let to = edge.to.map_or(outside, |to| 2 * to);
                edges.push((FlowEdge::Edge(number, position), 2 * number + 1, to));
            }
        }
        let known = HashSet::from([FlowEdge::Start]);
        Self {
            edges,
            known,
            outside,
        }
    }

    /// How often a block ran. If that does not follow from what is counted already, it follows from
    /// counting some of the `rare` edges, or failing that from counting the block.
    pub fn require(&mut self, block: usize, rare: &[FlowEdge]) -> Sum {
        let sum = self.derive(block, &[]).or_else(|| self.derive(block, rare));
        let sum = sum.unwrap_or_else(|| vec![(FlowEdge::Block(block), 1)]);
        self.known.extend(sum.iter().map(|&(edge, _)| edge));
        sum
    }

    pub fn count(&mut self, block: usize) {
        self.known.insert(FlowEdge::Block(block));
    }

    /// How often a block ran, if the `extra` edges and the known ones settle that.
    fn derive(&self, block: usize, extra: &[FlowEdge]) -> Option<Sum> {
        let wanted = FlowEdge::Block(block);
        if self.known.contains(&wanted) {
            return Some(vec![(wanted, 1)]);
        }
        let mut neighbours = vec![Vec::new(); self.outside + 1];
        for &(edge, from, to) in &self.edges {
            if edge != wanted && !self.known.contains(&edge) && !extra.contains(&edge) {
                neighbours[from].push(to);
                neighbours[to].push(from);
            }
        }
        let upstream = reached(vec![2 * block], &neighbours);
        let severed = self
            .edges
            .iter()
            .filter(|&&(edge, from, to)| edge != wanted && upstream[from] != upstream[to]);
        let sum = severed.map(|&(edge, _, to)| (edge, if upstream[to] { 1 } else { -1 }));
        (!upstream[2 * block + 1]).then(|| sum.collect())
    }
}
