//! A results folder.
//!
//! ```text
//! experiment.json                       the format version, and what was run
//! parts/000000000000-000000000999/      whole runs, first to last; appears by one rename
//!     counts.parquet  runs.parquet  records.parquet  sites.parquet  witnesses.parquet
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use polars::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Manifest, Results, Table};
use crate::error::{AtPath, invalid};
use crate::files::read_text;
use crate::sheet::read_parquet;
use crate::source::relative_name;
use crate::{Error, ErrorKind, Result};

const FORMAT: u64 = 1;
const MANIFEST: &str = "experiment.json";
const PARTS: &str = "parts";
const STORED: [Table; 5] = [
    Table::Counts,
    Table::Runs,
    Table::Records,
    Table::Sites,
    Table::Witnesses,
];

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u64,
    written_by: String,
    #[serde(flatten)]
    manifest: T,
}

pub(crate) fn holds_results(folder: &Path) -> bool {
    folder.join(MANIFEST).exists()
}

/// Whether `file` is one of those that make up a results folder.
pub(super) fn is_stored_file(file: &Path) -> bool {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let mut folders = file.ancestors().filter(|folder| folder.ends_with(PARTS));
    folders.any(|parts| parts.parent().is_some_and(holds_results))
}

/// A folder that has been found fit to write to, before there is anything to lose.
pub(crate) struct Destination {
    folder: PathBuf,
    replace: bool,
}

impl Destination {
    pub fn prepare(folder: &Path, replace: bool) -> Result<Self> {
        let destination = Self {
            folder: folder.to_owned(),
            replace,
        };
        let is_new = !folder.exists();
        destination.draft()?;
        if is_new {
            // An experiment that fails to start should leave nothing behind.
            _ = fs::remove_dir(folder);
        }
        Ok(destination)
    }

    fn draft(&self) -> Result<TempDir> {
        let folder = &self.folder;
        if holds_results(folder) && !self.replace {
            return Err(invalid!(
                "{} already holds results. Choose another folder, or ask to replace them \
                 (`--replace`, `IfExists::Replace` or `save_replacing`)",
                folder.display()
            ));
        }
        let is_ours =
            || read_text(&folder.join(MANIFEST)).is_ok_and(|t| t.contains("\"written_by\""));
        if [MANIFEST, PARTS]
            .iter()
            .any(|name| folder.join(name).exists())
            && !is_ours()
        {
            return Err(invalid!(
                "{} has a `{PARTS}` or `{MANIFEST}` that is not part of any results. Choose another folder",
                folder.display()
            ));
        }
        fs::create_dir_all(folder).at("create", folder)?;
        tempfile::Builder::new()
            .prefix(".draft-")
            .tempdir_in(folder)
            .at("write to", folder)
    }

    pub fn commit(&self, results: &Results) -> Result<()> {
        let draft = self.draft()?;
        let ids = results.runs["run"].u64()?;
        let (first, last) = (ids.min().unwrap_or(0), ids.max().unwrap_or(0));
        let part = draft
            .path()
            .join(PARTS)
            .join(format!("{first:012}-{last:012}"));
        fs::create_dir_all(&part).at("write to", &self.folder)?;
        for table in STORED {
            let mut frame = results.table(table)?;
            write_synced(&table_file(&part, table), |file| {
                Ok(ParquetWriter::new(file).finish(&mut frame).map(drop)?)
            })?;
        }
        let (mut manifest, root) = (
            results.manifest.clone(),
            self.folder.canonicalize().at("open", &self.folder)?,
        );
        manifest.move_file(&|file| relative_name(file, &root).into());
        let manifest = Versioned {
            format: FORMAT,
            written_by: format!("branchstat {}", env!("CARGO_PKG_VERSION")),
            manifest,
        };
        let text = serde_json::to_string_pretty(&manifest).map_err(Error::other)? + "\n";
        write_synced(&draft.path().join(MANIFEST), |file| {
            Ok(std::io::Write::write_all(file, text.as_bytes())?)
        })?;

        // The manifest leaves first and arrives last, so no reader pairs it with the wrong parts.
        // From here the draft holds the only copy of something, and a failure must leave it.
        let draft = draft.keep();
        let rename = |from: PathBuf, to: PathBuf| fs::rename(&from, to).at("move", &from);
        if self.replace && holds_results(&self.folder) {
            for name in [MANIFEST, PARTS]
                .into_iter()
                .filter(|name| self.folder.join(name).exists())
            {
                rename(
                    self.folder.join(name),
                    draft.join(format!("replaced-{name}")),
                )?;
            }
        }
        for name in [PARTS, MANIFEST] {
            rename(draft.join(name), self.folder.join(name))?;
        }
        fs::remove_dir_all(&draft).at("remove", &draft)
    }
}

