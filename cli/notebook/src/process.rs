//! Running other programs.

use std::os::unix::process::CommandExt;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use branchstat_base::notebook::is_stopping;

const POLL: Duration = Duration::from_millis(10);

/// Runs `command` to its end and returns its standard output. A failure carries its standard error.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot start {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

/// Hands this process over to `command`, signals and exit status included. Returns only on failure.
pub fn hand_over(command: &mut Command) -> Result<()> {
    let error = command.exec();
    Err(error).with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// Runs `command` to its end, or kills it with all that it has started once `is_over`.
pub fn run_until(
    command: &mut Command,
    is_over: impl Fn() -> bool,
) -> io::Result<Option<ExitStatus>> {
    let mut child = command.process_group(0).spawn()?;
    while !is_over() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL);
    }
    // SAFETY: the child has not been waited for, so the group is still its own.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    child.wait().map(|_| None)
}

/// Kills this process and all that it starts, when the user presses stop or the kernel ends.
pub fn end_at_stop() {
    let kernel = parent_id();
    // SAFETY: it only gives this process a group of its own.
    if unsafe { libc::setpgid(0, 0) } != 0 {
        return;
    }
    thread::spawn(move || {
        while !is_stopping() && parent_id() == kernel {
            thread::sleep(POLL);
        }
        // SAFETY: the group is the one that was made above.
        unsafe { libc::killpg(0, libc::SIGKILL) };
    });
}
