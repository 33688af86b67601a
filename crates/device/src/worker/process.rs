//! One worker process, as its parent sees it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use branchstat_base::awake::Deadline;
use branchstat_base::error::check_stop;
use branchstat_base::notebook::is_stopping;
use branchstat_base::{Error, ErrorKind, Result, settings, unavailable};

use super::encoding::encode;
use super::link::{Link, STOPPED, Side};
use super::patience::Patience;
use super::serve::{DEVICE_LOST, ENTRY, NAME, refuse_privileges};
use crate::DeviceInfo;
use crate::choice::Choice;
use crate::protocol::{Command, Reply};

pub(super) struct Worker {
    link: Link,
    child: Child,
    /// Its standard error, to which the driver writes a failed assertion.
    errors: File,
    /// Whether it has been interrupted, after which it is good only for handing over its counts.
    pub is_interrupted: bool,
}

/// Why a worker was lost.
pub(super) enum WorkerExit {
    Fault(Error),
    /// It passed its deadline.
    Overdue,
    /// Something else ended it, which may have had nothing to do with its runs.
    Killed,
    /// The user pressed stop, and it did not answer soon enough.
    Stopped,
}

impl Worker {
    pub fn start(choice: Choice) -> Result<(Self, DeviceInfo)> {
        let unavailable = |cause: String| {
            unavailable!(
                "cannot start a worker process: {cause}. To do without, use `Device::in_process` \
                 or set BRANCHSTAT_WORKER=0"
            )
        };
        check_stop()?;
        for reaper in reapers().drain(..) {
            _ = reaper.join();
        }
        let mut worker = Self::spawn().map_err(|error| unavailable(error.to_string()))?;
        worker.link.patience = Patience::new(None);
        let opened = (worker.link.send(&choice)).and_then(|()| worker.link.receive::<Result<_>>());
        match opened {
            Ok(info) => Ok((worker, info?)),
            Err(error) if error.kind() == STOPPED => Err(Error::stopped()),
            Err(_) => Err(unavailable(worker.stderr_tail())),
        }
    }

    fn spawn() -> io::Result<Self> {
        refuse_privileges()?;
        let (memory, errors) = (file_in_memory()?, file_in_memory()?);
        let (bell, far_bell) = UnixStream::pair()?;
        let link = Link::new(Side::Parent, &memory, bell)?;
        let memory = memory.as_raw_fd();

        // This name still works after the executable has been replaced or deleted.
        let mut command = process::Command::new("/proc/self/exe");
        command
            .arg0(format!("{NAME}{memory}"))
            .envs(preload()?.map(|list| ("LD_PRELOAD", list)))
            .env_remove(settings::IN_NOTEBOOK.0)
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
            is_interrupted: false,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Hands over encoded commands, and waits for the answer to the last if one is wanted. The worker
    /// counts slots from `first_slot`, so that a collection need not carry the words before it.
    pub fn exchange(
        &mut self,
        commands: &[u8],
        first_slot: usize,
        wants_answer: bool,
        deadline: Option<Deadline>,
        may_interrupt: bool,
    ) -> Result<Result<Reply>, WorkerExit> {
        self.link.deadline = deadline;
        self.link.patience = Patience::new(may_interrupt.then(|| self.child.id()));
        let header = postcard::to_allocvec(&(first_slot, wants_answer)).expect("plain data");
        let sent = self.link.send_bytes(&[&header, commands]);
        let answer = sent.and_then(|()| match wants_answer {
            true => self.link.receive(),
            false => Ok(Ok(Reply::Done)),
        });
        self.is_interrupted |= self.link.patience.iter().any(Patience::has_interrupted);
        answer.map_err(|error| self.exit_after(&error))
    }

    /// Has the worker carry out commands, and answer the last.
    pub fn ask<'a>(
        &mut self,
        commands: impl IntoIterator<Item = &'a Command>,
        first_slot: usize,
        deadline: Option<Deadline>,
    ) -> Result<Result<Reply>, WorkerExit> {
        let mut encoded = Vec::new();
        encode(commands, &mut encoded);
        self.exchange(&encoded, first_slot, true, deadline, false)
    }

