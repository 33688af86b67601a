//! Whether an experiment may write to a folder, and what becomes of the results there.

use std::path::{Path, PathBuf};

use branchstat_base::files::read_text;
use branchstat_base::format::counted;
use branchstat_base::invalid;

use super::index::Index;
use super::{MANIFEST, PARTS, REPLACEMENT};
use crate::results::{Compiled, Manifest, Results, Shard};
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
    /// Runs, and replaces them once the new ones are whole. The runs of a replacement that was
    /// interrupted are never discarded unasked: see [`resume`](crate::Experiment::resume).
    Replace,
    /// Loads them and runs nothing, provided that their name, seed, runs, parameters and inputs
    /// are this experiment's. So must be the source of any of their modules that is loaded on the
    /// device. A change to the closure cannot be seen.
    Load,
    /// Does only the runs that they lack, so more [`runs`](crate::Experiment::runs) extends them.
    /// Another name, seed, parameter, input, source or kind of device is refused. A change to the
    /// closure is not seen. If this experiment had begun to replace them, it goes on with that.
    Resume,
}

/// What an experiment does with the runs that an interruption has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfStopped {
    Keep,
    Resume,
    Discard,
}

enum Obstacle {
    Differs(String),
    GoesBeyond,
    MayHaveChanged,
}

/// An experiment that wants to store its runs.
pub(crate) struct WriteRequest {
    pub folder: PathBuf,
    pub if_exists: IfExists,
    pub if_stopped: IfStopped,
    pub shard: Option<Shard>,
    pub manifest: Manifest,
    /// Every module that the experiment could launch, if that is known.
    pub loaded: Option<Vec<Compiled>>,
}

pub(super) struct OpenMode {
    /// The folder itself, or the replacement within it.
    pub root: PathBuf,
    /// The results that the new runs are added to.
    pub earlier: Option<Index>,
}

impl WriteRequest {
    /// Loads the folder's results in place of running, if they are this experiment's and are whole.
    pub fn load(mut self) -> Result<Results> {
        let stored = Results::load(&self.folder)?;
        let (then, now) = (stored.manifest(), &mut self.manifest);
        // Nothing is run, so results from a GPU load on a machine that has none.
        now.device.clone_from(&then.device);
        let is_partial = stored.run_count() != now.planned_runs() && !then.is_precise;
        let edit = || then.edit_among(self.loaded.as_deref()?);
        match then.difference(now).or_else(edit) {
            Some(what) => Err(self.refusal(&what)),
            None if then.until != now.until => Err(self.refusal("precision")),
            None if then.repeats != now.repeats || is_partial => Err(invalid!(
                "the results in {} have a different number of runs. Use `IfExists::Resume`, or another folder",
                self.folder.display()
            )),
            None => Ok(stored),
        }
    }

    /// Checks the folder with no lock, so that a refusal touches nothing and waits for no one.
    pub(super) fn check_early(&self) -> Result<()> {
        match self.admit_to_folder(true)? {
            // A writer with no shard waits for any other, whose replacement may then be in place.
            None if self.shard.is_some() => self.admit_to_replacement(true).map(drop),
            _ => Ok(()),
        }
    }

    /// Decides where the runs go, and changes nothing. Results with no runs count only while
    /// another writer is at work.
    pub(super) fn admit(&self, is_alone: bool) -> Result<OpenMode> {
        let admission = self.admit_to_folder(is_alone)?;
        admission.map_or_else(|| self.admit_to_replacement(is_alone), Ok)
    }

    /// Admits the runs to the folder itself, or gives `None` if the folder's results are to be replaced.
    fn admit_to_folder(&self, is_alone: bool) -> Result<Option<OpenMode>> {
        check_is_ours(&self.folder)?;
        if self.resumes_replacement(is_alone) {
            return Ok(None);
        }
        let earlier = match (find(&self.folder, is_alone), self.if_exists) {
            (Ok(None), _) => None,
            (Ok(Some(stored)), _) if self.is_peer_shard_of(&stored.manifest) => Some(stored),
            (Ok(Some(stored)), _) if self.if_stopped == IfStopped::Resume && is_short(&stored) => {
                self.check(&stored.manifest)?;
                Some(stored)
            }
            (_, IfExists::Replace) => return Ok(None),
            (_, IfExists::Refuse) => return Err(already_holds(&self.folder)),
            (Err(error), _) => return Err(error),
            (Ok(Some(stored)), IfExists::Load | IfExists::Resume) => {
                self.check(&stored.manifest)?;
                Some(stored)
            }
        };
        let root = self.folder.clone();
        Ok(Some(OpenMode { root, earlier }))
    }

    /// Whether the experiment resumes, and its latest runs are those of a replacement. These were
    /// asked for after the folder's own, which may be of older code even if their manifest is the same.
    fn resumes_replacement(&self, is_alone: bool) -> bool {
        let own = |root: &Path| self.own_runs_in(root, is_alone);
        self.resumes()
            && own(&self.folder.join(REPLACEMENT))
                .is_some_and(|begun| !begun.is_set_aside || own(&self.folder).is_none())
    }

    fn resumes(&self) -> bool {
        match self.if_stopped {
            IfStopped::Keep => self.if_exists == IfExists::Resume,
            IfStopped::Resume => true,
            IfStopped::Discard => false,
        }
    }

