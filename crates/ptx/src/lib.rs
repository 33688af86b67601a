//! The pass over PTX that makes probes cheap. It takes text and gives text, and needs neither NVRTC
//! nor a GPU. `docs/internals.md` follows one probe through it.
//!
//! With `-DBRANCHSTAT_MARKERS` a probe compiles to a marker, which is a comment in the PTX. [`lower`]
//! turns the markers into counters in registers. Where it cannot, it writes the portable probe,
//! which is slower and as exact, and gives the reason as a [`Declined`]. [`resident`] does the same
//! for kernels that a user's own program launches.

pub mod abi;
mod batch;
mod count;
mod counting;
mod declined;
mod determinism;
mod ir;
mod memory;
mod pass;
pub mod resident;
#[cfg(test)]
mod tests;
mod witness;

use branchstat_source::signature::Layout;
pub use counting::{Counting, Needs, Term};
pub use declined::{Declined, Declines};
pub use ir::globals::{Globals, ProbeSymbol};
pub use memory::heap::uses_heap;
pub use pass::lower;

/// What [`lower`] is to make of a module.
pub struct PassOptions<'a> {
    /// The kernels that may be launched. The body of any other kernel becomes a trap.
    pub kernels: &'a [KernelSpec<'a>],
    /// The compute capability, as in 90 for 9.0.
    pub architecture: u32,
    /// The symbol and the type of each variable that the host can set.
    pub variables: &'a [(&'a str, &'a Layout)],
    /// The PTX of `branchstat/heap.cuh`, to be called in place of CUDA's `malloc` and `free`.
    pub allocator: Option<&'a str>,
    /// Whether multiplications and additions may be fused.
    pub may_fuse: bool,
}

/// A kernel that may be launched.
pub struct KernelSpec<'a> {
    /// The kernel's name in the PTX.
    pub symbol: &'a str,
    /// The types of its parameters, from which [`Needs::access`] learns which are pointers.
    pub parameters: &'a [Layout],
    /// A limit on the registers of each thread.
    pub max_registers: Option<u32>,
}

/// The result of [`lower`].
pub struct Lowered {
    /// The module with no marker left, for `ptxas` or the driver.
    pub ptx: String,
    /// How each of [`PassOptions::kernels`] counts.
    pub kernels: Vec<Counting>,
}