    fn exit_after(&mut self, error: &io::Error) -> WorkerExit {
        // No run is to blame for what becomes of an interrupted worker.
        if error.kind() == STOPPED || self.is_interrupted {
            return WorkerExit::Stopped;
        } else if error.kind() == io::ErrorKind::TimedOut {
            return WorkerExit::Overdue;
        }
        let message = self.stderr_tail();
        match self.child.wait().ok().and_then(|status| status.signal()) {
            Some(libc::SIGKILL) => WorkerExit::Killed,
            _ => WorkerExit::Fault(Error::new(ErrorKind::Fault, message)),
        }
    }

    /// How the worker ended, with the first and the last line that it wrote. Many threads may have asserted.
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

/// Waits, since the next worker may need the memory that this one had. A GPU is slow to give that
/// back, so during a stop the wait is left to the next start.
impl Drop for Worker {
    fn drop(&mut self) {
        let process = (is_stopping() && self.is_alive()).then(|| self.child.id().cast_signed());
        _ = self.child.kill();
        // SAFETY: the call writes nothing, and nobody else waits for this child.
        let reap = |process| _ = unsafe { libc::waitpid(process, std::ptr::null_mut(), 0) };
        match process.map(|process| std::thread::Builder::new().spawn(move || reap(process))) {
            Some(Ok(reaper)) => reapers().push(reaper),
            _ => _ = self.child.wait(),
        }
    }
}

/// The threads that wait for workers which a stop has killed.
fn reapers() -> MutexGuard<'static, Vec<JoinHandle<()>>> {
    static REAPERS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
    REAPERS.lock().unwrap_or_else(PoisonError::into_inner)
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

/// The `LD_PRELOAD` that a worker needs if this code is in a shared library, as in a notebook.
fn preload() -> io::Result<Option<OsString>> {
    // SAFETY: it only reads what the kernel gave the process.
    let start = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
    let library = file_at((&raw const ENTRY).addr())?;
    if library == file_at(start)? {
        return Ok(None);
    }
    check_preloadable(&library)?;
    let list = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    Ok(Some([list, library].join(OsStr::new(" "))))
}

/// The loader skips a library that it cannot preload, and the executable's own `main` would then run.
fn check_preloadable(library: &OsStr) -> io::Result<()> {
    let cause = match library.as_bytes() {
        path if path.ends_with(b" (deleted)") => "was deleted or replaced after it was loaded",
        path if path.contains(&b' ') || path.contains(&b':') => {
            "has a space or a colon in its path"
        }
        _ => return File::open(library).map(drop),
    };
    let message = format!("the library {} {cause}", library.display());
    Err(io::Error::other(message))
}

/// The absolute path of the file that is mapped at an address, as the kernel shows it.
fn file_at(address: usize) -> io::Result<OsString> {
    let maps = fs::read("/proc/self/maps")?;
    let path = maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut numbers = str::from_utf8(fields).ok()?.split(['-', ' ']);
        let mut next = || usize::from_str_radix(numbers.next()?, 16).ok();
        (next()?..next()?).contains(&address).then_some(path)
    });
    let path = path.ok_or_else(|| io::Error::other("branchstat was not loaded from a file"))?;
    Ok(OsStr::from_bytes(path).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_that_the_loader_would_skip_is_refused() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        for (name, is_sound) in [("libplain.so", true), ("a b.so", false), ("a:b.so", false)] {
            let path = folder.path().canonicalize()?.join(name);
            fs::write(&path, "code")?;
            let mapped = memmap2::MmapOptions::new().map_raw_read_only(&File::open(&path)?)?;
            let found = || file_at(mapped.as_ptr().addr());
            assert_eq!(found()?, path);
            assert_eq!(check_preloadable(&found()?).is_ok(), is_sound);
            fs::remove_file(&path)?;
            fs::write(&path, "another build")?;
            assert!(check_preloadable(&found()?).is_err());
        }
        assert_eq!(preload()?, None);
        Ok(())
    }
}
