//! One Parquet file of a part: finding it, verifying it, and holding its bytes.
//!
//! Loaded results never read their folder again, since a file there can be removed, truncated or
//! overwritten at any moment. An open descriptor would guard against only the first.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use branchstat_base::error::AtPath;
use branchstat_base::notice::warn;
use branchstat_base::settings::temp_dir;
use polars::prelude::*;

use crate::input::guarded;
use crate::{Error, ErrorKind, Result};

/// One set of results holds this many compressed bytes in memory, and spills the rest.
pub(super) const BYTES_IN_MEMORY: usize = 64 << 20;

/// A file that the index lists, not yet read.
pub(crate) struct ListedFile {
    /// Where the file is while the commit of its part is pending, if one is.
    pub(super) pending: Option<PathBuf>,
    pub(super) path: PathBuf,
    /// Format 1 stored no hashes.
    pub(super) hash: Option<String>,
}

/// The verified bytes of a file.
pub(crate) struct StoredFile {
    pub path: PathBuf,
    pub schema: Schema,
    bytes: Bytes,
}

enum Bytes {
    InMemory(Vec<u8>),
    Spilled {
        file: Arc<File>,
        start: u64,
        len: usize,
    },
}

/// A temporary file with no name, for the bytes that would take too much memory.
pub(super) struct Spill {
    /// How many more bytes may stay in memory.
    room: usize,
    file: Option<Arc<File>>,
    end: u64,
}

impl ListedFile {
    pub fn open(&self) -> Result<File> {
        // A part only ever moves from the pending path to its own, so this order cannot miss it.
        let pending = self.pending.as_ref().and_then(|path| File::open(path).ok());
        match pending.map_or_else(|| File::open(&self.path), Ok) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(self.damaged("is missing"))
            }
            opened => opened.at("read", &self.path),
        }
    }

    /// Reads the file, and checks it against its hash.
    pub fn load(&self) -> Result<StoredFile> {
        let (file, path, mut bytes) = (self.open()?, self.path.clone(), Vec::new());
        // A device such as /dev/zero has no end.
        let size = file.metadata().at("read", &path)?.len();
        bytes.try_reserve_exact(size as usize).at("read", &path)?;
        file.take(size).read_to_end(&mut bytes).at("read", &path)?;
        if self.hash.as_ref().is_some_and(|it| *it != hash_of(&bytes)) {
            return Err(self.damaged("is damaged"));
        }
        let schema = guarded(|| {
            let schema = ParquetReader::new(Cursor::new(&bytes)).schema()?;
            Ok(Schema::from_arrow_schema(&schema))
        });
        Ok(StoredFile {
            schema: schema.at("read", &path)?,
            bytes: Bytes::InMemory(bytes),
            path,
        })
    }

    fn damaged(&self, how: &str) -> Error {
        let part = self.path.parent().unwrap_or(&self.path);
        let (what, removal): (&Path, _) = match part.exists() {
            true => (&self.path, "remove the folder of that part and "),
            false => (part, ""),
        };
        let message = format!(
            "{} {how}. Restore it from a copy, or {removal}resume the experiment, which does its runs again",
            what.display()
        );
        Error::new(ErrorKind::Storage, message)
    }
}

impl StoredFile {
    /// Decodes these columns, or all.
    pub fn read(&self, columns: Option<&[&str]>) -> Result<DataFrame> {
        self.read_first(None, columns)
    }

    /// The same for the first so many rows, or for all.
    pub fn read_first(&self, rows: Option<usize>, columns: Option<&[&str]>) -> Result<DataFrame> {
        let bytes = match &self.bytes {
            Bytes::InMemory(bytes) => Cow::from(bytes),
            Bytes::Spilled { file, start, len } => {
                let mut bytes = vec![0; *len];
                let read = file.read_exact_at(&mut bytes, *start);
                read.at("read the temporary copy of", &self.path)?;
                bytes.into()
            }
        };
        let columns = columns.map(|names| names.iter().map(|&name| name.to_owned()).collect());
        let reader = ParquetReader::new(Cursor::new(&bytes)).with_columns(columns);
        let reader = reader.with_slice(rows.map(|rows| (0, rows)));
        guarded(|| Ok(reader.finish()?)).at("read", &self.path)
    }
}

impl Spill {
    pub fn beyond(room: usize) -> Self {
        Self {
            room,
            file: None,
            end: 0,
        }
    }

    /// Moves the bytes of a file out of memory, unless there is room for them.
    pub fn hold(&mut self, mut stored: StoredFile) -> StoredFile {
        if let Bytes::InMemory(bytes) = &stored.bytes {
            match self.room.checked_sub(bytes.len()) {
                Some(room) => self.room = room,
                None => match self.append(bytes) {
                    Ok(spilled) => stored.bytes = spilled,
                    Err(error) => {
                        warn(format_args!(
                            "{error}. The results are held in memory instead"
                        ));
                        self.room = usize::MAX;
                    }
                },
            }
        }
        stored
    }

    fn append(&mut self, bytes: &[u8]) -> Result<Bytes> {
        let (folder, start, len) = (temp_dir(), self.end, bytes.len());
        let file = match &self.file {
            Some(file) => file.clone(),
            None => Arc::new(tempfile::tempfile_in(&folder).at("write to", &folder)?),
        };
        file.write_all_at(bytes, start).at("write to", &folder)?;
        (self.file, self.end) = (Some(file.clone()), start + len as u64);
        Ok(Bytes::Spilled { file, start, len })
    }
}

/// The first 128 bits of a BLAKE3 hash.
pub(super) fn hash_of(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

#[cfg(all(test, feature = "lazy"))]
mod tests {
    use super::*;
    use crate::results::tables::frame::Frame;
    use crate::{Results, Table};

    #[test]
    fn a_table_whose_temporary_copy_is_lost_passes_for_no_other() -> Result<()> {
        let mut results = Results::load("tests/data/format-1")?;
        let folder = Path::new("tests/data/format-1");
        let files = crate::results::store::files_of(folder, Table::Counts)?;
        let mut spill = Spill::beyond(0);
        let spilled = Arc::new(spill.hold(files[0].load()?));
        results.counts = Frame::stored(vec![spilled], results.counts.height());
        spill.file.ok_or("nothing was spilled")?.set_len(0)?;

        assert_eq!(results.counts().shape(), (0, 0));
        for failed in [results.table(Table::Counts), results.summary()] {
            assert_eq!(
                failed.map_err(|it| it.kind()).err(),
                Some(ErrorKind::Storage)
            );
        }
        assert!(results.plots().is_err() && results.report().is_err());
        Ok(())
    }
}
