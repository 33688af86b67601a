//! Hands blocks to a kernel's entry point. `cpu/scheduler.h` runs their threads.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use branchstat_base::{Error, ErrorKind, Result, unavailable};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::call_path::{CallPaths, Frame};
use super::crash::Crash;
use super::library::Library;
use super::memory::Memory;
use super::{LIMITS, crash};
use crate::backend::LaunchBatch;
use crate::protocol::Witness;

/// The most blocks in one call of [`run`]. The narrow counters of `cpu/counters.h` rely on it.
pub(super) const MAX_BLOCKS: u64 = 4096;

/// Matches `arena_alignment` in `cpu/scheduler.h`. An arena has the scheduler, a guard, the stacks and
/// the witnesses.
const ARENA_BYTES: usize = 1 << 30;
const WITNESS_BYTES: usize = 32 << 20;
const SCHEDULER_BYTES: usize = 1 << 20;
/// Nearly twice CUDA's limit on a thread's local memory. The odd cache lines keep the tops of the stacks,
/// which are used in turn, from all falling in one cache set.
const STACK_BYTES: usize = (960 << 10) + 5 * 64;
const GUARD_BYTES: usize = 1 << 20;
const _: () = assert!(
    SCHEDULER_BYTES + GUARD_BYTES + (LIMITS.block_threads as usize + 2) * STACK_BYTES
        <= ARENA_BYTES - WITNESS_BYTES
);

/// A kernel's entry point, from `BRANCHSTAT_EXPORT`.
pub(super) type Enter = unsafe extern "C" fn(*mut BlockJob);

/// Mirrors `SharedSpan` in `cpu/scheduler.h`.
#[repr(C)]
pub(super) struct SharedSpan {
    pub offset: i64,
    pub bytes: u64,
}

/// Mirrors `BlockJob` in `cpu/scheduler.h`.
#[repr(C)]
pub(super) struct BlockJob {
    grid_size: [u32; 3],
    block_size: [u32; 3],
    first_block: u64,
    end_block: u64,
    arguments: *const u64,
    arena: *mut u8,
    stacks: *mut u8,
    stack_bytes: usize,
    order: u64,
    witnesses: *mut u64,
    witnesses_end: *mut u64,
    shared_spans: *const SharedSpan,
    shared_spans_end: *const SharedSpan,
    dynamic_shared_bytes: u64,
    call_paths: *const CallPaths,
    find_call_path: unsafe extern "C" fn(&CallPaths, &Frame) -> *const u64,
    fault: *const c_char,
    fault_block: u64,
    fault_thread: u32,
    pub abandon: Option<unsafe extern "C" fn(*mut BlockJob) -> !>,
}

impl BlockJob {
    /// Whether an address is on one of the kernel's stacks.
    pub fn has_stack_at(&self, address: usize) -> bool {
        (self.stacks.addr()..self.arena.addr() + ARENA_BYTES).contains(&address)
    }
}

