//! What was done outside any run, from which a new worker is given the same modules and buffers.
//!
//! What launches wrote is read back before an experiment, and replaces those launches.
//! They are done again only if they have stored an address that differs in a new process.

use std::collections::{BTreeSet, HashSet};

use crate::protocol::{Action, Command, Contents, Id, IdMap, Launch, StoredAddress};

/// The log is shortened when its stale commands hold this much more than shortening must read back.
const MAX_STALE_BYTES: usize = 64 << 20;
/// Each command counts as this many bytes, so that a recovery does not repeat commands without end.
const COMMAND_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct SetupLog {
    pub commands: Vec<Command>,
    /// The buffers and modules that exist.
    live: IdMap<Entry>,
    /// The buffers and modules that a kernel may have changed since they were last read back.
    pub changed: BTreeSet<Id>,
    /// How many of the first commands it took to store addresses that will move. They are never cleared out.
    storing_addresses: usize,
    /// How many of the first commands have had all that they wrote read back.
    read_back: usize,
    stale_bytes: usize,
}

#[derive(Default)]
struct Entry {
    /// The names of the kernels, if this is a module.
    kernels: Option<Vec<String>>,
    /// The size, if this is a buffer.
    bytes: usize,
    /// The size of the latest contents that the commands hold for it.
    held_bytes: usize,
    /// The addresses in its latest backups that differ in a new process.
    addresses: Vec<Vec<StoredAddress>>,
}

impl SetupLog {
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
                ..
            } => {
                self.live.entry(*buffer).or_default().bytes = *bytes;
                match contents {
                    Contents::Zeros | Contents::SparseZeros => {}
                    Contents::Bytes(_) => self.hold(*buffer, *bytes),
                    Contents::CopyOf(_) => _ = self.changed.insert(*buffer),
                }
            }
            Action::Write { buffer, bytes } => self.hold(*buffer, bytes.len()),
            Action::Reinstate { id, parts } => {
                self.hold(*id, parts.iter().map(|part| part.bytes.len()).sum());
                self.note_addresses(*id, parts.iter().map(|part| part.addresses.clone()));
            }
            Action::Free(id) => {
                self.hold(*id, 0);
                self.live.remove(id);
            }
            Action::WriteVariable { span, .. } => {
                self.stale_bytes += span.bytes;
                self.changed.insert(span.module);
            }
            Action::Launch(_) | Action::Time(_) => {}
            _ => return,
        }
        self.stale_bytes += COMMAND_BYTES;
        self.commands.push(Command { run: None, action });
    }

    pub fn expose_to(&mut self, launch: &Launch) {
        self.changed.insert(launch.module);
        self.changed.extend(&launch.outputs);
    }

    /// Whether no command has come since all was last read back.
    pub fn is_read_back(&self) -> bool {
        self.read_back == self.commands.len() && self.changed.is_empty()
    }

    /// Nothing may be `changed`.
    pub fn mark_read_back(&mut self) {
        self.read_back = self.commands.len();
    }

    /// The commands that a worker still needs, if it has been given this many.
    pub fn after(&self, given: usize) -> impl Iterator<Item = &Command> {
        let commands = self.commands.iter().enumerate().skip(given);
        let is_needed = |(position, command): &(usize, &Command)| {
            command.action.launch().is_none()
                || !(self.storing_addresses..self.read_back).contains(position)
        };
        commands.filter(is_needed).map(|(_, command)| command)
    }

    /// Notes new contents, which replace any earlier ones.
    fn hold(&mut self, id: Id, bytes: usize) {
        let entry = self.live.entry(id).or_default();
        self.stale_bytes += std::mem::replace(&mut entry.held_bytes, bytes);
        self.changed.remove(&id);
    }

    fn note_addresses(&mut self, id: Id, of_parts: impl Iterator<Item = Vec<StoredAddress>>) {
        let (now, entry) = (Vec::from_iter(of_parts), self.live.entry(id).or_default());
        if now != entry.addresses && now.iter().any(|own| !own.is_empty()) {
            self.storing_addresses = self.commands.len() + 1;
        }
        entry.addresses = now;
    }

    /// The names of a module's kernels. A buffer has none.
    pub fn kernels_of(&self, id: Id) -> Option<&[String]> {
        self.live.get(&id)?.kernels.as_deref()
    }

    /// Whether a new worker would do launches again because their writes have not been read back.
    pub fn has_unread_launches(&self) -> bool {
        let mut unread = self.commands[self.read_back..].iter();
        unread.any(|command| command.action.launch().is_some())
    }

    pub fn bytes_to_read_back(&self) -> usize {
        self.changed.iter().map(|id| self.live[id].bytes).sum()
    }

    pub fn is_too_long(&self) -> bool {
        self.stale_bytes > MAX_STALE_BYTES
            && self.stale_bytes > MAX_STALE_BYTES + self.bytes_to_read_back()
    }

    /// Keeps only the making of what exists, and its latest contents. Nothing may be `changed`.
    pub fn shorten(&mut self) {
        let mut addresses = self.live.values().flat_map(|entry| &entry.addresses);
        if addresses.all(Vec::is_empty) {
            self.storing_addresses = 0;
        }
        let mut later = self.commands.split_off(self.storing_addresses);
        let made_earlier = self.commands.iter().filter_map(|own| match own.action {
            Action::Compile { module: id, .. } | Action::Allocate { buffer: id, .. } => Some(id),
            _ => None,
        });
        let made_earlier = HashSet::<_>::from_iter(made_earlier);
        let mut filled = HashSet::new();
        let is_live = |id: &Id| self.live.contains_key(id);
        later.reverse();
        later.retain_mut(|command| match &mut command.action {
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
            Action::Free(id) => made_earlier.contains(id),
            _ => false,
        });
        self.commands.extend(later.into_iter().rev());
        (self.stale_bytes, self.read_back) = (0, self.commands.len());
    }
}
