//! A user's own CUDA program: built through [`Nvcc`], and followed under a [`Watch`].
//!
//! The build leaves counters and a description in each module. Nothing reads them unless the program is
//! started with the watcher, a library that is preloaded between it and the driver. That library and
//! the build's overlay are in `preload/`.

mod description;
mod nvcc;
mod preload;
mod probing;
#[path = "../preload/protocol.rs"]
mod protocol;
mod registers;
mod watch;

pub use nvcc::Nvcc;
pub use watch::{Gathered, Halt, KernelUse, LAST_OUTPUT, Process, Transcript, Watch, WatchOptions};
