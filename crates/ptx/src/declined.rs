//! Why the pass left some code on a slower path.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Defines [`Declined`], with each reason's phrase as its documentation too.
macro_rules! reasons {
    ($($(#[$attribute:meta])* $name:ident => $phrase:literal,)*) => {
        /// Why a module, a function or a kernel did not get a GPU's fastest code. Its counts are
        /// exact all the same. It prints as a phrase that completes "because of".
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum Declined {
            $(#[doc = concat!("Because of ", $phrase, ".")] $(#[$attribute])* $name,)*
        }

        impl fmt::Display for Declined {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $phrase,)* })
            }
        }
    };
}

reasons! {
    // These give a whole module the portable probe.
    UnreadablePtx => "PTX that branchstat cannot read",
    KeyCollision => "two probes with the same hash",
    OutputRejected => "the driver's rejection of the PTX that branchstat wrote",

    // These give one function the portable probe.
    Requested => "BRANCHSTAT_PORTABLE",
    Debugging => "a build for debugging, with `-G`",
    SeparateCompilation => "a function that other files may call, and that is not inlined",
    Recursion => "recursion",
    FunctionPointer => "a function pointer or a virtual call",
    ExitInCall => "an `exit` in a function that is not inlined",
    LoopInCall => "a loop with no small bound in a function that is not inlined",
    UnusualCall => "a call that branchstat cannot rewrite",
    JumpTable => "a jump table",
    InlineBranch => "a branch in inline PTX",
    TooManyCounters => "too many probes in one function",
    TooManyExits => "too many returns among barriers",
    CounterOverflow => "too many visits in one trip of a loop",

    // These keep a kernel from being batched. Overlapping runs would share the first three.
    Variables => "`__device__` variables that kernels can change",
    PortableProbe => "the portable probe",
    CaptureInCall => "values listed in a function that is not inlined",
    GridUse => "its use of clusters or of the grid's z axis",
    UnusualParameter => "a parameter that branchstat cannot read from a table",

    // These keep a kernel from being retraced.
    TooManyLoads => "more loads than registers can hold",
    LoadInLoop => "a load, a clock or a warp function inside a loop",
    ReturnBeforeBarrier => "a return between a probe and a barrier",
    SharedLine => "probes of one name on one line, of which only some list values",
    UnusualInstruction => "an instruction or a register that cannot be retraced",

    #[serde(other)]
    Other => "a reason that this version of branchstat does not know",
}

impl std::error::Error for Declined {}

/// What the pass declined to do for one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declines {
    /// The probes that it may count with the portable probe, by position in [`Globals::probes`](crate::Globals).
    pub portable: Vec<(usize, Declined)>,
    /// Why it has no copy that does many runs in one grid.
    pub batching: Option<Declined>,
    /// Why the values of its `COUNT_IF`s are captured in a branch at the probe.
    pub retracing: Option<Declined>,
}
