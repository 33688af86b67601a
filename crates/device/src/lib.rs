//! Where kernels run.
//!
//! A request goes from the [`Client`], which checks it, through a queue of commands, to an executor
//! that drives the GPU or the CPU back end, in this process or in a worker.

mod api;
mod backend;
mod cache;
mod choice;
mod client;
mod cpu;
mod executor;
mod gpu;
pub mod headers;
mod protocol;
mod worker;

use std::fmt;

pub use api::argument::{Arg, ArgValue, Args, Struct};
pub use api::handle::{Buffer, Module, RawBuffer};
pub use api::shape::{Dim, Shape};
use branchstat_base::Result;
pub use branchstat_ptx::Declined;
pub use choice::{Choice, DeviceKind};
pub use client::kernel::Kernel;
pub use client::{Client, Launched};
pub use gpu::{Fallback, FallbackKind, GpuSetup, Toolkit};
pub use protocol::Witness;
pub use protocol::probe_options::ProbeOptions;
use serde::{Deserialize, Serialize};

/// Which device ran something, and what compiled for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Whether it is a GPU or the CPU.
    pub kind: DeviceKind,
    /// The card's name, or the number of cores.
    pub name: String,
    /// The compiler and its version.
    pub compiler: String,
    /// The options that it was given.
    pub compiler_options: Vec<String>,
    /// A hash of the headers that branchstat gave it. Older results and those of `exec` have none.
    #[serde(default)]
    pub headers_hash: Option<String>,
}

impl DeviceInfo {
    /// Stands in until a user's program has said which GPU it ran on.
    #[doc(hidden)]
    pub fn unused_gpu() -> Self {
        Self {
            kind: DeviceKind::Gpu,
            name: "none used".to_owned(),
            compiler: String::new(),
            compiler_options: Vec::new(),
            headers_hash: None,
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} ({}, {})", self.kind, self.name, self.compiler)
    }
}

/// Opens one device, or several that share the runs.
pub fn open(choices: &[Choice], wants_worker: bool) -> Result<(Client, DeviceInfo)> {
    let (sink, info) = choice::open(choices, wants_worker)?;
    Ok((Client::new(sink), info))
}
