//! One group's counts at one site, run by run.

use crate::Result;
use crate::error::invalid;
use crate::stats::Tally;

/// The runs of a group that counted something at a site.
#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub runs: Vec<u32>,
    /// An event has as many visits as hits.
    pub tallies: Vec<Tally>,
    /// The hits of the failed runs, which are in no tally.
    pub failed_hits: u128,
    pub(super) has_rows: bool,
}

impl Cell {
    pub(super) fn with_room(runs: usize) -> Self {
        Self {
            runs: Vec::with_capacity(runs),
            tallies: Vec::with_capacity(runs),
            failed_hits: 0,
            has_rows: true,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, run: u32, tally: Tally) -> Result<()> {
        match self.tallies.last_mut() {
            Some(sum) if self.runs.last() == Some(&run) => {
                let overflow = || invalid!("the counts of one run do not fit in 64 bits");
                sum.visits = sum.visits.checked_add(tally.visits).ok_or_else(overflow)?;
                sum.hits += tally.hits;
            }
            _ => {
                self.runs.push(run);
                self.tallies.push(tally);
            }
        }
        Ok(())
    }

    /// The parts of different shards interleave.
    pub(super) fn put_in_run_order(&mut self) {
        if !self.runs.is_sorted() {
            let mut rows = Vec::from_iter(self.runs.drain(..).zip(self.tallies.drain(..)));
            rows.sort_by_key(|&(run, _)| run);
            for (run, tally) in rows {
                self.runs.push(run);
                self.tallies.push(tally);
            }
        }
    }

    pub(super) fn append(&mut self, later: Self) -> Result<()> {
        self.has_rows |= later.has_rows;
        self.failed_hits += later.failed_hits;
        if self.runs.capacity() == 0 {
            (self.runs, self.tallies) = (later.runs, later.tallies);
        } else if let Some(&first) = later.runs.first() {
            // That run may have rows on both sides of the cut.
            self.add(first, later.tallies[0])?;
            self.runs.extend(&later.runs[1..]);
            self.tallies.extend(&later.tallies[1..]);
        }
        Ok(())
    }
}