/// Runs some blocks of one launch on the calling thread, and stops at the first fault.
pub(super) fn run(
    library: &Library,
    batch: &LaunchBatch,
    launch: usize,
    blocks: Range<u64>,
    buffers: &Memory,
    witnesses: &mut Vec<Witness>,
) -> Result<()> {
    thread_local!(static MEMORY: RefCell<Option<MmapRaw>> = const { RefCell::new(None) });
    MEMORY.with_borrow_mut(|memory| {
        let arena = arena(match memory {
            Some(memory) => memory,
            None => memory.insert(map_memory()?),
        });
        let records: *mut u64 = arena.wrapping_add(ARENA_BYTES - WITNESS_BYTES).cast();
        let (geometry, shared) = (batch.geometry, library.shared.as_ptr_range());
        let mut job = BlockJob {
            grid_size: geometry.grid,
            block_size: geometry.block,
            first_block: blocks.start,
            end_block: blocks.end,
            arguments: batch.arguments(launch).as_ptr(),
            arena,
            stacks: arena.wrapping_add(SCHEDULER_BYTES + GUARD_BYTES),
            stack_bytes: stack_bytes(library, geometry.block_threads()),
            order: batch.order,
            witnesses: records,
            witnesses_end: records.wrapping_byte_add(WITNESS_BYTES),
            shared_spans: shared.start,
            shared_spans_end: shared.end,
            dynamic_shared_bytes: geometry.shared_bytes.into(),
            call_paths: &library.call_paths,
            find_call_path: CallPaths::find,
            fault: std::ptr::null(),
            fault_block: 0,
            fault_thread: 0,
            abandon: None,
        };
        let (running, (_, enter)) = (&raw mut job, &library.kernels[batch.kernel]);
        // SAFETY: the arguments were checked against the kernel's signature, and there is a stack
        // for each thread and two more.
        let crash = crash::caught_in(running, &buffers.watch, || unsafe { enter(running) });
        // SAFETY: the kernel has written these words of the arena, and is no longer running.
        let mut records = unsafe {
            std::slice::from_raw_parts(records, job.witnesses.offset_from_unsigned(records))
        };
        // `cpu/counters.h` writes these records.
        while let [probe, block, thread, values, ..] = *records
            && let Some(record) = records.split_off(..4 + values as usize)
        {
            witnesses.push(Witness {
                slot: batch.slots[launch],
                position: probe as usize,
                block,
                thread: thread as u32,
                values: record[4..].to_vec(),
            });
        }
        // After a crash the block and the thread may have been only in registers.
        let message = match crash {
            Some(Crash::Address(address)) => buffers.describe(address),
            Some(Crash::Division) => "it divided an integer by zero".to_owned(),
            Some(Crash::Instruction) => "it ran an illegal instruction".to_owned(),
            Some(Crash::Interrupt) => return Err(Error::stopped()),
            None if job.fault.is_null() => return Ok(()),
            None => {
                // SAFETY: a fault's message is a C string that lasts until this thread's next.
                let cause = unsafe { CStr::from_ptr(job.fault) }.to_string_lossy();
                let (block, thread) = (job.fault_block, job.fault_thread);
                format!("block {block}, thread {thread}: {cause}")
            }
        };
        Err(Error::new(ErrorKind::Fault, message))
    })
}

/// A frame takes several times the bytes that it does on a GPU. So a kernel that asks for stack gets
/// all that the arena has, in an odd multiple of the usual size for the sake of the cache.
fn stack_bytes(library: &Library, block_threads: u32) -> usize {
    let times = (LIMITS.block_threads as usize + 2) / (block_threads as usize + 2);
    match library.has_deep_stack {
        true => STACK_BYTES * ((times - 1) | 1),
        false => STACK_BYTES,
    }
}

/// An arena is never borrowed as a slice, since it has pages that cannot be touched.
fn arena(memory: &MmapRaw) -> *mut u8 {
    let start = memory.as_mut_ptr();
    start.wrapping_add(start.align_offset(ARENA_BYTES))
}

/// Only the pages in use take memory. A guard under each stack would pass the kernel's limit on
/// mappings on a machine with many cores, so runaway recursion ends at the one guard at the bottom.
fn map_memory() -> Result<MmapRaw> {
    let memory = MmapOptions::new()
        .len(2 * ARENA_BYTES)
        .no_reserve_swap()
        .map_anon();
    let memory = MmapRaw::from(memory.map_err(|cause| {
        unavailable!("cannot reserve addresses for thread stacks: {cause}; check `ulimit -v`")
    })?);
    // This is only advice: with huge pages, touching a stack would make all of it resident.
    _ = memory.advise(Advice::NoHugePage);
    let guard = arena(&memory).wrapping_add(SCHEDULER_BYTES);
    // SAFETY: the pages are within a mapping that we own.
    unsafe { libc::mprotect(guard.cast(), GUARD_BYTES, libc::PROT_NONE) };
    Ok(memory)
}
