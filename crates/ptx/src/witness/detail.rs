//! Adds or drops what probes note besides their counts: witnesses, and divergent warps.
//!
//! The compiler is given the same code whatever is to be noted, so that a replay computes what its
//! run did. Only the module's places differ, and they tell this step what is wanted.

use super::capture::{Appenders, REGISTERS, is_value_register};
use crate::ir::probes::Places;
use crate::ir::syntax::{Function, Statement, ptx};

const WARP_REGISTERS: &str =
    ".reg .pred %warp_if; .reg .b32 %warp_visitors, %warp_hitters, %warp_lower, %warp_diverges;";

/// Afterwards only the values of named conditions are still markers, which may be retraced.
pub(crate) fn apply(
    function: &mut Function,
    places: &Places,
    appenders: &mut Appenders,
) -> Option<()> {
    if !function.counts() && !function.keeps() {
        return Some(());
    }
    let (old, mut counts_warps) = (std::mem::take(&mut function.body), false);
    let body = &mut function.body;
    for (position, statement) in old.iter().enumerate() {
        match *statement {
            Statement::Marker { key, ref hit } => {
                body.push(statement.clone());
                let probe = places.number(key)?;
                if let Some(key) = places.warps_key(probe) {
                    body.extend(count_warp(key, hit, position));
                    counts_warps = true;
                }
                let bare = places.bare_keeper_key(probe);
                if let Some(key) =
                    bare.filter(|_| !lists_values(probe, &old[position + 1..], places))
                {
                    body.extend(appenders.keep(key, 0, hit, places)?);
                }
            }
            Statement::Keep { key, wide, ref hit } => match places.number(key) {
                None => drop_values(body),
                Some(keeper) if places.is_named(keeper) => body.push(statement.clone()),
                Some(_) => body.extend(appenders.keep(key, wide, hit, places)?),
            },
            _ => body.push(statement.clone()),
        }
    }
    if counts_warps {
        body.splice(..0, ptx!("{WARP_REGISTERS}"));
    }
    body.splice(..0, ptx!("{REGISTERS}"));
    Some(())
}

/// Whether a probe's own values follow its marker. Probes of one name on one line share a place.
fn lists_values(probe: usize, after_marker: &[Statement], places: &Places) -> bool {
    let mut own = after_marker.iter().take_while(|next| !next.counts());
    let key = own.find_map(Statement::keeper_key);
    key.and_then(|key| places.probe_of(places.number(key)?)) == Some(probe)
}

/// The equal of `count_warp` in `branchstat.cuh`.
fn count_warp(key: u64, hit: &str, position: usize) -> Vec<Statement> {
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
    code.push(Statement::Marker { key, hit });
    code.push(Statement::Label(format!("$counted{position}")));
    code
}

/// Takes out the moves that led up to a marker of values. One in an earlier block stays, because
/// the compiler may have shared it with another probe.
fn drop_values(body: &mut Vec<Statement>) {
    let ends_block = |statement: &Statement| match statement.instruction() {
        Some(instruction) => instruction.is_transfer(),
        None => !matches!(statement, Statement::Open | Statement::Close),
    };
    let start = body.iter().rposition(ends_block).map_or(0, |end| end + 1);
    let moves_value = |statement: &mut Statement| {
        let instruction = statement.instruction();
        instruction.is_some_and(|i| i.is("mov") && i.targets().any(is_value_register))
    };
    body.extract_if(start.., moves_value).for_each(drop);
}
