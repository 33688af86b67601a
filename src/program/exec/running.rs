//! Follows a started program from one `next_run` to the next, or to its end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::invalid;

use super::catalogue::Catalogue;
use super::message::Message;
use super::process::{Heard, Process};
use super::transcript::Transcript;
use crate::results::LAST_OUTPUT;
use crate::{Error, ErrorKind, Result};

/// Ctrl-C and schedulers signal this process too, but perhaps a moment after the program. A run that
/// was only interrupted must not be stored as failed in that moment.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Running {
    pub process: Process,
    pub transcript: Transcript,
}

/// Why a program has stopped working.
pub(super) enum Halt {
    /// It waits in `next_run` for an answer.
    NextRun,
    Ended(Result<()>),
    Timeout,
}

impl Running {
    pub fn follow(
        &mut self,
        catalogue: &mut Catalogue,
        deadline: Option<Deadline>,
    ) -> Result<Halt> {
        loop {
            let line = match self.process.listen(deadline)? {
                Heard::Line(line) => line,
                Heard::Exit(status) => return Ok(Halt::Ended(self.verdict(status, catalogue))),
                Heard::Timeout => return Ok(Halt::Timeout),
            };
            let (recorder, message) = Message::parse(&line).ok_or_else(|| {
                invalid!("the program sent {line:?}; build it again with this `branchstat nvcc`")
            })?;
            self.transcript.add(recorder, &message);
            match message {
                Message::Unit(piece) => catalogue.add_piece(piece)?,
                Message::Run => return Ok(Halt::NextRun),
                _ => {}
            }
        }
    }

    fn verdict(&mut self, status: ExitStatus, catalogue: &Catalogue) -> Result<()> {
        let signal = status.signal().or(status.code().map(|code| code - 128));
        if matches!(signal, Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) {
            std::thread::sleep(SIGNAL_DELAY);
        }
        let transcript = &mut self.transcript;
        if let Some(problem) = transcript.problem.take() {
            Err(problem)
        } else if !status.success() {
            let kind = status
                .signal()
                .map_or(ErrorKind::Other, |_| ErrorKind::Fault);
            let output = self.process.last_words();
            let output = output.map_or_else(String::new, |end| format!("{LAST_OUTPUT}{end}"));
            let message = format!("the program ended with {status}{output}");
            Err(Error::new(kind, message))
        } else if !transcript.has_recorder() {
            Err(invalid!(
                "the program reported no counts. Build it with `branchstat nvcc` in place of nvcc, \
                 after removing its old object files"
            ))
        } else if transcript.symbols.is_empty() && !catalogue.is_automatic() {
            Err(invalid!(
                "the program has no probes. Add COUNT_IF to a kernel, or build with \
                 `branchstat nvcc --auto`"
            ))
        } else if !transcript.is_whole() {
            Err(Error::other(
                "the program ended before its counts were read, as with `_exit`; \
                 end it with `exit`, or call `branchstat::next_step()` first",
            ))
        } else {
            Ok(())
        }
    }
}
