//! Has a module call the allocator of `branchstat/heap.cuh` in place of CUDA's.

use crate::Declined;
use crate::abi::HEAP_VARIABLE;
use crate::ir::syntax::{Function, Instruction, PtxModule, symbols};

/// Each function of the driver that `malloc`, `new` and `free` become, with ours.
const REPLACEMENTS: [(&str, &str); 3] = [
    ("malloc", "branchstat_malloc"),
    ("__cuda_syscall_aligned_malloc", "branchstat_aligned_malloc"),
    ("free", "branchstat_free"),
];

fn replacement(name: &str) -> Option<(&'static str, &'static str)> {
    REPLACEMENTS.into_iter().find(|&(theirs, _)| theirs == name)
}

/// Whether a module calls CUDA's `malloc` or `free`, as `new` and `delete` do.
pub fn uses_heap(ptx: &str) -> bool {
    let mut declarations = ptx.lines().filter(|line| line.starts_with(".extern .func"));
    declarations.any(|line| symbols(line).any(|name| replacement(name).is_some()))
}

/// `allocator` is the PTX of `branchstat/heap.cuh`.
pub(crate) fn replace_allocator(module: &mut PtxModule, allocator: &str) -> Result<(), Declined> {
    for statement in module.functions.iter_mut().flat_map(|own| &mut own.body) {
        let callee = statement.instruction().and_then(Instruction::callee);
        if let Some((theirs, ours)) = callee.and_then(replacement) {
            statement.rename(theirs, ours);
        }
    }
    module.declare(&format!(".visible .const .align 8 .b8 {HEAP_VARIABLE}[16]"));
    let allocator = PtxModule::parse(allocator, &|_| None).ok_or(Declined::UnreadablePtx)?;
    for function in allocator.functions.into_iter().filter(|own| !own.is_kernel) {
        module.add(function);
    }
    Ok(())
}

pub(crate) fn is_allocator(function: &Function) -> bool {
    REPLACEMENTS.iter().any(|(_, ours)| *ours == function.name)
}
