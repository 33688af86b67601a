//! `experiment.json`: what was run, and which parts hold its runs.

use std::fs;
use std::io::Write;
use std::path::{Component, Path};

use branchstat_base::error::AtPath;
use branchstat_base::files::read_text;
use branchstat_base::invalid;
use branchstat_base::whole_file::{WholeFile, sync_folder};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::file::ListedFile;
use super::part::{Part, table_file};
use super::{DRAFT, LOCK, MANIFEST, PARTS, REPLACEMENT, part, remove_draft, remove_file};
use crate::results::{Manifest, Table, Unit};
use crate::{Error, Result};

const FORMAT: u64 = 2;
/// How the name of a draft of the index begins.
const NEXT_MANIFEST: &str = ".experiment.json.next";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    pub format: u64,
    written_by: String,
    #[serde(flatten)]
    pub manifest: Manifest,
    /// The parts, in the order of their first runs. Format 1 has no list, and every folder in `parts` counts.
    #[serde(default)]
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
    /// Whether this is a replacement, and the results that it was to replace have been written since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_set_aside: bool,
}

/// What is left to do to make `parts` agree with the list. Any writer can finish it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pending {
    /// A hidden folder whose own `parts` are to move in.
    from: String,
    retired: Vec<String>,
}

/// The keys that say how to read the rest. They are read first, because a later format may differ in everything else.
#[derive(Deserialize)]
struct Version {
    format: u64,
    written_by: String,
    status_notes: Option<IgnoredAny>,
    unit: Option<IgnoredAny>,
}

impl Index {
    pub fn new(manifest: Manifest) -> Self {
        Self {
            format: FORMAT,
            written_by: format!("branchstat {}", env!("CARGO_PKG_VERSION")),
            manifest,
            parts: Vec::new(),
            pending: None,
            is_set_aside: false,
        }
    }

    /// This release's index of the same parts.
    pub fn with(self, manifest: Manifest) -> Self {
        Self {
            parts: self.parts,
            ..Self::new(manifest)
        }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let absent = || {
            invalid!(
                "{} holds no results: it has no {MANIFEST}",
                folder.display()
            )
        };
        Self::find(folder)?.ok_or_else(absent)
    }

