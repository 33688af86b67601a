//! Keeps freed device memory for the next buffer, which usually has one of the same sizes.

use branchstat_base::Result;
use foldhash::HashMap;

use crate::backend::{Backend, Region};
use crate::protocol::Placement;

/// Past this many idle regions or bytes, sizes are evidently not repeating.
const MAX_IDLE_REGIONS: usize = 4096;
const MAX_IDLE_BYTES: usize = 2 << 30;

/// Both tables are by size.
#[derive(Default)]
pub(crate) struct Pool {
    idle: HashMap<usize, Vec<Region>>,
    idle_shared: HashMap<usize, Vec<(Region, Placement)>>,
    idle_regions: usize,
    idle_bytes: usize,
}

impl Pool {
    /// Memory for a run's own buffer.
    pub fn take(&mut self, backend: &mut impl Backend, bytes: usize) -> Result<Region> {
        match self.idle.get_mut(&bytes).and_then(Vec::pop) {
            Some(region) => Ok(self.reuse(region)),
            None => self.make_room(backend, |backend| backend.allocate(bytes)),
        }
    }

    /// Memory for a shared buffer, and its placement for a new worker.
    pub fn take_shared(
        &mut self,
        backend: &mut impl Backend,
        bytes: usize,
        wanted: Placement,
    ) -> Result<(Region, Placement)> {
        // Idle memory may be in the way of an address that is asked for.
        if matches!(wanted, Placement::At(_)) {
            self.empty(backend);
        }
        match self.idle_shared.get_mut(&bytes).and_then(Vec::pop) {
            Some((region, placement)) => Ok((self.reuse(region), placement)),
            None => self.make_room(backend, |backend| backend.allocate_shared(bytes, wanted)),
        }
    }

    pub fn put(&mut self, region: Region) {
        self.count(region);
        self.idle.entry(region.bytes).or_default().push(region);
    }

    pub fn put_shared(&mut self, region: Region, placement: Placement) {
        self.count(region);
        self.idle_shared
            .entry(region.bytes)
            .or_default()
            .push((region, placement));
    }

    pub fn empty(&mut self, backend: &mut impl Backend) {
        let Self {
            idle, idle_shared, ..
        } = std::mem::take(self);
        let shared = idle_shared
            .into_values()
            .flatten()
            .map(|(region, _)| region);
        for region in idle.into_values().flatten().chain(shared) {
            backend.free(region);
        }
    }

    fn count(&mut self, region: Region) {
        self.idle_regions += 1;
        self.idle_bytes += region.bytes;
    }

    fn reuse(&mut self, region: Region) -> Region {
        self.idle_regions -= 1;
        self.idle_bytes -= region.bytes;
        region
    }

    /// Allocates, and gives up the idle memory if that is what it takes.
    fn make_room<B: Backend, T>(
        &mut self,
        backend: &mut B,
        allocate: impl Fn(&mut B) -> Result<T>,
    ) -> Result<T> {
        if self.idle_regions > MAX_IDLE_REGIONS || self.idle_bytes > MAX_IDLE_BYTES {
            self.empty(backend);
        }
        allocate(backend).or_else(|_| {
            self.empty(backend);
            allocate(backend)
        })
    }
}
