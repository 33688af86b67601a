//! How many runs a folder is to have, when a later writer asks for another number.

use std::path::Path;

use super::index::{Index, text_in, write_text};
use crate::Result;
use crate::results::Manifest;

/// Whether the stored plan stays as it is. A smaller one takes its place only if it spans every
/// stored run and has some left to do, so that a short run never makes unfinished results look whole.
pub(super) fn outlasts(stored: &Index, new: &Manifest) -> bool {
    let has_work = new.planned_runs() > stored.runs();
    new.repeats < stored.manifest.repeats && (new.repeats < stored.repeats_begun() || !has_work)
}

pub(super) fn copy(from: &Manifest, to: &mut Manifest) {
    (to.repeats, to.shards, to.is_precise) = (from.repeats, from.shards, from.is_precise);
    to.until.clone_from(&from.until);
}

/// A new plan, stored before its first run. If that run hangs and the writer is killed, the results
/// then say that runs are missing.
pub(super) struct Announcement {
    /// The text of `experiment.json` before and after the announcement.
    before: Option<String>,
    after: Option<String>,
}

impl Announcement {
    /// Stores a plan, unless it is the stored one. The caller must hold the lock, as for `withdraw`.
    pub fn make(index: Index, plan: &Manifest, root: &Path) -> Result<Option<Self>> {
        let mut manifest = index.manifest.clone();
        if (manifest.repeats, &manifest.until) == (plan.repeats, &plan.until) {
            return Ok(None);
        }
        copy(plan, &mut manifest);
        manifest.keep_status_notes(&[]);
        let before = text_in(root)?;
        index.with(manifest).write(root)?;
        let after = text_in(root)?;
        Ok(Some(Self { before, after }))
    }

    /// Puts the old plan back, unless something has been stored since.
    pub fn withdraw(self, root: &Path) -> Result<()> {
        match self.before {
            Some(before) if text_in(root)? == self.after => write_text(root, &before),
            _ => Ok(()),
        }
    }
}
