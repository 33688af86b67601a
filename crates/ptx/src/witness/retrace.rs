//! Captures values at no cost to the threads that have none to capture.
//!
//! A thread runs as if its probes listed nothing, but holds on to what it loads. At its end its
//! counters tell whether it hit. If it did, and values are still wanted there, it retraces its steps
//! through a copy of the kernel that captures them. That copy only computes, from the saved loads, so
//! it finds the same hits whatever has happened to memory since.

use std::collections::{BTreeSet, HashMap};

use super::gate::Gate;
use super::purity::{PureFunctions, Purity};
use super::slice::{Operation, Slice};
use crate::Declined;
use crate::count::plan::CounterPlan;
use crate::ir::flow::{Block, Edge, Flow, reached};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{PtxModule, Statement, ptx};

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
    /// The declarations of the registers that hold what was loaded.
    pub declarations: Vec<Statement>,
}

/// What retracing needs to know of a whole module.
pub(crate) struct Retracer<'a> {
    /// The module with all its markers.
    marked: &'a PtxModule,
    probes: &'a ProbeTable<'a>,
    pure: PureFunctions,
    /// For each probe, how many more markers count its hits than capture its values. Probes of one
    /// name on one line share an id. If only some list values, the hits of the others would use up
    /// the gate's reservations and capture nothing.
    uncaptured: HashMap<Option<usize>, isize>,
}

impl<'a> Retracer<'a> {
    /// Adds to `counted` the lean functions that retraced kernels call.
    pub fn prepare(marked: &'a PtxModule, counted: &mut PtxModule, probes: &'a ProbeTable) -> Self {
        let mut uncaptured = HashMap::new();
        for statement in marked.functions.iter().flat_map(|own| &own.body) {
            let (probe, change) = match *statement {
                Statement::Marker { probe, .. } => (Some(probe), 1),
                Statement::Capture { slot, .. } => (probes.probe_of(slot), -1),
                _ => continue,
            };
            *uncaptured.entry(probe).or_default() += change;
        }
        let pure = PureFunctions::add_lean_copies(counted);
        Self {
            marked,
            probes,
            pure,
            uncaptured,
        }
    }

    /// Why some captures in the functions that a kernel calls cannot be retraced, if that is so.
    pub fn callees_declined(&self, kernel: usize) -> Option<Declined> {
        let mut callees = self.marked.reachable(kernel).into_iter().skip(1);
        let is_left = callees.any(|own| own.captures() && !self.pure.has(&own.name));
        is_left.then_some(Declined::CaptureInCall)
    }

    /// Moves a kernel's captures into a copy, if it has any. If it declines, it has changed nothing.
    pub fn retrace(&self, plan: &mut CounterPlan) -> Result<Option<Retrace>, Declined> {
        let (pure, unusual) = (&self.pure, Declined::UnusualInstruction);
        let statements = plan.flow.statements();
        let slots: BTreeSet<_> = statements.flat_map(|(_, s)| pure.captures_of(s)).collect();
        let is_shared = |&slot| self.uncaptured.get(&self.probes.probe_of(slot)) != Some(&0);
        if slots.is_empty() {
            return Ok(None);
        } else if slots.iter().any(is_shared) {
            return Err(Declined::SharedLine);
        }
        let gate = Gate::of(&slots, plan, self.probes).ok_or(Declined::UnreadablePtx)?;
        let slice = Slice::of(&plan.flow, pure).ok_or(unusual)?;
        let exit_group = only_exit_group(plan, &slice).ok_or(Declined::ReturnBeforeBarrier)?;
        check_saves(&plan.flow, &slice)?;

        let mut copy = outline(&plan.flow, &slice);
        let (mut declarations, mut saves) = (Vec::new(), Vec::new());
        for operation in &slice.operations {
            let copied = &mut copy.blocks[operation.block].statements;
            let is_pure = operation.purity == Purity::Pure;
            if is_pure {
                let code = operation.statements.iter();
                copied.extend(code.filter(|own| !own.is_location()).cloned());
            }
            for &(register, kind) in &operation.writes {
                if !is_pure {
                    let (saved, kind) = (format!("%saved_{}", saves.len()), kind.ok_or(unusual)?);
                    declarations.extend(ptx!(".reg {kind} {saved};"));
                    let save = ptx!("mov{kind} {saved}, {register};");
                    saves.push((operation.block, operation.end, save));
                    copied.extend(disguised(register, &saved, kind)?);
                } else if operation.reads_position() {
                    copied.extend(disguised(register, register, kind.ok_or(unusual)?)?);
                }
            }
        }
        for (block, at, save) in saves.into_iter().rev() {
            plan.flow.blocks[block].statements.splice(at..at, save);
        }
        for block in &mut plan.flow.blocks {
            pure.remove_captures(&mut block.statements);
        }
        Ok(Some(Retrace {
            exit_group,
            gate,
            copy,
            declarations,
        }))
    }
}

