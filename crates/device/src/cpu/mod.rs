//! The CPU back end: the host compiler builds the same `.cu` file, and blocks run across cores.

mod call_path;
mod compiler;
mod conversion;
mod crash;
#[cfg(test)]
mod damaged_source_tests;
mod lacking;
mod library;
mod memory;
mod nan;
mod order;
mod passes;
mod preprocessed;
mod ptx;
mod rewrite;
mod scheduler;
mod symbols;
mod toolchain;
mod undefined;
mod watch;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use branchstat_base::{Error, ErrorKind, Result};
use branchstat_source::TranslationUnit;
use compiler::Compiler;
pub(crate) use crash::{INTERRUPT, accept_interrupts};
use library::Library;
use memory::Memory;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::api::shape::Limits;
use crate::backend::{Backend, Build, Fill, LaunchBatch, Region, Writer};
use crate::protocol::{Collected, Launch, Placement};
use crate::{DeviceInfo, DeviceKind};

/// These are the limits of an H100. The bytes match `DynamicShared::capacity` in `cpu/shared.h`.
const LIMITS: Limits = Limits {
    block_threads: 1024,
    shared_bytes: 227 * 1024,
};

/// In a random order each block is a chunk of its own, up to this many.
const MAX_SHUFFLED_CHUNKS: u64 = 1 << 16;

pub(crate) struct Cpu {
    compiler: Compiler,
    memory: Memory,
    /// The libraries in which variables may lie.
    libraries: Vec<Weak<Library>>,
    collected: Collected,
}

impl Cpu {
    pub fn open() -> Result<(Self, DeviceInfo)> {
        let compiler = Compiler::find()?;
        let info = DeviceInfo {
            kind: DeviceKind::Cpu,
            name: match rayon::current_num_threads() {
                1 => "1 core".to_owned(),
                cores => format!("{cores} cores"),
            },
            compiler: compiler.toolchain.version.clone(),
            compiler_options: compiler.options(),
            headers_hash: Some(compiler.headers_hash.clone()),
        };
        let cpu = Self {
            compiler,
            memory: Memory::new(),
            libraries: Vec::new(),
            collected: Collected::default(),
        };
        Ok((cpu, info))
    }

    /// The start of a region. It panics unless the region is within a buffer or a loaded library.
    fn pointer(&self, region: Region) -> *mut u8 {
        let holds = |whole: Region| {
            let offset = region.address.checked_sub(whole.address);
            offset.is_some_and(|offset| offset as usize + region.bytes <= whole.bytes)
        };
        let mut libraries = self.libraries.iter().filter_map(Weak::upgrade);
        let is_in_buffer = self.memory.before(region.address).is_some_and(holds);
        assert!(is_in_buffer || libraries.any(|library| holds(library.image)));
        region.address as *mut u8
    }
}

impl Backend for Cpu {
    type Code = Arc<Library>;

    const WATCHES_WRITES: bool = true;
    const ALLOCATES_ZEROS: bool = true;

    fn compile(&mut self, unit: &TranslationUnit, kernels: &[String]) -> Result<Build<Self::Code>> {
        let (bytes, environment) = self.compiler.compile(unit, kernels)?;
        let build = Library::load(&bytes, environment, unit, kernels)?;
        self.libraries.retain(|library| library.strong_count() > 0);
        self.libraries.push(Arc::downgrade(&build.code));
        Ok(build)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        self.memory.allocate(bytes)
    }

    fn allocate_shared(
        &mut self,
        bytes: usize,
        placement: Placement,
    ) -> Result<(Region, Placement)> {
        self.memory.allocate_shared(bytes, placement)
    }

    fn free(&mut self, region: Region) {
        self.memory.free(region);
    }

    fn fill(&mut self, fills: &[(Region, Fill)]) -> Result<()> {
        for &(region, fill) in fills {
            let (to, bytes) = (self.pointer(region), region.bytes);
            // SAFETY: `pointer` has checked the regions, and no kernel is running.
            self.memory.watch.while_writable(region.address, || unsafe {
                self.memory.mend_padding(region.address);
                match fill {
                    Fill::Zeros => to.write_bytes(0, bytes),
                    Fill::Bytes(from) => to.copy_from(from[..bytes].as_ptr(), bytes),
                    Fill::CopyOf(from) => to.copy_from(self.pointer(from), bytes.min(from.bytes)),
                }
            });
        }
        Ok(())
    }

    fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        // SAFETY: as in `fill`, and every region is filled when it is made.
        Ok(unsafe { std::slice::from_raw_parts(self.pointer(region), region.bytes) }.to_vec())
    }

    /// The blocks of all the launches form one list, from which each core takes a chunk at a time.
    fn launch(&mut self, library: &Self::Code, batch: &LaunchBatch) -> Result<Vec<(usize, Error)>> {
        let words = 2 * library.probe_count();
        let end = batch.slots.iter().max().map_or(0, |last| last + words);
        let counts = &mut self.collected.counts;
        counts.resize(end.max(counts.len()), 0);
        let outcome = Mutex::new((&mut self.collected, BTreeMap::new()));
        let outcome_so_far = || outcome.lock().expect("no holder panics");

        let (blocks, count) = (batch.geometry.blocks(), batch.slots.len() as u64);
        let cores = blocks
            .saturating_mul(count)
            .min(rayon::current_num_threads() as u64);
        // Chunks are small enough to even out the cores, and so large that taking one costs nothing.
        let chunks = match batch.order {
            0 => cores * 16,
            _ => MAX_SHUFFLED_CHUNKS,
        };
        let chunks_each = chunks
            .div_ceil(count)
            .clamp(blocks.div_ceil(scheduler::MAX_BLOCKS), blocks);
        let mut shuffled = Vec::from_iter((0..chunks_each).take_while(|_| batch.order != 0));
        shuffled.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(batch.order));
        let (chunk, next) = (blocks.div_ceil(chunks_each), AtomicU64::new(0));
        let work = || {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in taken.take_while(|&number| number < chunks_each * count) {
                let (launch, number) = ((number / chunks_each) as usize, number % chunks_each);
                let first = shuffled.get(number as usize).unwrap_or(&number) * chunk;
                if outcome_so_far().1.contains_key(&launch) {
                    continue;
                }
                let (blocks, mut kept) = (first..blocks.min(first + chunk), Vec::new());
                let ran = scheduler::run(library, batch, launch, blocks, &self.memory, &mut kept);
                let (collected, faults) = &mut *outcome_so_far();
                collected.witnesses.append(&mut kept);
                library.drain_counts(&mut collected.counts[batch.slots[launch]..][..words]);
                if let Err(error) = ran {
                    // The chunks that are left belong to this launch or later ones, and may hang too.
                    if error.is_stop() {
                        next.store(chunks_each * count, Ordering::Relaxed);
                    }
                    if !faults.get(&launch).is_some_and(Error::is_stop) {
                        faults.insert(launch, error);
                    }
                }
            }
        };
        rayon::in_place_scope(|scope| {
            (1..cores).for_each(|_| scope.spawn(|_| work()));
            work();
        });
        let (collected, mut faults) = outcome.into_inner().expect("no holder panics");
        for (launch, &slot) in batch.slots.iter().enumerate() {
            for &word in batch.arguments(launch) {
                if let Some(overrun) = self.memory.mend_padding(word) {
                    let error = Error::new(ErrorKind::Fault, overrun);
                    faults.entry(launch).or_insert(error);
                }
            }
            // A crash may come between the adding of hits and of visits.
            if faults.contains_key(&launch) {
                for [hits, visits] in collected.counts[slot..][..words].as_chunks_mut().0 {
                    *visits = *hits.max(visits);
                }
            }
        }
        let (name, _) = &library.kernels[batch.kernel];
        let named = |(at, error): (_, Error)| (at, error.within(format_args!("in `{name}`")));
        Ok(faults.into_iter().map(named).collect())
    }

    fn is_interrupted(&self) -> bool {
        crash::is_interrupted()
    }

    fn set_writer(&mut self, writer: Writer) {
        self.memory.watch.set_writer(writer);
    }

    /// This spares the launch a signal, at which a debugger would stop.
    fn expect_write(&mut self, region: Region) {
        self.memory.watch.admits_write(region.address as usize);
    }

    fn undo_watched_writes(&mut self) {
        self.memory.watch.undo();
    }

    fn take_refusal(&mut self) -> bool {
        self.memory.watch.take_refusal()
    }

    fn discard(&mut self, launch: &Launch) {
        let own = launch.slot..launch.slot + launch.slot_words;
        if let Some(counts) = self.collected.counts.get_mut(own.clone()) {
            counts.fill(0);
        }
        self.collected
            .witnesses
            .retain(|witness| !own.contains(&witness.slot));
    }

    fn take_written(&mut self) -> Vec<u64> {
        self.memory.watch.take_written()
    }

    fn time(&mut self, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<Duration> {
        let start = Instant::now();
        work(self).map(|()| start.elapsed())
    }

    fn collect(&mut self, words: usize) -> Result<Collected> {
        let mut collected = std::mem::take(&mut self.collected);
        collected.counts.resize(words, 0);
        Ok(collected)
    }
}
