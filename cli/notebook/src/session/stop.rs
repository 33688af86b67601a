//! What the stop button and a time limit do to a running cell.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use branchstat_base::awake::Deadline;

use super::streams::Streams;
use crate::outputs::Event;

const TICK: Duration = Duration::from_millis(20);
/// The library ends its work sooner than this. So a double click is one stop, and costs nothing.
const GRACE: Duration = Duration::from_secs(1);

/// The presses that the running cell has yet to hear of.
#[derive(Clone, Default)]
pub struct StopButton {
    pub is_pressed: Arc<AtomicBool>,
    /// The kernel is shutting down, so nothing needs keeping.
    pub is_final: Arc<AtomicBool>,
}

/// What was done to a cell.
#[derive(Clone, Copy, PartialEq)]
pub enum Intervention {
    None,
    /// It was asked to stop.
    Asked,
    /// Its process was killed, by a second stop.
    Killed,
    /// Its process was killed, at this limit.
    TimedOut(Duration),
}

pub struct Watch {
    pub button: StopButton,
    pub process: Arc<Mutex<Child>>,
    /// The longest that the cell may run, once it is compiled.
    pub limit: Option<Duration>,
    /// How many variables are at stake.
    pub variables: usize,
}

impl Watch {
    /// Does `work`, while a thread watches the button and the clock.
    pub fn during<T>(&self, streams: &Streams, work: impl FnOnce() -> T) -> (T, Intervention) {
        let (working, finished) = mpsc::channel::<()>();
        let is_working = move || finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
        let outcome = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| self.watch(streams, is_working));
            let result = {
                let _until_return = working;
                work()
            };
            (result, watcher.join().expect("watching cannot panic"))
        });
        streams.inbox.stop.end_cell();
        outcome
    }

    fn watch(&self, streams: &Streams, is_working: impl Fn() -> bool) -> Intervention {
        let (mut asked, mut deadline, mut has_warned) = (None, None, false);
        loop {
            let is_pressed = self.button.is_pressed.swap(false, Ordering::Relaxed);
            let is_final = self.button.is_final.load(Ordering::Relaxed);
            if is_pressed || is_final {
                streams.inbox.stop.set();
                asked.get_or_insert_with(Instant::now);
            }
            let is_running = streams.gatherer().trace.has_taken;
            let is_stuck = is_running && asked.is_some_and(|since| since.elapsed() > GRACE);
            if is_stuck && (is_final || is_pressed) && has_warned {
                return self.kill(Intervention::Killed);
            } else if is_stuck && !has_warned {
                has_warned = true;
                streams.gatherer().send(Event::Status(format!(
                    "The cell is busy in Rust code, and will stop after its current statement. Stop \
                     again to end it now, which loses every variable: this cell's, and {} from earlier cells.",
                    self.variables
                )));
            }
            if let Some(limit) = self.limit.filter(|_| is_running)
                && deadline.get_or_insert(Deadline::after(limit)).has_passed()
            {
                return self.kill(Intervention::TimedOut(limit));
            }
            if !is_working() {
                return asked.map_or(Intervention::None, |_| Intervention::Asked);
            }
        }
    }

    fn kill(&self, cause: Intervention) -> Intervention {
        _ = self.process.lock().map(|mut process| process.kill());
        cause
    }
}