fn write_synced(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut file = File::create(path).at("write", path)?;
    write(&mut file).at("write", path)?;
    file.sync_all().at("write", path)
}

pub(super) fn load(folder: &Path) -> Result<Results> {
    let (mut manifest, root) = (
        read_manifest(folder)?,
        folder.canonicalize().at("open", folder)?,
    );
    manifest.move_file(&|file| {
        root.join(file)
            .canonicalize()
            .unwrap_or_else(|_| root.join(file))
    });
    let parts = parts(folder)?;
    let [counts, runs, records, sites, witnesses] = STORED.map(|table| {
        let mut whole = read_table(&parts[0], table)?;
        for part in &parts[1..] {
            whole
                .vstack_mut_owned(read_table(part, table)?)
                .at("read", part)?;
        }
        Ok::<_, Error>(whole)
    });
    let first = UniqueKeepStrategy::First;
    Ok(Results {
        manifest,
        grouping: None,
        counts: counts?,
        runs: runs?,
        records: records?,
        witnesses: witnesses?,
        sites: sites?.unique_stable(Some(&["site".to_owned()]), first, None)?,
    })
}

pub(super) fn scan(folder: &Path, table: Table) -> Result<LazyFrame> {
    read_manifest(folder)?;
    let files = parts(folder)?.into_iter();
    let files = files.map(|part| PlRefPath::try_from_pathbuf(table_file(&part, table)));
    let arguments = ScanArgsParquet {
        glob: false,
        hive_options: polars::io::HiveOptions::new_disabled(),
        ..Default::default()
    };
    Ok(LazyFrame::scan_parquet_files(
        files.collect::<PolarsResult<_>>()?,
        arguments,
    )?)
}

fn read_manifest(folder: &Path) -> Result<Manifest> {
    if !holds_results(folder) {
        return Err(invalid!(
            "{} holds no results: it has no {MANIFEST}",
            folder.display()
        ));
    }
    let path = folder.join(MANIFEST);
    let text = read_text(&path)?;
    // The version is read alone, because a later format may differ in everything else.
    let header: Versioned<serde::de::IgnoredAny> = serde_json::from_str(&text).at("read", &path)?;
    if header.format > FORMAT {
        return Err(invalid!(
            "{} was written by {} in format {}, and this release reads up to format {FORMAT}. \
             Update branchstat",
            folder.display(),
            header.written_by,
            header.format
        ));
    }
    serde_json::from_str(&text).at("read", &path)
}

/// The parts in run order. There is at least one.
fn parts(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = folder.join(PARTS);
    let mut parts = Vec::new();
    for entry in fs::read_dir(&folder).at("read", &folder)? {
        let entry = entry.at("read", &folder)?;
        // File managers leave hidden files of their own.
        if !entry.file_name().to_string_lossy().starts_with('.') && entry.path().is_dir() {
            parts.push(entry.path());
        }
    }
    if parts.is_empty() {
        return Err(Error::new(
            ErrorKind::Storage,
            format!("{} is empty", folder.display()),
        ));
    }
    parts.sort();
    Ok(parts)
}

/// Checks the columns that the rest of the crate relies on.
fn read_table(part: &Path, table: Table) -> Result<DataFrame> {
    let needed: &[&str] = match table {
        Table::Counts => &["run", "step", "kernel", "site", "hits", "visits"],
        Table::Runs => &["run", "status", "message"],
        Table::Records => &["run", "step", "name", "value"],
        Table::Witnesses => &[
            "run", "step", "kernel", "site", "hit", "block", "thread", "name", "value", "integer",
        ],
        Table::Sites | Table::Summary => &["site", "kind"],
    };
    let path = table_file(part, table);
    let mut frame = read_parquet(&path)?;
    frame.select(needed.iter().copied()).at("read", &path)?;
    if table == Table::Sites {
        super::places::add_later_columns(&mut frame)?;
    }
    Ok(frame)
}

fn table_file(part: &Path, table: Table) -> PathBuf {
    part.join(format!("{table}.parquet"))
}
