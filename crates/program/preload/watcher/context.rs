//! What is kept for a context that has probed kernels: the ledger of their slots, and the ring to which
//! their counts are gathered.

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::channel;
use crate::driver::{Failure, Outcome, Word, cu, get, within};
use crate::protocol::{Verb, parse, ring};
use crate::streams::{Stream, Streams};

const GATHER_THREADS: u32 = 512;
const REGISTER_DEVICE_MAP: u32 = 2;
const OUT_OF_MEMORY: c_int = 2;
const ATTRIBUTE_MAJOR_CAPABILITY: c_int = 75;
/// A `CUlaunchAttribute` that asks for programmatic stream serialization.
static START_EARLY: [u64; 9] = [6, 1, 0, 0, 0, 0, 0, 0, 0];

/// `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Word,
    attributes: *const u64,
    attribute_count: u32,
}

pub struct Context {
    handle: Word,
    pub streams: Streams,
    /// A stream that never waits for the program's work.
    setup: Stream,
    gather: Word,
    /// Whether a gather may start while the launch before it ends, which saves a step a microsecond.
    starts_early: bool,
    /// What each probed module is given: `LINK` in `crates/ptx/src/abi.rs`.
    link: [Word; 3],
    ring_on_device: Word,
    ring: Word,
    gathers: u64,
    /// The latest kernel that may have counted in a slot that kernels share.
    sharer: Option<Word>,
    /// Whether anything has been launched since the context was last [finished](Self::finish).
    is_used: bool,
}

impl Context {
    /// The context must be current.
    pub fn new(handle: Word) -> Outcome<Self> {
        let no_memory = |_| Failure {
            call: c"mmap",
            status: OUT_OF_MEMORY,
        };
        let (file, ring) = shared_memory(ring::BYTES).map_err(no_memory)?;
        cu!(cuMemHostRegister_v2(ring, ring::BYTES, REGISTER_DEVICE_MAP))?;
        let mut name = [0_u8; 256];
        let device = get!(c_int, cuCtxGetDevice())?;
        cu!(cuDeviceGetName(
            name.as_mut_ptr(),
            name.len() as c_int,
            device
        ))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let major = get!(
            c_int,
            cuDeviceGetAttribute(ATTRIBUTE_MAJOR_CAPABILITY, device)
        )?;
        let starts_early = major >= 9;

        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let reply = channel::ask(
            Verb::Context,
            &[&path, &name.to_bytes(), &starts_early.to_string()],
        );
        let number = |field: usize| parse::<Word>(&reply[field]).expect("exec sends a number");
        let module = get!(
            Word,
            cuModuleLoadData([&reply[0][..], &[0]].concat().as_ptr())
        )?;
        let (setup, ledger) = (Stream::create()?, get!(Word, cuMemAlloc_v2(number(1)))?);
        cu!(cuMemsetD8Async(ledger, 0_u32, number(1), setup.handle))?;
        Ok(Self {
            handle,
            streams: Streams::new()?,
            setup,
            gather: get!(Word, cuModuleGetFunction(module, c"gather".as_ptr()))?,
            starts_early,
            link: [ledger, ledger + number(2), number(3)],
            ring_on_device: get!(Word, cuMemHostGetDevicePointer_v2(ring, 0_u32))?,
            ring,
            gathers: 0,
            sharer: None,
            is_used: false,
        })
    }

    /// Tells a module, by the address of its link, where its slots are to make themselves known.
    pub fn link(&self, address: Word) -> Outcome {
        let (link, stream) = (&self.link, self.setup.handle);
        cu!(cuMemcpyHtoDAsync_v2(
            address,
            link.as_ptr(),
            size_of_val(link),
            stream
        ))?;
        self.await_setup()
    }

    pub fn await_setup(&self) -> Outcome {
        cu!(cuStreamSynchronize(self.setup.handle))
    }

