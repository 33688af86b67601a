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

pub(crate) mod admission;
mod background;
mod claim;
mod index;
mod part;
mod plan;
mod retry;
mod snapshot;
mod writer;

use std::path::Path;

pub use admission::IfExists;
pub(crate) use admission::Request;
pub(crate) use background::BackgroundWriter;
use claim::Claim;
use index::Index;
use part::Part;
pub(crate) use part::StoredFile;
pub(crate) use snapshot::load;
pub(crate) use writer::{Provenance, StoreWriter, StoredRuns};

use super::{Results, Shard};
use crate::Result;

const MANIFEST: &str = "experiment.json";
const LOCK: &str = ".lock";
const PARTS: &str = "parts";
const REPLACEMENT: &str = ".replacement";

/// Whether a folder has any runs, or something that may be results and cannot be read.
pub(crate) fn holds_runs(folder: &Path) -> bool {
    !Index::find(folder).is_ok_and(|index| index.is_none_or(|index| index.parts.is_empty()))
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
    let claim = Claim::take(folder, Shard::ALL, 0)?;
    let part = Part::write(results, &claim.draft(folder))?;
    let _lock = claim.lock()?;
    check()?;
    let mut index = Index::new(results.manifest.clone().located_from(folder)?);
    index.parts.push(part);
    index.commit(folder, &claim.draft(folder), index::own_parts(folder)?)
}
