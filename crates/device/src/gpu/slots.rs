//! Where the counts and witnesses of launches wait on the device, to be read back in bulk.

use std::sync::Arc;

use branchstat_base::Result;
use branchstat_ptx::abi::{MAX_STRIPES, RECORD_HEADER_WORDS, WITNESS_BUFFER_WORDS};
use branchstat_ptx::{Counting, Term};

use super::driver::{Driver, Scratch};
use super::service::{Service, Stripes};
use crate::backend::{Fill, LaunchBatch, Region};
use crate::protocol::{Collected, Witness};

/// When this much is in use, the counts so far are fetched and the memory is used again.
const ARENA_BYTES: usize = 32 << 20;
const WARPS_PER_STRIPE: u64 = 128;
const WORD: usize = size_of::<u64>();

pub(super) struct Slots {
    /// The stripes of each launch. Unused words are zero.
    arena: Scratch,
    used_bytes: usize,
    /// The sum of each counter of each launch, once gathered. Otherwise zero.
    sums: Scratch,
    /// The one buffer to which every kernel appends its witnesses.
    witness_buffer: Scratch,
    /// The most that the pending launches can append.
    witness_words: usize,
    /// The launches that are queued or done, and not yet fetched.
    pub pending: Vec<SlotGroup>,
    /// Hits and visits, where the executor asked for them, and witnesses.
    fetched: Collected,
}

/// The slots of some launches of one kernel and shape, which lie one after another.
pub(super) struct SlotGroup {
    counting: Arc<Counting>,
    address: u64,
    /// The stripes in each slot.
    pub stripes: u32,
    threads: u64,
    /// Where the executor wants the counts of each launch.
    slots: Vec<usize>,
}

impl SlotGroup {
    fn slot_words(&self) -> usize {
        self.stripes as usize * self.counting.stripe_words()
    }

    /// The address of a counter in the first stripe of a launch.
    pub fn address(&self, launch: usize, counter: usize) -> u64 {
        self.address + ((launch * self.slot_words() + counter) * WORD) as u64
    }
}

impl Slots {
    pub fn new(driver: &Driver) -> Self {
        Self {
            arena: Scratch::new(driver),
            used_bytes: 0,
            sums: Scratch::new(driver),
            witness_buffer: Scratch::new(driver),
            witness_words: 0,
            pending: Vec::new(),
            fetched: Collected::default(),
        }
    }

    /// The witness buffer never moves, so a module is told its address only once.
    pub fn witness_buffer(&mut self, driver: &Driver) -> Result<u64> {
        let bytes = (1 + WITNESS_BUFFER_WORDS) * WORD;
        Ok(self.witness_buffer.first(driver, bytes)?.address)
    }

    /// Allocates a slot for each launch. Add the group to `pending` once the launches are queued.
    pub fn allocate(
        &mut self,
        driver: &Driver,
        service: &mut Service,
        counting: &Arc<Counting>,
        launches: &LaunchBatch,
    ) -> Result<SlotGroup> {
        let (threads, count) = (launches.geometry.threads(), launches.slots.len());
        let most = if counting.flushed == 0 {
            1
        } else {
            MAX_STRIPES.into()
        };
        let stripes = (threads / 32 / WARPS_PER_STRIPE).clamp(1, most);
        let stripes = stripes.next_power_of_two();
        let bytes = count * stripes as usize * counting.stripe_words() * WORD;
        let witness_words = count * counting.witness_words;
        if self.used_bytes + bytes > ARENA_BYTES
            || self.witness_words + witness_words > WITNESS_BUFFER_WORDS
        {
            self.fetch(driver, service)?;
        }
        let arena = self.arena.first(driver, ARENA_BYTES.max(bytes))?;
        let address = arena.address + self.used_bytes as u64;
        self.used_bytes += bytes;
        self.witness_words += witness_words;
        Ok(SlotGroup {
            counting: counting.clone(),
            address,
            stripes: stripes as u32,
            threads,
            slots: launches.slots.to_vec(),
        })
    }

    pub fn collect(&mut self, driver: &Driver, service: &mut Service) -> Result<Collected> {
        self.fetch(driver, service)?;
        Ok(std::mem::take(&mut self.fetched))
    }

    /// Waits for every launch, even if none counted anything, so that its faults show now.
    fn fetch(&mut self, driver: &Driver, service: &mut Service) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.used_bytes = 0;
        let words = |group: &SlotGroup| group.slots.len() * group.counting.counters();
        let words: usize = pending.iter().map(words).sum();
        let region = self.sums.first(driver, words * WORD)?;
        let (mut sets, mut next) = (Vec::new(), region.address);
        for group in pending.iter().filter(|group| group.counting.counters() > 0) {
            for launch in 0..group.slots.len() {
                sets.push(Stripes {
                    words: group.address(launch, 0),
                    sums: next,
                    count: group.stripes,
                    stride: group.counting.stripe_words() as u32,
                    used: group.counting.counters() as u32,
                    padding: 0,
                });
                next += (group.counting.counters() * WORD) as u64;
            }
        }
        service.gather(driver, &sets)?;
        let sums = take_words(driver, region.address, words)?;

        if std::mem::take(&mut self.witness_words) > 0 {
            // The buffer's first word says how many are used. Zeros follow the last record if it overflowed.
            let (address, bytes) = (self.witness_buffer(driver)?, WORD);
            let used: u64 = bytemuck::pod_read_unaligned(&driver.read(Region { address, bytes })?);
            if used > 0 {
                let words =
                    take_words(driver, address, 1 + WITNESS_BUFFER_WORDS.min(used as usize))?;
                let mut records = &words[1..];
                while let Some(witness) = next_witness(&mut records, &pending) {
                    self.fetched.witnesses.push(witness);
                }
            }
        }

        let (mut sums, counts) = (sums.as_slice(), &mut self.fetched.counts);
        for group in &pending {
            let terms = &group.counting.terms;
            let end = terms.iter().map(|term| term.word + 1).max().unwrap_or(0);
            for &slot in &group.slots {
                counts.resize(counts.len().max(slot + end), 0);
                Term::apply_all(terms, sums, group.threads, &mut counts[slot..]);
                sums = &sums[group.counting.counters()..];
            }
        }
        Ok(())
    }
}

/// Reads some words of device memory, and clears them.
fn take_words(driver: &Driver, address: u64, words: usize) -> Result<Vec<u64>> {
    let bytes = words * WORD;
    let taken = driver.read(Region { address, bytes })?;
    driver.fill(Region { address, bytes }, Fill::Zeros)?;
    Ok(bytemuck::pod_collect_to_vec(&taken))
}

/// Takes a record off the front. The address of its capture count tells its launch and its witness
/// slot.
fn next_witness(records: &mut &[u64], pending: &[SlotGroup]) -> Option<Witness> {
    let [address, block, thread] = *records.split_off(..RECORD_HEADER_WORDS)? else {
        return None;
    };
    let group = pending[..pending.partition_point(|own| own.address <= address)].last()?;
    let word = (address - group.address) as usize / WORD;
    let (launch, counter) = (word / group.slot_words(), word % group.slot_words());
    let number = counter.checked_sub(group.counting.first_capture_count())?;
    let &(position, witness_slot) = group.counting.witness_slots.get(number)?;
    Some(Witness {
        slot: *group.slots.get(launch)?,
        position,
        block,
        thread: thread as u32,
        values: records.split_off(..witness_slot.values())?.to_vec(),
    })
}
