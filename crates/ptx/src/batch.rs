//! A copy of a kernel that does many runs in one grid.
//!
//! The grid's z axis numbers the runs. The copy's one parameter is a table with a row of arguments
//! for each run, and to the kernel's own code the grid is one block deep.

use crate::abi::TABLE_WORDS;
use crate::determinism::approximations::UNKNOWN_ZERO;
use crate::ir::syntax::{Function, Instruction, Parameter, Statement, ptx};
use crate::{Counting, Declined, Globals};

const CLUSTER_DIRECTIVES: [&str; 3] = [".explicitcluster", ".reqnctapercluster", ".maxclusterrank"];

/// Whether a function reads a special register that would tell a batched run from one launched alone.
fn sees_grid_depth(function: &Function) -> bool {
    let names = "%ctaid.z %nctaid.z %gridid %envreg %cluster %nclusterid %is_explicit_cluster";
    let reads = |own: Instruction| names.split(' ').any(|name| own.operands.contains(name));
    function.instructions().any(reads)
}

/// The batched copy of a kernel. `reached` is the kernel, and then all that it may call.
pub(crate) fn batched(
    reached: &[&Function],
    counting: &Counting,
    globals: &Globals,
) -> Result<Function, Declined> {
    // Overlapping runs would share these parts of the module's memory.
    if !globals.mutable.is_empty() {
        return Err(Declined::Variables);
    } else if !counting.declines.portable.is_empty() {
        return Err(Declined::PortableProbe);
    } else if counting.reads_capture_counts {
        return Err(Declined::CaptureInCall);
    }
    let (kernel, callees) = (reached[0], &reached[1..]);
    let unusual = Declined::UnusualParameter;
    let (parameters, directives) = kernel.header.split_once(')').ok_or(unusual)?;
    let (mut offsets, mut row_bytes) = (Vec::new(), 0);
    for parameter in Parameter::all_in(parameters).ok_or(unusual)? {
        if parameter.alignment.is_some_and(|alignment| alignment > 8) {
            return Err(unusual);
        }
        offsets.push((parameter.name, row_bytes));
        row_bytes += parameter.bytes.next_multiple_of(8);
    }

    let (mut copy, mut is_redirected) = (kernel.clone(), true);
    copy.replace(|statement| {
        let instruction = statement.instruction()?;
        let Some(&(name, offset)) = offsets.iter().find(|own| instruction.mentions(own.0)) else {
            return one_block_deep(instruction);
        };
        let redirected = from_table(instruction, name, offset);
        is_redirected &= redirected.is_some();
        redirected
    });
    if !is_redirected {
        return Err(unusual);
    }
    copy.name += "_branchstat_batch";
    let table = format!(".param .align 8 .b8 branchstat_table[{}]", 8 * TABLE_WORDS);
    copy.header = format!(".visible .entry {}({table}){directives}", copy.name);
    let has_clusters = (directives.split_whitespace()).any(|own| CLUSTER_DIRECTIVES.contains(&own));
    if has_clusters || sees_grid_depth(&copy) || callees.iter().any(|own| sees_grid_depth(own)) {
        return Err(Declined::GridUse);
    }
    let find_row = ptx!(
        ".reg .b32 %run; .reg .b64 %row; mov.u32 %run, %ctaid.z; mov.u64 %row, branchstat_table;
         mad.wide.u32 %row, %run, {row_bytes}, %row;"
    );
    copy.body.splice(..0, find_row);
    Ok(copy)
}

/// Redirects a use of the parameter `name` to `offset` in the run's row of the table, if it can.
fn from_table(instruction: Instruction, name: &str, offset: usize) -> Option<Vec<Statement>> {
    let (opcode, target) = (instruction.opcode, instruction.operand(0)?);
    if instruction.guard.is_some() {
        return None;
    }
    if !opcode.starts_with("ld.param") {
        return (instruction.is("mov")).then(|| ptx!("add.u64 {target}, %row, {offset};"));
    }
    let (targets, address, _) = instruction.around_address()?;
    let within = match address.strip_prefix(name)?.trim_matches('+') {
        "" => 0,
        digits => digits.parse::<u32>().ok()? as usize,
    };
    Some(ptx!("{opcode} {targets}[%row+{}];", offset + within))
}

/// Replaces a read of the grid's z axis. With literals in its place, `ptxas` would fold in this
/// copy what the card computes in the other, and might round it otherwise.
fn one_block_deep(instruction: Instruction) -> Option<Vec<Statement>> {
    let target = instruction.operand(0)?;
    let zero = || format!("ld.const.u32 {target}, [{UNKNOWN_ZERO}];");
    match (instruction.opcode, instruction.operand(1)?) {
        ("mov.u32", "%ctaid.z") => Some(ptx!("{}", zero())),
        ("mov.u32", "%nctaid.z") => Some(ptx!("{} add.u32 {target}, {target}, 1;", zero())),
        _ => None,
    }
}
