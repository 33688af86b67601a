//! Gives each launch its own witness tickets, so that runs which keep witnesses can overlap.

use super::flush::SLOT;
use super::places::Places;
use super::syntax::{Function, Statement, ptx};

/// The variable in `branchstat/witness.cuh` through which a probe finds its launch's tickets.
pub(in crate::device::gpu) const TICKETS: &str = "_ZN10branchstat7ticketsE";

pub(super) fn reads_tickets(function: &Function) -> bool {
    function
        .instructions()
        .any(|instruction| instruction.operands.contains(TICKETS))
}

/// Has a kernel find its tickets in its slot, from the word `first` on, and makes each keeper's
/// number a constant.
pub(super) fn take_from_slot(kernel: &mut Function, first: usize, places: &Places) {
    let replacement = |statement: &Statement| {
        let load = statement
            .instruction()
            .filter(|i| i.is("ld") && i.guard.is_none() && i.operands.contains("branchstat"))?;
        let (target, symbol) = (load.operand(0)?, load.operand(1)?.trim_matches(['[', ']']));
        match symbol {
            TICKETS => Some(ptx!("ld.param.u64 {target}, [{SLOT}];")),
            _ => Some(ptx!(
                "mov.u32 {target}, {};",
                first + places.keeper_number(symbol)?
            )),
        }
    };
    let body = kernel
        .body
        .iter()
        .flat_map(|old| replacement(old).unwrap_or_else(|| vec![old.clone()]));
    kernel.body = body.collect();
}
