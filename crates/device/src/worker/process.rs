//! One worker process, as its parent sees it.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child};

use branchstat_base::awake::Deadline;
use branchstat_base::{Error, ErrorKind, Result};

use super::link::{Link, Side};
use super::request::{Request, encode};
use super::serve::{DEVICE_LOST, ENTRY, SHARED_MEMORY};
use crate::DeviceInfo;
use crate::choice::Choice;
use crate::protocol::{Command, Reply};

pub(super) struct Worker {
    link: Link,
    child: Child,
    /// Its standard error, to which the driver writes a failed assertion.
    errors: File,
}

/// Why a worker is no more.
pub(super) enum WorkerExit {
    Fault(Error),
    /// It passed its deadline.
    Overdue,
    /// Something else ended it, which may have had nothing to do with its runs.
    Killed,
}

impl Worker {
    pub fn start(choice: Choice) -> Result<(Self, DeviceInfo)> {
        let unavailable = |cause: String| {
            let message = format!(
                "cannot start a worker process: {cause}. To do without, set BRANCHSTAT_WORKER=0"
            );
            Error::new(ErrorKind::Unavailable, message)
        };
        let mut worker = Self::spawn().map_err(|error| unavailable(error.to_string()))?;
        let opened = (worker.link.send(&choice)).and_then(|()| worker.link.receive::<Result<_>>());
        match opened {
            Ok(info) => Ok((worker, info?)),
            Err(_) => Err(unavailable(worker.stderr_tail())),
        }
    }

    fn spawn() -> io::Result<Self> {
        let (memory, errors) = (file_in_memory()?, file_in_memory()?);
        let (bell, far_bell) = UnixStream::pair()?;
        let link = Link::new(Side::Parent, &memory, bell)?;
        let memory = memory.as_raw_fd();

        // This name still works after the program's file has been replaced.
        let mut command = process::Command::new("/proc/self/exe");
        command
            .arg0("branchstat-worker")
            .env(SHARED_MEMORY, memory.to_string())
            .envs(shared_library().map(|path| ("LD_PRELOAD", path)))
            .env_remove("EVCXR_IS_RUNTIME")
            .stdin(OwnedFd::from(far_bell))
            .stderr(errors.try_clone()?);
        let inherit_memory = move || {
            // SAFETY: the descriptor is open.
            unsafe { libc::fcntl(memory, libc::F_SETFD, 0) };
            Ok(())
        };
        // SAFETY: `fcntl` is allowed between a fork and an exec.
        let child = unsafe { command.pre_exec(inherit_memory) }.spawn()?;
        Ok(Self {
            link,
            child,
            errors,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Hands over commands, and waits for the answer to the last if the request wants one.
    pub fn exchange(
        &mut self,
        request: &Request,
        deadline: Option<Deadline>,
    ) -> Result<Result<Reply>, WorkerExit> {
        self.link.deadline = deadline;
        let answer = request
            .send(&mut self.link)
            .and_then(|()| match request.wants_answer {
                true => self.link.receive(),
                false => Ok(Ok(Reply::Done)),
            });
        answer.map_err(|error| self.loss(&error))
    }

    /// Has commands carried out that are not kept.
    pub fn ask<'a>(
        &mut self,
        commands: impl IntoIterator<Item = &'a Command>,
        first_slot: usize,
        deadline: Option<Deadline>,
    ) -> Result<Result<Reply>, WorkerExit> {
        let mut encoded = Vec::new();
        encode(commands, &mut encoded);
        let request = Request {
            commands: &encoded,
            first_slot,
            wants_answer: true,
        };
        self.exchange(&request, deadline)
    }

    fn loss(&mut self, error: &io::Error) -> WorkerExit {
        if error.kind() == io::ErrorKind::TimedOut {
            return WorkerExit::Overdue;
        }
        let message = self.stderr_tail();
        match self.child.wait().ok().and_then(|status| status.signal()) {
            Some(libc::SIGKILL) => WorkerExit::Killed,
            _ => WorkerExit::Fault(Error::new(ErrorKind::Fault, message)),
        }
    }

    /// How it ended, with the first and the last line that it wrote. Many threads may have asserted.
    fn stderr_tail(&mut self) -> String {
        _ = self.child.kill();
        let status = self.child.wait().ok();
        _ = self.errors.rewind();
        let lines = BufReader::new(&self.errors)
            .lines()
            .map_while(io::Result::ok);
        let mut lines = lines.filter(|line| !line.is_empty());
        let (first, last) = (lines.next(), lines.last());
        let crash = status.filter(|status| status.code() != Some(DEVICE_LOST));
        let crash = crash.map(|status| format!("the worker process ended with {status}"));
        Vec::from_iter([crash, last, first].into_iter().flatten()).join("; ")
    }
}

/// Waits, since the next worker may need the memory that this one had.
impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn file_in_memory() -> io::Result<File> {
    // SAFETY: it takes a C string, and gives a descriptor that nothing else owns.
    unsafe {
        match libc::memfd_create(c"branchstat".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// The file that this library was loaded from, as in a notebook, unless it is part of the program.
fn shared_library() -> Option<&'static OsStr> {
    // SAFETY: `dladdr` fills in the record, whose name lasts while the object at that address does.
    unsafe {
        let object_at = |address: *const c_void| {
            let mut object = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(address, &mut object) != 0).then_some(object)
        };
        let library = object_at((&raw const ENTRY).cast())?;
        let program = object_at(libc::getauxval(libc::AT_ENTRY) as _)?;
        (library.dli_fbase != program.dli_fbase)
            .then(|| OsStr::from_bytes(CStr::from_ptr(library.dli_fname).to_bytes()))
    }
}
