//! Making room for the new try of a failed run.
//!
//! The failure leaves in the commit that brings the new try. So a kill at any moment leaves the run
//! stored once, and never missing.

use std::path::Path;

use super::index::Index;
use super::part::Part;
use super::snapshot;
use crate::Result;

/// Gives the parts that hold any of these runs, which are in order, and writes their other runs to
/// `draft` as new parts. It is for the holder of the lock, since shards may share a part.
pub(super) fn rewrite_without(
    runs: &[u64],
    index: &Index,
    root: &Path,
    draft: &Path,
) -> Result<(Vec<Part>, Vec<Part>)> {
    let (mut retired, mut rewritten) = (Vec::new(), Vec::new());
    let may_hold_one = |part: &&Part| {
        let next = runs.get(runs.partition_point(|run| run < part.span().start()));
        next.is_some_and(|run| part.span().contains(run))
    };
    for part in index.parts.iter().filter(may_hold_one) {
        let stored = snapshot::of_parts(root, std::slice::from_ref(part))?;
        let table = stored.runs.whole()?;
        let ids = table["run"].u64()?.into_no_null_iter();
        let others = table.filter(&ids.map(|id| runs.binary_search(&id).is_err()).collect())?;
        if others.height() < table.height() {
            retired.push(part.clone());
            if others.height() > 0 {
                rewritten.push(Part::write(&stored.with_runs(others)?, draft)?);
            }
        }
    }
    Ok((retired, rewritten))
}
