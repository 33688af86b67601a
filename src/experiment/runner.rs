//! The loop over an experiment's runs.

use std::mem::take;
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::plan::Plan;
use super::{Experiment, Subject, seed, until};
use crate::results::rows::RunRow;
use crate::{Error, Result, Results};

/// Runs are collected in batches that take about this long: enough to hide the cost of waiting,
/// and soon enough for progress and errors to show.
const BATCH_TIME: Duration = Duration::from_millis(100);
const MAX_BATCH: u32 = 16_384;
/// If this many runs fail before any succeeds, the rest are not worth trying.
const MIN_TRIES: u32 = 8;

pub(super) struct Runner<'a, S> {
    experiment: &'a Experiment,
    subject: S,
    /// The runs whose counts have all been collected.
    finished: u32,
    any_succeeded: bool,
    latest_error: Option<(u64, Error)>,
}

impl<'a, S: Subject> Runner<'a, S> {
    pub fn new(experiment: &'a Experiment, subject: S) -> Self {
        Self {
            experiment,
            subject,
            finished: 0,
            any_succeeded: false,
            latest_error: None,
        }
    }

    fn plan(&mut self) -> &Plan {
        self.subject.books().0
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.subject.books().1
    }

    /// An error that ends the experiment early carries the runs that had finished.
    pub fn run(mut self) -> Result<Results> {
        match self.run_all() {
            Ok(()) => self.into_results(None),
            Err(error) if !self.any_succeeded => Err(error),
            Err(error) => {
                let total = self.plan().runs;
                let stop = format!("stopped after {} of {total} runs", self.finished);
                let error = error.within(stop);
                let finished = self.into_results(Some(&error))?;
                Err(error.keeping(finished))
            }
        }
    }

    fn run_all(&mut self) -> Result<()> {
        let total = self.plan().runs;
        let Some(precision) = &self.experiment.until else {
            return self.run_up_to(total);
        };
        loop {
            let target = until::next_check(precision, self.subject.books().0, self.finished);
            self.run_up_to(target)?;
            let (plan, ledger) = self.subject.books();
            let so_far = ledger.rows.to_results(plan.manifest.clone(), &plan.table)?;
            let (is_precise, note) = until::assess(precision, &so_far)?;
            if is_precise || self.finished == plan.runs {
                plan.manifest.is_precise = is_precise;
                plan.manifest.notes.push(note);
                return Ok(());
            }
        }
    }

    fn run_up_to(&mut self, target: u32) -> Result<()> {
        let total = self.plan().runs;
        let width = self.subject.width();
        let mut batch = width;
        while self.finished < target {
            let began = Instant::now();
            let end = target.min(self.finished.saturating_add(batch));
            (self.finished..end).try_for_each(|run| self.run_one(run))?;
            self.collect()?;

            let runs = &self.subject.books().1.rows.runs[self.finished as usize..];
            self.any_succeeded |= runs.iter().any(|run| run.failure.is_none());
            self.finished = end;
            self.check_for_success()?;
            if let Some(report) = &self.experiment.progress {
                report(end.into(), total.into());
            }
            batch = match began.elapsed() < BATCH_TIME {
                true => MAX_BATCH.min(2 * batch),
                false => batch.div_ceil(2).next_multiple_of(width),
            };
        }
        Ok(())
    }

    fn run_one(&mut self, run: u32) -> Result<()> {
        let (plan, ledger) = self.subject.books();
        let seed = seed::of_run(plan.manifest.seed, run);
        ledger.rows.runs.push(RunRow {
            id: run.into(),
            seed: Some(seed),
            point: run % plan.points,
            failure: None,
        });
        let outcome = self.subject.perform(run, seed);

        if let Err(error) = outcome {
            // Once every point has been tried, such an error depends on the run's own data.
            if error.is_mistake() && run < self.plan().grid_points {
                return Err(error);
            }
            // A failure on the device comes first, since it is the likelier cause.
            self.collect()?;
            self.ledger().fail_with(run as usize, &error);
            self.latest_error = Some((run.into(), error));
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        self.latest_error = self.subject.collect()?.or(self.latest_error.take());
        Ok(())
    }

    fn check_for_success(&mut self) -> Result<()> {
        let (plan, _) = self.subject.books();
        if self.any_succeeded || self.finished < plan.runs.min(MIN_TRIES.max(plan.grid_points)) {
            return Ok(());
        }
        let unknown = || (0, Error::other("see its message"));
        let (run, error) = self.latest_error.take().unwrap_or_else(unknown);
        Err(error.within(format!(
            "every run so far has failed ({}); run {run}",
            self.finished
        )))
    }

    fn into_results(mut self, stopped_by: Option<&Error>) -> Result<Results> {
        self.subject.finish();
        let (plan, ledger) = self.subject.books();
        let (mut ledger, mut manifest) = (take(ledger), take(&mut plan.manifest));
        manifest.sources = ledger.sources;
        if let Some(error) = stopped_by {
            ledger.rows.truncate(self.finished as usize);
            manifest.notes.push(format!("The experiment {error}."));
        }
        ledger.rows.into_results(manifest, &plan.table)
    }
}
