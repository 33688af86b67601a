//! Keeps freed device memory for the next buffer, which usually has one of the same sizes.

use branchstat_base::Result;
use foldhash::HashMap;

use crate::backend::{Backend, Region};
use crate::protocol::Placement;

/// Past this many idle regions or bytes, sizes are evidently not repeating.
const MAX_IDLE_REGIONS: usize = 4096;
const MAX_IDLE_BYTES: usize = 2 << 30;

/// The memory of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    pub region: Region,
    /// How a new worker would place a shared buffer. A run's own buffer has no placement.
    pub placement: Option<Placement>,
}

#[derive(Default)]
pub(crate) struct MemoryPool {
    /// The idle memory by its size, and by whether it is for shared buffers.
    idle: HashMap<(usize, bool), Vec<Allocation>>,
    idle_regions: usize,
    idle_bytes: usize,
}

impl MemoryPool {
    /// Memory for a shared buffer if a placement is wanted, and otherwise for a run's own.
    pub fn take<B: Backend>(
        &mut self,
        backend: &mut B,
        bytes: usize,
        wanted: Option<Placement>,
    ) -> Result<Allocation> {
        // Idle memory may be in the way of an address that is asked for.
        if matches!(wanted, Some(Placement::At(_))) {
            self.empty(backend);
        }
        let alike = self.idle.get_mut(&(bytes, wanted.is_some()));
        if let Some(allocation) = alike.and_then(Vec::pop) {
            self.idle_regions -= 1;
            self.idle_bytes -= bytes;
            return Ok(allocation);
        }
        if self.idle_regions > MAX_IDLE_REGIONS || self.idle_bytes > MAX_IDLE_BYTES {
            self.empty(backend);
        }
        let allocate = |backend: &mut B| match wanted {
            None => Ok((backend.allocate(bytes)?, None)),
            Some(wanted) => {
                (backend.allocate_shared(bytes, wanted)).map(|(at, how)| (at, Some(how)))
            }
        };
        let (region, placement) = allocate(backend).or_else(|_| {
            self.empty(backend);
            allocate(backend)
        })?;
        Ok(Allocation { region, placement })
    }

    pub fn put(&mut self, allocation: Allocation) {
        let kind = (allocation.region.bytes, allocation.placement.is_some());
        self.idle.entry(kind).or_default().push(allocation);
        self.idle_regions += 1;
        self.idle_bytes += allocation.region.bytes;
    }

    pub fn empty(&mut self, backend: &mut impl Backend) {
        for allocation in std::mem::take(self).idle.into_values().flatten() {
            backend.free(allocation.region);
        }
    }
}
