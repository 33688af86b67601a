//! What becomes of a replacement that was interrupted.

use std::path::Path;

use branchstat_base::format::{count, counted};

use super::index::{Index, own_parts, remove_replacement};
use super::{PARTS, REPLACEMENT, part};
use crate::Result;
use crate::results::{Results, StatusNote};

/// Tells the reader of a folder's results about any replacement in it.
pub(super) fn note_in(results: &mut Results, folder: &Path) {
    let Ok(Some(next)) = Index::find(&folder.join(REPLACEMENT)) else {
        return;
    };
    let planned = counted(next.manifest.planned_runs(), "run");
    let runs = format!("{} of {planned}", count(next.runs()));
    let note = match next.is_set_aside {
        true => format!("Left out: `{REPLACEMENT}`, where an earlier experiment left {runs}."),
        false => format!(
            "A replacement was begun: these are the old results. Those that are to replace them, \
             in `{REPLACEMENT}`, have {runs}."
        ),
    };
    results.is_being_replaced = !next.is_set_aside;
    results.manifest.set_note(StatusNote::BeingReplaced, note);
}

/// Records that the folder's own results are now the newer ones. The replacement keeps its runs.
/// The caller must hold the lock and be the only writer, as for `discard`.
pub(super) fn set_aside(folder: &Path) -> Result<()> {
    let root = folder.join(REPLACEMENT);
    match Index::find(&root) {
        Ok(Some(mut index)) if !index.is_set_aside => {
            index.is_set_aside = true;
            index.write(&root)
        }
        _ => Ok(()),
    }
}

/// Removes the runs of a replacement. Its list goes first, so that a kill leaves no damaged results.
pub(super) fn discard(root: &Path) -> Result<()> {
    let parts = own_parts(root)?;
    remove_replacement(root)?;
    for name in parts {
        part::remove(&root.join(PARTS).join(name))?;
    }
    remove_replacement(root)
}
