//! Where the counts of launches wait on the device, to be summed there and read back in bulk.

use std::sync::Arc;

use branchstat_base::Result;
use branchstat_ptx::Counting;
use branchstat_ptx::abi::RECORD_HEADER_WORDS;

use super::driver::{Driver, Scratch};
use super::service::{Service, Stripes};
use super::witness_buffer::WitnessBuffer;
use crate::api::shape::Geometry;
use crate::backend::Fill;
use crate::protocol::{Collected, Witness};

/// When this much is in use, the counts so far are fetched and the memory is used again.
const ARENA_BYTES: usize = 32 << 20;
/// About one for each multiprocessor, so that no address is contended.
const MAX_STRIPES: u64 = 128;
const WARPS_PER_STRIPE: u64 = 128;
const WORD: usize = size_of::<u64>();

pub(super) struct Slots {
    /// The stripes of each launch. Unused words are zero.
    arena: Scratch,
    used_bytes: usize,
    /// The sum of each counter of each launch, once gathered. Otherwise zero.
    sums: Scratch,
    pending: Vec<Pending>,
    pub witness_buffer: WitnessBuffer,
    /// Hits and visits, where the executor asked for them, and witnesses.
    fetched: Collected,
}

/// Launches of one kernel and shape, whose stripes lie one after another.
struct Pending {
    counting: Arc<Counting>,
    range: SlotRange,
    threads: u64,
    slots: Vec<usize>,
}

/// The slots of some launches, one after another.
#[derive(Clone, Copy)]
pub(super) struct SlotRange {
    address: u64,
    pub stripes: u32,
    stride: u32,
}

impl SlotRange {
    pub fn address(&self, launch: usize) -> u64 {
        self.address + launch as u64 * u64::from(self.stripes * self.stride) * WORD as u64
    }
}

impl Slots {
    pub fn new(driver: &Driver) -> Self {
        Self {
            arena: Scratch::new(driver),
            used_bytes: 0,
            sums: Scratch::new(driver),
            pending: Vec::new(),
            witness_buffer: WitnessBuffer::new(driver),
            fetched: Collected::default(),
        }
    }

    /// Allocates a slot for each of some launches. Tell [`launched`](Self::launched) once they are queued.
    pub fn allocate(
        &mut self,
        driver: &Driver,
        service: &mut Service,
        counting: &Counting,
        geometry: Geometry,
        launches: usize,
    ) -> Result<SlotRange> {
        let wanted = geometry.threads() / 32 / WARPS_PER_STRIPE;
        let stripes = if counting.flushed == 0 {
            1
        } else {
            wanted.clamp(1, MAX_STRIPES).next_power_of_two()
        };
        let stride = counting.stripe_words();
        let bytes = launches * stripes as usize * stride * WORD;
        let witness_words = launches * counting.witness_words;
        if self.used_bytes + bytes > ARENA_BYTES || !self.witness_buffer.has_room_for(witness_words)
        {
            self.fetch(driver, service)?;
        }
        self.witness_buffer.reserve(witness_words);
        let arena = self.arena.first(driver, ARENA_BYTES.max(bytes))?;
        let address = arena.address + self.used_bytes as u64;
        self.used_bytes += bytes;
        Ok(SlotRange {
            address,
            stripes: stripes as u32,
            stride: stride as u32,
        })
    }

    pub fn launched(
        &mut self,
        counting: &Arc<Counting>,
        range: SlotRange,
        geometry: Geometry,
        slots: &[usize],
    ) {
        self.pending.push(Pending {
            counting: counting.clone(),
            range,
            threads: geometry.threads(),
            slots: slots.to_vec(),
        });
    }

    pub fn collect(
        &mut self,
        driver: &Driver,
        service: &mut Service,
        words: usize,
    ) -> Result<Collected> {
        self.fetch(driver, service)?;
        let mut fetched = std::mem::take(&mut self.fetched);
        fetched.counts.resize(words, 0);
        Ok(fetched)
    }

    /// Waits for every launch, even if none counted anything, so that its faults show now.
    fn fetch(&mut self, driver: &Driver, service: &mut Service) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.used_bytes = 0;
        let words: usize = pending
            .iter()
            .map(|group| group.slots.len() * group.counting.counters())
            .sum();
        let region = self.sums.first(driver, words * WORD)?;
        let (mut sets, mut next) = (Vec::new(), region.address);
        for group in pending.iter().filter(|group| group.counting.counters() > 0) {
            let (counting, range) = (&group.counting, group.range);
            for launch in 0..group.slots.len() {
                sets.push(Stripes {
                    words: range.address(launch),
                    sums: next,
                    count: range.stripes,
                    stride: range.stride,
                    used: counting.counters() as u32,
                    padding: 0,
                });
                next += (counting.counters() * WORD) as u64;
            }
        }
        service.gather(driver, &sets)?;
        let sums: Vec<u64> = bytemuck::pod_collect_to_vec(&driver.read(region)?);
        driver.fill(region, Fill::Zeros)?;

        let witness_buffer = self.witness_buffer.take(driver)?;
        let mut records = witness_buffer.as_slice();
        self.fetched
            .witnesses
            .extend(std::iter::from_fn(|| next_witness(&mut records, &pending)));

        let mut sums = sums.as_slice();
        for Pending {
            counting,
            threads,
            slots,
            ..
        } in &pending
        {
            let end = counting
                .terms
                .iter()
                .map(|term| term.word + 1)
                .max()
                .unwrap_or(0);
            for &slot in slots {
                self.fetched
                    .counts
                    .resize(self.fetched.counts.len().max(slot + end), 0);
                for term in &counting.terms {
                    // Partial sums may pass below zero; the whole does not.
                    let amount = term.counter.map_or(*threads, |counter| sums[counter]);
                    let count = &mut self.fetched.counts[slot + term.word];
                    *count = count.wrapping_add(amount.wrapping_mul(term.weight as u64));
                }
                sums = &sums[counting.counters()..];
            }
        }
        Ok(())
    }
}

/// Takes a record off the front. The address of its capture count tells its launch and its witness
/// slot.
fn next_witness(records: &mut &[u64], pending: &[Pending]) -> Option<Witness> {
    let [address, block, thread] = *records.split_off(..RECORD_HEADER_WORDS)? else {
        return None;
    };
    let group = pending.partition_point(|group| group.range.address <= address);
    let Pending {
        counting,
        range,
        slots,
        ..
    } = pending.get(group.checked_sub(1)?)?;
    let (word, launch_words) = (
        (address - range.address) as usize / WORD,
        (range.stripes * range.stride) as usize,
    );
    let &(position, witness_slot) = counting
        .witness_slots
        .get((word % launch_words).checked_sub(counting.first_capture_count())?)?;
    Some(Witness {
        slot: *slots.get(word / launch_words)?,
        position,
        block,
        thread: thread as u32,
        values: records.split_off(..witness_slot.values())?.to_vec(),
    })
}
