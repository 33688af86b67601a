//! A part: five Parquet files of whole runs.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use branchstat_base::error::AtPath;
use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::PARTS;
use super::index::{remove_file, sync_folder, write_synced};
use crate::results::{Results, Table};
use crate::{Error, ErrorKind, Result};

/// The order of [`Part::rows`] and [`Part::hashes`].
pub(super) const STORED: [Table; 5] = [
    Table::Counts,
    Table::Runs,
    Table::Records,
    Table::Sites,
    Table::Witnesses,
];

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Part {
    /// Its first and last run.
    pub name: String,
    pub rows: [u64; 5],
    pub hashes: [String; 5],
}

impl Part {
    /// Writes it among the parts of `draft`.
    pub fn write(results: &Results, draft: &Path) -> Result<Self> {
        let ids = results.runs.whole()?["run"].u64()?;
        let (first, last) = (ids.min().unwrap_or(0), ids.max().unwrap_or(0));
        let mut part = Self::named(name_of(first, last));
        let folder = draft.join(PARTS).join(&part.name);
        fs::create_dir_all(&folder).at("create", &folder)?;
        for (number, table) in STORED.into_iter().enumerate() {
            let (mut frame, mut bytes) = (results.stored_table(table)?, Vec::new());
            ParquetWriter::new(&mut bytes).finish(&mut frame)?;
            let path = table_file(&folder, table);
            write_synced(&path, &bytes).at("write", &path)?;
            (part.rows[number], part.hashes[number]) = (frame.height() as u64, hash_of(&bytes));
        }
        folder.ancestors().take(3).for_each(sync_folder);
        Ok(part)
    }

    /// Describes a part of format 1, which kept no list.
    pub fn survey(folder: &Path, name: String) -> Result<Self> {
        let mut part = Self::named(name);
        for (number, table) in STORED.into_iter().enumerate() {
            let path = table_file(&folder.join(PARTS).join(&part.name), table);
            let bytes = fs::read(&path).at("read", &path)?;
            let rows = ParquetReader::new(Cursor::new(&bytes)).num_rows();
            (part.rows[number], part.hashes[number]) =
                (rows.at("read", &path)? as u64, hash_of(&bytes));
        }
        Ok(part)
    }

    /// Format 1 said in no other way whether divergence was counted.
    pub fn has_warps(&self, folder: &Path) -> Result<bool> {
        let path = table_file(&folder.join(PARTS).join(&self.name), Table::Counts);
        let schema = ParquetReader::new(File::open(&path).at("read", &path)?).schema();
        Ok(schema.at("read", &path)?.contains("warp_visits"))
    }

    fn named(name: String) -> Self {
        Self {
            name,
            rows: Default::default(),
            hashes: Default::default(),
        }
    }

    pub fn runs(&self) -> u64 {
        self.rows[1]
    }

    /// From its first run to its last. Runs between them may be in other parts.
    pub fn span(&self) -> RangeInclusive<u64> {
        span_of(&self.name).unwrap_or(0..=0)
    }

    /// The rows of the tables that grow with the runs.
    pub fn size(&self) -> u64 {
        let [counts, runs, records, _, witnesses] = self.rows;
        [runs, records, witnesses]
            .into_iter()
            .fold(counts, u64::saturating_add)
    }
}

/// The folders in a results folder's `parts`, in order.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let (folder, mut names) = (folder.join(PARTS), Vec::new());
    let entries = match fs::read_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(names),
        entries => entries.at("read", &folder)?,
    };
    for entry in entries {
        let entry = entry.at("read", &folder)?;
        let name = entry.file_name().display().to_string();
        // File managers leave hidden files of their own.
        if !name.starts_with('.') && entry.path().is_dir() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// The runs that a part of this name spans, if it is named as we name parts.
pub(super) fn span_of(name: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = name.split_once('-')?;
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (name == name_of(first, last)).then_some(first..=last)
}

fn name_of(first: u64, last: u64) -> String {
    format!("{first:012}-{last:012}")
}

pub(super) fn holds_tables(folder: &Path) -> bool {
    STORED.iter().any(|&it| table_file(folder, it).exists())
}

/// Removes a part's tables, and its folder unless someone has put other files there.
pub(super) fn remove(part: &Path) -> Result<()> {
    if part.is_symlink() {
        return remove_file(part);
    }
    for table in STORED {
        remove_file(&table_file(part, table))?;
    }
    _ = fs::remove_dir(part);
    Ok(())
}

/// Moves a part, in place of the tables of any namesake. It can be done again after a kill.
pub(super) fn move_to(part: &Path, place: &Path) -> Result<()> {
    if place.is_symlink() {
        remove_file(place)?;
    }
    if !place.exists() || part.is_symlink() {
        return fs::rename(part, place).at("move", part);
    }
    for table in STORED {
        let file = table_file(part, table);
        if file.exists() {
            fs::rename(&file, table_file(place, table)).at("move", &file)?;
        }
    }
    sync_folder(place);
    _ = fs::remove_dir(part);
    Ok(())
}

pub(super) fn table_file(part: &Path, table: Table) -> PathBuf {
    part.join(format!("{table}.parquet"))
}

fn hash_of(bytes: &[u8]) -> String {
    short(blake3::hash(bytes))
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].to_owned()
}

