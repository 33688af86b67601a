//! The one buffer to which every kernel appends its witnesses.

use branchstat_base::Result;
use branchstat_ptx::abi::WITNESS_BUFFER_WORDS;

use super::driver::{Driver, Scratch};
use crate::backend::{Fill, Region};

const WORD: usize = size_of::<u64>();

pub(super) struct WitnessBuffer {
    memory: Scratch,
    /// The most that the launches since the last reading can have appended.
    reserved: usize,
}

impl WitnessBuffer {
    pub fn new(driver: &Driver) -> Self {
        Self {
            memory: Scratch::new(driver),
            reserved: 0,
        }
    }

    /// The buffer never moves, so a module is told its address only once.
    pub fn address(&mut self, driver: &Driver) -> Result<u64> {
        Ok(self
            .memory
            .first(driver, (1 + WITNESS_BUFFER_WORDS) * WORD)?
            .address)
    }

    /// How many launches that may each append so many words an empty buffer can take.
    pub fn launches_that_fit(words: usize) -> usize {
        (WITNESS_BUFFER_WORDS / words.max(1)).max(1)
    }

    pub fn has_room_for(&self, words: usize) -> bool {
        self.reserved + words <= WITNESS_BUFFER_WORDS
    }

    pub fn reserve(&mut self, words: usize) {
        self.reserved += words;
    }

    /// The records so far, one after another. Zeros follow the last if the buffer overflowed.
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
        let region = first(1 + WITNESS_BUFFER_WORDS.min(used as usize));
        let records = bytemuck::pod_collect_to_vec(&driver.read(region)?[WORD..]);
        driver.fill(region, Fill::Zeros)?;
        Ok(records)
    }
}
