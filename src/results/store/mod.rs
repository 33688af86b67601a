//! A results folder.
//!
//! ```text
//! experiment.json                       what was run, and the parts that belong to it
//! parts/000000000000-000000000999/      whole runs, first to last; never changes
//!     counts.parquet  runs.parquet  records.parquet  sites.parquet  witnesses.parquet
//! .lock                                 held for the moment of a commit
//! .claim-ID  .draft-ID/                 a writer's runs, and the part that it is writing
//! .replacement/                         results that take the place of these once they are whole
//! ```
//!
//! Every change is committed by one rename of `experiment.json`. Readers take no lock.

mod admission;
mod background;
mod claim;
mod file;
mod index;
mod part;
mod plan;
mod reader;
mod replacement;
mod writer;

use std::path::Path;
use std::{fs, io};

pub use admission::IfExists;
pub(crate) use admission::{IfStopped, WriteRequest};
pub(crate) use background::BackgroundWriter;
use branchstat_base::error::AtPath;
use claim::WriterClaim;
#[cfg(feature = "lazy")]
pub(crate) use file::ListedFile;
pub(crate) use file::StoredFile;
use index::Index;
use part::Part;
pub(crate) use reader::load;
pub(crate) use writer::{Provenance, StoreWriter, StoredRuns};

use super::{Results, Shard};
use crate::Result;

const MANIFEST: &str = "experiment.json";
const LOCK: &str = ".lock";
const PARTS: &str = "parts";
const DRAFT: &str = ".draft-";
const REPLACEMENT: &str = ".replacement";

/// Whether a folder has any runs, or something that may be results and cannot be read.
pub(crate) fn holds_runs(folder: &Path) -> bool {
    let is_empty = |index: Index| index.format > 1 && index.parts.is_empty();
    !Index::as_written(folder).is_ok_and(|index| index.is_none_or(is_empty))
}

/// The files of one table, a part at a time. It is an error if any is missing.
#[cfg(feature = "lazy")]
pub(crate) fn files_of(folder: &Path, table: super::Table) -> Result<Vec<ListedFile>> {
    let files = match Index::as_written(folder)? {
        Some(index) if index.format > 1 => {
            let parts = index.parts.iter();
            Vec::from_iter(parts.filter_map(|part| index.file(folder, part, table)))
        }
        Some(_) if !part::TABLES_OF_FORMAT_1.contains(&table) => Vec::new(),
        Some(_) => Vec::from_iter(part::names_in(folder)?.iter().map(|name| ListedFile {
            path: part::table_file(&folder.join(PARTS).join(name), table),
            pending: None,
            hash: None,
        })),
        None => Vec::new(),
    };
    files.iter().try_for_each(|file| file.open().map(drop))?;
    Ok(files)
}

/// Whether `file` is one of those that make up a results folder.
pub(crate) fn is_stored_file(file: &Path) -> bool {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let mut folders = file.ancestors().filter(|folder| folder.ends_with(PARTS));
    folders.any(|parts| parts.with_file_name(MANIFEST).exists())
}

/// Stores results that are whole already, as one part.
pub(crate) fn save(results: &Results, folder: &Path, replace: bool) -> Result<()> {
    let check = || {
        admission::check_is_ours(folder)?;
        match holds_runs(folder) && !replace {
            true => Err(admission::already_holds(folder)),
            false => Ok(()),
        }
    };
    check()?;
    let claim = WriterClaim::take(folder, Shard::ALL, 0)?;
    let part = Part::write(results, &claim.draft(folder))?;
    let _lock = claim.lock()?;
    check()?;
    let mut index = Index::new(results.manifest.clone().located_from(folder)?);
    index.parts.push(part);
    index.commit(folder, &claim.draft(folder), index::own_parts(folder)?)?;
    replacement::set_aside(folder)
}

/// Removes a draft folder. It has a random name and lasts a moment, so all that it holds is ours.
fn remove_draft(draft: &Path) -> Result<()> {
    unless_absent(fs::remove_dir_all(draft)).at("remove", draft)
}

fn remove_file(file: &Path) -> Result<()> {
    unless_absent(fs::remove_file(file)).at("remove", file)
}

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    match removal.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        _ => removal,
    }
}
