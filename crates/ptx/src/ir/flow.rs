//! A function's control flow: basic blocks, the edges between them, and its loops.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::syntax::{Instruction, Statement, guard_prefix, ptx};
use crate::Declined;

#[derive(Default)]
pub(crate) struct Flow {
    /// The first block is entered once, when the function is.
    pub blocks: Vec<Block>,
}

#[derive(Default)]
pub(crate) struct Block {
    pub statements: Vec<Statement>,
    /// The first edge whose guard holds is taken. A block that ends in a trap may have none.
    pub edges: Vec<Edge>,
}

#[derive(Clone)]
pub(crate) struct Edge {
    pub guard: Option<String>,
    /// Whether the compiler knows that a whole warp takes it together.
    pub is_uniform: bool,
    /// A block, or `None` to leave the function.
    pub to: Option<usize>,
}

/// A set of blocks that can each reach the others. Any cycle among them passes through `header`, or
/// else stays within an inner loop.
pub(crate) struct Loop {
    pub header: usize,
    pub blocks: Vec<usize>,
    /// The most times that the header runs each time that the loop is entered, if that is known.
    pub most_trips: Option<usize>,
}

impl Block {
    pub fn instructions(&self) -> impl DoubleEndedIterator<Item = Instruction<'_>> {
        self.statements.iter().filter_map(Statement::instruction)
    }
}

impl Edge {
    pub fn when(guard: &str, to: Option<usize>) -> Self {
        Self {
            guard: Some(guard.to_owned()),
            ..Self::always(to)
        }
    }

    pub fn always(to: Option<usize>) -> Self {
        Self {
            guard: None,
            is_uniform: false,
            to,
        }
    }
}

impl Flow {
    pub fn of(body: &[Statement]) -> Result<Self, Declined> {
        let mut blocks = vec![Block::default()];
        let (mut labels, mut jumps, mut depth) = (HashMap::new(), Vec::new(), 0);
        for statement in body {
            let (current, next) = (blocks.len() - 1, Some(blocks.len()));
            let transfer = statement.instruction().filter(|own| own.is_transfer());
            depth += statement.nesting();
            let edges = match (statement, transfer) {
                _ if statement.instruction().is_some_and(|i| i.is("brx")) => {
                    return Err(Declined::JumpTable);
                }
                (Statement::Label(_), _) | (_, Some(_)) if depth > 0 => {
                    return Err(Declined::InlineBranch);
                }
                (Statement::Label(label), _) => {
                    labels.insert(label.as_str(), next);
                    vec![Edge::always(next)]
                }
                (_, Some(transfer)) => {
                    jumps.extend(transfer.is("bra").then_some((current, transfer.operands)));
                    let mut edges = vec![Edge {
                        guard: transfer.guard.map(str::to_owned),
                        is_uniform: transfer.opcode.ends_with(".uni"),
                        to: None,
                    }];
                    edges.extend(transfer.guard.map(|_| Edge::always(next)));
                    edges
                }
                _ => {
                    blocks[current].statements.push(statement.clone());
                    continue;
                }
            };
            blocks[current].edges = edges;
            blocks.push(Block::default());
        }
        for (block, label) in jumps {
            blocks[block].edges[0].to = *labels.get(label).ok_or(Declined::UnreadablePtx)?;
        }
        let last = blocks.last_mut().expect("there is a first block");
        last.edges.push(Edge::always(None));

        let mut flow = Self { blocks };
        flow.hoist_locations();
        flow.skip_empty_blocks();
        Ok(flow)
    }

    /// Empties the blocks that hold only locations, so that `-lineinfo` changes no plan. A later
    /// location may refer to those, so they move to an earlier block.
    fn hoist_locations(&mut self) {
        let mut with_code = 0;
        for number in 1..self.blocks.len() {
            let own = &mut self.blocks[number].statements;
            if own.iter().all(Statement::is_location) {
                let locations = std::mem::take(own);
                self.blocks[with_code].statements.extend(locations);
            } else {
                with_code = number;
            }
        }
    }

    /// Points edges past empty blocks, so that a branch to a bare `ret` is itself an edge out of the function.
    fn skip_empty_blocks(&mut self) {
        let mut destinations = Vec::from_iter((0..self.blocks.len()).map(Some));
        for to in &mut destinations {
            // The limit ends the walk round an empty endless loop.
            for _ in 0..15 {
                match to.map(|block| &self.blocks[block]) {
                    Some(own) if own.statements.is_empty() && own.edges.len() == 1 => {
                        *to = own.edges[0].to
                    }
                    _ => break,
                }
            }
        }
        for edge in self.edges_mut() {
            edge.to = edge.to.and_then(|to| destinations[to]);
        }
        let is_reached = reached(vec![0], &self.successors());
        let blocks = self.blocks.iter_mut().zip(is_reached);
        for (block, _) in blocks.filter(|(_, is_reached)| !is_reached) {
            block.edges.clear();
            // Declarations stay, wherever they are.
            block.statements.retain(|statement| !statement.counts());
        }
    }

