//! Why the pass left some code on a slower path.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a module, a function or a kernel did not get a GPU's fastest code. Its counts are exact all
/// the same. It prints as a phrase that completes "because of".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Declined {
    /// The pass cannot read the PTX.
    UnreadablePtx,
    /// Two probes have the same hash.
    KeyCollision,
    /// The driver did not accept the PTX that the pass wrote.
    OutputRejected,

    /// The source defines `BRANCHSTAT_PORTABLE`.
    Requested,
    /// A function is recursive, or calls one that is.
    Recursion,
    /// A function calls through a pointer, or has its address taken.
    FunctionPointer,
    /// A thread may end inside a function, and would take the counts in its registers with it.
    ExitInCall,
    /// A function that is not inlined has a loop that would have to flush its counters.
    LoopInCall,
    /// A function's result, or a call of it, is not written as the compiler writes them.
    UnusualCall,
    /// A function has a jump table.
    JumpTable,
    /// Inline PTX has a label or a branch.
    InlineBranch,
    /// The counters would cost more than the portable probe.
    TooManyCounters,
    /// Too many of a kernel's exits would each need a flush of their own.
    TooManyExits,
    /// A counter could overflow its field between two flushes.
    CounterOverflow,

    /// The module has variables that kernels can change, which overlapping runs would share.
    Variables,
    /// The portable probe counts in the module's memory, which overlapping runs would share.
    PortableProbe,
    /// A function that is not inlined captures values.
    CaptureInCall,
    /// The code uses clusters, or reads the grid's z axis where the pass cannot redirect it.
    GridUse,
    /// A parameter is aligned to more than 8 bytes, or used where the pass cannot redirect it.
    UnusualParameter,

    /// The probes depend on more loads than registers can hold.
    TooManyLoads,
    /// The probes depend on a load, a clock or a warp function inside a loop.
    LoadInLoop,
    /// A thread may return between a probe and a barrier.
    ReturnBeforeBarrier,
    /// Probes of one name stand on one line, and only some of them list values.
    SharedLine,
    /// The probes depend on an instruction or a register that the pass cannot copy or save.
    UnusualInstruction,

    /// A reason that a later version of branchstat stored.
    #[serde(other)]
    Other,
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnreadablePtx => "PTX that branchstat cannot read",
            Self::KeyCollision => "two probes with the same hash",
            Self::OutputRejected => "the driver's rejection of the PTX that branchstat wrote",
            Self::Requested => "BRANCHSTAT_PORTABLE",
            Self::Recursion => "recursion",
            Self::FunctionPointer => "a function pointer or a virtual call",
            Self::ExitInCall => "an `exit` in a function that is not inlined",
            Self::LoopInCall => "a loop with no small bound in a function that is not inlined",
            Self::UnusualCall => "a call that branchstat cannot rewrite",
            Self::JumpTable => "a jump table",
            Self::InlineBranch => "a branch in inline PTX",
            Self::TooManyCounters => "too many probes in one function",
            Self::TooManyExits => "too many returns among barriers",
            Self::CounterOverflow => "too many visits in one trip of a loop",
            Self::Variables => "`__device__` variables that kernels can change",
            Self::PortableProbe => "the portable probe",
            Self::CaptureInCall => "values listed in a function that is not inlined",
            Self::GridUse => "its use of clusters or of the grid's z axis",
            Self::UnusualParameter => "a parameter that branchstat cannot read from a table",
            Self::TooManyLoads => "more loads than registers can hold",
            Self::LoadInLoop => "a load, a clock or a warp function inside a loop",
            Self::ReturnBeforeBarrier => "a return between a probe and a barrier",
            Self::SharedLine => "probes of one name on one line, of which only some list values",
            Self::UnusualInstruction => "an instruction or a register that cannot be retraced",
            Self::Other => "a reason that this version of branchstat does not know",
        })
    }
}

impl std::error::Error for Declined {}

/// What the pass declined to do for one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declines {
    /// The probes that it may count with the portable probe, by position in [`probes`](crate::probes).
    pub portable: Vec<(usize, Declined)>,
    /// Why it has no copy that does many runs in one grid.
    pub batching: Option<Declined>,
    /// Why the values of its `COUNT_IF`s are captured in a branch at the probe.
    pub retracing: Option<Declined>,
}
