//! The runs that one process is to do.

use crate::Shard;
use crate::results::{Manifest, ShardMap, StoredRuns};

/// The runs of a shard that are not stored yet, in order. Failed runs count if they are tried again.
pub(super) struct PendingRuns {
    pub stored: StoredRuns,
    map: ShardMap,
    shard: u32,
    retries_failed: bool,
    /// No run before this is left.
    next: u32,
    /// The runs of the shard, how many of them need not be done, and how many are stored as failed.
    pub share: u64,
    pub done_earlier: u64,
    pub failed_earlier: u64,
}

impl PendingRuns {
    pub fn new(
        manifest: &Manifest,
        runs: u32,
        shard: Shard,
        stored: StoredRuns,
        retries_failed: bool,
    ) -> Self {
        let map = ShardMap::new(manifest, shard.count());
        let is_own = |&run: &u64| run < runs.into() && map.shard_of(run) == shard.index();
        let [own, failed] =
            [&stored.runs, &stored.failed].map(|it| it.iter().filter(is_own).count() as u64);
        Self {
            done_earlier: if retries_failed { own - failed } else { own },
            failed_earlier: failed,
            share: map.share(shard.index()),
            shard: shard.index(),
            next: 0,
            retries_failed,
            stored,
            map,
        }
    }

    /// Whether this process is to do a run, or has done it.
    pub fn includes(&self, run: u32) -> bool {
        let (run, StoredRuns { runs, failed, .. }) = (run.into(), &self.stored);
        self.map.shard_of(run) == self.shard
            && (!runs.has(run) || (self.retries_failed && failed.has(run)))
    }

    /// The next run, if its id is below `end`.
    pub fn peek(&mut self, end: u32) -> Option<u32> {
        let found = (self.next..end).find(|&run| self.includes(run));
        self.next = found.unwrap_or(end);
        found
    }

    pub fn take(&mut self, end: u32) -> Option<u32> {
        self.peek(end).inspect(|run| self.next = run + 1)
    }
}
