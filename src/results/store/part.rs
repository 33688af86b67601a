//! A part: a folder with some whole runs, as one Parquet file for each stored table.

use std::fs::{self, File};
use std::io::{self, Cursor, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::whole_file::sync_folder;
use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::file::hash_of;
use super::{PARTS, remove_file};
use crate::Result;
use crate::input::guarded;
use crate::results::{Results, Table};

/// The tables that every part has.
pub(super) const TABLES_OF_FORMAT_1: &[Table] = Table::STORED.split_at(5).0;

/// A part, as the index lists it.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Part {
    /// The name of its folder, which is its first and last run.
    pub name: String,
    /// The rows and the hash of each file, in the order of [`Table::STORED`].
    rows: Vec<u64>,
    hashes: Vec<String>,
}

impl Part {
    /// Writes these results as a part in `draft`, from where a commit moves it.
    pub fn write(results: &Results, draft: &Path) -> Result<Self> {
        let ids = results.runs.whole()?["run"].u64()?;
        let name = name_of(ids.min().unwrap_or(0), ids.max().unwrap_or(0));
        let mut part = Self {
            name,
            ..Self::default()
        };
        let folder = part.folder_in(draft);
        fs::create_dir_all(&folder).at("create", &folder)?;
        for &table in Table::STORED {
            let (mut frame, mut bytes) = (results.stored_table(table)?, Vec::new());
            ParquetWriter::new(&mut bytes).finish(&mut frame)?;
            let path = table_file(&folder, table);
            let mut file = File::create(&path).at("write", &path)?;
            let written = file.write_all(&bytes).and_then(|()| file.sync_all());
            written.at("write", &path)?;
            part.rows.push(frame.height() as u64);
            part.hashes.push(hash_of(&bytes));
        }
        folder.ancestors().take(3).for_each(sync_folder);
        Ok(part)
    }

    /// Describes a part of format 1, which kept no list.
    pub fn survey(folder: &Path, name: String) -> Result<Self> {
        let mut part = Self {
            name,
            ..Self::default()
        };
        for &table in TABLES_OF_FORMAT_1 {
            let path = table_file(&part.folder_in(folder), table);
            let bytes = fs::read(&path).at("read", &path)?;
            let rows = guarded(|| Ok(ParquetReader::new(Cursor::new(&bytes)).num_rows()?));
            part.rows.push(rows.at("read", &path)? as u64);
            part.hashes.push(hash_of(&bytes));
        }
        Ok(part)
    }

    /// Whether the index gives rows and a hash for every file that all parts have.
    pub fn is_complete(&self) -> bool {
        self.rows.len() == self.hashes.len() && self.rows.len() >= TABLES_OF_FORMAT_1.len()
    }

    pub fn folder_in(&self, root: &Path) -> PathBuf {
        root.join(PARTS).join(&self.name)
    }

    /// The rows and the hash of a table's file, unless the part is older than that table.
    pub fn file(&self, table: Table) -> Option<(u64, &str)> {
        let position = Table::STORED.iter().position(|&it| it == table)?;
        Some((*self.rows.get(position)?, self.hashes.get(position)?))
    }

    pub fn rows(&self, table: Table) -> u64 {
        self.file(table).map_or(0, |(rows, _)| rows)
    }

    /// The ids from its first run to its last. Runs between them may be in other parts.
    pub fn span(&self) -> RangeInclusive<u64> {
        span_of(&self.name).unwrap_or(0..=0)
    }

    /// The rows of the tables that grow with the runs.
    pub fn size(&self) -> u64 {
        let growing = Table::STORED.iter().filter(|&&it| it != Table::Sites);
        growing.fold(0, |sum, &it| sum.saturating_add(self.rows(it)))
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
    Table::STORED
        .iter()
        .any(|&it| table_file(folder, it).exists())
}

/// Removes a part's tables, and its folder unless someone has put other files there.
pub(super) fn remove(part: &Path) -> Result<()> {
    if part.is_symlink() {
        return remove_file(part);
    }
    for &table in Table::STORED {
        remove_file(&table_file(part, table))?;
    }
    _ = fs::remove_dir(part);
    Ok(())
}

/// Moves a part, replacing the tables of any part of that name. The move can be repeated after a kill.
pub(super) fn move_to(part: &Path, target: &Path) -> Result<()> {
    if target.is_symlink() {
        remove_file(target)?;
    }
    if !target.exists() || part.is_symlink() {
        return fs::rename(part, target).at("move", part);
    }
    for &table in Table::STORED {
        let file = table_file(part, table);
        if file.exists() {
            fs::rename(&file, table_file(target, table)).at("move", &file)?;
        }
    }
    sync_folder(target);
    _ = fs::remove_dir(part);
    Ok(())
}

pub(super) fn table_file(part: &Path, table: Table) -> PathBuf {
    part.join(format!("{table}.parquet"))
}
