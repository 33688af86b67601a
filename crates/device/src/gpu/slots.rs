//! Where the counts of launches wait on the device, to be summed there and read back in bulk.

use std::sync::Arc;

use branchstat_base::Result;
use branchstat_ptx::abi::HEADER_WORDS;
use branchstat_ptx::{Counting, shard_words};

use super::driver::{Driver, Scratch};
use super::journal::Journal;
use super::service::{Service, Shards};
use crate::api::shape::Geometry;
use crate::backend::Fill;
use crate::protocol::{Collected, Witness};

/// When this much is claimed, the counts so far are fetched and the memory is used again.
const ARENA_BYTES: usize = 32 << 20;
/// About one for each multiprocessor, so that no address is contended.
const MAX_SHARDS: u64 = 128;
const WARPS_PER_SHARD: u64 = 128;
const WORD: usize = size_of::<u64>();

pub(super) struct Slots {
    /// The shards of each launch. Unclaimed words are zero.
    arena: Scratch,
    claimed_bytes: usize,
    /// The sum of each counter of each launch, once gathered. Otherwise zero.
    sums: Scratch,
    pending: Vec<Pending>,
    pub journal: Journal,
    /// Hits and visits, where the executor asked for them, and witnesses.
    fetched: Collected,
}

/// Launches of one kernel and shape, whose shards lie one after another.
struct Pending {
    counting: Arc<Counting>,
    claim: Claim,
    threads: u64,
    slots: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Claim {
    address: u64,
    pub shards: u32,
    stride: u32,
}

impl Claim {
    pub fn address(&self, launch: usize) -> u64 {
        self.address + launch as u64 * u64::from(self.shards * self.stride) * WORD as u64
    }
}

impl Slots {
    pub fn new(driver: &Driver) -> Self {
        Self {
            arena: Scratch::new(driver),
            claimed_bytes: 0,
            sums: Scratch::new(driver),
            pending: Vec::new(),
            journal: Journal::new(driver),
            fetched: Collected::default(),
        }
    }

    /// Shards for each of some launches. Tell [`launched`](Self::launched) once they are queued.
    pub fn claim(
        &mut self,
        driver: &Driver,
        service: &mut Service,
        counting: &Counting,
        geometry: Geometry,
        launches: usize,
    ) -> Result<Claim> {
        let wanted = geometry.threads() / 32 / WARPS_PER_SHARD;
        let shards = if counting.flushed == 0 {
            1
        } else {
            wanted.clamp(1, MAX_SHARDS).next_power_of_two()
        };
        let stride = shard_words(counting.counters());
        let bytes = launches * shards as usize * stride * WORD;
        let journal_words = launches * counting.journal_words;
        if self.claimed_bytes + bytes > ARENA_BYTES || !self.journal.has_room_for(journal_words) {
            self.fetch(driver, service)?;
        }
        self.journal.reserve(journal_words);
        let arena = self.arena.first(driver, ARENA_BYTES.max(bytes))?;
        let address = arena.address + self.claimed_bytes as u64;
        self.claimed_bytes += bytes;
        Ok(Claim {
            address,
            shards: shards as u32,
            stride: stride as u32,
        })
    }

    pub fn launched(
        &mut self,
        counting: &Arc<Counting>,
        claim: Claim,
        geometry: Geometry,
        slots: &[usize],
    ) {
        self.pending.push(Pending {
            counting: counting.clone(),
            claim,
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
        self.claimed_bytes = 0;
        let words: usize = pending
            .iter()
            .map(|group| group.slots.len() * group.counting.counters())
            .sum();
        let region = self.sums.first(driver, words * WORD)?;
        let (mut sets, mut next) = (Vec::new(), region.address);
        for Pending {
            counting,
            claim,
            slots,
            ..
        } in pending.iter().filter(|group| group.counting.counters() > 0)
        {
            for launch in 0..slots.len() {
                sets.push(Shards {
                    words: claim.address(launch),
                    sums: next,
                    count: claim.shards,
                    stride: claim.stride,
                    used: counting.counters() as u32,
                    padding: 0,
                });
                next += (counting.counters() * WORD) as u64;
            }
        }
        service.gather(driver, &sets)?;
        let sums: Vec<u64> = bytemuck::pod_collect_to_vec(&driver.read(region)?);
        driver.fill(region, Fill::Zeros)?;

        let journal = self.journal.take(driver)?;
        let mut records = journal.as_slice();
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

/// Takes a record off the front. The address of its tickets tells its launch and its keeper.
fn next_witness(records: &mut &[u64], pending: &[Pending]) -> Option<Witness> {
    let [tickets, block, thread] = *records.split_off(..HEADER_WORDS)? else {
        return None;
    };
    let group = pending.partition_point(|group| group.claim.address <= tickets);
    let Pending {
        counting,
        claim,
        slots,
        ..
    } = pending.get(group.checked_sub(1)?)?;
    let (word, launch_words) = (
        (tickets - claim.address) as usize / WORD,
        (claim.shards * claim.stride) as usize,
    );
    let &(place, keeper) = counting
        .keepers
        .get((word % launch_words).checked_sub(counting.first_ticket())?)?;
    Some(Witness {
        slot: *slots.get(word / launch_words)?,
        position: place,
        block,
        thread: thread as u32,
        values: records.split_off(..keeper.values())?.to_vec(),
    })
}
