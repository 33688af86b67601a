//! What a kernel does with memory: its writes, its heap and its stack.

mod access;
pub(crate) mod heap;

use branchstat_source::signature::Layout;

use crate::ir::syntax::PtxModule;
use crate::{KernelSpec, Needs};

/// The needs of the kernel that is function `number` of the module.
pub(crate) fn needs(
    module: &PtxModule,
    number: usize,
    kernel: &KernelSpec,
    variables: &[(&str, &Layout)],
) -> Needs {
    let reached = module.reachable(number);
    let mut instructions = reached.iter().flat_map(|own| own.instructions());
    Needs {
        access: access::of(&reached, kernel.parameters, variables),
        uses_heap: reached.iter().any(|own| heap::is_allocator(own)),
        may_recurse: module.may_recurse(number) || instructions.any(|own| own.is("alloca")),
    }
}
