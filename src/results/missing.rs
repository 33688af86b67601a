//! The runs that were planned and are not there.

use super::Results;
use super::format::count;
use super::manifest::MISSING;
use super::shard::{Deal, Shard};
use crate::Result;
use crate::error::listed;

/// A set of run ids, at a bit for each up to the highest.
#[derive(Default)]
pub(crate) struct RunSet(Vec<u64>);

impl RunSet {
    pub fn insert(&mut self, run: u64) {
        let word = (run / 64) as usize;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (run % 64);
    }

    pub fn has(&self, run: u64) -> bool {
        let word = self.0.get((run / 64) as usize);
        word.is_some_and(|word| word >> (run % 64) & 1 == 1)
    }

    /// In order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> {
        (0..64 * self.0.len() as u64).filter(|&run| self.has(run))
    }
}

impl FromIterator<u64> for RunSet {
    fn from_iter<I: IntoIterator<Item = u64>>(runs: I) -> Self {
        let mut set = Self::default();
        runs.into_iter().for_each(|run| set.insert(run));
        set
    }
}

impl Results {
    /// How many of the runs that the experiment asked for are not among these: it was interrupted,
    /// is still going, or has shards that have not finished.
    pub fn missing_runs(&self) -> u64 {
        self.manifest.lacks(self.runs.height() as u64)
    }

    pub(crate) fn note_missing_runs(&mut self) -> Result<()> {
        if !self.manifest.is_as_run() {
            return Ok(());
        }
        self.manifest
            .notes
            .retain(|note| !note.starts_with(MISSING));
        let (missing, planned) = (self.missing_runs(), self.manifest.planned_runs());
        if missing == 0 {
            return Ok(());
        }
        let whose = match self.manifest.shards {
            Some(shards) => {
                let short = self.short_shards(shards)?;
                let noun = if short.len() == 1 { "shard" } else { "shards" };
                format!(", in {noun} {}", listed(short))
            }
            None => String::new(),
        };
        self.manifest.notes.push(format!(
            "{MISSING} {} of {} runs are missing{whose}. Unless the experiment is still running, resume it.",
            count(missing),
            count(planned)
        ));
        Ok(())
    }

    fn short_shards(&self, shards: u32) -> Result<Vec<Shard>> {
        Shard::new(0, shards)?;
        let (deal, mut done) = (Deal::new(&self.manifest, shards), vec![0; shards as usize]);
        for piece in self.runs.pieces(&["run"]) {
            for run in piece?["run"].u64()?.into_no_null_iter() {
                done[deal.shard_of(run) as usize] += 1;
            }
        }
        let short = (0..shards).filter(|&shard| done[shard as usize] < deal.share(shard));
        short.map(|shard| Shard::new(shard, shards)).collect()
    }
}
