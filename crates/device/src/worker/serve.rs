//! The life of a worker process.
//!
//! A worker is this same program started again, so both sides always have one build of the library.
//! [`ENTRY`] takes the process over before `main`, which therefore needs no hook, and may be that of
//! a test harness or a notebook kernel.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use branchstat_base::notice::warn;
use branchstat_base::{Error, Result};

use super::link::{Link, Side};
use super::request::Request;
use crate::choice::Choice;

/// Marks a process as a worker, and holds the descriptor of the memory that it shares.
pub(super) const SHARED_MEMORY: &str = "BRANCHSTAT_WORKER_MEMORY";
/// The exit status of a worker that has lost its device. Its last line of errors says how.
pub(super) const DEVICE_LOST: i32 = 70;

#[used]
#[unsafe(link_section = ".init_array")]
pub(super) static ENTRY: extern "C" fn() = enter;

extern "C" fn enter() {
    let memory = std::env::var(SHARED_MEMORY).ok();
    let Some(memory) = memory.and_then(|number| number.parse().ok()) else {
        return;
    };
    // SAFETY: no other thread exists before `main`.
    unsafe {
        std::env::remove_var(SHARED_MEMORY);
        std::env::remove_var("LD_PRELOAD");
        libc::prctl(libc::PR_SET_NAME, c"branchstat-work".as_ptr());
        // Ctrl-C and schedulers signal the parent too. It decides, and no run is to blame.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
    std::thread::spawn(end_with_parent);
    let Err(error) = serve(memory);
    warn(error);
    end(DEVICE_LOST)
}

fn serve(memory: RawFd) -> Result<std::convert::Infallible> {
    // SAFETY: the parent passed these two, and nothing else here uses them.
    let (memory, bell) = unsafe { (File::from_raw_fd(memory), UnixStream::from_raw_fd(0)) };
    // Closing it would have the parent end this process before it has said what went wrong.
    let mut link = ManuallyDrop::new(Link::new(Side::Worker, &memory, bell)?);
    let opened = link.receive::<Choice>()?.open();
    link.send(&opened.as_ref().map(|(_, info)| info))?;
    let (mut host, _) = opened?;
    loop {
        let (mut commands, wants_answer) = Request::receive(&mut link)?;
        let answer = host.execute(&mut commands, None);
        if host.is_lost() {
            return Err(answer
                .err()
                .unwrap_or_else(|| Error::other("the device was lost")));
        }
        if wants_answer {
            flush_printf();
            link.send(&answer)?;
        }
    }
}

/// Even in an endless kernel. `PR_SET_PDEATHSIG` would end us with the thread that started us.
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

fn flush_printf() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: C's standard output is always a stream.
    unsafe { libc::fflush(stdout) };
}

/// With no exit handlers: the driver's would wait for a kernel that may never end.
fn end(status: i32) -> ! {
    // SAFETY: it is always safe to call.
    unsafe { libc::_exit(status) }
}
