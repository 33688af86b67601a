//! Turns launches into rows, once their counts have come back from the device.

use std::sync::Arc;

use branchstat_device::{Client, CountedKernel, QueuedLaunch, Witness};
use branchstat_program::Gathered;
use branchstat_source::{Site, SiteKind};
use branchstat_stats::Tally;
use indexmap::IndexMap;
use polars::prelude::{DataFrame, IdxSize};

use crate::results::manifest::values::SiteValues;
use crate::results::tables::rows::{CountRow, RecordRow, Rows, RunRow, intern};
use crate::results::tables::runs::Failure;
use crate::results::tables::witnesses::WitnessRow;
use crate::results::{Compiled, RunStatus};
use crate::{Error, ErrorKind, Result};

/// The `kernel` of counts that host code added.
const HOST: &str = "(host)";

/// For each kernel and site, whose counts add up within a step, its latest row in `counts`.
type Accumulators = IndexMap<(IdxSize, IdxSize), Option<usize>>;

#[derive(Default)]
pub(crate) struct RowCollector {
    pub rows: Rows,
    pub sources: Vec<Compiled>,
    /// What a reader should know of the compile, and what went wrong that no run can be blamed for.
    pub notes: Vec<String>,
    /// The position of the first run that a stop has cut short. Later runs may lack counts too.
    pub first_stopped: Option<usize>,
    /// What has been counted since the last collection, in order.
    pending: Vec<Entry>,
    kernels: Vec<LaunchedKernel>,
    accumulators: Accumulators,
    /// For each site, the latest run that had a witness there, and how many were kept.
    witnesses_kept: Vec<(IdxSize, u32)>,
}

/// A kernel that has been launched, with the accumulator of each probe that counts threads or warps.
struct LaunchedKernel {
    kernel: Arc<CountedKernel>,
    threads: Vec<usize>,
    warps: Vec<usize>,
}

struct Entry {
    run: IdxSize,
    step: u32,
    counts: Counts,
}

