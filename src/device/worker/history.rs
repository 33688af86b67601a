//! What was done outside any run, from which a new worker is given the same modules and buffers.
//!
//! Launches are done again, because they may have stored addresses, which differ in a new process.
//! Not every kernel gives the same result twice, though, so what they wrote is also read back before
//! an experiment, and put in place afterwards.

use std::collections::{BTreeSet, HashSet};

use crate::device::command::{Action, Command, Contents, Id, IdMap, Launch};

/// What is no longer needed is cleared out when it passes this, and the size of what must be read
/// back to do so.
const MAX_STALE_BYTES: usize = 64 << 20;
/// What any command counts as, so that a recovery does not repeat launches without end.
const COMMAND_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct History {
    pub commands: Vec<Command>,
    /// The buffers and modules that exist.
    live: IdMap<Entry>,
    /// Those that a kernel may have changed since they were last read back.
    pub changed: BTreeSet<Id>,
    /// The buffers that any launch could write to. A later one may have too, by a stored address,
    /// which matters once launches are no longer done again.
    pub exposed: BTreeSet<Id>,
    stale_bytes: usize,
}

#[derive(Default)]
struct Entry {
    /// Of a module.
    kernels: Option<Vec<String>>,
    /// Of a buffer.
    bytes: usize,
    /// The size of the latest contents that the commands hold for it.
    held_bytes: usize,
}

impl History {
    /// Notes an action that succeeded.
    pub fn add(&mut self, action: Action) {
        match &action {
            Action::Compile {
                module, kernels, ..
            } => self.live.entry(*module).or_default().kernels = Some(kernels.clone()),
            Action::Allocate {
                buffer,
                bytes,
                contents,
            } => {
                self.live.entry(*buffer).or_default().bytes = *bytes;
                match contents {
                    Contents::Zeros => {}
                    Contents::Bytes(_) => self.hold(*buffer, *bytes),
                    Contents::CopyOf(_) => _ = self.changed.insert(*buffer),
                }
            }
            Action::Write { buffer: id, bytes } | Action::Reinstate { id, bytes } => {
                self.hold(*id, bytes.len());
            }
            Action::Free(id) => {
                self.hold(*id, 0);
                self.live.remove(id);
                self.exposed.remove(id);
            }
            Action::WriteVariable { span, .. } => {
                self.stale_bytes += span.bytes;
                self.changed.insert(span.module);
            }
            Action::Launch(_) | Action::Time(_) | Action::SaveVariables(_) => {}
            _ => return,
        }
        self.stale_bytes += COMMAND_BYTES;
        self.commands.push(Command { run: None, action });
    }

    pub fn expose_to(&mut self, launch: &Launch) {
        self.changed.insert(launch.module);
        self.changed.extend(&launch.outputs);
        self.exposed.extend(&launch.outputs);
    }

    /// Notes new contents, which take the place of any before.
    fn hold(&mut self, id: Id, bytes: usize) {
        let entry = self.live.entry(id).or_default();
        self.stale_bytes += std::mem::replace(&mut entry.held_bytes, bytes);
        self.changed.remove(&id);
    }

    /// The names of a module's kernels. A buffer has none.
    pub fn kernels_of(&self, id: Id) -> Option<&[String]> {
        self.live.get(&id)?.kernels.as_deref()
    }

    pub fn is_too_long(&self) -> bool {
        let to_read = || {
            self.changed
                .union(&self.exposed)
                .map(|id| self.live[id].bytes)
                .sum::<usize>()
        };
        self.stale_bytes > MAX_STALE_BYTES && self.stale_bytes > MAX_STALE_BYTES + to_read()
    }

    /// Keeps only the making of what exists, and its latest contents. Nothing may be `changed`.
    pub fn shorten(&mut self) {
        let (mut filled, mut written, mut saved) = (HashSet::new(), HashSet::new(), HashSet::new());
        let is_live = |id: &Id| self.live.contains_key(id);
        self.commands.reverse();
        self.commands
            .retain_mut(|command| match &mut command.action {
                Action::Compile { module, .. } => is_live(module),
                Action::Allocate {
                    buffer, contents, ..
                } => {
                    if filled.contains(buffer) {
                        *contents = Contents::Zeros;
                    }
                    is_live(buffer)
                }
                Action::Write { buffer: id, .. } | Action::Reinstate { id, .. } => {
                    is_live(id) && filled.insert(*id)
                }
                // Only its addresses are still of use.
                Action::WriteVariable { span, pointers, .. } => {
                    pointers.retain(|(_, buffer)| is_live(buffer));
                    is_live(&span.module) && !pointers.is_empty() && written.insert(*span)
                }
                Action::SaveVariables(module) => is_live(module) && saved.insert(*module),
                _ => false,
            });
        self.commands.reverse();
        self.stale_bytes = 0;
    }
}
