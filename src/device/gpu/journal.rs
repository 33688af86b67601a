//! The one buffer to which every kernel appends its witnesses.

use super::driver::{Driver, Scratch};
use crate::Result;
use crate::device::backend::{Fill, Region};

/// The variable in `branchstat/witness.cuh` that holds its address.
pub(super) const JOURNAL: &str = "_ZN10branchstat7journalE";
/// Mirrors `Journal` in `branchstat/witness.cuh`: the words used, then this many.
pub(super) const CAPACITY: usize = (1 << 21) - 1;
/// A record has the address of its keeper's tickets, its block and its thread, then its values.
pub(super) const HEADER_WORDS: usize = 3;
const WORD: usize = size_of::<u64>();

pub(super) struct Journal {
    memory: Scratch,
    /// The most that the launches since the last reading can have appended.
    reserved: usize,
}

impl Journal {
    pub fn new(driver: &Driver) -> Self {
        Self {
            memory: Scratch::new(driver),
            reserved: 0,
        }
    }

    /// It never moves, so a module need be told only once.
    pub fn address(&mut self, driver: &Driver) -> Result<u64> {
        Ok(self.memory.first(driver, (1 + CAPACITY) * WORD)?.address)
    }

    /// How many launches that may each append so many words it can take when empty.
    pub fn launches_that_fit(words: usize) -> usize {
        (CAPACITY / words.max(1)).max(1)
    }

    pub fn has_room_for(&self, words: usize) -> bool {
        self.reserved + words <= CAPACITY
    }

    pub fn reserve(&mut self, words: usize) {
        self.reserved += words;
    }

    /// The records so far, one after another. Zeros follow the last if it overflowed.
    pub fn take(&mut self, driver: &Driver) -> Result<Vec<u64>> {
        if std::mem::take(&mut self.reserved) == 0 {
            return Ok(Vec::new());
        }
        let address = self.address(driver)?;
        let first = |words: usize| Region {
            address,
            bytes: words * WORD,
        };
        let used: u64 = bytemuck::pod_read_unaligned(&driver.read(first(1))?);
        if used == 0 {
            return Ok(Vec::new());
        }
        let region = first(1 + CAPACITY.min(used as usize));
        let records = bytemuck::pod_collect_to_vec(&driver.read(region)?[WORD..]);
        driver.fill(region, Fill::Zeros)?;
        Ok(records)
    }
}
