//! `experiment.json`: what was run, and which parts hold its runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::read_text;
use branchstat_base::invalid;
use serde::{Deserialize, Serialize};

use super::part::Part;
use super::{LOCK, MANIFEST, PARTS, REPLACEMENT, part};
use crate::results::Manifest;
use crate::{Error, Result};

const FORMAT: u64 = 2;
pub(super) const DRAFT: &str = ".draft-";
/// One name serves, since only the holder of the lock writes it.
const NEXT_MANIFEST: &str = ".experiment.json.next";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    pub format: u64,
    written_by: String,
    #[serde(flatten)]
    pub manifest: Manifest,
    /// In the order of their first runs. Format 1 has no list, and every folder in `parts` counts.
    #[serde(default)]
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
}

/// What is left to do to make `parts` agree with the list. Any writer can finish it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pending {
    /// A hidden folder whose own `parts` are to move in.
    from: String,
    retired: Vec<String>,
}

/// The version is read alone, because a later format may differ in everything else.
#[derive(Deserialize)]
struct Version {
    format: u64,
    written_by: String,
}

impl Index {
    pub fn new(manifest: Manifest) -> Self {
        Self {
            format: FORMAT,
            written_by: format!("branchstat {}", env!("CARGO_PKG_VERSION")),
            manifest,
            parts: Vec::new(),
            pending: None,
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

    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let Some(text) = text_in(folder)? else {
            return Ok(None);
        };
        let mut index = Self::parse(&text, folder)?;
        if index.format == 1 {
            let names = part::names_in(folder)?.into_iter();
            index.parts = Result::from_iter(names.map(|name| Part::survey(folder, name)))?;
            if index.parts.is_empty() {
                return Err("it has no parts").at("read", &folder.join(PARTS));
            }
            index.manifest.divergence = index.parts[0].has_warps(folder)?;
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
        let index: Self = serde_json::from_str(text).at("read", &path)?;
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
        self.parts.iter().map(Part::runs).sum()
    }

    /// The repeats that it takes to reach the last of its runs.
    pub fn repeats_begun(&self) -> u64 {
        let last_run = self.parts.iter().map(|part| *part.span().end()).max();
        last_run.map_or(0, |run| run / self.manifest.points() + 1)
    }

    /// Where a part may be, in the order to look: it only ever moves from the first to the last.
    pub fn places(&self, folder: &Path, part: &Part) -> Vec<PathBuf> {
        let waiting = self
            .pending
            .iter()
            .map(|pending| folder.join(&pending.from));
        let roots = waiting.chain([folder.to_owned()]);
        roots
            .map(|root| root.join(PARTS).join(&part.name))
            .collect()
    }

    /// Whether a folder in `parts` is one of ours, or is on its way out.
    pub fn knows(&self, name: &String) -> bool {
        self.parts.iter().any(|part| part.name == *name)
            || self.pending.iter().any(|it| it.retired.contains(name))
    }

    /// Makes this the folder's index. Its new parts are in `from`, and it no longer has the `retired`.
    /// Like the next three, it is for the holder of the lock.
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
        // Whoever needs an index that cannot be understood reports it. It may be about to be replaced.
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
    let (next, path) = (folder.join(NEXT_MANIFEST), folder.join(MANIFEST));
    let written = write_synced(&next, text.as_bytes()).and_then(|()| fs::rename(&next, &path));
    written
        .inspect_err(|_| _ = fs::remove_file(&next))
        .at("write", &path)?;
    sync_folder(folder);
    Ok(())
}

/// Removes what we wrote of a replacement that has no parts. The folder stays if it has more.
pub(super) fn remove_replacement(root: &Path) -> Result<()> {
    for name in [MANIFEST, NEXT_MANIFEST, LOCK] {
        remove_file(&root.join(name))?;
    }
    _ = fs::remove_dir(root.join(PARTS));
    _ = fs::remove_dir(root);
    Ok(())
}

/// A draft has a random name and lasts a moment, so all that it holds is ours.
pub(super) fn remove_draft(draft: &Path) -> Result<()> {
    unless_absent(fs::remove_dir_all(draft)).at("remove", draft)
}

pub(super) fn remove_file(file: &Path) -> Result<()> {
    unless_absent(fs::remove_file(file)).at("remove", file)
}

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    match removal.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        _ => removal,
    }
}

pub(super) fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // What a killed writer left goes first, so that a link in its place is not followed.
    _ = fs::remove_file(path);
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Makes the names in a folder outlast a power cut, on the file systems that can.
pub(super) fn sync_folder(folder: &Path) {
    _ = File::open(folder).and_then(|folder| folder.sync_all());
}
