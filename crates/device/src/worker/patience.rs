//! How long a worker is waited for once the user has pressed stop.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use branchstat_base::notebook::{Kernel, is_stopping};

use crate::cpu::INTERRUPT;

/// How long a stop can go unnoticed.
pub(super) const POLL: Duration = Duration::from_millis(20);
/// A batch of runs takes about 100 ms, so it usually ends in this time and the worker lives on.
const GRACE: Duration = Duration::from_millis(150);
/// The runs before an interrupted one go on, and may have to be interrupted in their turn.
const INTERRUPTS: u32 = 4;
const BETWEEN_INTERRUPTS: Duration = Duration::from_millis(60);

/// The wait for one answer.
pub(super) struct Patience {
    /// The worker's process, if its kernels can be interrupted so that it hands over its counts.
    interruptible: Option<u32>,
    noticed: Cell<Option<Instant>>,
    interrupts: Cell<u32>,
}

impl Patience {
    /// There is none outside a notebook, where nobody can press stop.
    pub fn new(interruptible: Option<u32>) -> Option<Self> {
        Kernel::of_process().map(|_| Self {
            interruptible,
            noticed: Cell::new(None),
            interrupts: Cell::new(0),
        })
    }

    /// Whether to give the worker up. Until then, this interrupts it whenever that is due.
    pub fn has_run_out(&self) -> bool {
        let noticed = self.noticed.get();
        let Some(noticed) = noticed.or_else(|| is_stopping().then(Instant::now)) else {
            return false;
        };
        self.noticed.set(Some(noticed));
        let sent = self.interrupts.get();
        if noticed.elapsed() < GRACE + BETWEEN_INTERRUPTS * sent {
            return false;
        }
        let Some(process) = self.interruptible.filter(|_| sent < INTERRUPTS) else {
            return true;
        };
        interrupt_threads(process);
        self.interrupts.set(sent + 1);
        false
    }

    pub fn has_interrupted(&self) -> bool {
        self.interrupts.get() > 0
    }
}

fn interrupt_threads(process: u32) {
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        if let Ok(thread) = thread.file_name().to_string_lossy().parse::<u32>() {
            // SAFETY: it touches no memory, and reaches only a thread of our own child.
            unsafe { libc::syscall(libc::SYS_tgkill, process, thread, INTERRUPT) };
        }
    }
}
