//! Commands as they cross to a worker, and as they are kept in case it is lost.

use postcard::ser_flavors::Flavor;

use crate::protocol::Command;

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

    /// Most pieces are integers of a byte or two, for which `memcpy` would take a fifth of a small run.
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
