//! Notices every write to a shared buffer, however a kernel came by its address.
//!
//! Shared buffers are kept read-only, so that a write raises a signal. For a run that is alone, the
//! handler saves the part around that address and lets the write go on. For a run among others it
//! refuses, and the executor does that run again alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::backend::Writer;

/// A buffer is saved in parts of at least this size, which is whole pages on any system.
const MIN_PART_BYTES: usize = 64 << 10;
/// Each writable part may be a mapping of its own, and the system limits those.
const MAX_PARTS: usize = 1024;

#[derive(Default)]
pub(super) struct WriteWatch(Mutex<State>);

#[derive(Default)]
struct State {
    writer: Writer,
    /// The pages of each shared buffer, by the first.
    buffers: BTreeMap<usize, Buffer>,
    /// The buffers that launches outside runs have written to, and those that are still writable.
    written: BTreeSet<usize>,
    writable: BTreeSet<usize>,
    /// What each part that the open run has written to held before, by its address.
    saved: BTreeMap<usize, Vec<u8>>,
    has_refused: bool,
}

struct Buffer {
    address: u64,
    end: usize,
}

impl WriteWatch {
    pub fn add(&self, address: u64, pages: Range<usize>) {
        let end = pages.end;
        self.state()
            .buffers
            .insert(pages.start, Buffer { address, end });
        protect(pages, libc::PROT_READ);
    }

    pub fn remove(&self, pages: Range<usize>) {
        let mut state = self.state();
        state.buffers.remove(&pages.start);
        state.written.remove(&pages.start);
        state.writable.remove(&pages.start);
        state.saved.retain(|part, _| !pages.contains(part));
    }

    pub fn set_writer(&self, writer: Writer) {
        let mut state = self.state();
        state.writer = writer;
        if writer != Writer::Setup {
            state.protect_all();
        }
    }

    /// Lets the host write to what lies at this address, which may be any buffer or variable.
    pub fn while_writable(&self, address: u64, write: impl FnOnce()) {
        let mut state = self.state();
        match (state.pages_at(address as usize), state.writer) {
            (None, _) => write(),
            (Some(pages), Writer::Setup) => {
                protect(pages.clone(), WRITABLE);
                write();
                protect(pages, libc::PROT_READ);
            }
            (Some(pages), _) => {
                for address in pages.clone().step_by(part_bytes(&pages)) {
                    state.save_part(&pages, address);
                }
                write();
            }
        }
    }

    /// Puts back what the run has written.
    pub fn undo(&self) {
        for (start, bytes) in std::mem::take(&mut self.state().saved) {
            // SAFETY: the part is still mapped and writable, and no kernel is running.
            unsafe { (start as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
            protect(start..start + bytes.len(), libc::PROT_READ);
        }
    }

    pub fn take_refusal(&self) -> bool {
        std::mem::take(&mut self.state().has_refused)
    }

    /// The addresses of the buffers that launches outside runs have written to since the last call.
    pub fn take_written(&self) -> Vec<u64> {
        let mut state = self.state();
        state.protect_all();
        let written = std::mem::take(&mut state.written).into_iter();
        written.map(|start| state.buffers[&start].address).collect()
    }

    /// Whether a kernel's write to this address can now go on. It is called from the signal handler,
    /// which may lock and allocate since it has stopped a kernel's own store.
    pub fn admits_write(&self, address: usize) -> bool {
        let mut state = self.state();
        let Some(pages) = state.pages_at(address) else {
            return false;
        };
        match state.writer {
            Writer::Setup => {
                state.written.insert(pages.start);
                state.writable.insert(pages.start);
                protect(pages, WRITABLE)
            }
            Writer::OneRun => state.save_part(&pages, address),
            Writer::ManyRuns => {
                state.has_refused = true;
                false
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn pages_at(&self, address: usize) -> Option<Range<usize>> {
        let (&start, buffer) = self.buffers.range(..=address).next_back()?;
        (address < buffer.end).then_some(start..buffer.end)
    }

    /// Saves the part around an address, unless another thread just has, and makes it writable.
    fn save_part(&mut self, pages: &Range<usize>, address: usize) -> bool {
        let bytes = part_bytes(pages);
        let start = pages.start + (address - pages.start) / bytes * bytes;
        let bytes = bytes.min(pages.end - start);
        // SAFETY: the part is mapped, and nothing can write to it until it has been saved.
        let contents = || unsafe { std::slice::from_raw_parts(start as *const u8, bytes) }.to_vec();
        self.saved.entry(start).or_insert_with(contents);
        protect(start..start + bytes, WRITABLE)
    }

    fn protect_all(&mut self) {
        while let Some(start) = self.writable.pop_first() {
            protect(start..self.buffers[&start].end, libc::PROT_READ);
        }
    }
}

const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

fn part_bytes(pages: &Range<usize>) -> usize {
    pages
        .len()
        .div_ceil(MAX_PARTS)
        .next_multiple_of(MIN_PART_BYTES)
}

/// Tells whether the system agreed.
fn protect(pages: Range<usize>, access: i32) -> bool {
    // SAFETY: the pages are those of a buffer, which only kernels and this module write to.
    unsafe { libc::mprotect(pages.start as _, pages.len(), access) == 0 }
}
