//! One group's counts at one site, run by run.

use branchstat_base::invalid;
use branchstat_stats::Tally;

use crate::Result;

/// The runs of a group that counted something at a site.
#[derive(Clone, Default)]
pub(crate) struct RunCounts {
    pub runs: Vec<u32>,
    /// An event has as many visits as hits.
    pub tallies: Vec<Tally>,
    /// The failed runs that counted something, with their counts.
    pub failed: Vec<(u32, Tally)>,
    pub(super) has_rows: bool,
}

impl RunCounts {
    pub(super) fn with_room(runs: usize) -> Self {
        Self {
            runs: Vec::with_capacity(runs),
            tallies: Vec::with_capacity(runs),
            failed: Vec::new(),
            has_rows: true,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, run: u32, tally: Tally) -> Result<()> {
        match self.tallies.last_mut() {
            Some(sum) if self.runs.last() == Some(&run) => add_checked(sum, tally)?,
            _ => {
                self.runs.push(run);
                self.tallies.push(tally);
            }
        }
        Ok(())
    }

    pub(super) fn add_failed(&mut self, run: u32, tally: Tally) -> Result<()> {
        match self.failed.last_mut() {
            Some((last, sum)) if *last == run => add_checked(sum, tally)?,
            _ => self.failed.push((run, tally)),
        }
        Ok(())
    }

    /// The counts of the finished runs, and then of the failed ones.
    pub fn of_all_runs(&self) -> impl Iterator<Item = (u32, Tally)> {
        let finished = self.runs.iter().copied().zip(self.tallies.iter().copied());
        finished.chain(self.failed.iter().copied())
    }

    /// Sorts the runs, since those of different shards interleave.
    pub(super) fn put_in_run_order(&mut self) {
        self.failed.sort_by_key(|&(run, _)| run);
        if !self.runs.is_sorted() {
            let mut rows = Vec::from_iter(self.runs.drain(..).zip(self.tallies.drain(..)));
            rows.sort_by_key(|&(run, _)| run);
            (self.runs, self.tallies) = rows.into_iter().unzip();
        }
    }

    pub(super) fn append(&mut self, later: Self) -> Result<()> {
        self.has_rows |= later.has_rows;
        for (run, tally) in later.failed {
            self.add_failed(run, tally)?;
        }
        if self.runs.capacity() == 0 {
            (self.runs, self.tallies) = (later.runs, later.tallies);
        } else if let Some(&first) = later.runs.first() {
            // The first run of the later part may also have rows in this one.
            self.add(first, later.tallies[0])?;
            self.runs.extend(&later.runs[1..]);
            self.tallies.extend(&later.tallies[1..]);
        }
        Ok(())
    }
}

#[inline]
fn add_checked(sum: &mut Tally, more: Tally) -> Result<()> {
    let overflow = || invalid!("the counts of one run do not fit in 64 bits");
    sum.visits = sum.visits.checked_add(more.visits).ok_or_else(overflow)?;
    sum.hits += more.hits;
    Ok(())
}
