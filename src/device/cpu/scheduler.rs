//! Runs the threads of a block on one system thread.
//!
//! A fiber runs threads one after another until one of them waits. That fiber then stays with its
//! thread, and a new one takes the rest. A kernel that never waits is thus one plain loop.

use std::cell::{RefCell, UnsafeCell};
use std::ffi::{CStr, c_char};

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::stacks::{FiberStack, Stacks};
use crate::device::shape::Geometry;
use crate::{Error, ErrorKind, Result};

/// A kernel's entry point, from `BRANCHSTAT_EXPORT`.
pub(super) type Enter = unsafe extern "C" fn(&Block, &Suspender, first_thread: u32);
type Suspender = Yielder<*const Meeting, Wait>;
type Fiber = Coroutine<*const Meeting, Wait, (), FiberStack>;

/// Mirrors `Block` in `cpu/threads.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Block {
    grid_size: [u32; 3],
    block_size: [u32; 3],
    index: [u32; 3],
    arguments: *const u64,
    wait: extern "C" fn(&Suspender, &Wait) -> *const Meeting,
}

/// Mirrors `Wait` in `cpu/threads.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Wait {
    reason: u32,
    thread: u32,
    key: u32,
    value: u64,
}

const BARRIER: u32 = 0;
const LANES: u32 = 1;
const CONVERGENCE: u32 = 2;

/// Mirrors `Meeting` in `cpu/threads.h`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Meeting {
    values: [u64; 32],
    lanes: [u32; 32],
    votes: u32,
}

extern "C" fn suspend(fiber: &Suspender, wait: &Wait) -> *const Meeting {
    fiber.suspend(*wait)
}

/// A launch, as one core sees it.
pub(super) struct Grid {
    enter: Enter,
    block: Block,
}

impl Grid {
    pub fn new(enter: Enter, geometry: Geometry, arguments: &[u64]) -> Self {
        let block = Block {
            grid_size: geometry.grid,
            block_size: geometry.block,
            index: [0; 3],
            arguments: arguments.as_ptr(),
            wait: suspend,
        };
        Self { enter, block }
    }

    /// Runs these blocks on the calling thread, and stops at the first fault.
    pub fn run(&self, blocks: impl Iterator<Item = u64>) -> Result<()> {
        thread_local!(static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) });
        SCHEDULER.with_borrow_mut(|slot| {
            let scheduler = match slot {
                Some(scheduler) => scheduler,
                None => slot.insert(Scheduler::new()?),
            };
            let [width, height, _] = self.block.grid_size.map(u64::from);
            for number in blocks {
                let index = [
                    number % width,
                    number / width % height,
                    number / width / height,
                ];
                let block = Block {
                    index: index.map(|coordinate| coordinate as u32),
                    ..self.block
                };
                if let Err(cause) = scheduler.run(self.enter, block) {
                    scheduler.abandon();
                    return Err(Error::new(
                        ErrorKind::Fault,
                        format!("block {number}, {cause}"),
                    ));
                }
            }
            Ok(())
        })
    }
}

struct Scheduler {
    warps: Vec<Warp>,
    stacks: Stacks,
}

/// Each set of lanes is a bit mask. A live lane is in exactly one of the other four.
#[derive(Default)]
struct Warp {
    fibers: [Option<Fiber>; 32],
    keys: [u32; 32],
    values: [u64; 32],
    live: u32,
    ready: u32,
    at_barrier: u32,
    at_lanes: u32,
    at_convergence: u32,
    votes: u32,
    /// Kernels read it through a pointer.
    meeting: UnsafeCell<Meeting>,
}

impl Scheduler {
    fn new() -> Result<Self> {
        Ok(Self {
            warps: (0..32).map(|_| Warp::default()).collect(),
            stacks: Stacks::new()?,
        })
    }

