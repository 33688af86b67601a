//! A started program, and the named pipes to its recorder.
//!
//! The pipes have names so that they reach a program behind a script or `mpirun`.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::error::{AtPath, check_stop};
use branchstat_base::files::private_temp_folder;
use branchstat_base::invalid;
use tempfile::TempDir;

use super::transcript::{Request, Transcript};
use crate::program::site_table::Catalogue;
use crate::results::LAST_OUTPUT;
use crate::{Error, ErrorKind, Result};

/// How long an exit or a deadline can go unnoticed.
const POLL_MILLISECONDS: i32 = 2;
const TAIL_BYTES: usize = 400;
const OUTPUT: &str = "output";
/// Ctrl-C and schedulers signal this process too, but perhaps a moment after the program. A run that
/// was only interrupted must not be stored as failed in that moment.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

/// A started program, which is killed when this is dropped.
pub(super) struct Process {
    child: Child,
    reports: BufReader<File>,
    orders: File,
    folder: TempDir,
    pub transcript: Transcript,
}

/// Why a program has stopped working.
pub(super) enum Halt {
    /// It waits in `next_run` for an answer.
    NextRun,
    Ended(Result<()>),
    Timeout,
}

impl Process {
    /// The program's output goes to our standard error, or else to a file, whose end explains a failure.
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
            orders,
            folder,
            transcript: Transcript::default(),
        })
    }

    /// Takes in the program's reports until it asks for a run, ends or passes the deadline. It
    /// is an error if the user presses stop.
    pub fn follow(
        &mut self,
        catalogue: &mut Catalogue,
        deadline: Option<Deadline>,
    ) -> Result<Halt> {
        let mut line = Vec::new();
        loop {
            check_stop()?;
            // Asked before reading, so that all that an ended program wrote is in the pipe.
            let exit = self.child.try_wait()?;
            if exit.is_none() && deadline.is_some_and(Deadline::has_passed) {
                return Ok(Halt::Timeout);
            }
            if let Err(error) = self.reports.read_until(b'\n', &mut line) {
                match exit {
                    _ if error.kind() != io::ErrorKind::WouldBlock => return Err(error.into()),
                    Some(status) => return Ok(Halt::Ended(self.verdict(status, catalogue))),
                    None => wait_for_input(self.reports.get_ref()),
                }
                continue;
            }
            let text = String::from_utf8_lossy(&line);
            let malformed = || {
                invalid!(
                    "the program sent `{text:.60}`; build it again with this `branchstat nvcc`"
                )
            };
            let request = self.transcript.add(text.trim_end_matches('\n'));
            match request.ok_or_else(malformed)? {
                Request::Nothing => {}
                Request::Table(name) => {
                    let path = self.folder.path().join(name);
                    catalogue.add(&fs::read(&path).at("read", &path)?)?;
                    // A script may start thousands of processes, each with its own copy.
                    _ = fs::remove_file(path);
                }
                Request::NextRun => return Ok(Halt::NextRun),
            }
            line.clear();
        }
    }

    fn verdict(&mut self, status: ExitStatus, catalogue: &Catalogue) -> Result<()> {
        let signal = status.signal().or(status.code().map(|code| code - 128));
        if matches!(signal, Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) {
            std::thread::sleep(SIGNAL_DELAY);
        }
        let problem = self.transcript.problem.take();
        let transcript = &self.transcript;
        if let Some(problem) = problem {
            Err(problem)
        } else if !status.success() {
            let kind = status
                .signal()
                .map_or(ErrorKind::Other, |_| ErrorKind::Fault);
            let output = self.output_tail();
            let output = output.map_or_else(String::new, |end| format!("{LAST_OUTPUT}{end}"));
            let message = format!("the program ended with {status}{output}");
            Err(Error::new(kind, message))
        } else if !transcript.has_recorder() {
            Err(invalid!(
                "the program reported no counts. Build it with `branchstat nvcc` in place of nvcc, \
                 after removing its old object files"
            ))
        } else if transcript.symbols.is_empty() && !catalogue.is_automatic() {
            Err(invalid!(
                "the program has no probes. Add COUNT_IF to a kernel, or build with \
                 `branchstat nvcc --auto`"
            ))
        } else if !transcript.is_whole() {
            Err(Error::other(
                "the program ended before its counts were read, as with `_exit`; \
                 end it with `exit`, or call `branchstat::next_step()` first",
            ))
        } else {
            Ok(())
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
    fn output_tail(&self) -> Option<String> {
        let output = File::open(self.folder.path().join(OUTPUT)).ok()?;
        let start = output
            .metadata()
            .ok()?
            .len()
            .saturating_sub(TAIL_BYTES as u64);
        let mut end = [0; TAIL_BYTES];
        output.read_at(&mut end, start).ok()?;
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
    // A stopped process can neither start more children nor free their ids for reuse.
    send(libc::SIGSTOP);
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let children = children.split_whitespace().filter_map(|id| id.parse().ok());
        children.for_each(kill_with_descendants);
    }
    send(libc::SIGKILL);
}
