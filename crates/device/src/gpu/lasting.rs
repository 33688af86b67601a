//! Device memory at addresses that a new worker can have again.
//!
//! Every worker reserves the same range of addresses, and maps memory into it as buffers need it.
//! The driver maps whole pages of 2 MB, so small buffers share one.

use std::collections::BTreeMap;
use std::ops::Range;

use branchstat_base::{Result, unavailable};

use super::driver::Driver;
use crate::backend::Region;

/// A stretch of addresses that systems leave empty.
const ADDRESSES: Range<u64> = 1 << 45..(1 << 45) + (1 << 40);
/// The alignment that `cudaMalloc` gives.
const ALIGNMENT: u64 = 512;

pub(super) struct LastingMemory {
    page: u64,
    /// Each stretch of mapped pages, by its first address.
    mappings: BTreeMap<u64, Mapping>,
    /// The room that is left in the page for small buffers. It counts as a user of that page.
    spare: Range<u64>,
}

struct Mapping {
    end: u64,
    users: usize,
}

impl LastingMemory {
    /// `None` if the driver cannot give these addresses.
    pub fn reserve(driver: &Driver) -> Option<Self> {
        Some(Self {
            page: driver.reserve(ADDRESSES)?,
            mappings: BTreeMap::new(),
            spare: 0..0,
        })
    }

    pub fn holds(region: Region) -> bool {
        ADDRESSES.contains(&region.address)
    }

    /// `address` is one that an earlier worker gave this buffer.
    pub fn allocate(
        &mut self,
        driver: &Driver,
        bytes: usize,
        address: Option<u64>,
    ) -> Result<Region> {
        let size = (bytes as u64)
            .clamp(1, ADDRESSES.end)
            .next_multiple_of(ALIGNMENT);
        let address = match address {
            Some(address) => address,
            None if size < self.page / 2 => self.in_spare(driver, size)?,
            None => self.first_gap(size)?,
        };
        self.enter(driver, address..address + size)?;
        Ok(Region { address, bytes })
    }

    pub fn free(&mut self, driver: &Driver, address: u64) {
        let start = address / self.page * self.page;
        let mapping = self.mappings.get_mut(&start).expect("it was allocated");
        mapping.users -= 1;
        if mapping.users == 0 {
            driver.unmap(start..mapping.end);
            self.mappings.remove(&start);
        }
    }

    fn in_spare(&mut self, driver: &Driver, size: u64) -> Result<u64> {
        if self.spare.end - self.spare.start < size {
            let start = self.first_gap(self.page)?;
            self.enter(driver, start..start + self.page)?;
            let full = std::mem::replace(&mut self.spare, start..start + self.page);
            if full.end > 0 {
                self.free(driver, full.end - 1);
            }
        }
        self.spare.start += size;
        Ok(self.spare.start - size)
    }

    fn first_gap(&self, size: u64) -> Result<u64> {
        let starts = self.mappings.values().map(|mapping| mapping.end);
        let ends = self.mappings.keys().copied().chain([ADDRESSES.end]);
        let mut gaps = std::iter::once(ADDRESSES.start).chain(starts).zip(ends);
        let gap = gaps.find(|(start, end)| end - start >= size);
        gap.map(|(start, _)| start)
            .ok_or_else(|| unavailable!("the GPU has not enough memory"))
    }

    /// Adds a user to the pages of these addresses, and maps them if it is the first.
    fn enter(&mut self, driver: &Driver, addresses: Range<u64>) -> Result<()> {
        let start = addresses.start / self.page * self.page;
        if !self.mappings.contains_key(&start) {
            let end = addresses.end.next_multiple_of(self.page);
            driver.map(start..end)?;
            self.mappings.insert(start, Mapping { end, users: 0 });
        }
        self.mappings.entry(start).and_modify(|own| own.users += 1);
        Ok(())
    }
}
