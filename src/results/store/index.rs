//! `experiment.json`: what was run, and which parts hold its runs.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::part::{self, Part};
use super::{MANIFEST, PARTS, REPLACEMENT};
use crate::error::{AtPath, invalid};
use crate::files::read_text;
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
    /// Like the next two, it is for the holder of the lock.
    pub fn commit(mut self, folder: &Path, from: &Path, mut retired: Vec<String>) -> Result<()> {
        self.parts.sort_by(|a, b| a.name.cmp(&b.name));
        retired.retain(|name| self.parts.iter().all(|part| part.name != *name));
        let from = from.file_name().unwrap_or_default().display().to_string();
        self.pending = Some(Pending { from, retired });
        self.write(folder)?;
        self.carry_out(folder)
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
        let (next, path) = (folder.join(NEXT_MANIFEST), folder.join(MANIFEST));
        let text = serde_json::to_string_pretty(self).map_err(Error::other)? + "\n";
        let written = write_synced(&next, text.as_bytes()).and_then(|()| fs::rename(&next, &path));
        written
            .inspect_err(|_| _ = fs::remove_file(&next))
            .at("write", &path)?;
        sync_folder(folder);
        Ok(())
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
        let (arriving, bin) = (part::names_in(&from)?, from.join("retired"));
        for made in [&parts, &bin] {
            fs::create_dir_all(made).at("create", made)?;
        }
        for name in retired.iter().chain(&arriving) {
            let old = parts.join(name);
            if old.exists() {
                remove(&bin.join(name))?;
                fs::rename(&old, bin.join(name)).at("move", &old)?;
            }
        }
        for name in &arriving {
            let new = from.join(PARTS).join(name);
            fs::rename(&new, parts.join(name)).at("move", &new)?;
        }
        sync_folder(&parts);
        remove(&from)?;
        self.write(folder)
    }
}

fn text_in(folder: &Path) -> Result<Option<String>> {
    let path = folder.join(MANIFEST);
    path.exists().then(|| read_text(&path)).transpose()
}

/// Removes a folder with all that it holds, if it is there.
pub(super) fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.at("remove", folder),
    }
}

pub(super) fn write_synced(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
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
