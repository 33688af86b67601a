//! Keeps values at no cost to the threads that have none to keep.
//!
//! A thread runs as if its probes listed nothing, but holds on to what it loads. At its end its
//! counters tell whether it hit. If it did, and values are still wanted there, it retraces its steps
//! through a copy of the kernel that keeps them. That copy only computes, from the saved loads, so
//! it finds the same hits whatever has happened to memory since.

use std::collections::BTreeSet;

use super::gate::{Gate, Listing};
use super::purity::{PureFunctions, Purity};
use super::slice::{Slice, Step};
use crate::count::instrument::{Waits, exit_groups};
use crate::count::tally::Tally;
use crate::ir::flow::{Block, Edge, Flow};
use crate::ir::probes::Places;
use crate::ir::syntax::{Statement, ptx};

/// Saved loads take registers. A kernel may spend these few, and one more for each probe that it
/// passes, up to the most. A probe in a loop stands for several.
const FREE_REGISTERS: usize = 4;
const MAX_REGISTERS: usize = 24;
const PROBES_IN_A_LOOP: usize = 8;

pub(crate) struct Retrace {
    /// The exits at which a thread may have hit.
    pub exit_group: usize,
    pub gate: Gate,
    pub copy: Flow,
    /// Of the registers that hold what was loaded.
    pub declarations: Vec<Statement>,
}

impl Retrace {
    /// Takes the keeping out of a kernel. `None`, with nothing changed, if it cannot be retraced.
    pub fn plan(
        tally: &mut Tally,
        pure: &PureFunctions,
        places: &Places,
        listing: &Listing,
        waits: Waits,
    ) -> Option<Self> {
        let statements = tally.flow.blocks.iter().flat_map(|block| &block.statements);
        let keys: BTreeSet<_> = statements.flat_map(|s| pure.keepers_of(s)).collect();
        let gate = Gate::of(&keys, tally, places, listing)?;

        let flow = &mut tally.flow;
        let slice = Slice::of(flow, pure)?;
        let exit_group = only_exit_group(flow, &slice, waits)?;
        is_affordable(flow, &slice).then_some(())?;

        let mut copy = outline(flow, &slice);
        let (mut declarations, mut saves) = (Vec::new(), Vec::new());
        for step in &slice.steps {
            let copied = &mut copy.blocks[step.block].statements;
            if step.nature == Purity::Pure {
                copied.extend_from_slice(step.statements);
                for &(register, kind) in step.writes.iter().filter(|_| step.reads_position()) {
                    copied.extend(disguised(register, register, kind?)?);
                }
                continue;
            }
            for &(register, kind) in &step.writes {
                let (saved, kind) = (format!("%saved_{}", saves.len()), kind?);
                declarations.extend(ptx!(".reg {kind} {saved};"));
                saves.push((step.block, step.end, ptx!("mov{kind} {saved}, {register};")));
                copied.extend(disguised(register, &saved, kind)?);
            }
        }
        for (block, at, save) in saves.into_iter().rev() {
            flow.blocks[block].statements.splice(at..at, save);
        }
        for Block { statements, .. } in &mut flow.blocks {
            *statements = statements
                .iter()
                .filter_map(|s| pure.without_keeping(s))
                .collect();
        }
        Some(Self {
            exit_group,
            gate,
            copy,
            declarations,
        })
    }
}

/// A move that the assembler cannot see through. Otherwise it would notice that the copy computes
/// what the kernel has, and hold all of that in registers.
fn disguised(to: &str, from: &str, kind: &str) -> Option<Vec<Statement>> {
    match kind.trim_start_matches(['.', 'b', 'f', 's', 'u']) {
        "pred" => Some(ptx!("and.pred {to}, {from}, %always;")),
        bits @ ("16" | "32" | "64") => Some(ptx!("selp.b{bits} {to}, {from}, 0, %always;")),
        _ => None,
    }
}

/// Exits that may not share a flush may not share the copy either.
fn only_exit_group(flow: &Flow, slice: &Slice, waits: Waits) -> Option<usize> {
    let follows = flow.reached_from(slice.keeping().map(|step| step.block), &flow.successors());
    let groups = exit_groups(flow, waits).into_iter().enumerate();
    let mut groups = groups.filter(|(_, exits)| exits.iter().any(|&(block, _)| follows[block]));
    let (only, _) = groups.next()?;
    groups.next().is_none().then_some(only)
}

/// Whether registers can hold all that the copy cannot have again. None could for a load in a loop.
fn is_affordable(flow: &Flow, slice: &Slice) -> bool {
    let is_saved = |step: &&Step| step.nature != Purity::Pure;
    let saved = || slice.steps.iter().filter(is_saved);
    let loops = flow.loops(saved().chain(slice.keeping()).map(|s| s.block).collect());
    let repeats = |step: &Step| loops.iter().any(|own| own.blocks.contains(&step.block));

    let weight = |probe| if repeats(probe) { PROBES_IN_A_LOOP } else { 1 };
    let allowed = FREE_REGISTERS + slice.keeping().map(weight).sum::<usize>();
    let size = |kind: &str| if kind.ends_with("64") { 2 } else { 1 };
    let kinds = saved().flat_map(|step| &step.writes);
    let needed: usize = kinds.filter_map(|(_, kind)| kind.map(size)).sum();
    let can_save = |step: &Step| step.nature == Purity::Volatile && !step.keeps && !repeats(step);
    saved().all(can_save) && needed <= allowed.min(MAX_REGISTERS)
}

/// The kernel's blocks with nothing in them, ending wherever nothing more can be kept.
fn outline(flow: &Flow, slice: &Slice) -> Flow {
    let block = |block: &Block| {
        let mut edges = block.edges.clone();
        for edge in &mut edges {
            edge.to = edge.to.filter(|&to| slice.leads_to_keeping[to]);
            edge.is_uniform = false;
        }
        if edges.iter().all(|edge| edge.to.is_none()) {
            edges = vec![Edge::always(None)];
        }
        Block {
            statements: ptx!(".pragma \"nounroll\";"),
            edges,
        }
    };
    Flow {
        blocks: flow.blocks.iter().map(block).collect(),
    }
}
