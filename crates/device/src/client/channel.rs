//! The queue of commands, which crosses the boundary only when an answer is needed.

use std::time::{Duration, Instant};

use branchstat_base::awake::Deadline;
use branchstat_base::error::check_stop;
use branchstat_base::notebook::is_stopping;
use branchstat_base::{Error, Result};
use branchstat_source::TranslationUnit;

use crate::protocol::{
    Action, Collected, Command, CommandSink, Id, Interface, Launch, OpenRun, Reply,
};

/// A queue that holds this much data is sent without waiting for a question.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// A queue of this many commands is sent when a run ends.
const LONG_QUEUE: usize = 1536;

pub(crate) struct Channel {
    sink: Box<dyn CommandSink>,
    queue: Vec<Command>,
    queued_bytes: usize,
    /// The run that new commands belong to.
    pub run: Option<u64>,
    timeout: Option<Duration>,
    /// Whether a worker ends a run at the time-out. Otherwise each is waited for, and then judged.
    is_enforced: bool,
    /// When the open run's time is up.
    deadline: Option<Deadline>,
    /// Where the commands of a run with a deadline begin in the queue, until some have been sent.
    first_command: Option<usize>,
    /// All the time that has gone into compiling.
    pub compiling: Duration,
    /// Whether a stop has cost the open run a command or an answer, whatever its closure made of that.
    is_stopped: bool,
    /// The runs since the last collection that were stopped, or ended after their deadlines.
    cut_short: Vec<(u64, Error)>,
}

impl Channel {
    pub fn new(sink: Box<dyn CommandSink>) -> Self {
        Self {
            sink,
            queue: Vec::new(),
            queued_bytes: 0,
            run: None,
            timeout: None,
            is_enforced: false,
            deadline: None,
            first_command: None,
            compiling: Duration::ZERO,
            is_stopped: false,
            cut_short: Vec::new(),
        }
    }

    pub fn set_timeout(&mut self, limit: Option<Duration>) {
        (self.timeout, self.is_enforced) = (limit, self.sink.enforce_timeout(limit));
    }

    pub fn is_lost(&self) -> bool {
        self.sink.is_lost()
    }

    pub fn begin_run(&mut self, run: u64) {
        (self.run, self.is_stopped) = (Some(run), false);
        self.deadline = self.timeout.map(Deadline::after);
        self.first_command = self.deadline.map(|_| self.queue.len());
    }

    /// Errors are dropped here: a collection gives a run's, and the next request a device's.
    pub fn end_run(&mut self) {
        if let Some(run) = self.run.filter(|_| self.is_stopped || is_stopping()) {
            // The earlier runs can then be collected without waiting for this one.
            let is_needed = |it: &Command| it.run != Some(run) || it.action.is_tidying();
            self.queue.retain(is_needed);
            (self.is_stopped, self.deadline) = (true, None);
        }
        // A worker times a run that is sent whole, so such a run can stay in its batch.
        if self.deadline.is_some() && (self.first_command.is_none() || !self.is_enforced) {
            _ = self.ask(self.run, Action::Wait);
        }
        let stopped = self.is_stopped.then(Error::stopped);
        let cause = stopped.or_else(|| self.check_deadline().err());
        self.cut_short.extend(self.run.take().zip(cause));
        (self.deadline, self.first_command) = (None, None);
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
        self.heed(check_stop())?;
        self.post(action);
        if self.run.is_none() || self.queued_bytes > MAX_QUEUED_BYTES {
            self.flush()?;
            self.check_deadline()?;
        }
        Ok(())
    }

    pub fn compile(
        &mut self,
        module: Id,
        unit: TranslationUnit,
        kernels: Vec<String>,
    ) -> Result<Interface> {
        let action = Action::Compile {
            module,
            unit: Box::new(unit),
            kernels,
        };
        match self.ask_off_the_clock(action)? {
            Reply::Compiled(interface) => Ok(interface),
            other => unreachable!("compiling gave {other:?}"),
        }
    }

    /// Carries out an action that belongs to no run, and does not charge the open run for it.
    pub fn ask_off_the_clock(&mut self, action: Action) -> Result<Reply> {
        self.heed(check_stop())?;
        if self.deadline.is_some() {
            self.ask(self.run, Action::Wait)?;
        }
        let began = Instant::now();
        let reply = self.off_the_clock(|channel| channel.ask(None, action));
        self.compiling += began.elapsed();
        reply
    }

    fn off_the_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let time_left = self.deadline.map(Deadline::time_left);
        let outcome = work(self);
        self.deadline = time_left.map(Deadline::after);
        outcome
    }

    pub fn ask_for_bytes(&mut self, action: Action) -> Result<Vec<u8>> {
        self.heed(check_stop())?;
        match self.ask(self.run, action)? {
            Reply::Bytes(bytes) => Ok(bytes),
            other => unreachable!("reading gave {other:?}"),
        }
    }

    pub fn time(&mut self, launch: Launch) -> Result<Duration> {
        self.heed(check_stop())?;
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
        // These go even after an error, so that they are not taken for runs of a later experiment.
        let cut_short = std::mem::take(&mut self.cut_short);
        let Reply::Collected(mut collected) = self.ask(None, Action::Collect(words))? else {
            unreachable!("a collection gives counts");
        };
        let failures = &mut collected.failures;
        failures.extend(cut_short);
        failures.sort_by_key(|&(run, _)| run);
        failures.extend(self.run.zip(self.check_deadline().err()));
        Ok(collected)
    }

    fn ask(&mut self, run: Option<u64>, action: Action) -> Result<Reply> {
        if run.is_some() {
            self.check_deadline()?;
        }
        self.queue.push(Command { run, action });
        self.flush()
    }

    /// Remembers a stop for the open run.
    fn heed<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.is_stopped |= error.is_stop())
    }

    fn check_deadline(&self) -> Result<()> {
        match self.timeout.zip(self.deadline) {
            Some((limit, deadline)) if deadline.has_passed() => Err(Error::overdue(limit)),
            _ => Ok(()),
        }
    }

    fn flush(&mut self) -> Result<Reply> {
        self.queued_bytes = 0;
        let reply = self.wait_for_earlier_runs().and_then(|()| {
            let time_left = self.deadline.map(Deadline::time_left);
            let open = self.run.map(|run| OpenRun { run, time_left });
            self.sink.execute(&mut self.queue, open)
        });
        self.queue.clear();
        self.heed(reply).map_err(|error| match self.sink.is_lost() {
            true => lost(&error),
            false => error,
        })
    }

    /// Keeps the time of earlier runs, and of a new worker after them, off the open run's clock.
    fn wait_for_earlier_runs(&mut self) -> Result<()> {
        let Some(first_own) = self.first_command.take() else {
            return Ok(());
        };
        let mut earlier = Vec::from_iter(self.queue.drain(..first_own));
        earlier.push(Command {
            run: None,
            action: Action::Wait,
        });
        self.off_the_clock(|channel| channel.sink.execute(&mut earlier, None))
            .map(drop)
    }
}

fn lost(error: &Error) -> Error {
    let message = format!(
        "a kernel failed on the GPU: {error}. CUDA cannot be used again until this process \
         restarts. With `Device::in_worker`, a fault costs only its run"
    );
    Error::new(error.kind(), message)
}
