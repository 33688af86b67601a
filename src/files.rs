//! Reading people's text files, and writing files whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::{AtPath, invalid};

/// Where compiled kernels and notebook builds are kept: `$BRANCHSTAT_CACHE_DIR`, or if that is
/// unset or empty, `branchstat` in the user's cache folder. Other files there are left alone.
pub fn cache_dir() -> PathBuf {
    let usual = || dirs::cache_dir().unwrap_or_default().join("branchstat");
    path_in("BRANCHSTAT_CACHE_DIR").unwrap_or_else(usual)
}

/// The path in an environment variable. An empty one is unset, and is not the working folder.
pub(crate) fn path_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

/// Where temporary files go.
#[cfg(target_os = "linux")]
pub(crate) fn temp_dir() -> PathBuf {
    path_in("TMPDIR").unwrap_or_else(|| "/tmp".into())
}

/// A temporary folder that only this user can enter.
#[cfg(target_os = "linux")]
pub(crate) fn private_temp_folder() -> Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let (mut builder, parent) = (tempfile::Builder::new(), temp_dir());
    let folder = builder.permissions(private).tempdir_in(&parent);
    folder.at("create a folder in", &parent)
}

/// Creates a folder and any that it is in, so that only this user can enter them.
pub(crate) fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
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