enum Counts {
    Launch {
        kernel: usize,
        slot: usize,
    },
    /// An accumulator, and what host code has added to it.
    Host(usize, Tally),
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
        // These two caches hold the positions of rows, which `take` changes.
        self.accumulators.values_mut().for_each(|row| *row = None);
        self.witnesses_kept.clear();
        take(&mut self.rows)
    }

    /// Forgets every run from this position on.
    pub fn truncate(&mut self, runs: usize) {
        self.hand_over(|rows| rows.truncate(runs));
    }

    pub fn add_launch(&mut self, run: IdxSize, step: u32, queued: QueuedLaunch) -> Result<()> {
        let QueuedLaunch { kernel, slot } = queued;
        let kernel = self.number_of(&kernel.counted)?;
        let counts = Counts::Launch { kernel, slot };
        self.pending.push(Entry { run, step, counts });
        Ok(())
    }

    /// Enters counts that have been read already. They must come in the order of their steps.
    pub fn add_gathered(&mut self, run: IdxSize, gathered: &Gathered) -> Result<()> {
        let (step, kernel) = (gathered.step, self.number_of(&gathered.kernel)?);
        self.add_counts(run, step, kernel, &gathered.counts);
        for witness in &gathered.witnesses {
            self.add_witness(run, step, kernel, witness);
        }
        Ok(())
    }

    pub fn add_record(&mut self, run: IdxSize, step: u32, name: &str, value: f64) {
        let name = intern(&mut self.rows.record_names, name);
        self.rows.records.push(RecordRow {
            run,
            step,
            name,
            value,
        });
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
        let accumulator = self.accumulator(HOST, site);
        // A probe in a host loop must not take memory for each visit.
        let latest = self.pending.iter_mut().rev();
        for entry in latest.take_while(|entry| (entry.run, entry.step) == (run, step)) {
            if let Counts::Host(own, sum) = &mut entry.counts
                && *own == accumulator
            {
                *sum += tally;
                return Ok(());
            }
        }
        let counts = Counts::Host(accumulator, tally);
        self.pending.push(Entry { run, step, counts });
        Ok(())
    }

    /// Waits for the device, and gives the runs that failed on it.
    pub fn collect(&mut self, client: &mut Client) -> Result<Vec<(u64, Error)>> {
        let mut collected = client.collect().inspect_err(|error| {
            if error.is_stop() {
                self.pending.clear();
                self.first_stopped = Some(0);
            }
        })?;
        (collected.witnesses).sort_by_key(|witness| (witness.slot, witness.block, witness.thread));
        let mut witnesses = collected.witnesses.into_iter().peekable();
        let mut pending = std::mem::take(&mut self.pending);
        for Entry { run, step, counts } in pending.drain(..) {
            let (number, slot) = match counts {
                Counts::Launch { kernel, slot } => (kernel, slot),
                Counts::Host(accumulator, tally) => {
                    let row = row_of(
                        &mut self.accumulators,
                        accumulator,
                        run,
                        step,
                        &mut self.rows,
                    );
                    self.rows.counts[row].tally += tally;
                    continue;
                }
            };
            self.add_counts(
                run,
                step,
                number,
                collected.counts.get(slot..).unwrap_or_default(),
            );
            // A launch with no probes shares its slot with the next.
            let has_witnesses = !self.kernels[number].kernel.probes.witnesses.is_empty();
            while let Some(witness) = witnesses.next_if(|it| has_witnesses && it.slot == slot) {
                self.add_witness(run, step, number, &witness);
            }
        }
        self.pending = pending;
        self.notes.append(&mut collected.notes);
        Ok(collected.failures)
    }

    fn add_counts(&mut self, run: IdxSize, step: u32, kernel: usize, counts: &[u64]) {
        let (launched, rows) = (&self.kernels[kernel], &mut self.rows);
        let tally = |position: usize| Tally {
            hits: counts[2 * position],
            visits: counts[2 * position + 1],
        };
        let probes = &launched.kernel.probes;
        for ((_, position), &threads) in probes.sites.iter().zip(&launched.threads) {
            let row = row_of(&mut self.accumulators, threads, run, step, rows);
            rows.counts[row].tally += tally(*position);
        }
        for ((_, position), &warps) in probes.warps.iter().zip(&launched.warps) {
            let row = row_of(&mut self.accumulators, warps, run, step, rows);
            let column = rows.warps.get_or_insert_default();
            column.resize(column.len().max(row + 1), None);
            *column[row].get_or_insert_default() += tally(*position);
        }
    }

    /// Keeps a witness if it is among the first of its site in its run. The device limits each probe
    /// in each launch, but a site may have several probes, and a run many launches.
    fn add_witness(&mut self, run: IdxSize, step: u32, kernel: usize, witness: &Witness) {
        let (kernel, rows) = (&self.kernels[kernel].kernel, &mut self.rows);
        let mut probes = kernel.probes.witnesses.iter();
        let Some(probe) = probes.find(|probe| probe.position == witness.position) else {
            return;
        };
        let site = rows.sites.get_index_of(&probe.site);
        let site = site.expect("a site with witnesses has counts");
        self.witnesses_kept.resize(rows.sites.len(), (run, 0));
        let (latest, kept) = &mut self.witnesses_kept[site];
        if std::mem::replace(latest, run) != run {
            *kept = 0;
        }
        if *kept as usize >= probe.slot.limit {
            return;
        }
        let row = WitnessRow {
            run,
            step,
            kernel: intern(&mut rows.kernels, &kernel.name),
            site: site as IdxSize,
            hit: *kept,
            block: witness.block,
            thread: witness.thread,
            value: None,
        };
        *kept += 1;
        if witness.values.is_empty() {
            rows.witnesses.push(row);
        }
        for (index, (name, &bits)) in probe.names.iter().zip(&witness.values).enumerate() {
            let name = intern(&mut rows.value_names, name);
            let value = Some((name, probe.slot.decode(index, bits)));
            rows.witnesses.push(WitnessRow { value, ..row });
        }
    }

    /// Marks a run as failed. Its first failure is the cause, and is kept. A stop is no failure.
    pub fn fail_with(&mut self, run: usize, error: &Error) {
        let status = match error.kind() {
            ErrorKind::Stopped => {
                self.first_stopped = Some(self.first_stopped.map_or(run, |it| it.min(run)));
                return;
            }
            ErrorKind::Fault => RunStatus::Fault,
            ErrorKind::Timeout => RunStatus::Timeout,
            _ => RunStatus::Error,
        };
        let message = error.to_string();
        self.rows.runs[run]
            .failure
            .get_or_insert(Box::new(Failure { status, message }));
    }

    /// The modules that have been launched here.
    pub fn launched(&self) -> Vec<Compiled> {
        Vec::from_iter(self.kernels.iter().map(|it| Compiled::of(&it.kernel.unit)))
    }

    /// The collected counts of the latest run.
    pub fn counts_of(&self, run: IdxSize) -> Result<DataFrame> {
        let own = self.rows.counts_from(run as usize);
        Ok(DataFrame::new(own.len(), self.rows.count_columns(own)?)?)
    }

    /// The collected hits of the latest run, at one site or at all.
    pub fn hits_of(&self, run: IdxSize, site: Option<&str>) -> u64 {
        let wanted = site.map(|site| self.rows.sites.get_index_of(site));
        let own = self.rows.counts_from(run as usize).iter();
        let chosen = own.filter(|row| wanted.is_none_or(|site| site == Some(row.site as usize)));
        chosen.map(|row| row.tally.hits).sum()
    }

    fn number_of(&mut self, kernel: &Arc<CountedKernel>) -> Result<usize> {
        let is_it = |known: &LaunchedKernel| Arc::ptr_eq(&known.kernel, kernel);
        let known = self.kernels.iter().rposition(is_it);
        known.map_or_else(|| self.add_kernel(kernel.clone()), Ok)
    }

    fn add_kernel(&mut self, kernel: Arc<CountedKernel>) -> Result<usize> {
        let (mut threads, mut warps) = (Vec::new(), Vec::new());
        for (site, _) in &kernel.probes.sites {
            let site = self.rows.site(site)?;
            threads.push(self.accumulator(&kernel.name, site));
        }
        for (name, _) in &kernel.probes.warps {
            let site = self.rows.sites.get_index_of(name);
            let site = site.expect("its threads are counted too");
            warps.push(self.accumulator(&kernel.name, site as IdxSize));
        }
        let mut source = Compiled::of(&kernel.unit);
        source.fallbacks.clone_from(&kernel.fallbacks);
        source.values = SiteValues::of(&kernel);
        if source.add_to(&mut self.sources) {
            self.notes.extend(kernel.note.clone());
        }
        self.kernels.push(LaunchedKernel {
            kernel,
            threads,
            warps,
        });
        Ok(self.kernels.len() - 1)
    }

    fn accumulator(&mut self, kernel: &str, site: IdxSize) -> usize {
        let key = (intern(&mut self.rows.kernels, kernel), site);
        let known = self.accumulators.get_index_of(&key);
        known.unwrap_or_else(|| self.accumulators.insert_full(key, None).0)
    }
}

/// The row of an accumulator in a step, which is added if this is its first count there.
fn row_of(
    all: &mut Accumulators,
    accumulator: usize,
    run: IdxSize,
    step: u32,
    rows: &mut Rows,
) -> usize {
    let (&(kernel, site), latest) = all
        .get_index_mut(accumulator)
        .expect("none is ever removed");
    let is_current = |row: &CountRow| (row.run, row.step) == (run, step);
    latest.take_if(|row| !is_current(&rows.counts[*row]));
    *latest.get_or_insert_with(|| {
        rows.counts.push(CountRow {
            run,
            step,
            kernel,
            site,
            tally: Tally::default(),
        });
        rows.counts.len() - 1
    })
}
