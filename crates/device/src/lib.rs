//! Where kernels run.
//!
//! A request goes from the [`Client`], which checks it, through a queue of commands, to an executor
//! that drives the GPU or the CPU back end, in a worker process or in this one.
//!
//! Imports go one way: `client` and `worker` → `choice` → `executor`, `gpu` and `cpu` → `backend` →
//! `protocol` → `api`.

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

pub use api::argument::{Arg, ArgValue, Args, Struct};
pub use api::handle::{Buffer, Module, RawBuffer};
pub use api::info::{DeviceInfo, DeviceKind};
pub use api::shape::{Dim, Shape};
use branchstat_base::{Result, settings};
pub use branchstat_ptx::Declined;
pub use choice::Choice;
pub use client::counted::{CountedKernel, Probes};
pub use client::kernel::Kernel;
pub use client::module::ProbeOptions;
pub use client::{Client, QueuedLaunch};
pub use gpu::{
    Fallback, FallbackKind, GpuSetup, Nvrtc, NvrtcInput, NvrtcOutput, Toolkit, registers_for,
};
pub use protocol::{Contents, Witness};

/// Opens one device, or several that share the runs. `BRANCHSTAT_WORKER` overrides `wants_worker`,
/// but several devices always get a worker each.
pub fn open(choices: &[Choice], wants_worker: bool) -> Result<(Client, DeviceInfo)> {
    let wants_worker = settings::WORKER.switch()?.unwrap_or(wants_worker);
    let (sink, info) = match choices {
        [only] if !wants_worker => only.open()?,
        _ => worker::WorkerPool::open(choices)?,
    };
    Ok((Client::new(sink, choices.len()), info))
}
