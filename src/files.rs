//! Reading people's text files, and writing files whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::{AtPath, invalid};

/// Where compiled kernels and notebook builds are kept: `$BRANCHSTAT_CACHE_DIR`, or `branchstat`
/// in the user's cache folder. It is always safe to delete.
pub fn cache_dir() -> PathBuf {
    match std::env::var_os("BRANCHSTAT_CACHE_DIR") {
        Some(chosen) => chosen.into(),
        None => dirs::cache_dir().unwrap_or_default().join("branchstat"),
    }
}

/// The text of a file, in UTF-8 or as its byte-order mark says.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).at("read", path)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Refuses a file over a limit, or a device that may have no end. Its reader names any other trouble.
pub(crate) fn check_size(path: &Path, limit: u64, what: &str) -> Result<()> {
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

pub(crate) fn content_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

pub(crate) fn file_hash(path: &Path) -> Result<String> {
    let (file, mut hash) = (File::open(path).at("read", path)?, blake3::Hasher::new());
    // A device such as /dev/zero has no end.
    let size = file.metadata().at("read", path)?.len();
    let contents = std::io::Read::take(file, size);
    hash.update_reader(contents).at("read", path)?;
    Ok(hash.finalize().to_hex().to_string())
}

/// The folder that holds `path`, which is `.` for a bare name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// The extension of `path` in lower case, or nothing.
pub(crate) fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

/// Writes beside `path` and renames, so that a failure leaves what was there.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = folder_of(path);
    fs::create_dir_all(folder).at("create", folder)?;
    // `File::create_new` honours the umask, where a temporary file would be private.
    let mut draft = tempfile::Builder::new()
        .make_in(folder, |draft| File::create_new(draft))
        .at("write", path)?;
    write(draft.as_file_mut()).at("write", path)?;
    draft.persist(path).at("write", path)?;
    Ok(())
}
