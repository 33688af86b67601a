//! The device boundary: everything that passes between a user's program and a back end.
//!
//! It is plain, serialisable data with no addresses in it, so the far side can reorder independent
//! runs or live in another process.

use std::time::Duration;

use branchstat_base::{Error, Result};
use branchstat_source::signature::{Access, Layout, VariableType};
use branchstat_source::{Environment, TranslationUnit};
use serde::{Deserialize, Serialize};

pub(crate) use crate::api::handle::Id;
use crate::api::shape::{Geometry, Limits};

/// Every launch looks up several ids, so the map has a fast hash.
pub(crate) type IdMap<T> = foldhash::HashMap<Id, T>;

/// The far side of the boundary.
pub trait CommandSink: Send {
    /// Carries out the commands in order, and answers the last.
    ///
    /// A command that fails inside a run fails only that run, whose later work is skipped. An error
    /// comes back for a question that cannot be answered, or when the device is lost.
    fn execute(&mut self, commands: &mut Vec<Command>, open: Option<OpenRun>) -> Result<Reply>;

    /// Whether an error has left the device unusable.
    fn is_lost(&self) -> bool {
        false
    }

    /// Sets the time that each run may take, and tells whether this sink can end a run at it.
    fn enforce_timeout(&mut self, _: Option<Duration>) -> bool {
        false
    }
}

/// The run that has more commands to come.
#[derive(Clone, Copy)]
pub struct OpenRun {
    pub run: u64,
    pub time_left: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub run: Option<u64>,
    pub action: Action,
}

