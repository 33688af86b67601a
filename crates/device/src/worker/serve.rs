//! The life of a worker process.
//!
//! A worker is this same executable started again, so both sides always have one build of the
//! library. [`ENTRY`] takes the process over before `main`, which therefore needs no hook, and may be
//! that of a test harness or a notebook kernel.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use branchstat_base::notice::warn;
use branchstat_base::settings::KERNEL;
use branchstat_base::{Error, Result};

use super::encoding::decode;
use super::link::{Link, Side};
use crate::choice::Choice;
use crate::protocol::Action;

/// A worker's `argv[0]` is this, and then the descriptor of the memory that it shares. Unlike an
/// environment variable, that mark is not inherited by the processes that a worker starts.
pub(super) const NAME: &str = "branchstat-worker --memory=";
/// The exit status of a worker that has lost its device. Its last line of errors says how.
pub(super) const DEVICE_LOST: i32 = 70;

#[used]
#[unsafe(link_section = ".init_array")]
pub(super) static ENTRY: extern "C" fn() = enter;

/// In any process but a worker, this only compares the process's name with [`NAME`].
extern "C" fn enter() {
    let Some(memory) = shared_memory() else {
        return;
    };
    // SAFETY: the name is a C string, and ignoring a signal is sound whatever other threads do.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"branchstat-work".as_ptr());
        // Ctrl-C and schedulers signal the parent too. It decides, and no run is to blame.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
    let Err(error) = serve(memory);
    warn(error);
    end(DEVICE_LOST)
}

/// The descriptor in this process's name, if that is a worker's name.
fn shared_memory() -> Option<RawFd> {
    unsafe extern "C" {
        static mut program_invocation_name: *const c_char;
    }
    // SAFETY: the C library points this to `argv[0]`, or to an empty string, before any constructor.
    let name = unsafe { CStr::from_ptr(program_invocation_name.as_ref()?) };
    name.to_str().ok()?.strip_prefix(NAME)?.parse().ok()
}

/// A worker runs any code that it is sent, and anyone who starts an executable can choose its name.
pub(super) fn refuse_privileges() -> io::Result<()> {
    // SAFETY: it only reads what the kernel gave the process.
    match unsafe { libc::getauxval(libc::AT_SECURE) } {
        0 => Ok(()),
        _ => Err(io::Error::other(
            "the executable is setuid, or has capabilities",
        )),
    }
}

fn serve(memory: RawFd) -> Result<std::convert::Infallible> {
    refuse_privileges()?;
    // SAFETY: the parent passed these two for this purpose, and `main` never runs to use them.
    let (memory, bell) = unsafe { (File::from_raw_fd(memory), UnixStream::from_raw_fd(0)) };
    // Closing the link would have the parent end this process before it has said what went wrong.
    let mut link = ManuallyDrop::new(Link::new(Side::Worker, &memory, bell)?);
    drop(memory);
    std::thread::spawn(end_with_parent);
    crate::cpu::accept_interrupts();
    if KERNEL.is_set() {
        // A notebook shows each line as a terminal does, even if its kernel then hangs.
        // SAFETY: nothing has used the stream yet.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    }
    let opened = link.receive::<Choice>()?.open();
    link.send(&opened.as_ref().map(|(_, info)| info))?;
    let (mut executor, _) = opened?;
    loop {
        let message = link.receive_bytes()?;
        let ((first_slot, wants_answer), commands) =
            postcard::take_from_bytes(&message).map_err(Error::other)?;
        let mut commands = decode(commands);
        drop(message);
        for command in &mut commands {
            if let Action::Launch(launch) | Action::Time(launch) = &mut command.action {
                // A launch with no probes claims no slot, so it may lie before the first.
                launch.slot = launch.slot.saturating_sub(first_slot);
            }
        }
        let answer = executor.execute(&mut commands, None);
        if executor.is_lost() {
            return answer.and(Err("the device was lost".into()));
        }
        if wants_answer {
            flush_printf();
            link.send(&answer)?;
        }
    }
}

/// Ends the worker when its parent ends, even in an endless kernel. `PR_SET_PDEATHSIG` would end it
/// with the thread that started it.
fn end_with_parent() {
    let mut bell = libc::pollfd {
        fd: 0,
        events: libc::POLLRDHUP,
        revents: 0,
    };
    // SAFETY: it is given one record.
    while unsafe { libc::poll(&mut bell, 1, -1) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    end(0)
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

fn flush_printf() {
    // SAFETY: C's standard output is always a stream.
    unsafe { libc::fflush(stdout) };
}

/// Exits with no exit handlers, since the driver's would wait for a kernel that may never end.
fn end(status: i32) -> ! {
    // SAFETY: it is always safe to call.
    unsafe { libc::_exit(status) }
}
