//! The process that runs the cells, which evcxr starts from this same binary.

use std::env;
use std::fs::File;

use anyhow::Result;
use branchstat_base::settings::{IN_NOTEBOOK, Setting};

use super::environment::{as_user, has_entered};
use super::process::hand_over;

/// The variable that names a file to take the cells' standard error.
///
/// evcxr reads that stream on a thread, with no way to know when all of a cell's text has arrived.
/// A file has it all by the time the cell ends.
pub const STDERR_FILE: Setting = Setting("BRANCHSTAT_CELL_STDERR");

/// Never returns in a process that evcxr started, except with an error.
pub fn hook() -> Option<Result<()>> {
    if IN_NOTEBOOK.is_set() && has_entered() {
        return Some(restart_for_cells());
    }
    evcxr::runtime_hook();
    None
}

/// Starts again with the streams and the environment that cells should see.
fn restart_for_cells() -> Result<()> {
    let mut command = as_user(env::current_exe()?);
    // evcxr turns backtraces on. With no debug information they only bury the message.
    command.env("RUST_BACKTRACE", "0");
    if let Some(path) = STDERR_FILE.path() {
        command.stderr(File::options().append(true).open(path)?);
    }
    hand_over(&mut command)
}
