//! Follows what a cell prints while it runs.

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::notice::inform;
use evcxr::EvalContextOutputs;

use super::cell::{END_OF_OUTPUT, START_OF_OUTPUT};

/// How the library begins a line of progress, which is shown and not stored.
const PROGRESS: &[u8] = b"progress: ";

/// The two streams of the process that runs the cells.
pub struct Streams {
    pub evcxr: EvalContextOutputs,
    pub stderr: File,
}

/// What one cell printed, less its progress.
#[derive(Default)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
    pub timed_out: bool,
}

impl Streams {
    /// Reads until `done`. Calls `stop` if the cell, once compiled, runs for longer than `limit`.
    pub fn follow(
        &mut self,
        done: &AtomicBool,
        limit: Option<Duration>,
        stop: impl Fn(),
    ) -> io::Result<Printed> {
        let (mut printed, mut deadline) = (Printed::default(), None);
        let (mut unread, mut kept) = (Vec::new(), Vec::new());
        let mut failure = None;
        loop {
            let is_last = done.load(Ordering::Acquire) && self.evcxr.stdout.is_empty();
            // evcxr does not return until its lines are read, so not even an error ends the loop.
            failure = failure.or(self.stderr.read_to_end(&mut unread).err());
            sort_lines(&mut unread, &mut kept);
            if is_last {
                kept.append(&mut unread);
                printed.stderr = String::from_utf8_lossy(&kept).into_owned();
                return failure.map_or(Ok(printed), Err);
            }
            if let Ok(line) = self.evcxr.stdout.recv_timeout(Duration::from_millis(5)) {
                if line == START_OF_OUTPUT {
                    deadline = limit.map(Deadline::after);
                } else if let Some(unfinished_line) = line.strip_suffix(END_OF_OUTPUT) {
                    printed.stdout += unfinished_line;
                    deadline = None;
                } else {
                    printed.stdout.extend([&line, "\n"]);
                }
            }
            if deadline.take_if(|deadline| deadline.has_passed()).is_some() {
                printed.timed_out = true;
                stop();
            }
        }
    }
}

/// Takes the whole lines out of `unread`, showing those of progress and keeping the others.
fn sort_lines(unread: &mut Vec<u8>, kept: &mut Vec<u8>) {
    let whole = unread.iter().rposition(|&byte| byte == b'\n');
    let lines = unread.drain(..whole.map_or(0, |newline| newline + 1));
    for line in lines.as_slice().split_inclusive(|&byte| byte == b'\n') {
        if line.starts_with(PROGRESS) {
            inform(String::from_utf8_lossy(line).trim_end());
        } else {
            kept.extend(line);
        }
    }
}