    fn run(&mut self, enter: Enter, block: Block) -> Result<(), String> {
        let threads: u32 = block.block_size.iter().product();
        let (mut first, mut fibers) = (0, 0);
        while first < threads {
            // SAFETY: each fiber of a block has its own stack, and none outlives the block, which
            // also keeps `block` alive. `enter` is called as `BRANCHSTAT_EXPORT` declares it.
            let mut fiber = unsafe {
                let block = &block;
                Fiber::with_stack_unchecked(self.stacks.get(fibers), move |suspender, _| {
                    enter(block, suspender, first);
                })
            };
            let CoroutineResult::Yield(wait) = fiber.resume(std::ptr::null()) else {
                break;
            };
            let (warp, lane) = (&mut self.warps[wait.thread as usize / 32], wait.thread % 32);
            warp.fibers[lane as usize] = Some(fiber);
            warp.live |= 1 << lane;
            warp.park(wait)?;
            (first, fibers) = (wait.thread + 1, fibers + 1);
        }

        let warps = &mut self.warps[..first.div_ceil(32) as usize];
        while warps.iter().any(|warp| warp.live != 0) {
            for (number, warp) in warps.iter_mut().enumerate() {
                warp.run_to_barrier(number)?;
            }
            let votes = warps
                .iter_mut()
                .map(|warp| std::mem::take(&mut warp.votes))
                .sum();
            for warp in warps.iter_mut() {
                warp.meeting.get_mut().votes = votes;
                warp.ready = std::mem::take(&mut warp.at_barrier);
            }
        }
        Ok(())
    }

    fn abandon(&mut self) {
        for warp in &mut self.warps {
            for fiber in warp.fibers.iter_mut().flatten() {
                // SAFETY: its stack holds only kernel frames, which nothing else points into.
                unsafe { fiber.force_reset() };
            }
            *warp = Warp::default();
        }
    }
}

impl Warp {
    /// Runs until every live lane waits at the block's barrier.
    fn run_to_barrier(&mut self, number: usize) -> Result<(), String> {
        loop {
            // Every lane reads its meeting before the next one is written.
            for lane in lanes(std::mem::take(&mut self.ready)) {
                let fiber = self.fibers[lane]
                    .as_mut()
                    .expect("a ready lane has a fiber");
                match fiber.resume(self.meeting.get()) {
                    CoroutineResult::Yield(wait) => self.park(wait)?,
                    CoroutineResult::Return(()) => {
                        self.fibers[lane] = None;
                        self.live &= !(1 << lane);
                    }
                }
            }
            if self.at_barrier == self.live {
                return Ok(());
            }
            self.release();
            if self.ready == 0 {
                let lane = self.at_lanes.trailing_zeros() as usize;
                return Err(format!(
                    "thread {}: a warp function with mask {:#010x} waits for lanes that never \
                     reach it",
                    32 * number + lane,
                    self.keys[lane]
                ));
            }
        }
    }

    fn park(&mut self, wait: Wait) -> Result<(), String> {
        let lane = wait.thread as usize % 32;
        (self.keys[lane], self.values[lane]) = (wait.key, wait.value);
        let waiting = match wait.reason {
            BARRIER => {
                self.votes += wait.value as u32;
                &mut self.at_barrier
            }
            LANES => &mut self.at_lanes,
            CONVERGENCE => &mut self.at_convergence,
            _ => {
                // SAFETY: `fault` in `cpu/threads.h` passes a string literal.
                let message = unsafe { CStr::from_ptr(wait.value as *const c_char) };
                return Err(format!(
                    "thread {}: {}",
                    wait.thread,
                    message.to_string_lossy()
                ));
            }
        };
        *waiting |= 1 << lane;
        Ok(())
    }

    /// Lets every complete group of lanes go on.
    fn release(&mut self) {
        let mut unmatched = self.at_lanes;
        while let Some(lane) = lanes(unmatched).next() {
            let mask = self.keys[lane];
            let group = self.with_key(unmatched, mask);
            unmatched &= !group;
            if mask & self.live & !group == 0 {
                self.meet(group);
            }
        }
        // Lanes that are behind in the source go first, so that a split warp comes together again.
        let earliest = lanes(self.at_convergence).map(|lane| self.keys[lane]).min();
        if let Some(line) = earliest.filter(|_| self.ready == 0) {
            self.meet(self.with_key(self.at_convergence, line));
        }
    }

    fn with_key(&self, among: u32, key: u32) -> u32 {
        (0..32).fold(0, |found, lane| {
            found | u32::from(self.keys[lane] == key) << lane
        }) & among
    }

    fn meet(&mut self, group: u32) {
        let meeting = self.meeting.get_mut();
        meeting.values = self.values;
        lanes(group).for_each(|lane| meeting.lanes[lane] = group);
        self.at_lanes &= !group;
        self.at_convergence &= !group;
        self.ready |= group;
    }
}

fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}
