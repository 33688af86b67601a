//! What the watcher in a program and `exec` agree on. Both compile this file.
//!
//! Each process that uses CUDA connects to a socket. A message is a list of fields, of which the first
//! is a [`Verb`]. Counts do not go this way: the GPU writes them to a ring in shared memory.

use std::io::{self, Read, Write};

/// The variable that holds the path of the socket.
pub const SOCKET: &str = "BRANCHSTAT_SOCKET";
/// A variable that is set if each launch is to be timed.
pub const TIMING: &str = "BRANCHSTAT_TIMING";

/// The layout of a ring, in words: `Ring` in `gather.cu`. These are the words that the watcher writes.
pub mod ring {
    /// The number of gathers after which every launch so far is accounted for.
    pub const OWED: usize = 32;
    /// Whether its context has been destroyed.
    pub const IS_CLOSED: usize = 33;
    pub const DATA: usize = 48;
    pub const DATA_WORDS: usize = 1 << 19;
    pub const BYTES: usize = 8 * (DATA + DATA_WORDS);
}

macro_rules! verbs {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a message is about. Its other fields follow, and then those of any reply.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Verb { $($(#[$doc])* $name,)* }

        impl TryFrom<&[u8]> for Verb {
            type Error = io::Error;

            fn try_from(field: &[u8]) -> io::Result<Self> {
                let mut verbs = [$(Self::$name),*].into_iter();
                verbs.find(|&verb| field == [verb as u8]).ok_or(io::ErrorKind::InvalidData.into())
            }
        }
    };
}

verbs! {
    /// A kernel is about to be used: its symbol, whether it has probes, and its registers. The reply
    /// says whether it begins a step.
    Kernel,
    /// A context has its first probed kernel: the path of its ring, its GPU's name, and whether a gather
    /// can start early there. The reply has the PTX of `gather.cu`, the bytes of its `Ledger`, the offset
    /// there of the witness buffer, and the most witnesses to keep.
    Context,
    /// A step, a name and a number.
    Record,
    /// The program waits in `next_run`. The reply has each `NAME=value`, or nothing if no run is left.
    Run,
    /// A call to the driver failed: the function, the error's number, and its description.
    Failure,
    /// The driver refused a launch: the kernel's symbol, and the error's description.
    RefusedLaunch,
    /// The program did something that cannot be counted: a sentence.
    Unsupported,
    /// A kernel's symbol, a number of launches, and their milliseconds.
    Time,
    /// NVRTC has compiled a program: the library's path, the program's name and source, and then lists
    /// of options, name expressions, headers' names, headers, and the outputs' hashes. A NUL ends each item.
    Compiled,
    /// The hash of a module that is about to be loaded. The reply has any PTX to load in its place.
    Load,
}

/// Writes a message with one system call.
pub fn write(to: &mut impl Write, fields: &[&[u8]]) -> io::Result<()> {
    let mut message = Vec::from(fields.len().to_ne_bytes());
    for field in fields {
        message.extend(field.len().to_ne_bytes());
        message.extend_from_slice(field);
    }
    to.write_all(&message)
}

pub fn read(from: &mut impl Read) -> io::Result<Vec<Vec<u8>>> {
    fn length(from: &mut impl Read) -> io::Result<usize> {
        let mut bytes = [0; size_of::<usize>()];
        from.read_exact(&mut bytes)
            .map(|()| usize::from_ne_bytes(bytes))
    }
    let fields = (0..length(from)?).map(|_| {
        let (expected, mut field) = (length(from)?, Vec::new());
        match from.take(expected as u64).read_to_end(&mut field)? == expected {
            true => Ok(field),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    });
    fields.collect()
}

/// A field that holds a number or a truth value as text.
pub fn parse<T: std::str::FromStr>(field: &[u8]) -> io::Result<T> {
    let parsed = str::from_utf8(field)
        .ok()
        .and_then(|text| text.parse().ok());
    parsed.ok_or(io::ErrorKind::InvalidData.into())
}
