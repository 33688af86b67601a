//! Deadlines, on a clock that stands still while the process is suspended.
//!
//! No clock of the system leaves out Ctrl-Z, a scheduler's suspension and a frozen container, and
//! a library cannot take `SIGCONT` for itself. So a thread reads the time again and again, and a
//! long gap between two readings shows that the process was not running.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(25);
/// A longer gap counts as one tick. On a machine so busy that this is wrong, a time-out comes late.
const LONGEST_GAP: Duration = Duration::from_millis(100);

static CLOCK: LazyLock<Mutex<Readings>> = LazyLock::new(|| {
    let ticker = std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(TICK);
            now();
        }
    });
    Mutex::new(Readings {
        latest: Instant::now(),
        awake: Duration::ZERO,
        is_ticking: ticker.is_ok(),
    })
});

struct Readings {
    latest: Instant,
    awake: Duration,
    /// Without the thread, a gap shows nothing.
    is_ticking: bool,
}

/// The time for which the process has run since the first reading, which starts the thread.
fn now() -> Duration {
    let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    let gap = now - std::mem::replace(&mut clock.latest, now);
    let was_suspended = clock.is_ticking && gap > LONGEST_GAP;
    clock.awake += if was_suspended { TICK } else { gap };
    clock.awake
}

/// The moment at which a time-out ends. To pause one, keep its `time_left` and make it again later.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Duration);

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self(now().saturating_add(limit))
    }

    pub fn time_left(self) -> Duration {
        self.0.saturating_sub(now())
    }

    pub fn has_passed(self) -> bool {
        self.time_left().is_zero()
    }
}
