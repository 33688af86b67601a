//! What a kernel does with memory: its writes, its heap and its stack.

mod access;
pub(crate) mod heap;

use branchstat_source::signature::Layout;

use crate::Needs;
use crate::ir::syntax::PtxModule;

/// The needs of the kernel that is function `number` of the module.
pub(crate) fn needs(
    module: &PtxModule,
    number: usize,
    parameters: &[Layout],
    variables: &[(&str, &Layout)],
) -> Needs {
    let reached = module.reachable(number);
    let mut instructions = reached.iter().flat_map(|own| own.instructions());
    let is_recursive = !module.callees_first().contains(&number);
    Needs {
        access: access::of(&reached, parameters, variables),
        uses_heap: reached.iter().any(|own| heap::is_allocator(own)),
        may_recurse: is_recursive || instructions.any(|own| own.is("alloca")),
    }
}
