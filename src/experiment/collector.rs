//! Turns launches into rows, once their counts have come back from the device.

use std::collections::HashMap;
use std::sync::Arc;

use branchstat_device::{Client, Kernel, QueuedLaunch, Witness};
use branchstat_source::{Site, SiteKind};
use branchstat_stats::Tally;
use polars::prelude::{DataFrame, IdxSize};

use super::witnesses::WitnessLimiter;
use crate::results::tables::rows::{CountRow, Rows, RunRow, intern};
use crate::results::tables::runs::Failure;
use crate::results::{Compiled, RunStatus};
use crate::{Error, ErrorKind, Result};

/// The `kernel` of counts that host code added.
const HOST: &str = "(host)";

#[derive(Default)]
pub(crate) struct RowCollector {
    pub rows: Rows,
    pub sources: Vec<Compiled>,
    /// What a reader should know of the compile, and what went wrong that no run can be blamed for.
    pub notes: Vec<String>,
    /// What has been counted since the last collection, in order.
    pending: Vec<Entry>,
    kernels: Vec<Accounts>,
    sieve: WitnessLimiter,
    accounts: Vec<SiteAccumulator>,
    account_numbers: HashMap<(IdxSize, IdxSize), usize>,
}

/// A kernel that has been launched, with the account of each place that counts threads or warps.
struct Accounts {
    kernel: Arc<Kernel>,
    threads: Vec<usize>,
    warps: Vec<usize>,
}

/// A kernel and a site, whose counts add up within a step.
struct SiteAccumulator {
    kernel: IdxSize,
    site: IdxSize,
    /// Its latest row in `counts`.
    row: Option<usize>,
}

impl SiteAccumulator {
    /// Its row for this step, which is added if it has none yet.
    fn row_in(&mut self, rows: &mut Rows, run: IdxSize, step: u32) -> usize {
        let is_current =
            |&row: &usize| (rows.counts[row].run, rows.counts[row].step) == (run, step);
        let row = self.row.filter(is_current).unwrap_or_else(|| {
            let (kernel, site, tally) = (self.kernel, self.site, Tally::default());
            rows.counts.push(CountRow {
                run,
                step,
                kernel,
                site,
                tally,
            });
            rows.counts.len() - 1
        });
        *self.row.insert(row)
    }
}

struct Entry {
    run: IdxSize,
    step: u32,
    counts: Counts,
}

enum Counts {
    Launch { kernel: usize, slot: usize },
    Host { account: usize, tally: Tally },
}

impl RowCollector {
    /// Enters a run, and gives its position.
    pub fn begin_run(&mut self, id: u64, seed: u64, point: u32) -> IdxSize {
        self.rows.runs.push(RunRow {
            id,
            seed: Some(seed),
            point,
            failure: None,
        });
        (self.rows.runs.len() - 1) as IdxSize
    }

    /// Lets `take` move rows out, between runs and once all have been collected.
    pub fn hand_over<T>(&mut self, take: impl FnOnce(&mut Rows) -> T) -> T {
        // These remember positions, which are about to change.
        self.accounts.iter_mut().for_each(|it| it.row = None);
        self.sieve = WitnessLimiter::default();
        take(&mut self.rows)
    }

    /// Forgets every run from this position on.
    pub fn truncate(&mut self, runs: usize) {
        self.hand_over(|rows| rows.truncate(runs));
    }

    pub fn add_launch(&mut self, run: IdxSize, step: u32, launched: QueuedLaunch) -> Result<()> {
        let QueuedLaunch { kernel, slot } = launched;
        let known = self
            .kernels
            .iter()
            .rposition(|known| Arc::ptr_eq(&known.kernel, &kernel));
        let kernel = known.map_or_else(|| self.open_accounts(kernel), Ok)?;
        let counts = Counts::Launch { kernel, slot };
        self.pending.push(Entry { run, step, counts });
        Ok(())
    }

    pub fn add_host(
        &mut self,
        run: IdxSize,
        step: u32,
        name: &str,
        kind: SiteKind,
        tally: Tally,
    ) -> Result<()> {
        let site = match self.rows.sites.get_full(name) {
            Some((position, _, site)) if site.kind == kind => position as IdxSize,
            _ => self.rows.site(&Site::on_host(name, kind))?,
        };
        let account = self.account(HOST, site);
        // A probe in a host loop must not take memory for each visit.
        let of_this_step = self
            .pending
            .iter_mut()
            .rev()
            .take_while(|e| (e.run, e.step) == (run, step));
        let mut earlier = of_this_step.filter_map(|entry| match &mut entry.counts {
            Counts::Host {
                account: own,
                tally,
            } if *own == account => Some(tally),
            _ => None,
        });
        match earlier.next() {
            Some(sum) => *sum += tally,
            None => {
                let counts = Counts::Host { account, tally };
                self.pending.push(Entry { run, step, counts });
            }
        }
        Ok(())
    }

