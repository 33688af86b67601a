//! The runs that one process is to do.

use crate::Shard;
use crate::results::{Deal, Earlier, Manifest};

/// Those of its shard that the folder lacks, in order.
pub(super) struct Agenda {
    pub earlier: Earlier,
    deal: Deal,
    shard: u32,
    /// No run before this is left.
    next: u32,
    /// The runs of the shard, and how many of them the folder had.
    pub share: u64,
    pub done_earlier: u64,
}

impl Agenda {
    pub fn new(manifest: &Manifest, runs: u32, shard: Shard, earlier: Earlier) -> Self {
        let deal = Deal::new(manifest, shard.count());
        let is_own = |&run: &u64| run < runs.into() && deal.shard_of(run) == shard.index();
        Self {
            done_earlier: earlier.runs.iter().filter(is_own).count() as u64,
            share: deal.share(shard.index()),
            shard: shard.index(),
            next: 0,
            earlier,
            deal,
        }
    }

    /// The next run, if its id is below `end`.
    pub fn peek(&mut self, end: u32) -> Option<u32> {
        let is_due = |&run: &u32| {
            self.deal.shard_of(run.into()) == self.shard && !self.earlier.runs.has(run.into())
        };
        let found = (self.next..end).find(is_due);
        self.next = found.unwrap_or(end);
        found
    }

    pub fn take(&mut self, end: u32) -> Option<u32> {
        self.peek(end).inspect(|run| self.next = run + 1)
    }
}
