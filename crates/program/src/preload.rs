//! The libraries that are preloaded into other programs.
//!
//! Each is kept in memory and named by a path under `/proc`. So it needs no folder that may be written
//! and run from, and its path has none of the spaces that `LD_PRELOAD` cannot hold.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use branchstat_base::settings::Setting;

pub(crate) const OVERLAY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/liboverlay.so"));
pub(crate) const WATCHER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwatcher.so"));
const LD_PRELOAD: Setting = Setting("LD_PRELOAD");

pub(crate) struct Preload {
    path: PathBuf,
    _file: File,
}

impl Preload {
    pub fn of(library: &[u8]) -> io::Result<Self> {
        // SAFETY: the name is a C string, and the descriptor is new.
        let mut file = unsafe {
            match libc::memfd_create(c"branchstat".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.write_all(library)?;
        Ok(Self {
            path: path_for_children(&file)?,
            _file: file,
        })
    }

    /// It goes after the user's own, since a sanitizer insists on being first.
    pub fn add_to(&self, command: &mut Command) {
        let mut list = LD_PRELOAD.value().unwrap_or_default();
        list.push(" ");
        list.push(&self.path);
        command.env(LD_PRELOAD.0, list);
    }
}

/// A path by which this user's other processes reach an open file, for as long as it is open.
pub(crate) fn path_for_children(file: &File) -> io::Result<PathBuf> {
    let process = Path::new("/proc").join(fs::read_link("/proc/self")?);
    Ok(process.join(format!("fd/{}", file.as_raw_fd())))
}
