//! The process that runs the cells, which evcxr starts from this same binary.

use std::env;
use std::fs::File;
use std::process::Command;

use anyhow::Result;

use super::environment::USER_PATH;
use super::process::hand_over;

/// The variable that names a file to take the cells' standard error.
///
/// evcxr reads that stream on a thread, with no way to know when a cell's share has all arrived.
/// A file has it all by the time the cell ends.
pub const STDERR_FILE: &str = "BRANCHSTAT_CELL_STDERR";

/// Never returns in a process that evcxr started, except with an error.
pub fn hook() -> Option<Result<()>> {
    if env::var_os("EVCXR_IS_RUNTIME").is_some()
        && let Some(user_path) = env::var_os(USER_PATH)
    {
        return Some(restart_for_cells(&user_path));
    }
    evcxr::runtime_hook();
    None
}

/// Starts again with the streams and the environment that cells should see.
fn restart_for_cells(user_path: &std::ffi::OsStr) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.env("PATH", user_path).env_remove(USER_PATH);
    // evcxr turns backtraces on. With no debug information they only bury the message.
    command.env("RUST_BACKTRACE", "0");
    if let Some(path) = env::var_os(STDERR_FILE) {
        command.stderr(File::options().append(true).open(path)?);
    }
    hand_over(&mut command)
}
