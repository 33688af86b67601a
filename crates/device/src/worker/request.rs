//! Commands as they cross to a worker, and as they are kept in case it is lost.

use std::io;

use postcard::ser_flavors::Flavor;

use super::link::Link;
use crate::protocol::{Action, Command};

/// Every message to a worker but the first, which is its choice of device.
pub(super) struct Request<'a> {
    /// From [`encode`].
    pub commands: &'a [u8],
    /// The slot that counts as 0, so that a collection need not carry the words before it.
    pub first_slot: usize,
    pub wants_answer: bool,
}

impl Request<'_> {
    pub fn send(&self, link: &mut Link) -> io::Result<()> {
        let first_slot = self.first_slot.to_ne_bytes();
        link.send_bytes(&[&[self.wants_answer.into()], &first_slot, self.commands])
    }

    /// Its commands, with their slots counted from its first, and whether it wants an answer.
    pub fn receive(link: &mut Link) -> io::Result<(Vec<Command>, bool)> {
        let message = link.receive_bytes()?;
        let (first_slot, commands) = message[1..].split_first_chunk().expect("`send` wrote it");
        let mut commands = decode(commands);
        for command in &mut commands {
            if let Action::Launch(launch) | Action::Time(launch) = &mut command.action {
                // One with no probes claims no slot, so it may lie before the first.
                launch.slot = launch
                    .slot
                    .saturating_sub(usize::from_ne_bytes(*first_slot));
            }
        }
        Ok((commands, message[0] != 0))
    }
}

/// Appends commands to `bytes`.
pub(super) fn encode<'a>(commands: impl IntoIterator<Item = &'a Command>, bytes: &mut Vec<u8>) {
    for command in commands {
        postcard::serialize_with_flavor(command, Append(bytes)).expect("commands are plain data");
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    /// Nearly all are integers of a byte or two, for which `memcpy` took a fifth of a small run.
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes.len() {
            ..16 => bytes.iter().for_each(|&byte| self.0.push(byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(super) fn decode(mut bytes: &[u8]) -> Vec<Command> {
    let mut commands = Vec::new();
    while !bytes.is_empty() {
        let (command, rest) = postcard::take_from_bytes(bytes).expect("`encode` wrote it");
        commands.push(command);
        bytes = rest;
    }
    commands
}
