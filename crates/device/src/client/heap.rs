//! The buffer from which a module's kernels take memory with `malloc` and `new`.
//!
//! CUDA's own heap cannot be put back after a run, nor resized once it has been used. So both back
//! ends use the allocator in `branchstat/heap.cuh`, and the heap is a shared buffer like any other.

use branchstat_base::Result;

use super::Client;
use super::kernel::Kernel;
use crate::protocol::Id;

pub(crate) const HEAP_SOURCE: &str = include_str!("../../include/branchstat/heap.cuh");

/// The bytes of the buffer for a heap of this size. Mirrors `Heap` in `branchstat/heap.cuh`.
fn buffer_bytes(heap_bytes: usize) -> usize {
    16 + heap_bytes.div_ceil(2048) * (2048 + 16)
}

impl Client {
    /// The module's heap, if this kernel needs it. It is made, empty, on first use.
    pub(crate) fn heap_for(&mut self, module: Id, kernel: &Kernel) -> Result<Option<Id>> {
        let Some(bytes) = kernel.prototype.heap_bytes else {
            return Ok(None);
        };
        if !self.heaps.contains_key(&module) {
            let heap = self.new_id();
            let made = self.channel.allocate_shared(heap, buffer_bytes(bytes));
            made.map_err(|error| error.within("cannot make the heap; lower `heap_bytes`"))?;
            self.isolation.pin_for_good(heap);
            self.heaps.insert(module, heap);
        }
        Ok(Some(self.heaps[&module]))
    }
}
