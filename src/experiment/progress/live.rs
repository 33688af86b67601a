//! A notebook's progress bar, which a thread keeps moving even during one long run.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use branchstat_base::notebook::{Bundle, Kernel, Message};

use super::FIRST_BAR;

const TICK: Duration = Duration::from_millis(250);
/// The thread cannot send while the user's code holds the lock of standard output.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Dropping it takes the bar away. Nothing is sent on either channel: each only closes.
pub(super) struct LiveBar {
    running: Option<Sender<()>>,
    gone: Receiver<()>,
}

impl LiveBar {
    pub fn start(kernel: &'static Kernel, draw: impl Fn() -> Bundle + Send + 'static) -> Self {
        let ((running, ended), (shown, gone)) = (channel(), channel());
        // An experiment can do without its bar.
        _ = std::thread::Builder::new().spawn(move || {
            let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(FIRST_BAR) {
                kernel.send(&Message::Progress(Some(draw())));
                while goes_on(TICK) {
                    kernel.send(&Message::Progress(Some(draw())));
                }
                kernel.send(&Message::Progress(None));
            }
            drop(shown);
        });
        let running = Some(running);
        Self { running, gone }
    }
}

impl Drop for LiveBar {
    fn drop(&mut self) {
        self.running = None;
        _ = self.gone.recv_timeout(LONGEST_WAIT);
    }
}
