//! The loop over an experiment's runs.

use std::mem::take;
use std::time::{Duration, Instant};

use branchstat_base::format::{count, counted};

use super::collector::RowCollector;
use super::pending::PendingRuns;
use super::plan::Plan;
use super::progress::Progress;
use super::{Experiment, RunSource, seed, until};
use crate::results::{BackgroundWriter, Provenance, RunSet, StatusNote, StoredRuns};
use crate::{Error, Result, Results, Shard};

/// Runs are collected in batches that take about this long: enough to hide the cost of waiting,
/// and soon enough for progress and errors to show.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// A run that hangs keeps its batch from being stored, so a batch is at most this part of the runs so far.
const STORED_BATCH_PART: u64 = 16;
/// If this many runs fail before any succeeds, the rest are not worth trying.
const MIN_TRIES: u32 = 8;

pub(super) struct Runner<'a, S> {
    experiment: &'a Experiment,
    source: S,
    pending: PendingRuns,
    progress: Progress,
    /// The writer of the results folder. Without one, all rows stay in the collector.
    writer: Option<BackgroundWriter>,
    /// What the writer was last told about the experiment.
    sent: Provenance,
    /// The runs whose counts have all been collected, and how many of them are in the collector.
    finished: u64,
    held: usize,
    batch: u64,
    /// Whether a run has succeeded, which shows that failures are the runs' own.
    is_sound: bool,
    latest_error: Option<(u64, Error)>,
    /// The points of the grid whose first run has been performed here, and was no mistake.
    sound_points: RunSet,
}

impl<'a, S: RunSource> Runner<'a, S> {
    pub fn new(
        experiment: &'a Experiment,
        mut source: S,
        shard: Shard,
        stored: StoredRuns,
        writer: Option<BackgroundWriter>,
    ) -> Self {
        let (plan, collector) = source.parts_mut();
        // Every part has the same columns, whichever kernels its runs reached.
        collector.rows.warps = plan.manifest.divergence.then(Vec::new);
        let pending = PendingRuns::new(
            &plan.manifest,
            plan.runs,
            shard,
            stored,
            experiment.retries_failed,
        );
        let (report, may_stop_early) = (experiment.progress.clone(), experiment.until.is_some());
        Self {
            progress: Progress::new(report, pending.done_earlier, pending.share, may_stop_early),
            batch: source.width(),
            experiment,
            source,
            pending,
            writer,
            sent: Provenance::default(),
            finished: 0,
            held: 0,
            is_sound: false,
            latest_error: None,
            sound_points: RunSet::default(),
        }
    }

    /// Says how many of the runs were stored before, if any were.
    pub fn stored_so_far(&self) -> Option<String> {
        let PendingRuns {
            done_earlier,
            failed_earlier,
            share,
            ..
        } = self.pending;
        let (done, failed) = (count(done_earlier), count(failed_earlier));
        let summary = format!("{done} of the {} asked for", counted(share, "run"));
        match (failed_earlier, self.experiment.retries_failed) {
            (0, _) => (done_earlier > 0).then_some(summary),
            (_, true) => Some(format!(
                "{summary}, and {failed} that failed and will be done again"
            )),
            (_, false) => Some(format!(
                "{summary}, of which {failed} failed. `--retry-failed` does those again"
            )),
        }
    }

    fn plan(&mut self) -> &mut Plan {
        self.source.parts_mut().0
    }

    fn collector(&mut self) -> &mut RowCollector {
        self.source.parts_mut().1
    }

    /// Does all the runs. An error that ends the experiment early carries the runs that had finished.
    pub fn run(mut self) -> Result<Results> {
        let outcome = self.run_all();
        self.progress.end();
        let error = match outcome {
            Ok(()) => return self.into_results(),
            Err(error) if !self.is_sound => return Err(error),
            Err(error) => error,
        };
        let (done, all) = (
            self.pending.done_earlier + self.finished,
            self.pending.share,
        );
        let note = format!("The experiment stopped after {done} of {all} runs: {error}.");
        let error = error.within(format!("stopped after {done} of {all} runs"));
        self.plan().manifest.set_note(StatusNote::Stopped, note);
        let root = self.writer.as_ref().map(|it| it.root().to_owned());
        let error = error.with_attachment(self.into_results()?);
        Err(match root {
            Some(root) => error.within(format!("the finished runs are in {}", root.display())),
            None => error,
        })
    }