impl Command {
    /// Roughly the memory that the command takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.action {
                Action::Write { bytes, .. }
                | Action::Allocate {
                    contents: Contents::Bytes(bytes),
                    ..
                } => bytes.len(),
                Action::WriteVariable { span, .. } => span.bytes,
                _ => 0,
            }
    }

    /// Outside a run nothing would collect an error later, so whatever can fail wants an answer.
    pub fn wants_answer(&self) -> bool {
        match self.action {
            Action::Free(_) => false,
            Action::Read(_) | Action::ReadVariable(_) | Action::Time(_) | Action::Wait => true,
            _ => self.run.is_none(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    /// Builds a module with these kernels. Building it again with more keeps its variables.
    Compile {
        module: Id,
        #[serde(with = "as_json")]
        unit: Box<TranslationUnit>,
        kernels: Vec<String>,
    },
    Allocate {
        buffer: Id,
        bytes: usize,
        contents: Contents,
        placement: Placement,
    },
    Write {
        buffer: Id,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Read(Id),
    /// Frees a buffer or a module, if it exists.
    Free(Id),
    Launch(Launch),
    /// Launches, and tells how long the device took.
    Time(Launch),
    /// Sets some of a variable to the first of these bytes. Pointers are as in a launch.
    WriteVariable {
        span: Span,
        words: Vec<u64>,
        pointers: Vec<(usize, Id)>,
    },
    ReadVariable(Span),
    /// Lets the run write to a shared buffer itself, which is put back when the run ends.
    Preserve(Id),
    /// The last command of every run. It puts back the variables that the run has changed.
    EndRun,
    /// Waits for all launches, and hands over and clears this many words of their counts.
    Collect(usize),
    /// Waits for all launches.
    Wait,
    /// Asks which buffers the back end has seen launches outside runs write to since it was last asked.
    ListWritten,
    /// Reads a buffer, or each variable of a module.
    BackUp(Id),
    /// Puts back a backup from another process.
    Reinstate {
        id: Id,
        parts: Vec<Backup>,
    },
}

impl Action {
    pub fn launch(&self) -> Option<&Launch> {
        match self {
            Self::Launch(launch) | Self::Time(launch) => Some(launch),
            _ => None,
        }
    }

    /// Whether the action must be done even for a run that has failed.
    pub fn is_tidying(&self) -> bool {
        matches!(self, Self::Free(_) | Self::EndRun)
    }
}

/// A translation unit omits its empty fields, so it needs a format that names them.
mod as_json {
    use serde::{de, ser};

    use super::*;

    pub fn serialize<S: ser::Serializer>(unit: &TranslationUnit, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(unit).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'a, D: de::Deserializer<'a>>(
        from: D,
    ) -> Result<Box<TranslationUnit>, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Contents {
    Zeros,
    /// Zeros of which most may never be touched, as in a heap.
    SparseZeros,
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    CopyOf(Id),
}

/// Where a new buffer is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Anywhere,
    /// Where a new worker can put it too, if the device allows that.
    Lasting,
    /// Where an earlier worker had it.
    At(u64),
}

/// Some bytes of a module's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub module: Id,
    /// A position in `TranslationUnit::variables`.
    pub variable: usize,
    pub offset: usize,
    pub bytes: usize,
}

impl Span {
    pub fn contains(self, other: Self) -> bool {
        (self.module, self.variable) == (other.module, other.variable)
            && (self.offset..self.offset + self.bytes).contains(&other.offset)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub module: Id,
    /// A position in the list that the module was compiled with.
    pub kernel: usize,
    pub geometry: Geometry,
    /// The arguments, each padded to whole words.
    pub words: Vec<u64>,
    /// The words that hold an offset into a buffer, and that buffer.
    pub pointers: Vec<(usize, Id)>,
    /// The buffers that a launch outside runs may write to. Such writes last.
    pub outputs: Vec<Id>,
    /// The buffer that it takes memory from, if it uses `malloc` or `new`.
    pub heap: Option<Id>,
    /// Where among the collected words its counts go: hits and visits for each probe.
    pub slot: usize,
    pub slot_words: usize,
    /// If not 0, seeds a random order of blocks and threads, where the back end chooses it.
    pub order: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Compiled(Interface),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// How a new worker is to place the shared buffer that has been made.
    Allocated(Placement),
    Written(Vec<Id>),
    Backups(Vec<Backup>),
    Took(Duration),
    Collected(Collected),
}

/// A module or a buffer, and a position among its regions.
pub(crate) type Part = (Id, usize);

/// The contents of a buffer or a variable, as a new worker is given them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The words that point into memory that will move, or are data that look as if they did.
    pub addresses: Vec<StoredAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredAddress {
    pub word: usize,
    pub target: Part,
    pub offset: u64,
}

/// What a compiled module offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    /// What the compiler took from this machine.
    pub environment: Environment,
    pub kernels: Vec<Prototype>,
    /// The words that identify each probe, in the order of their counts.
    pub probe_ids: Vec<Vec<u64>>,
    /// The type of each of `TranslationUnit::variables`.
    pub variables: Vec<VariableType>,
    /// Whether it has any variable that a kernel can change.
    pub has_variables: bool,
    /// Where a GPU has fallen back to the portable probe, and why.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prototype {
    pub parameters: Vec<Layout>,
    pub limits: Limits,
    /// For each thread, on a GPU.
    pub registers: Option<u32>,
    /// What the pass over PTX declined to do for it.
    pub declines: branchstat_ptx::Declines,
    pub access: Access,
    /// The size of the heap, if it uses one.
    pub heap_bytes: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Witness {
    /// The slot of its launch, and the position of its probe among the module's.
    pub slot: usize,
    pub position: usize,
    pub block: u64,
    pub thread: u32,
    pub values: Vec<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Collected {
    pub counts: Vec<u64>,
    pub witnesses: Vec<Witness>,
    /// The runs that have failed since the last collection. If one was stopped, the counts of all
    /// later runs may be incomplete too.
    pub failures: Vec<(u64, Error)>,
    /// What went wrong that no run can be blamed for.
    pub notes: Vec<String>,
}

impl Collected {
    /// Takes in a part whose slot 0 is `first_slot` here.
    pub fn add(&mut self, mut part: Self, first_slot: usize) {
        let end = first_slot + part.counts.len();
        self.counts.resize(end.max(self.counts.len()), 0);
        for (sum, count) in self.counts[first_slot..].iter_mut().zip(part.counts) {
            *sum += count;
        }
        part.witnesses.iter_mut().for_each(|w| w.slot += first_slot);
        self.witnesses.extend(part.witnesses);
        self.failures.extend(part.failures);
        self.notes.extend(part.notes);
    }
}