    /// The index as its file has it. Unlike [`find`](Self::find), this reads no part of format 1.
    pub fn as_written(folder: &Path) -> Result<Option<Self>> {
        let text = text_in(folder)?;
        text.map(|text| Self::parse(&text, folder)).transpose()
    }

    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let Some(mut index) = Self::as_written(folder)? else {
            return Ok(None);
        };
        if index.format == 1 {
            let names = part::names_in(folder)?.into_iter();
            index.parts = Result::from_iter(names.map(|name| Part::survey(folder, name)))?;
            if index.parts.is_empty() {
                return Err("it has no parts").at("read", &folder.join(PARTS));
            }
            // Only the columns of format 1 say whether divergence was counted.
            if let Some(counts) = index.file(folder, &index.parts[0], Table::Counts) {
                index.manifest.divergence = counts.load()?.schema.contains("warp_visits");
            }
        }
        Ok(Some(index))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let version: Version = serde_json::from_str(text).at("read", &path)?;
        if version.format > FORMAT {
            return Err(invalid!(
                "{} was written by {} in format {}, and this release reads up to format {FORMAT}. \
                 Update branchstat",
                folder.display(),
                version.written_by,
                version.format
            ));
        }
        let mut index: Self = serde_json::from_str(text).at("read", &path)?;
        if version.status_notes.is_none() {
            index.manifest.classify_old_notes();
        }
        if version.unit.is_none() {
            index.manifest.unit = Unit::of_old_name(&index.manifest.name);
        }
        if !index.parts.iter().all(Part::is_complete) {
            return Err("a part lacks some of its rows or hashes").at("read", &path);
        }
        // A folder from someone else must not make us read or remove anything outside it.
        let is_plain = |name: &String| {
            let components = Vec::from_iter(Path::new(name).components());
            matches!(components[..], [Component::Normal(_)])
        };
        let is_sound = |Pending { from, retired }: &Pending| {
            (from == REPLACEMENT || from.starts_with(DRAFT))
                && retired.iter().chain([from]).all(is_plain)
        };
        match index.parts.iter().all(|part| is_plain(&part.name))
            && index.pending.iter().all(is_sound)
        {
            true => Ok(index),
            false => Err("it names a part outside the folder").at("read", &path),
        }
    }

    pub fn runs(&self) -> u64 {
        self.parts.iter().map(|part| part.rows(Table::Runs)).sum()
    }

    /// How many repeats it takes to reach the last stored run.
    pub fn repeats_begun(&self) -> u64 {
        let last_run = self.parts.iter().map(|part| *part.span().end()).max();
        last_run.map_or(0, |run| run / self.manifest.points() + 1)
    }

    /// The file that a part has for a table, if it has one.
    pub fn file(&self, folder: &Path, part: &Part, table: Table) -> Option<ListedFile> {
        let path_in = |root: &Path| table_file(&part.folder_in(root), table);
        let pending = self.pending.as_ref();
        Some(ListedFile {
            hash: Some(part.file(table)?.1.to_owned()),
            pending: pending.map(|it| path_in(&folder.join(&it.from))),
            path: path_in(folder),
        })
    }

    /// Whether a folder in `parts` is one of ours, or is on its way out.
    pub fn knows(&self, name: &String) -> bool {
        self.parts.iter().any(|part| part.name == *name)
            || self.pending.iter().any(|it| it.retired.contains(name))
    }

    /// Makes this the folder's index, moves the new parts in from `from`, and removes the `retired`.
    /// The caller must hold the lock, as for every method that writes.
    pub fn commit(mut self, folder: &Path, from: &Path, mut retired: Vec<String>) -> Result<()> {
        self.parts.sort_by(|a, b| a.name.cmp(&b.name));
        retired.retain(|name| self.parts.iter().all(|part| part.name != *name));
        let from = from.file_name().unwrap_or_default().display().to_string();
        self.pending = Some(Pending { from, retired });
        self.write(folder)?;
        self.carry_out(folder)
    }

    /// Commits with the parts in `draft` in place of the `retired`.
    pub fn exchange(
        mut self,
        folder: &Path,
        draft: &Path,
        retired: &[Part],
        new: Vec<Part>,
    ) -> Result<()> {
        self.parts.retain(|part| !retired.contains(part));
        self.parts.extend(new);
        // A list of parts makes it the current format.
        let (manifest, retired) = (
            self.manifest.clone(),
            retired.iter().map(|it| it.name.clone()),
        );
        self.with(manifest).commit(folder, draft, retired.collect())
    }

    /// Finishes the commit of a writer that was killed in the middle of it.
    pub fn settle(folder: &Path) -> Result<()> {
        // A damaged index is no error here, since it may be about to be replaced.
        let text = text_in(folder)?.filter(|text| text.contains("\"pending\""));
        match text.map(|text| Self::parse(&text, folder)) {
            Some(Ok(index)) => index.carry_out(folder),
            _ => Ok(()),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).map_err(Error::other)?;
        write_text(folder, &(text + "\n"))
    }

    /// Old parts leave before new ones arrive, so a tool that reads all of `parts` never sees a run twice.
    fn carry_out(mut self, folder: &Path) -> Result<()> {
        let Some(Pending { from, retired }) = self.pending.take() else {
            return Ok(());
        };
        let (from, parts) = (folder.join(from), folder.join(PARTS));
        if [&from, &from.join(PARTS)].iter().any(|it| it.is_symlink()) {
            return Err("it is a link").at("move", &from);
        }
        fs::create_dir_all(&parts).at("create", &parts)?;
        for name in &retired {
            part::remove(&parts.join(name))?;
        }
        let mut arriving = part::names_in(&from)?;
        arriving.retain(|name| self.knows(name));
        arriving.sort_by_cached_key(|name| !parts.join(name).exists());
        for name in &arriving {
            part::move_to(&from.join(PARTS).join(name), &parts.join(name))?;
        }
        sync_folder(&parts);
        match from.ends_with(REPLACEMENT) {
            true => remove_replacement(&from)?,
            false => remove_draft(&from)?,
        }
        self.write(folder)
    }
}

/// The parts that new results take the place of. Anything else in `parts` is not ours to remove.
pub(super) fn own_parts(folder: &Path) -> Result<Vec<String>> {
    if let Ok(index) = Index::find(folder) {
        let parts = index.into_iter().flat_map(|index| index.parts);
        return Ok(parts.map(|part| part.name).collect());
    }
    // The list is damaged, so only their names tell.
    let mut names = part::names_in(folder)?;
    names.retain(|name| part::span_of(name).is_some());
    Ok(names)
}

/// A folder's `experiment.json`, if it has one.
pub(super) fn text_in(folder: &Path) -> Result<Option<String>> {
    let path = folder.join(MANIFEST);
    path.exists().then(|| read_text(&path)).transpose()
}

pub(super) fn write_text(folder: &Path, text: &str) -> Result<()> {
    let durable = WholeFile {
        is_durable: true,
        draft_prefix: Some(NEXT_MANIFEST),
        ..WholeFile::default()
    };
    durable.write(&folder.join(MANIFEST), |file| {
        Ok(file.write_all(text.as_bytes())?)
    })
}

/// Removes the drafts of the index that killed writers left. The caller must hold the lock.
pub(super) fn remove_index_drafts(root: &Path) -> Result<()> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let is_draft = |it: &fs::DirEntry| it.file_name().to_string_lossy().starts_with(NEXT_MANIFEST);
    entries
        .filter(is_draft)
        .try_for_each(|it| remove_file(&it.path()))
}

/// Removes our files from a replacement that has no parts. Its folder stays if it has other files.
pub(super) fn remove_replacement(root: &Path) -> Result<()> {
    remove_index_drafts(root)?;
    remove_file(&root.join(MANIFEST))?;
    remove_file(&root.join(LOCK))?;
    _ = fs::remove_dir(root.join(PARTS));
    _ = fs::remove_dir(root);
    Ok(())
}
