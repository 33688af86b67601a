//! Writes a file whole or not at all: into a draft beside it, which then takes its name.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::Result;
use crate::error::AtPath;
use crate::files::folder_of;

/// How a file is to be written. By default a new file follows the umask, and one that is replaced
/// keeps its permissions.
#[derive(Clone, Copy, Default)]
pub struct WholeFile<'a> {
    /// Whether only this user may read a new file.
    pub is_private: bool,
    /// Whether the file must outlast a power cut.
    pub is_durable: bool,
    /// How the draft's name begins, for a folder that clears away what a killed writer left.
    pub draft_prefix: Option<&'a str>,
}

impl WholeFile<'_> {
    /// Creates the file's folder if need be. A failure leaves what was at `path`.
    pub fn write(self, path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let folder = folder_of(path);
        fs::create_dir_all(folder).at("create", folder)?;
        let mut options = File::options();
        let mode = if self.is_private { 0o600 } else { 0o666 };
        options.write(true).create_new(true).mode(mode);
        let mut draft = tempfile::Builder::new()
            .prefix(self.draft_prefix.unwrap_or(".tmp"))
            .make_in(folder, |draft| options.open(draft))
            .at("write", path)?;
        if let Ok(old) = fs::metadata(path) {
            // Some file systems have no permissions to set.
            _ = draft.as_file().set_permissions(old.permissions());
        }
        write(draft.as_file_mut()).at("write", path)?;
        if self.is_durable {
            draft.as_file().sync_all().at("write", path)?;
        }
        draft.persist(path).at("write", path)?;
        if self.is_durable {
            sync_folder(folder);
        }
        Ok(())
    }
}

/// Writes a file whole, with the default options.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    WholeFile::default().write(path, write)
}

/// Makes the names in a folder outlast a power cut, on the file systems that can.
pub fn sync_folder(folder: &Path) {
    _ = File::open(folder).and_then(|folder| folder.sync_all());
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_no_draft() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("table.csv");
        fs::write(&path, "old")?;
        let failed = write_whole(&path, |file| {
            file.write_all(b"half")?;
            Err("the disk is full".into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path)?, "old");
        assert_eq!(fs::read_dir(folder.path())?.count(), 1);
        Ok(())
    }

    #[test]
    fn a_private_file_stays_private_when_it_is_replaced() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("table.csv");
        let private = WholeFile {
            is_private: true,
            ..WholeFile::default()
        };
        private.write(&path, |file| Ok(file.write_all(b"old")?))?;
        write_whole(&path, |file| Ok(file.write_all(b"new")?))?;
        assert_eq!(fs::read_to_string(&path)?, "new");
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
        Ok(())
    }
}