    /// Each statement, with the number of its block.
    pub fn statements(&self) -> impl Iterator<Item = (usize, &Statement)> {
        let blocks = self.blocks.iter().enumerate();
        blocks.flat_map(|(number, block)| block.statements.iter().map(move |own| (number, own)))
    }

    pub fn edges_mut(&mut self) -> impl Iterator<Item = &mut Edge> {
        self.blocks.iter_mut().flat_map(|block| &mut block.edges)
    }

    pub fn successors(&self) -> Vec<Vec<usize>> {
        let targets = |block: &Block| block.edges.iter().filter_map(|edge| edge.to).collect();
        self.blocks.iter().map(targets).collect()
    }

    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for (from, block) in self.blocks.iter().enumerate() {
            for to in block.edges.iter().filter_map(|edge| edge.to) {
                predecessors[to].push(from);
            }
        }
        predecessors
    }

    /// The loops that hold any of the blocks `around`, each before its inner loops.
    pub fn loops(&self, around: IndexSet<usize>) -> Vec<Loop> {
        let (successors, predecessors) = (self.successors(), self.predecessors());
        let mut loops = Vec::new();
        let mut regions = vec![vec![true; self.blocks.len()]];
        while let Some(mut open) = regions.pop() {
            for &block in &around {
                if !open[block] {
                    continue;
                }
                let [after, before] = [&successors, &predecessors]
                    .map(|next| reached_within(next[block].clone(), next, |own| open[own]));
                let mut inside: Vec<_> = after.iter().zip(before).map(|(&a, b)| a && b).collect();
                let blocks: Vec<_> = (0..open.len()).filter(|&other| inside[other]).collect();
                let is_entered =
                    |&&member: &&usize| predecessors[member].iter().any(|&from| !inside[from]);
                if let Some(&header) = blocks.iter().find(is_entered) {
                    blocks.iter().for_each(|&member| open[member] = false);
                    inside[header] = false;
                    regions.push(inside);
                    loops.push(Loop {
                        header,
                        blocks,
                        most_trips: None,
                    });
                }
            }
        }
        loops
    }

    /// Adds a block that only the caller's edges will lead to.
    pub fn add(&mut self, statements: Vec<Statement>, to: Option<usize>) -> usize {
        let edges = vec![Edge::always(to)];
        self.blocks.push(Block { statements, edges });
        self.blocks.len() - 1
    }

    /// Adds the blocks of another flow, and gives the number of its first.
    pub fn append(&mut self, mut other: Self) -> usize {
        let first = self.blocks.len();
        for edge in other.edges_mut() {
            edge.to = edge.to.map(|to| first + to);
        }
        self.blocks.extend(other.blocks);
        first
    }

    pub fn into_body(self) -> Vec<Statement> {
        let mut body = Vec::new();
        for (number, block) in self.blocks.into_iter().enumerate() {
            body.extend((number > 0).then(|| Statement::Label(format!("$block{number}"))));
            body.extend(block.statements);
            for edge in block.edges {
                let is_fall_through = edge.guard.is_none() && edge.to == Some(number + 1);
                let guard = guard_prefix(edge.guard.as_deref());
                let uniform = if edge.is_uniform { ".uni" } else { "" };
                match edge.to {
                    _ if is_fall_through => {}
                    Some(to) => body.extend(ptx!("{guard}bra{uniform} $block{to};")),
                    None => body.extend(ptx!("{guard}ret;")),
                }
            }
        }
        body
    }
}

/// For each node of a graph, whether it is among `starts` or can be reached from one.
pub(crate) fn reached(starts: Vec<usize>, neighbours: &[Vec<usize>]) -> Vec<bool> {
    reached_within(starts, neighbours, |_| true)
}

/// The same as [`reached`], for the part of a graph whose nodes are open.
pub(crate) fn reached_within(
    mut pending: Vec<usize>,
    neighbours: &[Vec<usize>],
    is_open: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut is_reached = vec![false; neighbours.len()];
    while let Some(node) = pending.pop() {
        if is_open(node) && !std::mem::replace(&mut is_reached[node], true) {
            pending.extend(&neighbours[node]);
        }
    }
    is_reached
}
