//! What passes between a notebook's kernel and the process that runs its cells.
//!
//! The kernel makes a private folder with a socket and a small shared file. Each [`Message`] takes a
//! connection of its own, which the kernel closes once it has passed on all that was printed before.
//! So outputs keep their order. The file says which cell is running, and whether it is to stop.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};

use crate::cleanup::Scratch;
use crate::settings::KERNEL;

/// The forms of one output, by MIME type. A viewer picks one. Binary types are in base64.
pub type Bundle = BTreeMap<String, String>;

/// What a cell tells the kernel.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// A table, a figure or any other output of its own.
    Display(Bundle),
    /// A line from the library, which is no error.
    Notice(String),
    /// The new state of the live progress bar, or `None` to take it away. It is never stored.
    Progress(Option<Bundle>),
    /// The cell's last value could not be shown, which fails the cell.
    Failure(String),
    /// A report from the code that the kernel puts around each cell.
    Report(Vec<String>),
}

/// The cells' end of the link.
pub struct Kernel {
    socket: PathBuf,
    stop: StopFlag,
}

impl Kernel {
    /// The kernel that started this process, if one did. A program that a cell starts has none.
    pub fn of_process() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<Kernel>> = LazyLock::new(|| {
            let folder = KERNEL.path()?;
            let socket = Some(socket_in(&folder, parent_id())).filter(|path| path.exists())?;
            let stop = StopFlag::open(&folder).ok()?;
            Some(Kernel { socket, stop })
        });
        FOUND.as_ref()
    }

    /// A number that changes with each cell that is run.
    pub fn cell(&self) -> u64 {
        self.stop.word().load(Ordering::Relaxed) >> 1
    }

    /// Returns once the kernel has the message. If the kernel has gone, nobody is left to tell.
    pub fn send(&self, message: &Message) {
        _ = io::stdout().flush();
        _ = UnixStream::connect(&self.socket).and_then(|mut stream| {
            stream.write_all(&serde_json::to_vec(message)?)?;
            stream.shutdown(Shutdown::Write)?;
            stream.read_to_end(&mut Vec::new())
        });
    }
}

/// Whether the user has pressed stop. That holds until the cell ends.
pub fn is_stopping() -> bool {
    Kernel::of_process().is_some_and(|kernel| kernel.stop.is_set())
}

/// The kernel's end of the link. A child process finds it by the variable [`KERNEL`].
pub struct Inbox {
    pub listener: UnixListener,
    pub stop: StopFlag,
    folder: Scratch,
}

impl Inbox {
    pub fn open() -> io::Result<Self> {
        let folder = Scratch::new().map_err(io::Error::other)?;
        std::fs::write(folder.path().join(STOP), [0; size_of::<AtomicU64>()])?;
        Ok(Self {
            listener: UnixListener::bind(socket_in(folder.path(), std::process::id()))?,
            stop: StopFlag::open(folder.path())?,
            folder,
        })
    }

    /// The value for [`KERNEL`].
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Waits for a message. Its sender goes on when the stream is dropped.
    pub fn receive(&self) -> io::Result<(Message, UnixStream)> {
        let (mut stream, _) = self.listener.accept()?;
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes)?;
        Ok((serde_json::from_slice(&bytes)?, stream))
    }
}

const STOP: &str = "stop";

fn socket_in(folder: &Path, kernel: u32) -> PathBuf {
    folder.join(kernel.to_string())
}

/// A flag in shared memory, so that a loop over small runs can afford to ask. It is the lowest bit of
/// a word, whose others count the cells.
pub struct StopFlag(MmapRaw);

impl StopFlag {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).open(folder.join(STOP))?;
        MmapRaw::map_raw(&file).map(Self)
    }

    pub fn is_set(&self) -> bool {
        self.word().load(Ordering::Relaxed) & 1 == 1
    }

    pub fn set(&self) {
        self.word().fetch_or(1, Ordering::Relaxed);
    }

    /// Clears the flag, for the next cell.
    pub fn end_cell(&self) {
        (self.word()).update(Ordering::Relaxed, Ordering::Relaxed, |word| (word | 1) + 1);
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the mapping starts a page and holds one word, which is used only atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }
    }
}
