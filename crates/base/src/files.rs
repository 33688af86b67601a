//! Reading and hashing people's files, and making private folders.

use std::fs::{self, File};
use std::path::Path;

use crate::error::AtPath;
use crate::{Result, invalid, settings};

/// A temporary folder that only this user can enter.
pub fn private_temp_folder() -> Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let (mut builder, parent) = (tempfile::Builder::new(), settings::temp_dir());
    let folder = builder.permissions(private).tempdir_in(&parent);
    folder.at("create a folder in", &parent)
}

/// Creates a folder and any that it is in, so that only this user can enter them.
pub fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// The text of a file, in UTF-8 or as its byte-order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).at("read", path)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Refuses a file over a limit, or a device that may have no end. Its reader names any other trouble.
pub fn check_size(path: &Path, limit: u64, what: &str) -> Result<()> {
    let name = path.display();
    match fs::metadata(path) {
        Ok(file) if !file.is_file() && !file.is_dir() => {
            Err(invalid!("{name} is not a plain file, as {what} must be"))
        }
        Ok(file) if file.len() > limit => Err(invalid!(
            "{name} has {} bytes, over the limit of {} MiB for {what}",
            file.len(),
            limit >> 20
        )),
        _ => Ok(()),
    }
}

pub fn content_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

pub fn file_hash(path: &Path) -> Result<String> {
    let (file, mut hash) = (File::open(path).at("read", path)?, blake3::Hasher::new());
    // A device such as /dev/zero has no end.
    let size = file.metadata().at("read", path)?.len();
    let contents = std::io::Read::take(file, size);
    hash.update_reader(contents).at("read", path)?;
    Ok(hash.finalize().to_hex().to_string())
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// The extension of `path` in lower case, or nothing.
pub fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}