    /// The results in `root`, if they are this experiment's.
    fn own_runs_in(&self, root: &Path, is_alone: bool) -> Option<Index> {
        let stored = find(root, is_alone).ok()?;
        stored.filter(|stored| self.difference(&stored.manifest).is_none())
    }

    /// Whether the folder has unfinished runs that this experiment goes on from if it resumes.
    pub fn finds_stopped_runs(&self) -> bool {
        let own = self.own_runs_in(&self.folder, true);
        self.resumes_replacement(true) || own.as_ref().is_some_and(is_short)
    }

    /// How many unfinished runs the experiment passes over without a refusal that tells of them.
    pub fn runs_to_offer(&self) -> Option<u64> {
        if self.resumes() || self.if_stopped == IfStopped::Discard || self.shard.is_some() {
            return None;
        }
        let begun = self.own_runs_in(&self.folder.join(REPLACEMENT), true);
        let stopped = match begun {
            Some(_) if self.if_exists == IfExists::Replace => None,
            Some(begun) if !begun.is_set_aside => Some(begun),
            _ => self.own_runs_in(&self.folder, true).filter(is_short),
        };
        stopped.as_ref().map(Index::runs)
    }

    /// Whether a replacement is to go before the first run. That of the other shards never does.
    pub(super) fn discards_replacement(&self, is_alone: bool) -> bool {
        let begun = || find(&self.folder.join(REPLACEMENT), is_alone);
        self.if_stopped == IfStopped::Discard
            && is_alone
            && matches!(begun(), Ok(Some(begun)) if !self.is_peer_shard_of(&begun.manifest))
    }

    fn admit_to_replacement(&self, is_alone: bool) -> Result<OpenMode> {
        let root = self.folder.join(REPLACEMENT);
        let refusal = |cause: String, discard: &str| {
            invalid!(
                "{cause}. To discard what is there, {discard}remove {}. To keep it, move that \
                 folder elsewhere, where it can be read and resumed",
                root.display()
            )
        };
        let earlier = find(&root, is_alone).map_err(|error| refusal(error.to_string(), ""))?;
        let earlier = earlier.filter(|_| !self.discards_replacement(is_alone));
        if let Some(stored) = &earlier
            && let Some(obstacle) = self.obstacle(stored)
        {
            let who = match self.shard.is_some() && stored.manifest.shards.is_some() {
                true => "other shards have",
                false => "an experiment that did not finish has",
            };
            let (folder, runs) = (self.folder.display(), counted(stored.runs(), "run"));
            let begun = format!("{who} stored {runs} to replace the results in {folder}");
            let cause = match obstacle {
                Obstacle::Differs(what) => format!("{begun}, with a different {what}"),
                Obstacle::GoesBeyond => {
                    format!("{begun}, and they go beyond the runs that are asked for now")
                }
                Obstacle::MayHaveChanged => format!(
                    "add `.resume()` to carry on (in the shell, leave out `--replace`): {begun}. Do so only if \
                     its code and environment have not changed since"
                ),
            };
            return Err(refusal(cause, "add `.discard_stopped()` or "));
        }
        Ok(OpenMode { root, earlier })
    }

    /// Why the experiment cannot go on from the runs of a replacement, if it cannot.
    fn obstacle(&self, begun: &Index) -> Option<Obstacle> {
        if self.is_peer_shard_of(&begun.manifest) {
            None
        } else if let Some(what) = self.difference(&begun.manifest) {
            Some(Obstacle::Differs(what))
        } else if begun.repeats_begun() > self.manifest.repeats {
            Some(Obstacle::GoesBeyond)
        } else {
            // Replacing is often asked for because of a change that no manifest shows. All that an
            // experiment file does is recorded, so it has no such change.
            let is_recorded = self.manifest.file_hash.is_some();
            (!is_recorded && !self.resumes()).then_some(Obstacle::MayHaveChanged)
        }
    }

    /// Whether this request and the stored runs are shards of one experiment with the same repeats.
    fn is_peer_shard_of(&self, stored: &Manifest) -> bool {
        self.shard.is_some()
            && stored.shards.is_some()
            && stored.repeats == self.manifest.repeats
            && self.difference(stored).is_none()
            && (self.if_exists != IfExists::Replace || stored.code_hash == self.manifest.code_hash)
    }

    /// Refuses to add to the runs of another experiment.
    pub(super) fn check(&self, stored: &Manifest) -> Result<()> {
        self.difference(stored)
            .map_or(Ok(()), |what| Err(self.refusal(&what)))
    }

    pub(super) fn refusal(&self, what: &str) -> Error {
        let remedy = match (self.if_stopped, self.if_exists) {
            (IfStopped::Resume, IfExists::Replace) => "leave out `.resume()` to replace them",
            _ => "replace them (`--replace` or `IfExists::Replace`)",
        };
        invalid!(
            "{} already holds results with a different {what}. Choose another folder, or {remedy}",
            self.folder.display()
        )
    }

    fn difference(&self, stored: &Manifest) -> Option<String> {
        if !stored.is_as_run() {
            return Some("origin: they were merged, filtered or read from a file".to_owned());
        }
        stored.difference_with(&self.manifest, self.loaded.as_deref())
    }
}

/// Whether results lack some of the runs that were asked for.
fn is_short(stored: &Index) -> bool {
    stored.manifest.lacks(stored.runs()) > 0
}

fn find(root: &Path, is_alone: bool) -> Result<Option<Index>> {
    Ok(Index::find(root)?.filter(|index| !index.parts.is_empty() || !is_alone))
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