    fn run_all(&mut self) -> Result<()> {
        let total = self.plan().runs;
        let Some(precision) = &self.experiment.until else {
            return self.run_up_to(total);
        };
        let last_stored = self.pending.stored.runs.iter().next_back().unwrap_or(0);
        let mut target = 0;
        loop {
            target = until::next_check(precision, self.plan(), target);
            self.run_up_to(target)?;
            // The runs beyond a check show that an earlier process did not stop at it.
            if u64::from(target) <= last_stored && target < total {
                continue;
            }
            let (is_precise, note) = until::assess(precision, &self.so_far()?)?;
            if is_precise || target == total {
                let manifest = &mut self.plan().manifest;
                manifest.is_precise = is_precise;
                manifest.set_note(StatusNote::Precision, note);
                return Ok(());
            }
        }
    }

    /// Does the pending runs with ids below `end`.
    fn run_up_to(&mut self, end: u32) -> Result<()> {
        let width = self.source.width();
        while self.pending.peek(end).is_some() {
            // Runs are handed over only when another follows, since the last may yet be marked as failed.
            self.hand_over()?;
            let (began, mut runs) = (Instant::now(), 0);
            while runs < self.batch
                && (runs < width || began.elapsed() < 2 * BATCH_TIME)
                && let Some(run) = self.pending.take(end)
            {
                self.run_one(run)?;
                runs += 1;
            }
            self.collect()?;

            let new = &self.source.parts_mut().1.rows.runs[self.held..];
            self.is_sound |= new.iter().any(|run| run.failure.is_none());
            self.held += new.len();
            self.finished += runs;
            self.check_for_success()?;
            self.progress.show(self.finished);
            self.batch = self.next_batch(runs, began.elapsed());
        }
        Ok(())
    }

    fn next_batch(&self, runs: u64, took: Duration) -> u64 {
        let in_time = (runs as f64 * BATCH_TIME.div_duration_f64(took)) as u64;
        let most = match self.writer {
            Some(_) => self.finished / STORED_BATCH_PART,
            None => u64::MAX,
        };
        let batch = in_time
            .min(2 * self.batch)
            .min(most)
            .min(self.source.longest_batch());
        batch.max(1).next_multiple_of(self.source.width())
    }