/// A move that `ptxas` cannot see through. Otherwise it would notice that the copy computes
/// what the kernel has, and hold all of that in registers.
fn disguised(to: &str, from: &str, kind: &str) -> Result<Vec<Statement>, Declined> {
    match kind.trim_start_matches(['.', 'b', 'f', 's', 'u']) {
        "pred" => Ok(ptx!("and.pred {to}, {from}, %always;")),
        bits @ ("16" | "32" | "64") => Ok(ptx!("selp.b{bits} {to}, {from}, 0, %always;")),
        _ => Err(Declined::UnusualInstruction),
    }
}

/// The one group of exits that follows the captures. Exits that may not share a flush may not
/// share the copy either.
fn only_exit_group(plan: &CounterPlan, slice: &Slice) -> Option<usize> {
    let capturing = slice.capturing().map(|own| own.block);
    let follows = reached(capturing.collect(), &plan.flow.successors());
    let groups = plan.exit_groups.iter().enumerate();
    let mut groups = groups.filter(|(_, exits)| exits.iter().any(|&(block, _)| follows[block]));
    let (only, _) = groups.next()?;
    groups.next().is_none().then_some(only)
}

/// Checks that registers can hold every result that the copy cannot compute again.
fn check_saves(flow: &Flow, slice: &Slice) -> Result<(), Declined> {
    let is_saved = |operation: &&Operation| operation.purity != Purity::Pure;
    let saved = || slice.operations.iter().filter(is_saved);
    let loops = flow.loops(saved().chain(slice.capturing()).map(|s| s.block).collect());
    let repeats = |own: &Operation| loops.iter().any(|it| it.blocks.contains(&own.block));

    let weight = |probe| if repeats(probe) { PROBES_IN_A_LOOP } else { 1 };
    let allowed = FREE_REGISTERS + slice.capturing().map(weight).sum::<usize>();
    let size = |kind: &str| if kind.ends_with("64") { 2 } else { 1 };
    let kinds = saved().flat_map(|operation| &operation.writes);
    let needed: usize = kinds.filter_map(|(_, kind)| kind.map(size)).sum();
    if saved().any(|own| own.purity == Purity::Unknown || own.captures) {
        Err(Declined::UnusualInstruction)
    } else if saved().any(repeats) {
        Err(Declined::LoadInLoop)
    } else if needed > allowed.min(MAX_REGISTERS) {
        Err(Declined::TooManyLoads)
    } else {
        Ok(())
    }
}

/// The kernel's blocks with nothing in them, ending wherever nothing more can be captured.
fn outline(flow: &Flow, slice: &Slice) -> Flow {
    let block = |block: &Block| {
        let mut edges = block.edges.clone();
        for edge in &mut edges {
            edge.to = edge.to.filter(|&to| slice.leads_to_capture[to]);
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
    let blocks = flow.blocks.iter().map(block).collect();
    Flow { blocks }
}
