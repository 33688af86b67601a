//! The loop over an experiment's runs.

use std::mem::take;
use std::time::{Duration, Instant};

use branchstat_base::error::check_stop;
use branchstat_base::format::{count, counted};

use super::collector::RowCollector;
use super::pending::PendingRuns;
use super::plan::Plan;
use super::progress::{Outset, Progress};
use super::stopped::StoppedRuns;
use super::{Experiment, RunSource, seed, until};
use crate::results::tables::rows::Rows;
use crate::results::{BackgroundWriter, Provenance, RunSet, StatusNote, StoredRuns};
use crate::{Error, ErrorKind, Result, Results, Shard};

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
    /// The stopped runs that the collector began with, if it has no writer and goes on from any.
    earlier: Option<&'a StoppedRuns>,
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
        if plan.manifest.divergence {
            collector.rows.warps.get_or_insert_default();
        }
        let pending = PendingRuns::new(
            &plan.manifest,
            plan.runs,
            shard,
            stored,
            experiment.retries_failed,
        );
        let outset = Outset {
            name: experiment.name.clone(),
            done: pending.done_earlier,
            failed: pending.failed_earlier * u64::from(!experiment.retries_failed),
            all: pending.share,
            grid_points: plan.grid_points,
            may_stop_early: experiment.until.is_some(),
        };
        Self {
            progress: Progress::new(experiment.progress.clone(), outset),
            held: collector.rows.runs.len(),
            earlier: None,
            batch: source.width(),
            experiment,
            source,
            pending,
            writer,
            sent: Provenance::default(),
            finished: 0,
            is_sound: false,
            latest_error: None,
            sound_points: RunSet::default(),
        }
    }

    /// A runner with no folder, which may go on from stopped runs.
    pub fn in_memory(
        experiment: &'a Experiment,
        mut source: S,
        shard: Shard,
        earlier: Option<&'a StoppedRuns>,
    ) -> Self {
        let (plan, collector) = source.parts_mut();
        if let Some(earlier) = earlier {
            let then = &earlier.results.manifest;
            plan.manifest.ignores_seed = then.ignores_seed;
            collector.rows.clone_from(&earlier.rows);
            collector.sources.clone_from(&then.sources);
            let is_new = |note: &&String| !plan.manifest.notes.contains(note);
            collector.notes = then.lasting_notes().filter(is_new).cloned().collect();
            // The rows must stay in order, so all runs after a failure are done again with it.
            let failed = earlier.rows.runs.iter().position(|it| it.failure.is_some());
            if let Some(failed) = failed.filter(|_| experiment.retries_failed) {
                collector.truncate(failed);
            }
        }
        let stored = StoredRuns::in_rows(&collector.rows);
        Self {
            earlier,
            ..Self::new(experiment, source, shard, stored, None)
        }
    }

    /// The rows of the runs that no folder has.
    pub fn into_rows(mut self) -> Rows {
        take(&mut self.collector().rows)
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
    pub fn run(&mut self) -> Result<Results> {
        let outcome = self.run_all();
        self.progress.end();
        let error = match outcome {
            Ok(()) => return self.finish(),
            Err(error) if error.is_stop() => return Err(self.stop()?),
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
        let error = error.with_attachment(self.finish()?);
        Err(match root {
            Some(root) => error.within(format!("the finished runs are in {}", root.display())),
            None => error,
        })
    }

    /// Keeps the finished runs after the user has pressed stop, and gives the error that says so.
    fn stop(&mut self) -> Result<Error> {
        // Until a run succeeds, the failures may not be the runs' own.
        if !self.is_sound {
            self.held -= take(&mut self.finished) as usize;
        }
        let (done, all) = (
            self.pending.done_earlier + self.finished,
            self.pending.share,
        );
        let mut words = format!("stopped after {} of {}", count(done), counted(all, "run"));
        let note = format!("The experiment was {words}.");
        self.plan().manifest.set_note(StatusNote::Stopped, note);
        if let Some(writer) = self.writer.as_ref().filter(|_| done > 0) {
            words += &format!(", which are in {}", writer.root().display());
        }
        // With no new run, the folder is left as it was.
        let results = match self.writer.take_if(|_| self.finished == 0) {
            Some(writer) => writer.so_far()?,
            None => self.results()?,
        };
        let error = Error::new(ErrorKind::Stopped, words + ".");
        Ok(match results.run_count() {
            0 => error,
            _ => error.with_attachment(results),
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
        while self.pending.peek(end).is_some() {
            // Runs are handed over only when another follows, since the last may yet be marked as failed.
            self.hand_over()?;
            let (began, first) = (Instant::now(), self.held);
            match self.run_batch(end, began) {
                Err(error) if error.is_stop() => {
                    self.drop_runs_in_flight()?;
                    return self.accept_batch().and(Err(error));
                }
                outcome => outcome?,
            }
            let runs = self.accept_batch()?;
            self.check_for_success()?;
            let compiling = self.source.time_compiling();
            let rows = &self.source.parts_mut().1.rows;
            self.progress.show(rows, first, compiling);
            self.batch = self.next_batch(runs, began.elapsed());
        }
        Ok(())
    }

    fn run_batch(&mut self, end: u32, began: Instant) -> Result<()> {
        let (width, mut runs) = (self.source.width(), 0);
        while runs < self.batch
            && (runs < width || began.elapsed() < 2 * BATCH_TIME)
            && let Some(run) = self.pending.take(end)
        {
            self.run_one(run)?;
            runs += 1;
        }
        self.collect()
    }

    /// Collects what a stop has left of a batch: the runs before the first that it cut short.
    fn drop_runs_in_flight(&mut self) -> Result<()> {
        match self.collect() {
            Err(error) if !error.is_stop() => return Err(error),
            _ => {}
        }
        if let Some(first) = self.collector().first_stopped {
            let kept = first.max(self.held);
            self.collector().truncate(kept);
        }
        Ok(())
    }

    /// Takes the runs that have just been collected as finished, and gives their number.
    fn accept_batch(&mut self) -> Result<u64> {
        let (plan, collector) = self.source.parts_mut();
        let new = &collector.rows.runs[self.held..];
        if let Some(earlier) = self.earlier {
            let then = &earlier.results.manifest;
            plan.manifest.ignores_seed &= then.ignores_seed;
            // Only a point that has been run before can show that another build is launched.
            let point_of = |id: u64| id % u64::from(plan.grid_points);
            let is_known =
                |id| (earlier.rows.runs.iter()).any(|it| point_of(it.id) == point_of(id));
            if self.finished == 0
                && new.first().is_some_and(|run| is_known(run.id))
                && let Some(what) = then.source_replaced_by(&collector.launched())
            {
                return Err(earlier.refusal(&format!("had a different {what}")));
            }
        }
        self.is_sound |= new.iter().any(|run| run.failure.is_none());
        self.held += new.len();
        self.finished += new.len() as u64;
        Ok(new.len() as u64)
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
        check_stop()?;
        let (plan, collector) = self.source.parts_mut();
        let (seed, point) = (seed::of_run(plan.manifest.seed, run), run % plan.points);
        let position = collector.begin_run(run.into(), seed, point);
        let outcome = self.source.perform(position, seed);
        // The closure may have swallowed the error of a stop, or made another of it.
        let outcome = match check_stop().and(outcome) {
            Err(error) if error.is_stop() => Err(error),
            outcome => self.judge(run, position, outcome),
        };
        if let Some(stop) = outcome.as_ref().err().filter(|error| error.is_stop()) {
            self.collector().fail_with(position as usize, stop);
        }
        outcome
    }

    /// Marks a run that has failed. The error comes back if it is to end the experiment.
    fn judge(&mut self, run: u32, position: u32, outcome: Result<()>) -> Result<()> {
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
        let trial = self.collector().rows.runs.get(kept);
        let has_succeeded = trial.is_some_and(|run| run.failure.is_none());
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

    fn finish(&mut self) -> Result<Results> {
        let held = self.held;
        self.collector().truncate(held);
        if self.finished > 0 {
            self.source.finish();
        }
        self.results()
    }

    /// Gives the results of the finished runs, after which there can be no more.
    fn results(&mut self) -> Result<Results> {
        let ((plan, collector), held) = (self.source.parts_mut(), self.held);
        collector.truncate(held);
        let Some(writer) = self.writer.take() else {
            let mut manifest = take(&mut plan.manifest);
            manifest.sources = take(&mut collector.sources);
            manifest.notes.append(&mut collector.notes);
            if let Some(earlier) = self.earlier {
                let then = &earlier.results.manifest;
                let new = &collector.rows.runs[held - self.finished as usize..];
                let (ids, limit) = (
                    Vec::from_iter(new.iter().map(|it| it.id)),
                    manifest.timeout_s,
                );
                manifest.keep_timeouts_of(then);
                manifest.record_timeout(&ids, limit);
                manifest.device.clone_from(&then.device);
            }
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
