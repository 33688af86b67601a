//! The queue of commands, which crosses the boundary only when an answer is needed.

use std::sync::Arc;
use std::time::Duration;

use super::command::{
    Action, Collected, Command, Contents, Host, Id, Interface, Launch, Reply, Span,
};
use crate::Result;
use crate::source::Program;

/// A queue that holds this much data is sent without waiting for a question.
const MAX_QUEUED_BYTES: usize = 64 << 20;

const LONG_QUEUE: usize = 1536;

pub(super) struct Channel {
    host: Box<dyn Host>,
    queue: Vec<Command>,
    queued_bytes: usize,
    /// The run that new commands belong to.
    pub run: Option<u64>,
}

impl Channel {
    pub fn new(host: impl Host + 'static) -> Self {
        Self {
            host: Box::new(host),
            queue: Vec::new(),
            queued_bytes: 0,
            run: None,
        }
    }

    /// Queues an action that cannot fail.
    pub fn post(&mut self, action: Action) {
        self.queued_bytes += size_of::<Command>();
        self.queue.push(Command {
            run: self.run,
            action,
        });
    }

    /// Queues an action. Outside a run it is sent at once, as nothing would collect its error.
    pub fn send(&mut self, action: Action) -> Result<()> {
        if let Action::Write { bytes, .. }
        | Action::Allocate {
            contents: Contents::Bytes(bytes),
            ..
        } = &action
        {
            self.queued_bytes += bytes.len();
        }
        if let Action::WriteVariable { span, .. } = &action {
            self.queued_bytes += span.bytes;
        }
        self.post(action);
        if self.run.is_none() || self.queued_bytes > MAX_QUEUED_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Between runs, sends a long queue on, so that the device works while the next is written.
    pub fn keep_device_busy(&mut self) {
        if self.queue.len() >= LONG_QUEUE {
            // Only a lost device fails here, and it fails the next request too.
            _ = self.flush();
        }
    }

    pub fn compile(
        &mut self,
        module: Id,
        program: &Arc<Program>,
        kernels: Vec<String>,
    ) -> Result<Interface> {
        let program = program.clone();
        match self.ask(
            None,
            Action::Compile {
                module,
                program,
                kernels,
            },
        )? {
            Reply::Compiled(interface) => Ok(interface),
            other => unreachable!("compiling gave {other:?}"),
        }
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
        match self.ask(None, Action::Collect(words))? {
            Reply::Collected(collected) => Ok(collected),
            other => unreachable!("collecting gave {other:?}"),
        }
    }

    fn ask(&mut self, run: Option<u64>, action: Action) -> Result<Reply> {
        self.queue.push(Command { run, action });
        self.flush()
    }

    fn flush(&mut self) -> Result<Reply> {
        let reply = self.host.execute(&self.queue);
        self.queue.clear();
        self.queued_bytes = 0;
        reply
    }
}
