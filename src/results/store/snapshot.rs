//! Opening a folder as it is at one moment, while writers may go on changing it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use branchstat_base::error::AtPath;
use branchstat_base::format::{count, counted};
use polars::prelude::*;

use super::index::Index;
use super::part::{Allowance, Part, STORED, StoredFile};
use super::{PARTS, REPLACEMENT, part};
use crate::Result;
use crate::results::manifest::REPLACED;
use crate::results::tables::frame::Frame;
use crate::results::tables::rows::Rows;
use crate::results::tables::sites;
use crate::results::{Points, Results};

/// Results with more rows than this read each table only when it is needed.
const MAX_ROWS_AT_ONCE: u64 = 1_000_000;

type Files = HashMap<Part, Vec<Arc<StoredFile>>>;

pub(crate) fn load(folder: &Path) -> Result<Results> {
    // Listed first, so that each was committed before the index is read.
    let names = part::names_in(folder)?;
    let (index, files) = open(folder)?;
    let mut results = assemble(&index, files)?;
    // Format 1 has no hashes, so damage shows only in the reading.
    if index.format == 1 || index.parts.iter().map(Part::size).sum::<u64>() <= MAX_ROWS_AT_ONCE {
        results.read_all()?;
    }
    let is_stray =
        |name: &&String| !index.knows(name) && part::holds_tables(&folder.join(PARTS).join(name));
    let strays = names.iter().filter(is_stray);
    let strays =
        strays.map(|name| format!("Left out: `{PARTS}/{name}`, which these results do not list."));
    let strays: Vec<_> = strays.collect();
    results.manifest = index.manifest.located_in(folder)?;
    (results.manifest.notes).retain(|note| !note.starts_with(REPLACED));
    results.manifest.notes.extend(strays);
    results.note_missing_runs()?;
    if let Ok(Some(next)) = Index::find(&folder.join(REPLACEMENT)) {
        results.is_being_replaced = true;
        results.manifest.notes.push(format!(
            "{REPLACED} these are the old results. Those that are to replace them, in `{REPLACEMENT}`, have {} of {}.",
            count(next.runs()),
            counted(next.manifest.planned_runs(), "run")
        ));
    }
    Ok(results)
}

/// The tables of a folder, none of them read yet, under its manifest as it is stored.
pub(super) fn peek(folder: &Path) -> Result<Results> {
    let (index, files) = open(folder)?;
    let tables = assemble(&index, files)?;
    Ok(Results {
        manifest: index.manifest,
        ..tables
    })
}

/// The tables of parts that no other writer will touch.
pub(super) fn of_parts(folder: &Path, parts: &[Part]) -> Result<Results> {
    let (mut index, mut files) = (Index::new(Default::default()), Files::new());
    index.parts = parts.to_vec();
    index.parts.sort_by(|a, b| a.name.cmp(&b.name));
    hold(folder, &index, &mut files, &mut { Allowance::FULL })?;
    assemble(&index, files)
}

/// A part that has gone is damage only if the index still lists it.
fn open(folder: &Path) -> Result<(Index, Files)> {
    let (mut index, mut files, mut allowance) =
        (Index::read(folder)?, Files::new(), Allowance::FULL);
    while let Err(error) = hold(folder, &index, &mut files, &mut allowance) {
        let earlier = std::mem::replace(&mut index, Index::read(folder)?);
        let is_unheld = |part: &&Part| !files.contains_key(*part);
        let failed = smallest_first(&earlier).into_iter().find(is_unheld);
        if failed.is_some_and(|part| index.parts.contains(part)) {
            return Err(error);
        }
    }
    Ok((index, files))
}

fn hold(folder: &Path, index: &Index, files: &mut Files, allowance: &mut Allowance) -> Result<()> {
    for part in smallest_first(index) {
        if !files.contains_key(part) {
            let places = index.places(folder, part);
            let opened = STORED.iter().zip(&part.hashes).map(|(&table, hash)| {
                StoredFile::open(&places, table, hash, allowance).map(Arc::new)
            });
            files.insert(part.clone(), opened.collect::<Result<_>>()?);
        }
    }
    Ok(())
}

/// The small parts are those that a writer may merge at any moment.
fn smallest_first(index: &Index) -> Vec<&Part> {
    let mut parts = Vec::from_iter(&index.parts);
    parts.sort_by_key(|part| part.size());
    parts
}

fn assemble(index: &Index, files: Files) -> Result<Results> {
    if index.parts.is_empty() {
        return Ok(Results {
            grouping: Some(Vec::new()),
            ..Rows::default().to_results(Default::default(), &Points::default())?
        });
    }
    let files_of = |number: usize| {
        let parts = index.parts.iter();
        Vec::from_iter(parts.map(|part| files[part][number].clone()))
    };
    // `needed` are the columns that the rest of the crate relies on.
    let frame = |number: usize, needed: &str| {
        let (files, needed) = (files_of(number), Vec::from_iter(needed.split(' ')));
        let height: u64 = index.parts.iter().map(|part| part.rows[number]).sum();
        let layout = files[0].layout(&needed)?;
        Ok::<_, crate::Error>(Frame::stored(files, layout, height as usize))
    };
    Ok(Results {
        manifest: Default::default(),
        grouping: None,
        failures_allowed: 0,
        is_being_replaced: false,
        counts: frame(0, "run step kernel site hits visits")?,
        runs: frame(1, "run seed status message")?,
        records: frame(2, "run step name value")?,
        sites: sites(&files_of(3), index)?,
        witnesses: frame(
            4,
            "run step kernel site hit block thread name value integer",
        )?,
    })
}

fn sites(files: &[Arc<StoredFile>], index: &Index) -> Result<DataFrame> {
    let (mut whole, mut seen) = (DataFrame::empty(), PlHashSet::default());
    for (file, part) in files.iter().zip(&index.parts) {
        // Nearly every part has the same sites.
        if seen.insert(&part.hashes[3]) {
            let mut sites = file.read(None)?;
            sites.select(["site", "kind"]).at("read", file.path())?;
            sites::add_later_columns(&mut sites)?;
            whole.vstack_mut_owned(sites).at("read", file.path())?;
        }
    }
    Ok(whole.unique_stable(Some(&["site".to_owned()]), UniqueKeepStrategy::First, None)?)
}
