//! The CPU back end: the host compiler builds the same `.cu` file, and blocks run across cores.

mod compiler;
mod library;
mod rewrite;
mod scheduler;
mod stacks;

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::DeviceInfo;
use super::backend::{Backend, Build, Region};
use super::shape::{Geometry, Limits};
use crate::source::Program;
use crate::{Error, ErrorKind, Result};
use compiler::Compiler;
use library::Library;
use scheduler::Grid;

/// Those of an H100. The bytes match `DynamicShared::capacity` in `cpu/rewrites.h`.
const LIMITS: Limits = Limits {
    block_threads: 1024,
    shared_bytes: 227 * 1024,
};

/// What `cudaMalloc` guarantees.
const ALIGNMENT: usize = 256;

pub(super) struct Cpu {
    compiler: Compiler,
    slots: Vec<u64>,
}

impl Cpu {
    pub fn open() -> Result<(Self, DeviceInfo)> {
        let compiler = Compiler::find()?;
        let info = DeviceInfo {
            kind: "cpu".to_owned(),
            name: match rayon::current_num_threads() {
                1 => "1 core".to_owned(),
                cores => format!("{cores} cores"),
            },
            compiler: compiler.version.clone(),
            compiler_options: compiler::OPTIONS.iter().map(|&o| o.to_owned()).collect(),
        };
        let slots = Vec::new();
        Ok((Self { compiler, slots }, info))
    }
}

impl Backend for Cpu {
    type Code = Library;

    fn compile(&mut self, program: &Program, kernels: &[String]) -> Result<Build<Library>> {
        Library::load(&self.compiler.compile(program, kernels)?, kernels)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        // SAFETY: the layout is not empty.
        let memory = layout(bytes).map(|layout| unsafe { alloc::alloc(layout) });
        let memory = memory.filter(|memory| !memory.is_null()).ok_or_else(|| {
            let message = format!("there is not enough memory for a buffer of {bytes} bytes");
            Error::new(ErrorKind::Unavailable, message)
        })?;
        Ok(Region {
            address: memory as u64,
            bytes,
        })
    }

    fn free(&mut self, region: Region) {
        let layout = layout(region.bytes).expect("it was allocated");
        // SAFETY: `allocate` made the region with this layout.
        unsafe { alloc::dealloc(pointer(region), layout) }
    }

    fn zero(&mut self, region: Region) -> Result<()> {
        // SAFETY: a region is live memory of its size, and no kernel is running.
        unsafe { pointer(region).write_bytes(0, region.bytes) };
        Ok(())
    }

    fn write(&mut self, region: Region, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), region.bytes);
        // SAFETY: as in `zero`.
        unsafe { pointer(region).copy_from_nonoverlapping(bytes.as_ptr(), region.bytes) };
        Ok(())
    }

    fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        // SAFETY: as in `zero`, and every region is filled when it is made.
        Ok(unsafe { std::slice::from_raw_parts(pointer(region), region.bytes) }.to_vec())
    }

    fn copy(&mut self, from: Region, to: Region) -> Result<()> {
        assert_eq!(from.bytes, to.bytes);
        // SAFETY: as in `zero`.
        unsafe { pointer(to).copy_from(pointer(from), to.bytes) };
        Ok(())
    }

    fn launch(
        &mut self,
        library: &Library,
        kernel: usize,
        geometry: Geometry,
        arguments: &[*const c_void],
        slot: usize,
    ) -> Result<()> {
        let end = slot + 2 * library.place_count();
        self.slots.resize(end.max(self.slots.len()), 0);
        let outcome = Mutex::new((&mut self.slots[slot..end], Ok(())));

        let (name, enter) = library.kernel(kernel);
        let grid = Grid::new(enter, geometry, arguments);
        let blocks = geometry.blocks();
        let cores = blocks.min(rayon::current_num_threads() as u64);
        // Small enough to even out the cores, and large enough that taking one costs nothing.
        let chunk = blocks.div_ceil(cores * 16);
        let next = AtomicU64::new(0);
        let work = || {
            let take = || next.fetch_add(chunk, Ordering::Relaxed);
            let starts = std::iter::repeat_with(take).take_while(|&start| start < blocks);
            let ran = grid.run(starts.flat_map(|start| start..blocks.min(start + chunk)));
            let (counts, failure) = &mut *outcome.lock().expect("no holder panics");
            library.drain_counts(counts);
            if ran.is_err() {
                next.store(blocks, Ordering::Relaxed);
                *failure = ran;
            }
        };
        rayon::in_place_scope(|scope| {
            (1..cores).for_each(|_| scope.spawn(|_| work()));
            work();
        });
        let (_, ran) = outcome.into_inner().expect("no holder panics");
        ran.map_err(|error: Error| error.within(format_args!("in `{name}`")))
    }

    fn collect(&mut self, words: usize) -> Result<Vec<u64>> {
        let mut counts = std::mem::take(&mut self.slots);
        counts.resize(words, 0);
        Ok(counts)
    }
}

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()
}

fn pointer(region: Region) -> *mut u8 {
    region.address as *mut u8
}
