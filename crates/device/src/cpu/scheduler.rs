//! Hands blocks to a kernel's entry point. `cpu/scheduler.h` runs their threads.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use branchstat_base::{Error, ErrorKind, Result};
use memmap2::{Advice, MmapMut, MmapOptions};

use super::call_path::{CallPaths, Frame};
use super::crash::Crash;
use super::memory::Memory;
use super::{LIMITS, crash};
use crate::api::shape::Geometry;

/// The most blocks in one call of [`run`]. The narrow counters of `cpu/counters.h` rely on it.
pub(super) const MAX_BLOCKS: u64 = 4096;

/// Matches `arena_alignment` in `cpu/scheduler.h`. An arena has the scheduler, a guard, the stacks and
/// the witnesses.
const ARENA_BYTES: usize = 1 << 30;
const JOURNAL_BYTES: usize = 32 << 20;
const SCHEDULER_BYTES: usize = 1 << 20;
/// Nearly twice CUDA's limit on a thread's local memory. The odd cache lines keep the tops of the stacks,
/// which are used in turn, from all falling in one cache set.
const STACK_BYTES: usize = (960 << 10) + 5 * 64;
const GUARD_BYTES: usize = 1 << 20;
const _: () = assert!(
    SCHEDULER_BYTES + GUARD_BYTES + (LIMITS.block_threads as usize + 2) * STACK_BYTES
        <= ARENA_BYTES - JOURNAL_BYTES
);

/// A kernel's entry point, from `BRANCHSTAT_EXPORT`.
pub(super) type Enter = unsafe extern "C" fn(*mut Job);

/// Mirrors `SharedSpan` in `cpu/scheduler.h`.
#[repr(C)]
pub(super) struct SharedSpan {
    pub offset: i64,
    pub bytes: u64,
}

/// A kernel, and what running it needs of its library.
#[derive(Clone, Copy)]
pub(super) struct Kernel<'a> {
    pub enter: Enter,
    pub shared: &'a [SharedSpan],
    pub call_paths: &'a CallPaths,
    /// Whether a size of stack was asked for.
    pub has_deep_stack: bool,
}

/// Mirrors `Job` in `cpu/scheduler.h`.
#[repr(C)]
pub(super) struct Job {
    grid_size: [u32; 3],
    block_size: [u32; 3],
    first_block: u64,
    end_block: u64,
    arguments: *const u64,
    arena: *mut u8,
    stacks: *mut u8,
    stack_bytes: usize,
    order: u64,
    journal: *mut u64,
    journal_end: *mut u64,
    shared_spans: *const SharedSpan,
    shared_spans_end: *const SharedSpan,
    dynamic_shared_bytes: u64,
    call_paths: *const CallPaths,
    find_call_path: unsafe extern "C" fn(&CallPaths, &Frame) -> *const u64,
    fault: *const c_char,
    fault_block: u64,
    fault_thread: u32,
    pub abandon: Option<unsafe extern "C" fn(*mut Job) -> !>,
}

/// Runs some blocks on the calling thread, and stops at the first fault. An `order` other than 0
/// seeds a random order of their threads. `keep` gets each record of `WitnessSlot` in `cpu/counters.h`.
pub(super) fn run(
    kernel: Kernel,
    geometry: Geometry,
    arguments: &[u64],
    blocks: Range<u64>,
    order: u64,
    buffers: &Memory,
    mut keep: impl FnMut(&[u64]),
) -> Result<()> {
    thread_local!(static MEMORY: RefCell<Option<MmapMut>> = const { RefCell::new(None) });
    MEMORY.with_borrow_mut(|slot| {
        let arena = arena(match slot {
            Some(memory) => memory,
            None => slot.insert(map_memory()?),
        });
        let (arena, journal) = arena.split_at_mut(ARENA_BYTES - JOURNAL_BYTES);
        let journal: &mut [u64] = bytemuck::cast_slice_mut(journal);
        let room = journal.as_mut_ptr_range();
        let mut job = Job {
            grid_size: geometry.grid,
            block_size: geometry.block,
            first_block: blocks.start,
            end_block: blocks.end,
            arguments: arguments.as_ptr(),
            arena: arena.as_mut_ptr(),
            stacks: arena[SCHEDULER_BYTES + GUARD_BYTES..].as_mut_ptr(),
            stack_bytes: stack_bytes(kernel, geometry),
            order,
            journal: room.start,
            journal_end: room.end,
            shared_spans: kernel.shared.as_ptr_range().start,
            shared_spans_end: kernel.shared.as_ptr_range().end,
            dynamic_shared_bytes: geometry.shared_bytes.into(),
            call_paths: kernel.call_paths,
            find_call_path: CallPaths::find,
            fault: std::ptr::null(),
            fault_block: 0,
            fault_thread: 0,
            abandon: None,
        };
        let running = &raw mut job;
        // SAFETY: the arguments were checked against the kernel's signature, and there is a stack
        // for each thread and two more.
        let crash = crash::caught_in(running, || unsafe { (kernel.enter)(running) });
        let mut records = &journal[..(job.journal.addr() - room.start.addr()) / size_of::<u64>()];
        while let [_, _, _, values, ..] = *records
            && let Some(record) = records.split_off(..4 + values as usize)
        {
            keep(record);
        }
        // After a crash the block and the thread may have been only in registers.
        let message = match crash {
            Some(Crash::Address(address)) => buffers.describe(address),
            Some(Crash::Division) => "it divided an integer by zero".to_owned(),
            Some(Crash::Instruction) => "it ran an illegal instruction".to_owned(),
            None if job.fault.is_null() => return Ok(()),
            None => {
                // SAFETY: a fault's message is a C string that lasts until this thread's next.
                let cause = unsafe { CStr::from_ptr(job.fault) }.to_string_lossy();
                format!(
                    "block {}, thread {}: {cause}",
                    job.fault_block, job.fault_thread
                )
            }
        };
        Err(Error::new(ErrorKind::Fault, message))
    })
}

/// A frame takes several times the bytes that it does on a GPU. So a kernel that asks for stack gets
/// all that the arena has, in an odd multiple of the usual size for the sake of the cache.
fn stack_bytes(kernel: Kernel, geometry: Geometry) -> usize {
    let times = (LIMITS.block_threads as usize + 2) / (geometry.block_threads() as usize + 2);
    match kernel.has_deep_stack {
        true => STACK_BYTES * ((times - 1) | 1),
        false => STACK_BYTES,
    }
}

fn arena(memory: &mut MmapMut) -> &mut [u8] {
    let start = memory.as_ptr().align_offset(ARENA_BYTES);
    &mut memory[start..][..ARENA_BYTES]
}

/// Only the pages in use take memory. A guard under each stack would pass the kernel's limit on
/// mappings on a machine with many cores, so runaway recursion ends at the one guard at the bottom.
fn map_memory() -> Result<MmapMut> {
    let memory = MmapOptions::new()
        .len(2 * ARENA_BYTES)
        .no_reserve_swap()
        .map_anon();
    let mut memory = memory.map_err(|cause| {
        let message =
            format!("cannot reserve addresses for thread stacks: {cause}; check `ulimit -v`");
        Error::new(ErrorKind::Unavailable, message)
    })?;
    // Only advice: with huge pages, touching a stack would make all of it resident.
    _ = memory.advise(Advice::NoHugePage);
    let guard = arena(&mut memory)[SCHEDULER_BYTES..].as_mut_ptr();
    // SAFETY: the pages are within a mapping that we own.
    unsafe { libc::mprotect(guard.cast(), GUARD_BYTES, libc::PROT_NONE) };
    Ok(memory)
}
