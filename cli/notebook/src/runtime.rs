//! The process that runs the cells, which evcxr starts from this same binary.
//!
//! evcxr sends it the path of each compiled cell, and waits for a closing line. Those two pipes are
//! moved out of the cells' reach, so that nothing which a cell prints or reads can upset them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, ptr, slice, thread};

use anyhow::{Context, Result};
use branchstat_base::notebook::{Kernel, Message, is_stopping};
use branchstat_base::settings::IN_NOTEBOOK;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use super::cell::function::ENTRY;
use super::environment::as_user;

/// The first argument of the process. The descriptors of the cells' two streams follow it.
const FLAG: &str = "--run-cells";

/// Unoptimised code makes several copies of a large array. Only the pages in use take memory.
const STACK_BYTES: usize = 256 << 20;

/// The command that starts the process, with these as the cells' standard output and error.
pub fn command(streams: &[PipeWriter; 2]) -> io::Result<Command> {
    let descriptors = streams.each_ref().map(AsRawFd::as_raw_fd);
    let mut command = as_user(env::current_exe()?);
    command.arg(FLAG).args(descriptors.map(|it| it.to_string()));
    let prepare = move || {
        // SAFETY: the descriptors are open, and neither call touches memory.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            for descriptor in descriptors {
                libc::fcntl(descriptor, libc::F_SETFD, 0);
            }
        }
        Ok(())
    };
    // SAFETY: both calls are allowed between a fork and an exec.
    unsafe { command.pre_exec(prepare) };
    Ok(command)
}

/// Runs cells until evcxr has gone, if this process was started for that.
pub fn hook() -> Option<Result<()>> {
    (env::args_os().nth(1)? == FLAG).then(run_cells)
}

/// What a cell is given, as laid out in `cell/support.rs`.
#[repr(C)]
struct Host {
    store: *const (),
    report: unsafe extern "C" fn(*const u8, usize),
    is_stopping: extern "C" fn() -> bool,
}

fn run_cells() -> Result<()> {
    let orders = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let answers = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut streams = vec![OwnedFd::from(File::open("/dev/null")?)];
    for descriptor in env::args().skip(2).take(2) {
        // SAFETY: the kernel passed the descriptor for this, and nothing else here owns it.
        streams.push(unsafe { OwnedFd::from_raw_fd(descriptor.parse()?) });
    }
    extern "C" fn leave_to_kernel(_: libc::c_int) {}
    // SAFETY: this is the only thread, the descriptors are open, and the handler does nothing.
    unsafe {
        for (standard, stream) in (0..).zip(streams) {
            libc::dup2(stream.as_raw_fd(), standard);
        }
        libc::signal(libc::SIGINT, leave_to_kernel as *const () as _);
        // evcxr sets these. A backtrace with no debug information only buries an error's message.
        env::remove_var("RUST_BACKTRACE");
        env::remove_var(IN_NOTEBOOK.0);
    }

    let cells = thread::Builder::new()
        .name("cell".into())
        .stack_size(STACK_BYTES);
    let running = cells.spawn(|| obey(orders, answers))?;
    running.join().expect("each cell catches its panics")
}

fn obey(orders: File, mut answers: File) -> Result<()> {
    let host = Box::into_raw(Box::new(Host {
        store: ptr::null(),
        report,
        is_stopping: wants_stop,
    }));
    for order in BufReader::new(orders).lines() {
        let order = order?;
        let path = (order.strip_prefix("LOAD_AND_RUN ")).and_then(|rest| rest.rsplit_once(' '));
        let (path, _) = path.with_context(|| format!("evcxr sent `{order}`"))?;
        // A cell with no statement leaves an empty file.
        if fs::metadata(path)?.len() > 0 {
            // SAFETY: `cell/function.rs` gave the symbol this signature. The library is never
            // unloaded, since variables and threads may outlive the call, and later cells use its statics.
            unsafe {
                let library = Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL)?;
                Box::leak(Box::new(library)).get::<extern "C" fn(*mut Host)>(ENTRY)?(host);
            }
        }
        answers.write_all(b"EVCXR_EXECUTION_COMPLETE\n")?;
    }
    Ok(())
}

unsafe extern "C" fn report(text: *const u8, length: usize) {
    // SAFETY: the cell passes a string. Flushing C's streams is sound at any time.
    let text = unsafe {
        libc::fflush(ptr::null_mut());
        str::from_utf8_unchecked(slice::from_raw_parts(text, length))
    };
    if let Some(kernel) = Kernel::of_process() {
        kernel.send(&Message::Report(text.split('\0').map(Into::into).collect()));
    }
}

extern "C" fn wants_stop() -> bool {
    is_stopping()
}
