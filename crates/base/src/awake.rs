//! The clock of time-outs, which stands still while the process is suspended.
//!
//! No clock of the system leaves out Ctrl-Z, a scheduler's suspension and a frozen container, and
//! a library cannot take `SIGCONT` for itself. So a thread reads the time again and again, and a
//! long gap between two readings shows that the process was not running.

use std::ops::{AddAssign, Sub};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(25);
/// A longer gap counts as one tick. On a machine so busy that this is wrong, a time-out comes late.
const LONGEST_GAP: Duration = Duration::from_millis(100);

static CLOCK: LazyLock<Mutex<Readings>> = LazyLock::new(|| {
    let ticker = std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(TICK);
            AwakeInstant::now();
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

/// Like [`Instant`], but on that clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AwakeInstant(Duration);

impl AwakeInstant {
    pub fn now() -> Self {
        let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut clock.latest, now);
        let was_suspended = clock.is_ticking && gap > LONGEST_GAP;
        clock.awake += if was_suspended { TICK } else { gap };
        Self(clock.awake)
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    pub fn checked_add(self, time: Duration) -> Option<Self> {
        self.0.checked_add(time).map(Self)
    }
}

impl Sub for AwakeInstant {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl AddAssign<Duration> for AwakeInstant {
    fn add_assign(&mut self, time: Duration) {
        self.0 += time;
    }
}