    /// `sharer` stands for the kernel or the graph, if it may count in a slot that kernels share. Those
    /// counts are told apart by gathering between any two such kernels.
    pub fn before_launch(&mut self, stream: Stream, sharer: Option<Word>, step: u32) -> Outcome {
        if sharer.zip(self.sharer).is_some_and(|(new, old)| new != old)
            && !self.streams.are_capturing()
        {
            self.end_step(step)?;
        }
        self.sharer = sharer.or(self.sharer);
        self.is_used = true;
        self.ring_word(ring::OWED)
            .store(self.gathers + 1, Ordering::Relaxed);
        match self.streams.is_ready(stream) {
            true => self.streams.before_launch(stream),
            false => within(self.handle, || self.streams.before_launch(stream)),
        }
    }

    /// Queues a gather of all that has been launched.
    pub fn end_step(&mut self, step: u32) -> Outcome {
        match self.streams.are_idle() {
            true => Ok(()),
            false => within(self.handle, || self.gather(step, false).map(drop)),
        }
    }

    /// Gathers all that has been launched, empties the ledger, and waits. Modules may then go.
    pub fn finish(&mut self, step: u32, waits_for_all: bool) -> Outcome {
        if !std::mem::take(&mut self.is_used) {
            return Ok(());
        }
        within(self.handle, || {
            if waits_for_all {
                cu!(cuCtxSynchronize())?;
            }
            let stream = self.gather(step, true)?;
            cu!(cuStreamSynchronize(stream.handle))
        })
    }

    fn ring_word(&self, position: usize) -> &AtomicU64 {
        // SAFETY: the ring is mapped for as long as this context is kept.
        unsafe { AtomicU64::from_ptr((self.ring as *mut u64).add(position)) }
    }

    fn gather(&mut self, step: u32, is_last: bool) -> Outcome<Stream> {
        let stream = self.streams.before_gather()?;
        let config = LaunchConfig {
            grid: [1; 3],
            block: [GATHER_THREADS, 1, 1],
            shared_bytes: 0,
            stream: stream.handle,
            attributes: START_EARLY.as_ptr(),
            attribute_count: self.starts_early.into(),
        };
        let values = [
            self.link[0],
            self.ring_on_device,
            step as Word,
            is_last.into(),
        ];
        let arguments = values.each_ref().map(std::ptr::from_ref);
        cu!(cuLaunchKernelEx(
            &raw const config,
            self.gather,
            arguments.as_ptr(),
            0_usize
        ))?;
        (self.gathers, self.sharer) = (self.gathers + 1, None);
        Ok(stream)
    }
}

/// A context is dropped once the driver has destroyed it, with all else that was made in it.
impl Drop for Context {
    fn drop(&mut self) {
        unsafe extern "C" {
            fn munmap(at: Word, bytes: usize) -> c_int;
        }
        self.ring_word(ring::IS_CLOSED).store(1, Ordering::Release);
        // SAFETY: nothing else refers to the ring.
        unsafe { munmap(self.ring, ring::BYTES) };
    }
}

/// Zeroed memory that `exec` can map too, and that so outlives a crash.
fn shared_memory(bytes: usize) -> io::Result<(File, Word)> {
    const CLOSE_ON_EXEC: u32 = 1;
    const READ_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    unsafe extern "C" {
        fn memfd_create(name: *const c_char, flags: u32) -> c_int;
        fn mmap(
            at: Word,
            bytes: usize,
            access: c_int,
            flags: c_int,
            file: c_int,
            offset: i64,
        ) -> Word;
    }
    // SAFETY: the file is new and ours, and its mapping replaces no other.
    unsafe {
        let file = match memfd_create(c"branchstat-ring".as_ptr(), CLOSE_ON_EXEC) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        };
        file.set_len(bytes as u64)?;
        match mmap(0, bytes, READ_WRITE, SHARED, file.as_raw_fd(), 0) {
            Word::MAX => Err(io::Error::last_os_error()),
            address => Ok((file, address)),
        }
    }
}