/// A file of a part, held so that it can be read even after a writer has removed it.
pub(crate) struct StoredFile {
    path: PathBuf,
    hash: String,
    hold: Hold,
}

enum Hold {
    Bytes(Vec<u8>),
    Open(Mutex<File>),
    /// Only by its name, once the allowance is spent. Parts that large are never merged away.
    Named,
}

/// What one set of results may still hold.
pub(super) struct Allowance {
    bytes: u64,
    open_files: u32,
}

impl Allowance {
    pub const NONE: Self = Self {
        bytes: 0,
        open_files: 0,
    };
    pub const FULL: Self = Self {
        bytes: 64 << 20,
        open_files: 200,
    };
}

impl StoredFile {
    /// Opens the file in the first of these places that has it, and checks it against its hash.
    pub(super) fn open(
        places: &[PathBuf],
        table: Table,
        hash: &str,
        allowance: &mut Allowance,
    ) -> Result<Self> {
        let home = places.last().expect("a part has a place");
        let path = table_file(home, table);
        let mut opened = Err(io::ErrorKind::NotFound.into());
        for place in places {
            opened = opened.or_else(|_| File::open(table_file(place, table)));
        }
        let file = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(damaged(&path, "is missing"));
            }
            opened => opened.at("read", &path)?,
        };
        let size = file.metadata().at("read", &path)?.len();
        let (mut contents, mut hasher) = ((&file).take(size), blake3::Hasher::new());
        let hold = if size <= allowance.bytes {
            allowance.bytes -= size;
            let mut bytes = Vec::with_capacity(size as usize);
            contents.read_to_end(&mut bytes).at("read", &path)?;
            hasher.update(&bytes);
            Hold::Bytes(bytes)
        } else {
            hasher.update_reader(contents).at("read", &path)?;
            match allowance.open_files.checked_sub(1) {
                Some(left) => {
                    allowance.open_files = left;
                    Hold::Open(Mutex::new(file))
                }
                None => Hold::Named,
            }
        };
        let hash = hash.to_owned();
        match short(hasher.finalize()) == hash {
            true => Ok(Self { path, hash, hold }),
            false => Err(damaged(&path, "is damaged")),
        }
    }

    /// These columns, or all.
    pub fn read(&self, columns: Option<&[&str]>) -> Result<DataFrame> {
        let columns = columns.map(|names| names.iter().map(|&name| name.to_owned()).collect());
        let bytes = self.bytes()?;
        let reader = ParquetReader::new(Cursor::new(&bytes)).with_columns(columns);
        reader.finish().at("read", &self.path)
    }

    /// Its columns with no rows, which must include those that are `needed`.
    pub fn layout(&self, needed: &[&str]) -> Result<DataFrame> {
        let schema = ParquetReader::new(Cursor::new(self.bytes()?)).schema();
        let schema = Schema::from_arrow_schema(&*schema.at("read", &self.path)?);
        let layout = DataFrame::empty_with_schema(&schema);
        let found = layout.select(needed.iter().copied());
        found.at("read", &self.path).map(|_| layout)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        let bytes = match &self.hold {
            Hold::Bytes(bytes) => return Ok(bytes.into()),
            Hold::Named => fs::read(&self.path),
            Hold::Open(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let mut bytes = Vec::new();
                let read = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
                read.map(|_| bytes)
            }
        };
        let bytes = bytes.at("read", &self.path)?;
        match hash_of(&bytes) == self.hash {
            true => Ok(bytes.into()),
            false => Err("it has changed since the results were opened").at("read", &self.path),
        }
    }
}

fn damaged(file: &Path, how: &str) -> Error {
    let part = file.parent().unwrap_or(file);
    let (what, removal) = match part.exists() {
        true => (file, "remove the folder of that part and "),
        false => (part, ""),
    };
    let message = format!(
        "{} {how}. Restore it from a copy, or {removal}resume the experiment, which does its runs again",
        what.display()
    );
    Error::new(ErrorKind::Storage, message)
}
