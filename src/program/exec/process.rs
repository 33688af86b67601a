//! A started program, and the named pipes to its recorder.
//!
//! The pipes have names so that they reach a program behind a script or `mpirun`.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use branchstat_base::awake::Deadline;
use branchstat_base::error::AtPath;
use branchstat_base::files::private_temp_folder;
use branchstat_base::invalid;
use tempfile::TempDir;

use crate::Result;

/// How long an exit or a deadline can go unnoticed.
const POLL_MILLISECONDS: i32 = 2;
const LAST_WORDS_BYTES: u64 = 400;
const OUTPUT: &str = "output";

/// Dropping it kills the program.
pub(super) struct Process {
    child: Child,
    reports: BufReader<File>,
    unfinished_line: Vec<u8>,
    orders: File,
    folder: TempDir,
}

pub(super) enum Heard {
    Line(String),
    /// Comes after the program's last line.
    Exit(ExitStatus),
    Timeout,
}

impl Process {
    /// The program's output goes to our standard error, or else is kept for its last words.
    pub fn start(mut command: Command, shows_output: bool) -> Result<Self> {
        let folder = private_temp_folder()?;
        let mut pipe = |name, variable| {
            let path = folder.path().join(name);
            command.env(variable, &path);
            named_pipe(&path).at("create", &path)
        };
        let reports = BufReader::new(pipe("reports", "BRANCHSTAT_REPORTS")?);
        let orders = pipe("orders", "BRANCHSTAT_ORDERS")?;
        if shows_output {
            command.stdout(io::stderr());
        } else {
            let path = folder.path().join(OUTPUT);
            let output = File::create(&path).at("create", &path)?;
            command.stdout(output.try_clone()?).stderr(output);
        }
        // SAFETY: the closure makes one system call, which is allowed between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let child = command.spawn().map_err(|cause| {
            invalid!("cannot start {}: {cause}", command.get_program().display())
        })?;
        Ok(Self {
            child,
            reports,
            unfinished_line: Vec::new(),
            orders,
            folder,
        })
    }

    pub fn listen(&mut self, deadline: Option<Deadline>) -> io::Result<Heard> {
        loop {
            // Asked before reading, so that all that an ended program wrote is in the pipe.
            let exit = self.child.try_wait()?;
            if exit.is_none() && deadline.is_some_and(Deadline::has_passed) {
                return Ok(Heard::Timeout);
            }
            match self.reports.read_until(b'\n', &mut self.unfinished_line) {
                Ok(_) => {
                    let line = std::mem::take(&mut self.unfinished_line);
                    let line = String::from_utf8_lossy(&line);
                    return Ok(Heard::Line(line.trim_end_matches('\n').to_owned()));
                }
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) => match exit {
                    Some(status) => return Ok(Heard::Exit(status)),
                    None => wait_for_input(self.reports.get_ref()),
                },
            }
        }
    }

    /// Answers `next_run` with a run's environment. An empty one means that no run is left.
    pub fn answer<'a>(
        &mut self,
        environment: impl IntoIterator<Item = (String, &'a str)>,
    ) -> io::Result<()> {
        let entries = environment.into_iter();
        let entries = entries.map(|(name, value)| format!("{name}={value}\0"));
        self.orders
            .write_all((entries.collect::<String>() + "\0").as_bytes())
    }

    /// The end of the program's output, on one line.
    pub fn last_words(&self) -> Option<String> {
        let mut output = File::open(self.folder.path().join(OUTPUT)).ok()?;
        let start = output.metadata().ok()?.len();
        let start = start.saturating_sub(LAST_WORDS_BYTES);
        output.seek(SeekFrom::Start(start)).ok()?;
        let mut end = Vec::new();
        output.take(LAST_WORDS_BYTES).read_to_end(&mut end).ok()?;
        let end = String::from_utf8_lossy(&end);
        let lines = end.split(char::is_control).map(str::trim);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(3)..];
        (!last.is_empty()).then(|| last.join(" / "))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            kill_with_descendants(self.child.id() as libc::pid_t);
            _ = self.child.wait();
        }
    }
}

/// Opened at both ends, so that opening never waits and the pipe outlives any one writer.
fn named_pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(libc::O_NONBLOCK).open(path)
}

fn wait_for_input(pipe: &File) {
    let mut request = libc::pollfd {
        fd: pipe.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: `request` is one valid `pollfd`.
    unsafe { libc::poll(&mut request, 1, POLL_MILLISECONDS) };
}

/// A process group would be simpler, but would hide the program from the terminal's Ctrl-C.
fn kill_with_descendants(process: libc::pid_t) {
    // SAFETY: `kill` touches no memory.
    let send = |signal| _ = unsafe { libc::kill(process, signal) };
    // Stopped, it can neither start more children nor free their ids for reuse.
    send(libc::SIGSTOP);
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let children = children.split_whitespace().filter_map(|id| id.parse().ok());
        children.for_each(kill_with_descendants);
    }
    send(libc::SIGKILL);
}
