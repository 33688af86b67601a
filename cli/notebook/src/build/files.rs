//! Listing, comparing, locking and removing the files of a build folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

/// The entries of `folder`, or none if there is no such folder.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.map(|entry| entry.path())
}

/// The files at or under `root.join(part)`, relative to `root`.
pub fn files_under(root: &Path, part: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let all = WalkDir::new(root.join(part)).follow_links(true);
    let files = (all.into_iter().flatten()).filter(|entry| entry.file_type().is_file());
    files.filter_map(move |entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
}

pub fn holds(path: &Path, contents: impl AsRef<[u8]>) -> bool {
    fs::read(path).is_ok_and(|held| held == contents.as_ref())
}

/// Writes a file and its folders, unless it already has these contents. Returns whether it wrote.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<bool> {
    if holds(path, &contents) {
        return Ok(false);
    }
    create_parent(path)?;
    fs::write(path, contents).map(|()| true)
}

/// Keeps the output of `make` in `file`, and calls `make` only if `key` differs from last time's.
///
/// The proxies are processes of their own, so files are their only memory.
pub fn memoized(file: &Path, key: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if last_key(file).as_deref() != Some(key) {
        remove(&file.with_extension("key"))?;
        fs::write(file, make()?)?;
        fs::write(file.with_extension("key"), key)?;
    }
    Ok(fs::read_to_string(file)?)
}

/// The key for which [`memoized`] last filled `file`.
pub fn last_key(file: &Path) -> Option<String> {
    fs::read_to_string(file.with_extension("key")).ok()
}

pub fn create_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("a file is in a folder"))
}

pub fn modified(path: &Path) -> io::Result<SystemTime> {
    fs::metadata(path)?.modified()
}

/// Waits for sole use of a lock file, which lasts until the result is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

/// Removes a file or a folder, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    let result = if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
