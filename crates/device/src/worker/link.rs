//! Messages between two processes, through shared memory.
//!
//! A solver's step takes about 15 µs, and so would a round trip through a socket. So each side
//! watches a ring of bytes for a while before it sleeps. The socket only wakes it, and by closing
//! tells it that the other has gone.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use branchstat_base::awake::Deadline;
use memmap2::MmapRaw;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::patience::{POLL, Patience};

/// The error of a wait that the user has stopped. `read_exact` would retry after `Interrupted`.
pub(super) const STOPPED: ErrorKind = ErrorKind::ConnectionAborted;

const RING_BYTES: usize = 1 << 20;
/// A long message goes in pieces, so that both sides copy at once.
const PIECE_BYTES: usize = RING_BYTES / 4;
/// A side that waits keeps its core this long, and then offers it to others until it sleeps.
const SPIN: Duration = Duration::from_micros(30);
const STAY_AWAKE: Duration = Duration::from_millis(1);

/// A cache line of its own.
#[repr(align(128))]
struct Apart<T>(T);

#[repr(C)]
struct Ring {
    written: Apart<AtomicUsize>,
    read: Apart<AtomicUsize>,
    /// Whether the side that reads this ring is asleep.
    is_asleep: Apart<AtomicBool>,
}

const HALF_BYTES: usize = size_of::<Ring>() + RING_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Parent,
    Worker,
}

pub(super) struct Link {
    memory: MmapRaw,
    /// The rings that this side reads and writes.
    inward: usize,
    outward: usize,
    written: usize,
    /// How far this side may go, by its last look at the other side. A look costs a cache miss.
    may_read_to: usize,
    may_write_to: usize,
    bell: UnixStream,
    /// Waiting past this gives [`ErrorKind::TimedOut`], which leaves the link unusable.
    pub deadline: Option<Deadline>,
    /// Likewise, this gives [`STOPPED`] when it runs out.
    pub patience: Option<Patience>,
}

impl Link {
    pub fn new(side: Side, memory: &File, bell: UnixStream) -> io::Result<Self> {
        memory.set_len(2 * HALF_BYTES as u64)?;
        Ok(Self {
            memory: MmapRaw::map_raw(memory)?,
            inward: side as usize,
            outward: 1 - side as usize,
            written: 0,
            may_read_to: 0,
            may_write_to: 0,
            bell,
            deadline: None,
            patience: None,
        })
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_bytes(&[&postcard::to_allocvec(message).map_err(io::Error::other)?])
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        postcard::from_bytes(&self.receive_bytes()?).map_err(io::Error::other)
    }

    /// Sends the parts as one message.
    pub fn send_bytes(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.write_all(&length.to_ne_bytes())?;
        parts.iter().try_for_each(|part| self.write_all(part))?;
        self.flush()
    }

    pub fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; size_of::<usize>()];
        self.read_exact(&mut length)?;
        let mut message = vec![0; usize::from_ne_bytes(length)];
        self.read_exact(&mut message).map(|()| message)
    }

    fn ring(&self, number: usize) -> &Ring {
        // SAFETY: each half of the mapping is aligned for a ring and starts with one, for which
        // any bytes that either side stores are valid.
        unsafe { &*self.memory.as_ptr().add(number * HALF_BYTES).cast() }
    }

    /// Where a position in a ring's stream lies, and how many bytes its piece has left.
    fn locate(&self, number: usize, position: usize) -> (*mut u8, usize) {
        let offset = position % RING_BYTES;
        let start = number * HALF_BYTES + size_of::<Ring>() + offset;
        let piece = PIECE_BYTES - offset % PIECE_BYTES;
        (self.memory.as_mut_ptr().wrapping_add(start), piece)
    }

    /// Waits until `available` gives more than 0.
    fn wait_for(&self, available: impl Fn() -> usize) -> io::Result<usize> {
        let (mut began, is_asleep) = (None, &self.ring(self.inward).is_asleep.0);
        loop {
            for _ in 0..64 {
                match available() {
                    0 => std::hint::spin_loop(),
                    bytes => return Ok(bytes),
                }
            }
            let waited = began.get_or_insert_with(Instant::now).elapsed();
            if waited > STAY_AWAKE {
                is_asleep.store(true, SeqCst);
                // The other side may have left a last message.
                if available() == 0
                    && let Err(error) = self.sleep()
                    && available() == 0
                {
                    return Err(error);
                }
            } else if waited > SPIN {
                std::thread::yield_now();
            }
        }
    }

    fn sleep(&self) -> io::Result<()> {
        let mut left = self.deadline.map(Deadline::time_left);
        if let Some(patience) = &self.patience {
            if patience.has_run_out() {
                return Err(STOPPED.into());
            }
            left = Some(left.map_or(POLL, |left| left.min(POLL)));
        }
        if left == Some(Duration::ZERO) {
            return Err(ErrorKind::TimedOut.into());
        }
        self.bell.set_read_timeout(left)?;
        match (&self.bell).read(&mut [0; 64]).map_err(|e| e.kind()) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(()),
            Err(other) => Err(other.into()),
        }
    }

    fn wake_other(&self) {
        let is_asleep = &self.ring(self.outward).is_asleep.0;
        if is_asleep.load(SeqCst) && is_asleep.swap(false, SeqCst) {
            // If it has gone, the next wait finds out.
            _ = (&self.bell).write(&[0]);
        }
    }
}

impl Read for Link {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let position = self.ring(self.inward).read.0.load(Relaxed);
        if position == self.may_read_to {
            let written = &self.ring(self.inward).written.0;
            self.may_read_to += self.wait_for(|| written.load(SeqCst) - position)?;
        }
        let (from, piece) = self.locate(self.inward, position);
        let bytes = into.len().min(self.may_read_to - position).min(piece);
        // SAFETY: these bytes are within the ring, and the writer leaves them until they are read.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), bytes) };
        self.ring(self.inward)
            .read
            .0
            .store(position + bytes, SeqCst);
        self.wake_other();
        Ok(bytes)
    }
}

impl Write for Link {
    fn write(&mut self, from: &[u8]) -> io::Result<usize> {
        let position = self.written;
        if position == self.may_write_to {
            self.flush()?;
            let read = &self.ring(self.outward).read.0;
            self.may_write_to += self.wait_for(|| read.load(SeqCst) + RING_BYTES - position)?;
        }
        let (to, piece) = self.locate(self.outward, position);
        let bytes = from.len().min(self.may_write_to - position).min(piece);
        // SAFETY: these bytes are within the ring, and the reader leaves them until they are written.
        unsafe { to.copy_from_nonoverlapping(from.as_ptr(), bytes) };
        self.written += bytes;
        if bytes == piece {
            self.flush()?;
        }
        Ok(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.ring(self.outward)
            .written
            .0
            .store(self.written, SeqCst);
        self.wake_other();
        Ok(())
    }
}
