//! Whether an experiment may write to a folder, and what becomes of the results there.

use std::path::{Path, PathBuf};

use super::index::Index;
use super::{MANIFEST, PARTS, REPLACEMENT};
use crate::error::invalid;
use crate::files::read_text;
use crate::results::{Compiled, Manifest, Shard};
use crate::{Error, Result};

/// What an experiment does when its folder already holds results.
///
/// Whichever is chosen, a [shard](crate::Experiment::shard) adds its runs to those that other
/// shards of the same experiment have stored. Shards that replace results do so together, when the
/// last is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfExists {
    /// Gives an error before any run.
    Refuse,
    /// Runs, and replaces them once the new ones are whole.
    Replace,
    /// Loads them and runs nothing, provided that their name, seed, runs, parameters and inputs
    /// are this experiment's. A change to the closure or a kernel is not seen.
    Load,
    /// Does only the runs that they lack, so more [`runs`](crate::Experiment::runs) extends them.
    /// Another name, seed, parameter, input, source or kind of device is refused. A change to the
    /// closure is not seen.
    Resume,
}

/// An experiment that wants to store its runs.
pub(crate) struct Request {
    pub folder: PathBuf,
    pub if_exists: IfExists,
    pub shard: Option<Shard>,
    pub manifest: Manifest,
    /// Every module that it could launch, if that is known.
    pub loaded: Option<Vec<Compiled>>,
}

pub(super) struct Admission {
    /// The folder itself, or the replacement within it.
    pub root: PathBuf,
    /// The results that it adds to.
    pub earlier: Option<Index>,
}

impl Request {
    /// Changes nothing. Results with no runs count only while another writer is at work.
    pub(super) fn admit(&self, is_alone: bool) -> Result<Admission> {
        check_is_ours(&self.folder)?;
        let find = |root| Ok(Index::find(root)?.filter(|it| !it.parts.is_empty() || !is_alone));
        let into = |root: &Path, earlier| {
            let root = root.to_owned();
            Ok(Admission { root, earlier })
        };
        let has_same_code = |stored: &Index| stored.manifest.code_hash == self.manifest.code_hash;
        let is_fellow = |stored: &Index| {
            self.shard.is_some()
                && stored.manifest.shards.is_some()
                && self.is_just(&stored.manifest)
                && (self.if_exists != IfExists::Replace || has_same_code(stored))
        };
        match (find(&self.folder), self.if_exists) {
            (Ok(None), _) => return into(&self.folder, None),
            (Ok(Some(stored)), _) if is_fellow(&stored) => return into(&self.folder, Some(stored)),
            (_, IfExists::Replace) => {}
            (_, IfExists::Refuse) => return Err(already_holds(&self.folder)),
            (Err(error), _) => return Err::<_, Error>(error),
            (Ok(Some(stored)), IfExists::Load | IfExists::Resume) => {
                self.check(&stored.manifest)?;
                return into(&self.folder, Some(stored));
            }
        }

        let root = self.folder.join(REPLACEMENT);
        // All that an experiment file does is known, so its replacement need not start again.
        let is_known =
            |stored: &Index| self.manifest.file_hash.is_some() && self.is_just(&stored.manifest);
        match find(&root) {
            Ok(Some(stored)) if is_fellow(&stored) || is_known(&stored) => {
                into(&root, Some(stored))
            }
            Ok(Some(stored)) if self.shard.is_some() && stored.manifest.shards.is_some() => {
                let what = self.difference(&stored.manifest);
                Err(invalid!(
                    "other shards have begun to replace the results in {} with a different {}. \
                     To give up their runs, remove {}",
                    self.folder.display(),
                    what.as_deref().unwrap_or(if has_same_code(&stored) {
                        "number of runs"
                    } else {
                        "program or notebook"
                    }),
                    root.display()
                ))
            }
            _ => into(&root, None),
        }
    }

    /// Refuses to add to the runs of another experiment.
    pub(super) fn check(&self, stored: &Manifest) -> Result<()> {
        self.difference(stored)
            .map_or(Ok(()), |what| Err(self.refusal(&what)))
    }

    pub(super) fn refusal(&self, what: &str) -> Error {
        invalid!(
            "{} already holds results with a different {what}. Choose another folder, or replace \
             them (`--replace` or `IfExists::Replace`)",
            self.folder.display()
        )
    }

    /// Whether it is this experiment, with just as many runs.
    fn is_just(&self, stored: &Manifest) -> bool {
        stored.repeats == self.manifest.repeats && self.difference(stored).is_none()
    }

    fn difference(&self, stored: &Manifest) -> Option<String> {
        if !stored.is_as_run() {
            return Some("origin: they were merged, filtered or read from a file".to_owned());
        }
        let source = || {
            let loaded = self.loaded.as_ref()?;
            let mut sources = stored.sources.iter();
            sources.find_map(|source| source.difference(loaded))
        };
        stored.difference(&self.manifest).or_else(source)
    }
}

pub(super) fn already_holds(folder: &Path) -> Error {
    invalid!(
        "{} already holds results. Choose another folder, or ask to replace them \
         (`--replace`, `IfExists::Replace` or `save_replacing`)",
        folder.display()
    )
}

pub(super) fn check_is_ours(folder: &Path) -> Result<()> {
    let has = |name| folder.join(name).exists();
    let is_ours = || read_text(&folder.join(MANIFEST)).is_ok_and(|t| t.contains("\"written_by\""));
    // The second look is for a writer that has just taken its empty results away.
    let is_taken = || has(PARTS) || has(MANIFEST);
    match (is_taken() && !is_ours() && is_taken()) || folder.join(REPLACEMENT).is_symlink() {
        true => Err(invalid!(
            "{} has a `{PARTS}`, `{MANIFEST}` or `{REPLACEMENT}` that is not part of any results. Choose another folder",
            folder.display()
        )),
        false => Ok(()),
    }
}