    /// Waits for the device, and gives the runs that failed on it.
    pub fn collect(&mut self, client: &mut Client) -> Result<Vec<(u64, Error)>> {
        let mut collected = client.collect()?;
        collected
            .witnesses
            .sort_by_key(|witness| (witness.slot, witness.block, witness.thread));
        let mut witnesses = collected.witnesses.as_slice();
        for Entry { run, step, counts } in self.pending.drain(..) {
            let rows = &mut self.rows;
            let (kernel, slot) = match counts {
                Counts::Launch { kernel, slot } => (kernel, slot),
                Counts::Host { account, tally } => {
                    let row = self.accounts[account].row_in(rows, run, step);
                    rows.counts[row].tally += tally;
                    continue;
                }
            };
            let Accounts {
                kernel,
                threads,
                warps,
            } = &self.kernels[kernel];
            let tally = |position: usize| {
                let words = &collected.counts[slot + 2 * position..];
                Tally {
                    hits: words[0],
                    visits: words[1],
                }
            };
            for ((_, position), &account) in kernel.sites.iter().zip(threads) {
                let row = self.accounts[account].row_in(rows, run, step);
                rows.counts[row].tally += tally(*position);
            }
            for ((_, position), &account) in kernel.warps.iter().zip(warps) {
                let row = self.accounts[account].row_in(rows, run, step);
                let column = rows.warps.get_or_insert_default();
                column.resize(column.len().max(row + 1), None);
                *column[row].get_or_insert_default() += tally(*position);
            }
            // A launch with no places shares its slot with the next.
            let is_own =
                |witness: &&Witness| witness.slot == slot && !kernel.witness_probes.is_empty();
            let own = witnesses.iter().take_while(is_own).count();
            self.sieve.add(
                rows,
                run,
                step,
                kernel,
                witnesses.split_off(..own).unwrap_or_default(),
            );
        }
        self.notes.append(&mut collected.notes);
        Ok(collected.failures)
    }

    /// Marks a run as failed. Its first failure is the cause, and is kept.
    pub fn fail_with(&mut self, run: usize, error: &Error) {
        let status = match error.kind() {
            ErrorKind::Fault => RunStatus::Fault,
            ErrorKind::Timeout => RunStatus::Timeout,
            _ => RunStatus::Error,
        };
        let message = error.to_string();
        self.rows.runs[run]
            .failure
            .get_or_insert(Box::new(Failure { status, message }));
    }

    /// The collected counts of the latest run.
    pub fn counts_of(&self, run: IdxSize) -> Result<DataFrame> {
        let counts = &self.rows.counts;
        let own = &counts[counts.partition_point(|row| row.run < run)..];
        Ok(DataFrame::new(own.len(), self.rows.count_columns(own)?)?)
    }

    /// The collected hits of the latest run, at one site or at all.
    pub fn hits_of(&self, run: IdxSize, site: Option<&str>) -> u64 {
        let wanted = site.map(|site| self.rows.sites.get_index_of(site));
        let own = self
            .rows
            .counts
            .iter()
            .rev()
            .take_while(|row| row.run == run);
        let chosen = own.filter(|row| wanted.is_none_or(|site| site == Some(row.site as usize)));
        chosen.map(|row| row.tally.hits).sum()
    }

    fn open_accounts(&mut self, kernel: Arc<Kernel>) -> Result<usize> {
        let (mut threads, mut warps) = (Vec::new(), Vec::new());
        for (site, _) in kernel.sites.iter() {
            let site = self.rows.site(site)?;
            threads.push(self.account(&kernel.name, site));
        }
        for (name, _) in kernel.warps.iter() {
            let site = self
                .rows
                .sites
                .get_index_of(name)
                .expect("its threads are counted too");
            warps.push(self.account(&kernel.name, site as IdxSize));
        }
        let mut source = Compiled::of(&kernel.unit);
        source.fallbacks = kernel.fallbacks();
        if source.add_to(&mut self.sources) {
            self.notes.extend(kernel.unit.note_on_absent_headers());
        }
        self.kernels.push(Accounts {
            kernel,
            threads,
            warps,
        });
        Ok(self.kernels.len() - 1)
    }

    fn account(&mut self, kernel: &str, site: IdxSize) -> usize {
        let kernel = intern(&mut self.rows.kernels, kernel);
        *self
            .account_numbers
            .entry((kernel, site))
            .or_insert_with(|| {
                self.accounts.push(SiteAccumulator {
                    kernel,
                    site,
                    row: None,
                });
                self.accounts.len() - 1
            })
    }
}
