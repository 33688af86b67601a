//! Turns launches into rows, once their counts have come back from the device.

use std::collections::HashMap;
use std::sync::Arc;

use polars::prelude::{DataFrame, IdxSize};

use crate::device::{Client, Kernel, Launched};
use crate::results::Compiled;
use crate::results::rows::{CountRow, Failure, Rows, intern};
use crate::source::{Site, SiteKind};
use crate::stats::Tally;
use crate::{Error, ErrorKind, Result};

/// The `kernel` of counts that host code added.
const HOST: &str = "(host)";

#[derive(Default)]
pub(crate) struct Ledger {
    pub rows: Rows,
    pub sources: Vec<Compiled>,
    /// What has been counted since the last collection, in order.
    pending: Vec<Entry>,
    /// Each kernel launched so far, with the account of each of its places.
    kernels: Vec<(Arc<Kernel>, Vec<usize>)>,
    accounts: Vec<Account>,
    account_numbers: HashMap<(IdxSize, IdxSize), usize>,
}

/// A kernel and a site, whose counts add up within a step.
struct Account {
    kernel: IdxSize,
    site: IdxSize,
    /// Its latest row in `counts`.
    row: Option<usize>,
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

impl Ledger {
    pub fn add_launch(&mut self, run: IdxSize, step: u32, launched: Launched) -> Result<()> {
        let Launched { kernel, slot } = launched;
        let known = self
            .kernels
            .iter()
            .rposition(|(known, _)| Arc::ptr_eq(known, &kernel));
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
        let collected = client.collect()?;
        let rows = &mut self.rows.counts;
        for Entry { run, step, counts } in self.pending.drain(..) {
            let mut credit = |account: usize, tally| {
                let Account { kernel, site, row } = &mut self.accounts[account];
                match row.map(|row| &mut rows[row]) {
                    Some(row) if (row.run, row.step) == (run, step) => row.tally += tally,
                    _ => {
                        *row = Some(rows.len());
                        let (kernel, site) = (*kernel, *site);
                        rows.push(CountRow {
                            run,
                            step,
                            kernel,
                            site,
                            tally,
                        });
                    }
                }
            };
            match counts {
                Counts::Host { account, tally } => credit(account, tally),
                Counts::Launch { kernel, slot } => {
                    let (kernel, accounts) = &self.kernels[kernel];
                    for ((_, position), &account) in kernel.places.iter().zip(accounts) {
                        let words = &collected.counts[slot + 2 * position..];
                        credit(
                            account,
                            Tally {
                                hits: words[0],
                                visits: words[1],
                            },
                        );
                    }
                }
            }
        }
        Ok(collected.failures)
    }

    /// Marks a run as failed. Its first failure is the cause, and is kept.
    pub fn fail(&mut self, run: usize, status: &'static str, message: String) {
        self.rows.runs[run]
            .failure
            .get_or_insert(Box::new(Failure { status, message }));
    }

    pub fn fail_with(&mut self, run: usize, error: &Error) {
        let status = if error.kind() == ErrorKind::Fault {
            "fault"
        } else {
            "error"
        };
        self.fail(run, status, error.to_string());
    }

    /// The collected counts of the latest run.
    pub fn counts_of(&self, run: IdxSize) -> Result<DataFrame> {
        let counts = &self.rows.counts;
        let own = &counts[counts.partition_point(|row| row.run < run)..];
        Ok(DataFrame::new(own.len(), self.rows.count_columns(own)?)?)
    }

    fn open_accounts(&mut self, kernel: Arc<Kernel>) -> Result<usize> {
        let mut accounts = Vec::new();
        for (site, _) in kernel.places.iter() {
            let site = self.rows.site(site)?;
            accounts.push(self.account(&kernel.name, site));
        }
        let source = Compiled::of(&kernel.program);
        if !self.sources.contains(&source) {
            self.sources.push(source);
        }
        self.kernels.push((kernel, accounts));
        Ok(self.kernels.len() - 1)
    }

    fn account(&mut self, kernel: &str, site: IdxSize) -> usize {
        let kernel = intern(&mut self.rows.kernels, kernel);
        *self
            .account_numbers
            .entry((kernel, site))
            .or_insert_with(|| {
                self.accounts.push(Account {
                    kernel,
                    site,
                    row: None,
                });
                self.accounts.len() - 1
            })
    }
}
