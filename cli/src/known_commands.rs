//! The commands that this user has given to `exec`.
//!
//! A results folder may come from anyone, so `replay` starts its command unasked only if it is one of these.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, fs};

use branchstat_base::files::{content_hash, create_private_folder, folder_of};
use branchstat_base::settings::cache_dir;

/// An empty file, named for a command in the working folder.
fn token(command: &[impl AsRef<OsStr>]) -> PathBuf {
    let words = Vec::from_iter(command.iter().map(|word| word.as_ref().to_string_lossy()));
    let identity = format!("{:?} {words:?}", env::current_dir().unwrap_or_default());
    cache_dir()
        .join("branchstat-commands")
        .join(content_hash(identity.as_bytes()))
}

/// If the cache cannot be written, `replay` only has to be told the command.
pub fn add(command: &[impl AsRef<OsStr>]) {
    let token = token(command);
    _ = create_private_folder(folder_of(&token)).and_then(|()| fs::write(&token, ""));
}

pub fn has(command: &[impl AsRef<OsStr>]) -> bool {
    token(command).exists()
}
