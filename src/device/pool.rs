//! Keeps freed device memory for the next run, which usually asks for the same sizes.

use polars::prelude::PlHashMap;

use super::backend::{Backend, Region};
use crate::Result;

/// Past this many idle regions or bytes, sizes are evidently not repeating.
const MAX_IDLE_REGIONS: usize = 4096;
const MAX_IDLE_BYTES: usize = 2 << 30;

#[derive(Default)]
pub(super) struct Pool {
    idle: PlHashMap<usize, Vec<Region>>,
    idle_regions: usize,
    idle_bytes: usize,
}

impl Pool {
    pub fn take(&mut self, backend: &mut impl Backend, bytes: usize) -> Result<Region> {
        if let Some(region) = self.idle.get_mut(&bytes).and_then(Vec::pop) {
            self.idle_regions -= 1;
            self.idle_bytes -= bytes;
            return Ok(region);
        }
        if self.idle_regions > MAX_IDLE_REGIONS || self.idle_bytes > MAX_IDLE_BYTES {
            self.empty(backend);
        }
        self.make_room(backend, |backend| backend.allocate(bytes))
    }

    /// Allocates, and gives up the idle memory if that is what it takes.
    pub fn make_room<B: Backend, T>(
        &mut self,
        backend: &mut B,
        allocate: impl Fn(&mut B) -> Result<T>,
    ) -> Result<T> {
        allocate(backend).or_else(|_| {
            self.empty(backend);
            allocate(backend)
        })
    }

    pub fn put(&mut self, region: Region) {
        self.idle_regions += 1;
        self.idle_bytes += region.bytes;
        self.idle.entry(region.bytes).or_default().push(region);
    }

    pub fn empty(&mut self, backend: &mut impl Backend) {
        for region in std::mem::take(self).idle.into_values().flatten() {
            backend.free(region);
        }
    }
}
