//! A copy of a kernel that does many runs in one grid.
//!
//! The grid's z axis numbers the runs. The copy's one parameter is a table with a row of arguments
//! for each run, and to the kernel's own code the grid is one block deep.

use std::sync::LazyLock;

use regex::Regex;

use crate::determinism::approximations::UNKNOWN_ZERO;
use crate::ir::syntax::{Function, Statement, ptx, symbols};

/// A kernel's parameters may take 4 KiB.
pub const TABLE_WORDS: usize = 512;

/// Special registers that would tell a run from the same run launched alone.
pub(crate) fn sees_grid_depth(function: &Function) -> bool {
    let names = [
        "%ctaid.z",
        "%nctaid.z",
        "%gridid",
        "%envreg",
        "%cluster",
        "%nclusterid",
        "%is_explicit_cluster",
    ];
    function
        .instructions()
        .any(|i| names.iter().any(|name| i.operands.contains(name)))
}

fn has_clusters(directives: &str) -> bool {
    let names = [".explicitcluster", ".reqnctapercluster", ".maxclusterrank"];
    directives
        .split_whitespace()
        .any(|word| names.contains(&word))
}

/// `None` if the kernel uses its parameters or the grid in a way that cannot be redirected.
pub(crate) fn batched(kernel: &Function) -> Option<Function> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"\.param (?:\.align (\d+) )?\.[a-z](\d+) (?:\.[a-z]+ |\d+ )*([\w$]+)(?:\[(\d+)\])?";
        Regex::new(pattern).expect("a valid pattern")
    });
    let (parameters, directives) = kernel.header.split_once(')')?;
    let (mut offsets, mut row_bytes) = (Vec::new(), 0);
    for parameter in PARAMETER.captures_iter(parameters) {
        let number = |group| {
            parameter
                .get(group)
                .and_then(|digits| digits.as_str().parse::<u32>().ok())
                .map(|number| number as usize)
        };
        if number(1).is_some_and(|alignment| alignment > 8) {
            return None;
        }
        offsets.push((parameter.get(3)?.as_str(), row_bytes));
        row_bytes += (number(2)? / 8 * number(4).unwrap_or(1)).next_multiple_of(8);
    }
    if offsets.len() != parameters.matches(".param ").count() || has_clusters(directives) {
        return None;
    }

    let mut body = ptx!(
        ".reg .b32 %run; .reg .b64 %row; mov.u32 %run, %ctaid.z; mov.u64 %row, branchstat_table;
         mad.wide.u32 %row, %run, {row_bytes}, %row;"
    );
    let prologue = body.len();
    for statement in &kernel.body {
        let Some(instruction) = statement.instruction() else {
            body.push(statement.clone());
            continue;
        };
        let (opcode, target, source) = (
            instruction.opcode,
            instruction.operand(0)?,
            instruction.operand(1),
        );
        let parameter = offsets
            .iter()
            .find(|(name, _)| symbols(instruction.operands).any(|s| s == *name));
        body.extend(match (parameter, source) {
            _ if instruction.guard.is_some() && parameter.is_some() => return None,
            (Some((name, offset)), _) if opcode.starts_with("ld.param") => {
                let (targets, address) = instruction.operands.split_once('[')?;
                let within = address.strip_prefix(name)?.trim_matches(['+', ']']);
                let within = if within.is_empty() {
                    0
                } else {
                    within.parse::<u32>().ok()? as usize
                };
                ptx!("{opcode} {targets}[%row+{}];", offset + within)
            }
            (Some((_, offset)), _) if instruction.is("mov") => {
                ptx!("add.u64 {target}, %row, {offset};")
            }
            (Some(_), _) => return None,
            // With literals here, `ptxas` would work out in this copy what the card does in the other.
            (None, Some("%ctaid.z")) if opcode == "mov.u32" => {
                ptx!("ld.const.u32 {target}, [{UNKNOWN_ZERO}];")
            }
            (None, Some("%nctaid.z")) if opcode == "mov.u32" => {
                ptx!("ld.const.u32 {target}, [{UNKNOWN_ZERO}]; add.u32 {target}, {target}, 1;")
            }
            _ => vec![statement.clone()],
        });
    }
    let name = format!("{}_branchstat_batch", kernel.name);
    let header = format!(
        ".visible .entry {name}(.param .align 8 .b8 branchstat_table[{}]){directives}",
        8 * TABLE_WORDS
    );
    let own_code: Vec<Statement> = body.split_off(prologue);
    let mut copy = Function {
        name,
        is_kernel: true,
        header,
        body: own_code,
    };
    if sees_grid_depth(&copy) {
        return None;
    }
    copy.body.splice(..0, body);
    Some(copy)
}
