//! Hosts a back end in another process, so that a kernel that faults or hangs costs one run.
//!
//! A [`WorkerPool`] deals runs to a [`Supervisor`](station::Station) for each device. A station keeps the
//! commands of its runs until their counts are back, and when its worker is lost gives them to a new
//! one, which the [`SetupLog`](history::History) first brings up to date.

mod link;
mod pool;
mod process;
mod request;
mod serve;
mod setup_log;
mod supervisor;
#[cfg(test)]
mod tests;

pub(crate) use pool::WorkerPool;
