//! Adds or drops what probes note besides their counts: witnesses, and divergent warps.
//!
//! The compiler is given the same code whatever is to be noted, so that a replay computes what its
//! run did. Only the probes' variables differ, and they tell this step what is wanted.

use super::capture::{Appenders, declare_registers, is_value_register};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Statement, ptx};

const WARP_REGISTERS: &str =
    ".reg .pred %warp_if; .reg .b32 %warp_visitors, %warp_hitters, %warp_lower, %warp_diverges;";

/// Adds divergence counts and captures to a function. Only the captures of a `COUNT_IF` stay
/// markers, since they may be retraced.
pub(crate) fn apply(function: &mut Function, probes: &ProbeTable, appenders: &mut Appenders) {
    if !function.counts() && !function.body.iter().any(is_capture) {
        return;
    }
    let (old, mut counts_warps) = (std::mem::take(&mut function.body), false);
    let body = &mut function.body;
    for (position, statement) in old.iter().enumerate() {
        match *statement {
            Statement::Marker { probe, ref hit } => {
                body.push(statement.clone());
                if let Some(&warps) = probes.warp_counters.get(&probe) {
                    body.extend(count_warp(warps, hit, position));
                    counts_warps = true;
                }
                if let Some(&slot) = probes.bare_slots.get(&probe)
                    && !lists_values(probe, &old[position + 1..], probes)
                {
                    body.extend(appenders.capture(slot, 0, hit));
                }
            }
            Statement::Capture {
                slot,
                wide,
                ref hit,
            } if !probes.is_named(slot) => {
                body.extend(appenders.capture(slot, wide, hit));
            }
            Statement::UnwantedCapture => drop_values(body),
            _ => body.push(statement.clone()),
        }
    }
    if counts_warps {
        body.splice(..0, ptx!("{WARP_REGISTERS}"));
    }
    body.splice(..0, declare_registers());
}

fn is_capture(statement: &Statement) -> bool {
    statement.captured_slot().is_some() || *statement == Statement::UnwantedCapture
}

/// Whether a probe's own values follow its marker. Probes of one name on one line share an id.
fn lists_values(probe: usize, after_marker: &[Statement], probes: &ProbeTable) -> bool {
    let mut own = after_marker.iter().take_while(|next| !next.counts());
    let capture = own.find(|next| is_capture(next));
    capture.and_then(|own| probes.probe_of(own.captured_slot()?)) == Some(probe)
}

/// Counts a visit for the warp, and a hit if it diverges, as `count_warp` in `branchstat.cuh` does.
fn count_warp(probe: usize, hit: &str, position: usize) -> Vec<Statement> {
    let mut code = ptx!(
        "activemask.b32 %warp_visitors; setp.ne.u32 %warp_if, {hit}, 0;
         vote.sync.ballot.b32 %warp_hitters, %warp_if, %warp_visitors;
         setp.ne.u32 %warp_if, %warp_hitters, 0;
         setp.ne.and.u32 %warp_if, %warp_hitters, %warp_visitors, %warp_if;
         selp.u32 %warp_diverges, 1, 0, %warp_if;
         mov.u32 %warp_lower, %lanemask_lt; and.b32 %warp_lower, %warp_lower, %warp_visitors;
         setp.ne.u32 %warp_if, %warp_lower, 0; @%warp_if bra $counted{position};"
    );
    let hit = "%warp_diverges".to_owned();
    code.push(Statement::Marker { probe, hit });
    code.push(Statement::Label(format!("$counted{position}")));
    code
}

/// Takes out the moves that led up to a capture's marker. A move in an earlier block stays, because
/// the compiler may have shared it with another probe.
fn drop_values(body: &mut Vec<Statement>) {
    let ends_block = |statement: &Statement| match statement.instruction() {
        Some(instruction) => instruction.is_transfer(),
        None => statement.nesting() == 0 && !statement.is_location(),
    };
    let start = body.iter().rposition(ends_block).map_or(0, |end| end + 1);
    let moves_value = |statement: &mut Statement| {
        let instruction = statement.instruction();
        instruction.is_some_and(|i| i.is("mov") && i.targets().any(is_value_register))
    };
    body.extract_if(start.., moves_value).for_each(drop);
}
