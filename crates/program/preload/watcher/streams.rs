//! Keeps each gather after the launches that came before it, and ahead of those that come later,
//! with no wait on the host.

use std::ffi::c_int;
use std::thread::{self, ThreadId};

use crate::driver::{Outcome, Word, cu, get};

const LEGACY: Word = 1;
const PER_THREAD: Word = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub struct Stream {
    pub handle: Word,
    /// The handle of a per-thread default stream means another stream on every other thread.
    thread: Option<ThreadId>,
}

impl Stream {
    pub fn of(handle: Word, default_is_per_thread: bool) -> Self {
        let handle = match handle {
            0 if default_is_per_thread => PER_THREAD,
            0 => LEGACY,
            other => other,
        };
        let thread = (handle == PER_THREAD).then(|| thread::current().id());
        Self { handle, thread }
    }

    /// A stream of our own, which never waits for the default stream.
    pub fn create() -> Outcome<Self> {
        Ok(Self::of(get!(Word, cuStreamCreate(NON_BLOCKING))?, false))
    }

    /// Whether work on it would go into a graph, or would spoil one.
    pub fn is_capturing(self) -> bool {
        let mut status: c_int = 0;
        cu!(cuStreamIsCapturing(self.handle, &raw mut status)).is_err() || status != 0
    }

    fn is_foreign(self) -> bool {
        self.thread
            .is_some_and(|owner| owner != thread::current().id())
    }
}

pub struct Streams {
    /// Where several streams meet.
    own: Stream,
    event: Word,
    /// The streams with launches that no gather follows yet. Each is behind the latest gather.
    busy: Vec<Stream>,
    /// The stream of the latest gather.
    gathered_on: Option<Stream>,
}

impl Streams {
    pub fn new() -> Outcome<Self> {
        Ok(Self {
            own: Stream::create()?,
            event: get!(Word, cuEventCreate(DISABLE_TIMING))?,
            busy: Vec::new(),
            gathered_on: None,
        })
    }

    pub fn are_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// Whether a gather would now have to use a stream that is being captured.
    pub fn are_capturing(&self) -> bool {
        self.busy
            .iter()
            .any(|own| !own.is_foreign() && own.is_capturing())
    }

    /// Whether the next launch on a stream needs no ordering, so that no context need be current.
    pub fn is_ready(&self, stream: Stream) -> bool {
        self.busy.contains(&stream) || self.gathered_on.is_none_or(|latest| latest == stream)
    }

    pub fn before_launch(&mut self, stream: Stream) -> Outcome {
        if let Some(latest) = self.gathered_on.filter(|_| !self.is_ready(stream)) {
            self.follow(latest, stream)?;
        }
        if !self.busy.contains(&stream) {
            self.busy.push(stream);
        }
        Ok(())
    }

    /// The stream for the next gather. A program that uses one stream pays for no event.
    pub fn before_gather(&mut self) -> Outcome<Stream> {
        let target = match self.busy[..] {
            [only] if !only.is_foreign() => only,
            _ => self.own,
        };
        let earlier = self
            .gathered_on
            .replace(target)
            .filter(|_| self.busy.is_empty());
        let mut ahead = self
            .busy
            .iter()
            .chain(&earlier)
            .filter(|&&own| own != target);
        ahead.try_for_each(|&stream| self.follow(stream, target))?;
        self.busy.clear();
        Ok(target)
    }

    pub fn has(&self, stream: Stream) -> bool {
        self.busy.contains(&stream) || self.gathered_on == Some(stream)
    }

    /// Has our own stream stand for one that is about to be destroyed or captured.
    pub fn retire(&mut self, stream: Stream) -> Outcome {
        self.follow(stream, self.own)?;
        if self.busy.contains(&stream) {
            self.busy
                .retain(|&other| other != stream && other != self.own);
            self.busy.push(self.own);
        }
        if self.gathered_on == Some(stream) {
            self.gathered_on = Some(self.own);
        }
        Ok(())
    }

    /// Puts all later work of one stream behind the work that another has now.
    fn follow(&self, leader: Stream, follower: Stream) -> Outcome {
        if leader.is_foreign() {
            return cu!(cuCtxSynchronize());
        }
        cu!(cuEventRecord(self.event, leader.handle))?;
        cu!(cuStreamWaitEvent(follower.handle, self.event, 0_u32))
    }
}
