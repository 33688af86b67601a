//! Stacks for the fibers of one block.

use corosensei::stack::{Stack, StackPointer};
use memmap2::{Advice, MmapMut, MmapOptions};

use super::LIMITS;
use crate::{Error, ErrorKind, Result};

/// Twice CUDA's limit on a thread's local memory. The odd cache line keeps the tops of the stacks,
/// which are used in turn, from all falling in one cache set.
const STACK_BYTES: usize = (1 << 20) + 5 * 64;
const GUARD_BYTES: usize = 64 << 10;

/// One mapping for all of them, of which only the pages in use take memory. A guard under each
/// would pass the kernel's limit on mappings on a machine with many cores, so runaway recursion
/// ends at the one guard at the bottom.
pub(super) struct Stacks(MmapMut);

impl Stacks {
    pub fn new() -> Result<Self> {
        let bytes = GUARD_BYTES + LIMITS.block_threads as usize * STACK_BYTES;
        let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon();
        let mut memory = memory.map_err(|cause| {
            let message =
                format!("cannot reserve addresses for thread stacks: {cause}; check `ulimit -v`");
            Error::new(ErrorKind::Unavailable, message)
        })?;
        // Only advice: with huge pages, touching a stack would make all of it resident.
        _ = memory.advise(Advice::NoHugePage);
        // SAFETY: the pages are the start of a mapping that we own.
        unsafe { libc::mprotect(memory.as_mut_ptr().cast(), GUARD_BYTES, libc::PROT_NONE) };
        Ok(Self(memory))
    }

    /// # Safety
    ///
    /// The stack must not outlive `self`, nor be in use twice at once.
    pub unsafe fn get(&self, number: usize) -> FiberStack {
        assert!(number < LIMITS.block_threads as usize);
        let bottom = self.0.as_ptr() as usize;
        let pointer = |address| StackPointer::new(address).expect("a mapping is not at 0");
        FiberStack {
            base: pointer(bottom + GUARD_BYTES + (number + 1) * STACK_BYTES),
            limit: pointer(bottom),
        }
    }
}

pub(super) struct FiberStack {
    base: StackPointer,
    limit: StackPointer,
}

// SAFETY: the range is aligned, writable above its guard, and alive by the contract of `get`.
unsafe impl Stack for FiberStack {
    fn base(&self) -> StackPointer {
        self.base
    }

    fn limit(&self) -> StackPointer {
        self.limit
    }
}
