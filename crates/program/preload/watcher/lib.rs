//! The watcher: what `exec` preloads into a program, to stand between it and the CUDA driver.
//!
//! It decides only when counts are read, which must be in order with the program's own launches.
//! `gather.cu` reads them, and `exec` works out what they mean. A process that never asks for CUDA
//! runs none of this but [`hooks::dlsym`].

mod channel;
mod context;
mod driver;
mod hooks;
mod kernel;
mod nvrtc;
mod process;
#[path = "../protocol.rs"]
mod protocol;
mod streams;
mod timing;

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use protocol::Verb;

/// `next_step` in `branchstat/marks.h`.
#[unsafe(no_mangle)]
pub extern "C" fn branchstat_next_step() {
    process::next_step();
}

/// `record` in `branchstat/marks.h`.
///
/// # Safety
///
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn branchstat_record(name: *const c_char, value: f64) {
    // SAFETY: the caller promises that.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    channel::tell(
        Verb::Record,
        &[&process::step().to_string(), &name, &value.to_ne_bytes()],
    );
}

/// `next_run` in `branchstat/marks.h`.
#[unsafe(no_mangle)]
pub extern "C" fn branchstat_next_run() -> c_int {
    process::end_run();
    let environment = channel::ask(Verb::Run, &[]);
    for entry in &environment {
        let mut parts = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        if let Some((name, value)) = parts.next().zip(parts.next()) {
            // SAFETY: the program has asked for its environment to be set, as by `setenv`.
            unsafe { std::env::set_var(name, value) };
        }
    }
    (!environment.is_empty()).into()
}
