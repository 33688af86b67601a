//! Keeps what a run writes to shared buffers from every other run.
//!
//! A run normally writes to a copy of its own, so that many runs can go at once. A buffer whose
//! address may be stored in memory has to stay where it is. A run writes to that buffer itself, with
//! the device to itself, and the executor then puts the contents back.

use std::collections::{BTreeMap, HashSet};

use branchstat_base::Result;
use branchstat_source::signature::Access;

use super::Client;
use super::binding::Pointer;
use crate::api::handle::RawBuffer;
use crate::protocol::{Action, Contents, Id, IdMap, Placement};

#[derive(Default)]
pub(crate) struct Isolation {
    /// The run's own buffers: each that it made, and its copy of each shared one that it wrote to.
    pub private: IdMap<Id>,
    /// The shared buffers whose addresses may be in memory, and for how long.
    pinned: BTreeMap<Id, Until>,
    /// The pinned buffers that are to be put back after this run.
    preserved: HashSet<Id>,
}

#[derive(Clone, Copy, PartialEq)]
enum Until {
    RunEnds,
    Freed,
}

impl Isolation {
    pub fn pin_for_good(&mut self, buffer: Id) {
        self.pinned.insert(buffer, Until::Freed);
    }

    pub fn forget(&mut self, buffer: Id) {
        self.pinned.remove(&buffer);
    }

    /// Gives the buffers that are now to be freed.
    pub fn end_run(&mut self) -> impl Iterator<Item = Id> {
        self.pinned.retain(|_, until| *until == Until::Freed);
        self.preserved.clear();
        self.private.drain().map(|(_, buffer)| buffer)
    }
}

impl Client {
    /// Readies the buffers that a launch may write to. Outside a run its writes last, and this
    /// gives those buffers.
    pub(crate) fn isolate(
        &mut self,
        module: Id,
        access: &Access,
        pointers: &[Pointer],
    ) -> Result<Vec<Id>> {
        let may_write = |own: &&Pointer| own.may_write || access.written.contains(&own.word);
        for output in pointers.iter().filter(may_write) {
            self.before_write(output.buffer)?;
        }
        for stored in pointers
            .iter()
            .filter(|own| access.stored.contains(&own.word))
        {
            self.pin(stored.buffer)?;
        }
        let constants = access.written_constants.iter();
        let held = constants.map(|&(variable, offset)| self.held_at(module, variable, offset));
        let held = held.collect::<Option<Vec<_>>>();
        let mut outputs = match held.filter(|_| !access.writes_through_stored) {
            Some(held) => held,
            None => Vec::from_iter(self.isolation.pinned.keys().copied()),
        };
        if self.channel.run.is_some() {
            outputs.into_iter().try_for_each(|id| self.preserve(id))?;
            return Ok(Vec::new());
        }
        let arguments = pointers.iter().filter(may_write);
        outputs.extend(arguments.map(|own| own.buffer.handle.id));
        Ok(outputs)
    }

    /// Makes sure that no other run will notice a write to this buffer.
    pub(crate) fn before_write(&mut self, buffer: &RawBuffer) -> Result<()> {
        self.resolve(buffer)?;
        let id = buffer.handle.id;
        if self.channel.run.is_none() || self.isolation.private.contains_key(&id) {
            return Ok(());
        }
        if self.isolation.pinned.contains_key(&id) {
            return self.preserve(id);
        }
        let copy = self.new_id();
        self.isolation.private.insert(id, copy);
        self.channel.send(Action::Allocate {
            buffer: copy,
            bytes: buffer.bytes(),
            contents: Contents::CopyOf(id),
            placement: Placement::Anywhere,
        })
    }

    /// Notes that a buffer's address may be in memory from now on.
    pub(crate) fn pin(&mut self, buffer: &RawBuffer) -> Result<()> {
        self.resolve(buffer)?;
        let (id, isolation) = (buffer.handle.id, &mut self.isolation);
        match self.channel.run {
            None => isolation.pin_for_good(id),
            Some(_) if isolation.private.contains_key(&id) => {}
            Some(_) => _ = isolation.pinned.entry(id).or_insert(Until::RunEnds),
        }
        Ok(())
    }

    fn preserve(&mut self, id: Id) -> Result<()> {
        match self.isolation.pinned.contains_key(&id) && self.isolation.preserved.insert(id) {
            true => self.channel.send(Action::Preserve(id)),
            false => Ok(()),
        }
    }
}
