//! The queue of commands, which crosses the boundary only when an answer is needed.

use std::sync::Arc;
use std::time::Duration;

use branchstat_base::awake::AwakeInstant;
use branchstat_base::{Error, Result};
use branchstat_source::TranslationUnit;

use super::clock::Clock;
use crate::protocol::{
    Action, Collected, Command, CommandSink, Contents, Id, Interface, Launch, OpenRun, Placement,
    Reply, Span,
};

/// A queue that holds this much data is sent without waiting for a question.
const MAX_QUEUED_BYTES: usize = 64 << 20;

const LONG_QUEUE: usize = 1536;

pub(crate) struct Channel {
    host: Box<dyn CommandSink>,
    queue: Vec<Command>,
    queued_bytes: usize,
    /// The run that new commands belong to.
    pub run: Option<u64>,
    timeout: Option<Duration>,
    /// Whether the host ends a run at the time-out. Otherwise each is waited for, and then judged.
    is_enforced: bool,
    clock: Option<Clock>,
    /// The runs since the last collection that the clock has failed.
    overdue: Vec<(u64, Error)>,
}

impl Channel {
    pub fn new(host: Box<dyn CommandSink>) -> Self {
        Self {
            host,
            queue: Vec::new(),
            queued_bytes: 0,
            run: None,
            timeout: None,
            is_enforced: false,
            clock: None,
            overdue: Vec::new(),
        }
    }

    pub fn set_timeout(&mut self, limit: Option<Duration>) {
        (self.timeout, self.is_enforced) = (limit, self.host.enforce_timeout(limit));
    }

    pub fn is_lost(&self) -> bool {
        self.host.is_lost()
    }

    pub fn width(&self) -> usize {
        self.host.width()
    }

    pub fn begin_run(&mut self, run: u64) {
        self.run = Some(run);
        self.clock = self
            .timeout
            .map(|limit| Clock::start(limit, self.queue.len()));
    }

    /// Errors here are the run's, which a collection gives, or the device's, which last.
    pub fn end_run(&mut self) {
        if let Some(clock) = &self.clock
            && (clock.first_command.is_none() || !self.is_enforced)
        {
            _ = self.ask(self.run, Action::Wait);
        }
        let late = self.clock.take().and_then(|clock| clock.time_left().err());
        self.overdue.extend(self.run.take().zip(late));
        // The device then works while the next runs are written.
        if self.queue.len() >= LONG_QUEUE {
            _ = self.flush();
        }
    }

    /// Queues an action that cannot fail.
    pub fn post(&mut self, action: Action) {
        let command = Command {
            run: self.run,
            action,
        };
        self.queued_bytes += command.bytes();
        self.queue.push(command);
    }

    /// Queues an action. Outside a run it is sent at once, as nothing would collect its error.
    pub fn send(&mut self, action: Action) -> Result<()> {
        self.post(action);
        if self.run.is_none() || self.queued_bytes > MAX_QUEUED_BYTES {
            self.flush()?;
            self.time_left()?;
        }
        Ok(())
    }

    pub fn compile(
        &mut self,
        module: Id,
        unit: &Arc<TranslationUnit>,
        kernels: Vec<String>,
    ) -> Result<Interface> {
        let action = Action::Compile {
            module,
            unit: unit.clone(),
            kernels,
        };
        match self.ask_off_the_clock(action)? {
            Reply::Compiled(interface) => Ok(interface),
            other => unreachable!("compiling gave {other:?}"),
        }
    }

    /// Makes a buffer of zeros that belongs to no run, even during one.
    pub fn allocate_shared(&mut self, buffer: Id, bytes: usize) -> Result<()> {
        let action = Action::Allocate {
            buffer,
            bytes,
            contents: Contents::SparseZeros,
            placement: Placement::Anywhere,
        };
        self.ask_off_the_clock(action).map(drop)
    }

    /// Has something done that is of no run, and does not charge the open run for it.
    fn ask_off_the_clock(&mut self, action: Action) -> Result<Reply> {
        if self.clock.is_some() {
            self.ask(self.run, Action::Wait)?;
        }
        // With no time-out the clock is never read, which would start its thread.
        let began = self.clock.is_some().then(AwakeInstant::now);
        let reply = self.ask(None, action);
        if let Some((clock, began)) = self.clock.as_mut().zip(began) {
            clock.excuse(began);
        }
        reply
    }

    pub fn read(&mut self, buffer: Id) -> Result<Vec<u8>> {
        self.ask_for_bytes(Action::Read(buffer))
    }

    pub fn read_variable(&mut self, span: Span) -> Result<Vec<u8>> {
        self.ask_for_bytes(Action::ReadVariable(span))
    }

    fn ask_for_bytes(&mut self, action: Action) -> Result<Vec<u8>> {
        match self.ask(self.run, action)? {
            Reply::Bytes(bytes) => Ok(bytes),
            other => unreachable!("reading gave {other:?}"),
        }
    }

    pub fn time(&mut self, launch: Launch) -> Result<Duration> {
        match self.ask(self.run, Action::Time(launch))? {
            Reply::Took(duration) => Ok(duration),
            other => unreachable!("timing gave {other:?}"),
        }
    }

    /// Queues the freeing of something that earlier runs may still need, after all of them.
    pub fn free_shared(&mut self, id: Id) {
        self.queue.push(Command {
            run: None,
            action: Action::Free(id),
        });
    }

    pub fn collect(&mut self, words: usize) -> Result<Collected> {
        // Also after an error, so that they are not taken for runs of a later experiment.
        let overdue = std::mem::take(&mut self.overdue);
        match self.ask(None, Action::Collect(words))? {
            Reply::Collected(mut collected) => {
                collected.failures.extend(overdue);
                collected.failures.sort_by_key(|&(run, _)| run);
                collected
                    .failures
                    .extend(self.run.zip(self.time_left().err()));
                Ok(collected)
            }
            other => unreachable!("collecting gave {other:?}"),
        }
    }

    fn ask(&mut self, run: Option<u64>, action: Action) -> Result<Reply> {
        if run.is_some() {
            self.time_left()?;
        }
        self.queue.push(Command { run, action });
        self.flush()
    }

    fn time_left(&self) -> Result<Option<Duration>> {
        self.clock.as_ref().map(Clock::time_left).transpose()
    }

    fn flush(&mut self) -> Result<Reply> {
        self.queued_bytes = 0;
        let reply = self.wait_for_earlier_runs().and_then(|()| {
            let time_left = self.time_left().unwrap_or(Some(Duration::ZERO));
            let open = self.run.map(|run| OpenRun { run, time_left });
            self.host.execute(&mut self.queue, open)
        });
        self.queue.clear();
        reply.map_err(|error| match self.host.is_lost() {
            true => lost(&error),
            false => error,
        })
    }

    /// So that a run with a clock is not charged for them, nor for a new worker after them.
    fn wait_for_earlier_runs(&mut self) -> Result<()> {
        let Some(clock) = &mut self.clock else {
            return Ok(());
        };
        let Some(first_own) = clock.first_command.take() else {
            return Ok(());
        };
        let mut earlier = Vec::from_iter(self.queue.drain(..first_own));
        earlier.push(Command {
            run: None,
            action: Action::Wait,
        });
        let began = AwakeInstant::now();
        let reply = self.host.execute(&mut earlier, None);
        clock.excuse(began);
        reply.map(drop)
    }
}

fn lost(error: &Error) -> Error {
    let message = format!(
        "a kernel failed on the GPU: {error}. CUDA cannot be used again until this process \
         restarts. With `Device::in_worker`, a fault costs only its run"
    );
    Error::new(error.kind(), message)
}
