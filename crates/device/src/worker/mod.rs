//! Hosts a back end in another process, so that a kernel that faults or hangs costs one run.
//!
//! A [`WorkerPool`] deals runs to a [`Supervisor`](supervisor::Supervisor) for each device. A
//! supervisor keeps the commands of its runs until their counts are back. If its worker is lost, it
//! gives them to a new one, which the [`SetupLog`](setup_log::SetupLog) first brings up to date.

mod encoding;
mod link;
mod patience;
mod pool;
mod process;
mod serve;
mod setup_log;
mod supervisor;
#[cfg(test)]
mod tests;

pub(crate) use pool::WorkerPool;