    fn run_one(&mut self, run: u32) -> Result<()> {
        let (plan, collector) = self.source.parts_mut();
        let (seed, point) = (seed::of_run(plan.manifest.seed, run), run % plan.points);
        let position = collector.begin_run(run.into(), seed, point);
        let outcome = self.source.perform(position, seed);
        // A mistake in the first run at a point of the grid ends the experiment. In a later run it
        // depends on that run's own data.
        let first = run % self.plan().grid_points;
        let is_mistake = outcome.as_ref().is_err_and(Error::is_mistake);
        if run == first {
            if is_mistake {
                return outcome;
            }
            self.sound_points.insert(first.into());
        }
        let Err(error) = outcome else {
            return Ok(());
        };
        // A failure on the device comes first, since it is the likelier cause.
        self.collect()?;
        self.collector().fail_with(position as usize, &error);
        self.latest_error = Some((position.into(), error));
        // The first run may be another shard's, and must decide here as it does there.
        let is_known = |runs: &RunSet| runs.has(first.into());
        if is_mistake && !is_known(&self.sound_points) && !is_known(&self.pending.stored.runs) {
            self.succeeds_in_trial(first)?;
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        self.latest_error = self.source.collect()?.or(self.latest_error.take());
        Ok(())
    }

    /// Ends the experiment if its first runs have all failed. Until one succeeds, all of them are
    /// still in the collector.
    fn check_for_success(&mut self) -> Result<()> {
        let (tries, total) = (MIN_TRIES.max(self.plan().grid_points), self.plan().runs);
        let is_last = self.finished + self.pending.done_earlier == self.pending.share;
        let enough = if is_last { MIN_TRIES } else { tries };
        let has_tried = self.finished >= u64::from(enough.min(total));
        if self.is_sound || !(has_tried || is_last) {
            return Ok(());
        }
        let unknown = || (0, Error::other("see its message"));
        let (position, error) = self.latest_error.take().unwrap_or_else(unknown);
        self.is_sound = match self.pending.stored.good_run {
            None if error.is_mistake() => self.another_succeeds(tries.min(total))?,
            // The few that were left, or that a shard has, may well all be bad ones.
            _ if !has_tried => true,
            Some(run) => self.succeeds_in_trial(run)?,
            None => false,
        };
        if self.is_sound {
            return Ok(());
        }
        let run = self.collector().rows.runs[position as usize].id;
        Err(error.within(format!(
            "every run so far has failed ({}); run {run}",
            self.finished
        )))
    }

    /// Whether any run before `end` succeeds that is not this shard's, as an unsharded experiment would find.
    fn another_succeeds(&mut self, end: u32) -> Result<bool> {
        for run in 0..end {
            if !self.pending.includes(run) && self.succeeds_in_trial(run)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Performs a run and keeps nothing of it. That tells bad runs from a broken machine or a mistake.
    fn succeeds_in_trial(&mut self, run: u32) -> Result<bool> {
        let (kept, latest_error) = (self.collector().rows.runs.len(), self.latest_error.take());
        let outcome = self.run_one(run).and_then(|()| self.collect());
        let has_succeeded = self.collector().rows.runs[kept].failure.is_none();
        self.collector().truncate(kept);
        self.latest_error = latest_error;
        outcome.map(|()| has_succeeded)
    }

    /// Sends the finished runs to be stored, once a success has shown that the experiment works.
    fn hand_over(&mut self) -> Result<()> {
        let Some(writer) = self.writer.as_ref().filter(|_| self.is_sound) else {
            return Ok(());
        };
        let (plan, collector) = self.source.parts_mut();
        let news = Some(provenance(plan, collector)).filter(|now| *now != self.sent);
        if let Some(news) = &news {
            self.sent.clone_from(news);
        }
        collector.hand_over(|rows| writer.send(rows, take(&mut self.held), news))
    }

    fn so_far(&mut self) -> Result<Results> {
        self.hand_over()?;
        let (plan, collector) = self.source.parts_mut();
        match &self.writer {
            Some(writer) => writer.so_far(),
            None => collector
                .rows
                .to_results(plan.manifest.clone(), &plan.varying),
        }
    }

    fn into_results(mut self) -> Result<Results> {
        let held = self.held;
        self.collector().truncate(held);
        if self.finished > 0 {
            self.source.finish();
        }
        let (plan, collector) = self.source.parts_mut();
        let Some(writer) = self.writer else {
            let mut manifest = take(&mut plan.manifest);
            manifest.sources = take(&mut collector.sources);
            let mut results = collector.rows.to_results(manifest, &plan.varying)?;
            return results.note_missing_runs().map(|()| results);
        };
        let mut learnt = provenance(plan, collector);
        learnt.device.take_if(|_| self.finished == 0);
        // A writer that has failed says so again when it is finished.
        _ = writer.send(&mut collector.rows, held, Some(learnt));
        writer.finish()
    }
}

fn provenance(plan: &Plan, collector: &RowCollector) -> Provenance {
    Provenance {
        sources: collector.sources.clone(),
        device: plan.manifest.device.clone(),
        named_files: plan.manifest.named_files.clone(),
        notes: [&plan.manifest.notes[..], &collector.notes].concat(),
        status_notes: plan.manifest.status_notes.clone(),
        is_precise: plan.manifest.is_precise,
        ignores_seed: plan.manifest.ignores_seed,
    }
}

/// What can be saved from an experiment that an [`Error`] stopped.
pub trait FinishedRuns {
    /// The runs that had finished, if this error stopped an experiment.
    fn finished_runs(&self) -> Option<&Results>;
}

impl FinishedRuns for Error {
    fn finished_runs(&self) -> Option<&Results> {
        self.attachment()
    }
}
