//! Puts back the shared buffers that a run has written to.

use branchstat_base::Result;

use super::pool::Pool;
use crate::backend::{Backend, Region};

/// Each buffer that the open run may have changed, with a copy from before.
#[derive(Default)]
pub(crate) struct Undo(Vec<(Region, Region)>);

impl Undo {
    pub fn preserve<B: Backend>(
        &mut self,
        backend: &mut B,
        pool: &mut Pool,
        buffer: Region,
    ) -> Result<()> {
        if B::WATCHES_WRITES {
            return Ok(());
        }
        let copy = pool.take(backend, buffer.bytes)?;
        self.0.push((buffer, copy));
        backend.copy(buffer, copy)
    }

    pub fn put_back(&mut self, backend: &mut impl Backend, pool: &mut Pool) -> Result<()> {
        backend.undo_watched_writes();
        self.0.drain(..).try_for_each(|(buffer, copy)| {
            pool.put(copy);
            backend.copy(copy, buffer)
        })
    }

    /// For a buffer that is freed before its run ends.
    pub fn forget(&mut self, pool: &mut Pool, buffer: Region) {
        let own = self
            .0
            .extract_if(.., |(own, _)| own.address == buffer.address);
        own.for_each(|(_, copy)| pool.put(copy));
    }
}
