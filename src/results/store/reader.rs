//! Reads a results folder as it is at one moment, while writers may go on changing it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use branchstat_base::error::AtPath;
use polars::prelude::*;

use super::file::{BYTES_IN_MEMORY, Spill, StoredFile};
use super::index::Index;
use super::part::Part;
use super::{PARTS, part, replacement};
use crate::Result;
use crate::results::merge::stack::scalar;
use crate::results::tables::frame::Frame;
use crate::results::tables::rows::Rows;
use crate::results::tables::sites;
use crate::results::{Manifest, Points, Results, StatusNote, Table};

/// Results with more rows than this decode each table only when it is needed.
const MAX_ROWS_AT_ONCE: u64 = 1_000_000;

type Files = HashMap<Part, HashMap<Table, Arc<StoredFile>>>;

pub(crate) fn load(folder: &Path) -> Result<Results> {
    // The parts are listed first, so that each was committed before the index is read.
    let names = part::names_in(folder)?;
    let (index, files) = open(folder, BYTES_IN_MEMORY)?;
    let mut results = match index.parts.is_empty() {
        true => without_runs(&index.manifest)?,
        false => assemble(&index, files)?,
    };
    // Format 1 has no hashes, so damage shows only in the reading.
    if index.format == 1 || index.parts.iter().map(Part::size).sum::<u64>() <= MAX_ROWS_AT_ONCE {
        results.tables_of_runs()?;
    }
    let is_stray =
        |name: &&String| !index.knows(name) && part::holds_tables(&folder.join(PARTS).join(name));
    let strays = names.iter().filter(is_stray);
    let strays =
        strays.map(|name| format!("Left out: `{PARTS}/{name}`, which these results do not list."));
    let strays: Vec<_> = strays.collect();
    results.manifest = index.manifest.located_in(folder)?;
    results.manifest.set_note(StatusNote::BeingReplaced, None);
    results.manifest.notes.extend(strays);
    results.note_missing_runs()?;
    replacement::note_in(&mut results, folder);
    Ok(results)
}

/// The empty tables of an experiment that has stored no run yet, with the columns that it will have.
fn without_runs(manifest: &Manifest) -> Result<Results> {
    let swept = manifest.swept.iter().map(|(name, values)| {
        // JSON has text in place of an infinity.
        let typical = values.iter().find(|it| !it.is_string()).or(values.first());
        (
            name,
            scalar(&typical.cloned().unwrap_or_default())
                .dtype()
                .clone(),
        )
    });
    // The manifest does not have the types of samples, which are nearly always reals.
    let sampled = manifest.samples.iter().flat_map(|samples| &samples.columns);
    let all = swept.chain(sampled.map(|name| (name, DataType::Float64)));
    let columns = all.map(|(name, dtype)| Column::new_empty(name.into(), &dtype));
    let rows = Rows {
        warps: manifest.divergence.then(Vec::new),
        ..Rows::default()
    };
    let points = Points::of_table(DataFrame::new(0, columns.collect())?);
    rows.to_results(Manifest::default(), &points)
}

/// The tables of a folder, none of them decoded yet, with no manifest.
pub(super) fn tables_in(folder: &Path) -> Result<Results> {
    let (index, files) = open(folder, BYTES_IN_MEMORY)?;
    assemble(&index, files)
}

/// The tables of parts that no other writer will touch.
pub(super) fn of_parts(folder: &Path, parts: &[Part]) -> Result<Results> {
    let (mut index, mut files) = (Index::new(Default::default()), Files::new());
    index.parts = parts.to_vec();
    index.parts.sort_by(|a, b| a.name.cmp(&b.name));
    for part in parts {
        hold(
            folder,
            &index,
            part,
            &mut files,
            &mut Spill::beyond(usize::MAX),
        )?;
    }
    assemble(&index, files)
}

/// Reads the index, and holds the files of all its parts.
fn open(folder: &Path, bytes_in_memory: usize) -> Result<(Index, Files)> {
    let (mut files, mut spill) = (Files::new(), Spill::beyond(bytes_in_memory));
    let mut index = Index::read(folder)?;
    'again: loop {
        // Small parts come first, since a writer may merge them at any moment.
        let mut parts = index.parts.clone();
        parts.retain(|part| !files.contains_key(part));
        parts.sort_by_key(Part::size);
        for part in &parts {
            if let Err(error) = hold(folder, &index, part, &mut files, &mut spill) {
                // A part that has gone is damage only if the index still lists it.
                index = Index::read(folder)?;
                match index.parts.contains(part) {
                    true => return Err(error),
                    false => continue 'again,
                }
            }
        }
        return Ok((index, files));
    }
}

fn hold(
    folder: &Path,
    index: &Index,
    part: &Part,
    files: &mut Files,
    spill: &mut Spill,
) -> Result<()> {
    let mut own = HashMap::new();
    for &table in Table::STORED {
        if let Some(file) = index.file(folder, part, table) {
            own.insert(table, Arc::new(spill.hold(file.load()?)));
        }
    }
    files.insert(part.clone(), own);
    Ok(())
}

fn assemble(index: &Index, files: Files) -> Result<Results> {
    let mut results = Rows::default().to_results(Default::default(), &Points::default())?;
    if index.parts.is_empty() {
        return Ok(results);
    }
    for (table, frame) in results.frames_of_runs() {
        let parts = index.parts.iter();
        let height: u64 = parts.clone().map(|part| part.rows(table)).sum();
        let own = Vec::from_iter(parts.filter_map(|part| files[part].get(&table).cloned()));
        let Some(first) = own.first() else { continue };
        // The columns of an empty table are those that the rest of the crate relies on.
        for name in frame.layout().get_column_names() {
            first.schema.try_get(name).at("read", &first.path)?;
        }
        if let Some(other) = own.iter().find(|file| file.schema != first.schema) {
            return Err("its columns are not those of the other parts").at("read", &other.path);
        }
        *frame = Frame::stored(own, height as usize);
    }
    results.sites = sites(index, &files)?;
    Ok(results)
}

fn sites(index: &Index, files: &Files) -> Result<DataFrame> {
    let (mut whole, mut seen) = (DataFrame::empty(), PlHashSet::default());
    // Nearly every part has the same sites.
    for part in index
        .parts
        .iter()
        .filter(|it| seen.insert(it.file(Table::Sites)))
    {
        let file = &files[part][&Table::Sites];
        let mut sites = file.read(None)?;
        sites.select(["site", "kind"]).at("read", &file.path)?;
        sites::add_later_columns(&mut sites)?;
        whole.vstack_mut_owned(sites).at("read", &file.path)?;
    }
    Ok(whole.unique_stable(Some(&["site".to_owned()]), UniqueKeepStrategy::First, None)?)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn spilled_tables_outlast_their_files() -> Result<()> {
        let (scratch, whole) = (tempfile::tempdir()?, load("tests/data/format-2".as_ref())?);
        whole.save(&scratch)?;
        let (index, files) = open(scratch.path(), 0)?;
        let spilled = assemble(&index, files)?;
        let file = |table| part::table_file(&index.parts[0].folder_in(scratch.path()), table);
        fs::write(file(Table::Counts), "PAR1 overwritten")?;
        fs::write(file(Table::Runs), "")?;
        fs::remove_file(file(Table::Records))?;
        assert!(whole.counts().height() > 0);
        assert!(spilled.counts().equals_missing(&whole.counts()));
        assert!(spilled.runs().equals_missing(&whole.runs()));
        assert!(spilled.records().equals_missing(&whole.records()));
        Ok(())
    }
}
