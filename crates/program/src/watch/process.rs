//! A started program, and the connections to the watchers in its processes.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::error::{AtPath, check_stop};
use branchstat_base::files::private_temp_folder;
use branchstat_base::{Error, ErrorKind, Result, invalid};
use tempfile::TempDir;

use super::connection::Connection;
use super::{LAST_OUTPUT, Transcript, Watch};
use crate::preload::path_for_children;
use crate::protocol::SOCKET;

/// How long an exit, a deadline or the counts in a ring can go unnoticed.
const POLL_MILLISECONDS: i32 = 1;
const TAIL_BYTES: usize = 400;
const OUTPUT: &str = "output";
/// Ctrl-C and schedulers signal this process too, but perhaps a moment after the program. A run that
/// was only interrupted must not be stored as failed in that moment.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

/// A started program, which is killed when this is dropped.
pub struct Process {
    child: Child,
    listener: UnixListener,
    connections: Vec<Connection>,
    folder: TempDir,
    /// The socket is reached through this, since a path to a socket must be short.
    _open_folder: File,
    pub transcript: Transcript,
}

/// Why a program has stopped working.
pub enum Halt {
    /// It waits in `next_run` for an answer.
    NextRun,
    Ended(Result<()>),
    Timeout,
}

impl Process {
    /// The program's output goes to our standard error, or else to a file, whose end explains a failure.
    pub fn start(mut command: Command, watch: &Watch, shows_output: bool) -> Result<Self> {
        let folder = private_temp_folder()?;
        let open_folder = File::open(folder.path())?;
        let socket = path_for_children(&open_folder)?.join("socket");
        let listener = UnixListener::bind(&socket).at("create a socket in", folder.path())?;
        listener.set_nonblocking(true)?;
        watch.prepare(command.env(SOCKET, socket));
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
            listener,
            connections: Vec::new(),
            folder,
            _open_folder: open_folder,
            transcript: Transcript::default(),
        })
    }

    /// Takes in the program's reports until it asks for a run, ends or passes the deadline. It
    /// is an error if the user presses stop.
    pub fn follow(&mut self, watch: &mut Watch, deadline: Option<Deadline>) -> Result<Halt> {
        loop {
            check_stop()?;
            // Asked before reading, so that all that an ended program sent is there.
            let exit = self.child.try_wait()?;
            let is_quiet =
                !self.serve(watch, if exit.is_some() { 0 } else { POLL_MILLISECONDS })?;
            if self.connections.iter().any(|own| own.awaits_run) {
                if self
                    .connections
                    .iter()
                    .filter(|own| own.is_counting())
                    .count()
                    > 1
                {
                    self.transcript.fail(Error::other(
                        "runs can be marked only while one process uses CUDA; remove the call of `next_run`",
                    ));
                }
                return Ok(Halt::NextRun);
            }
            match exit {
                Some(status) if is_quiet => return Ok(Halt::Ended(self.verdict(status))),
                None if deadline.is_some_and(Deadline::has_passed) => return Ok(Halt::Timeout),
                _ => {}
            }
        }
    }

    /// Waits a little for a new watcher or a message, takes in all counts, and tells whether any came.
    fn serve(&mut self, watch: &mut Watch, milliseconds: i32) -> Result<bool> {
        let sockets = self.connections.iter().map(Connection::descriptor);
        let mut requests =
            Vec::from_iter(
                sockets
                    .chain([self.listener.as_raw_fd()])
                    .map(|fd| libc::pollfd {
                        fd,
                        events: libc::POLLIN,
                        revents: 0,
                    }),
            );
        // SAFETY: the list has that many valid `pollfd`s.
        let ready = unsafe { libc::poll(requests.as_mut_ptr(), requests.len() as _, milliseconds) };
        for (connection, request) in self.connections.iter_mut().zip(&requests) {
            if request.revents != 0 {
                connection.receive(watch, &mut self.transcript)?;
            }
            connection.drain(watch, &mut self.transcript)?;
        }
        self.connections.retain(|own| !own.is_done());
        match self.listener.accept() {
            Ok((socket, _)) => self.connections.push(Connection::new(socket)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(ready != 0),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    fn verdict(&mut self, status: ExitStatus) -> Result<()> {
        let signal = status.signal().or(status.code().map(|code| code - 128));
        if matches!(signal, Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) {
            std::thread::sleep(SIGNAL_DELAY);
        }
        if let Some(problem) = self.transcript.problem.take() {
            Err(problem)
        } else if !status.success() {
            let kind = status
                .signal()
                .map_or(ErrorKind::Other, |_| ErrorKind::Fault);
            let output = self.output_tail();
            let output = output.map_or_else(String::new, |end| format!("{LAST_OUTPUT}{end}"));
            let message = format!("the program ended with {status}{output}");
            Err(Error::new(kind, message))
        } else if !self.connections.iter().all(Connection::is_whole) {
            Err(Error::other(
                "a process of the program was killed or left behind before its counts were read; \
                 wait for each one that uses CUDA",
            ))
        } else {
            Ok(())
        }
    }

    /// Answers `next_run` with a run's environment. An empty one means that no run is left.
    pub fn answer<'a>(&mut self, environment: impl IntoIterator<Item = (String, &'a str)>) {
        let entries = environment.into_iter();
        let entries = Vec::from_iter(entries.map(|(name, value)| format!("{name}={value}")));
        if let Some(waiting) = self.connections.iter_mut().find(|own| own.awaits_run) {
            waiting.awaits_run = false;
            waiting.reply(&entries);
        }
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
