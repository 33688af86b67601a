//! The `notebook` and `lab` commands, on an embedded evcxr.
//!
//! This one binary plays several parts, which [`hook`] tells apart: the Jupyter kernel, the process
//! that runs the cells, and the tools that evcxr builds them with.

mod build;
mod cell;
mod document;
mod environment;
mod failure;
mod headless;
mod jupyter;
mod kernelspec;
mod lab;
mod local_paths;
mod outputs;
mod parameters;
mod process;
mod runtime;
mod session;
mod std_source;
mod toolchain;

pub use document::Document;
pub use headless::{RunOptions, run};
pub use lab::{installed_jupyter, lab, register};
pub use std_source::installed as std_source_of;
pub use toolchain::Toolchain;

/// How Jupyter starts the kernel, with the file of its ports after it. Registered kernels have this spelling.
const KERNEL_FLAG: &str = "--control_file";

/// Does this process's work if evcxr or Jupyter started it, and returns `None` if a person did.
///
/// Call it first in `main`, before any thread starts.
pub fn hook() -> Option<anyhow::Result<()>> {
    if let Some(result) = build::proxy::hook().or_else(runtime::hook) {
        return Some(result);
    }
    let mut args = std::env::args_os().skip(1);
    let connection_file = args
        .next()
        .filter(|flag| flag == KERNEL_FLAG)
        .and(args.next())?;
    Some(jupyter::serve(connection_file.as_ref()))
}
