//! The loop over an experiment's runs.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::plan::Plan;
use super::{Experiment, Sim, seed, until};
use crate::results::rows::RunRow;
use crate::{Device, Error, ErrorKind, Result, Results};

/// Runs are collected in batches that take about this long: enough to hide the cost of waiting,
/// and soon enough for progress and errors to show.
const BATCH_TIME: Duration = Duration::from_millis(100);
const MAX_BATCH: u32 = 16_384;
/// If this many runs fail before any succeeds, the rest are not worth trying.
const MIN_TRIES: u32 = 8;

pub(super) struct Runner<'a> {
    experiment: &'a Experiment,
    sim: Sim,
    /// The runs whose counts have all been collected.
    finished: u32,
    any_succeeded: bool,
    latest_error: Option<(u64, Error)>,
}

impl<'a> Runner<'a> {
    pub fn new(experiment: &'a Experiment, mut plan: Plan, device: &Device) -> Result<Self> {
        plan.manifest.device = Some(device.info().clone());
        let sim = Sim {
            client: RefCell::new(device.lease()?),
            ledger: RefCell::new(Ledger::default()),
            plan,
            run: 0,
            seed: 0,
            step: Cell::new(0),
            asked_identity: Cell::new(false),
        };
        Ok(Self {
            experiment,
            sim,
            finished: 0,
            any_succeeded: false,
            latest_error: None,
        })
    }

    /// An error that ends the experiment early carries the runs that had finished.
    pub fn run(mut self, simulate: &mut dyn FnMut(&Sim) -> Result<()>) -> Result<Results> {
        match self.run_all(simulate) {
            Ok(()) => self.into_results(None),
            // A mistake in the request leaves nothing worth keeping.
            Err(error) if !self.any_succeeded || is_mistake(&error) => Err(error),
            Err(error) => {
                let stop = format!(
                    "stopped after {} of {} runs",
                    self.finished, self.sim.plan.runs
                );
                let error = error.within(stop);
                let finished = self.into_results(Some(&error))?;
                Err(error.keeping(finished))
            }
        }
    }

    fn run_all(&mut self, simulate: &mut dyn FnMut(&Sim) -> Result<()>) -> Result<()> {
        let Some(precision) = &self.experiment.until else {
            return self.run_up_to(self.sim.plan.runs, simulate);
        };
        loop {
            self.run_up_to(
                until::next_check(precision, &self.sim.plan, self.finished),
                simulate,
            )?;
            let (plan, rows) = (&mut self.sim.plan, &self.sim.ledger.get_mut().rows);
            let so_far = rows.to_results(plan.manifest.clone(), &plan.table)?;
            let (is_precise, note) = until::assess(precision, &so_far)?;
            if is_precise || self.finished == plan.runs {
                plan.manifest.is_precise = is_precise;
                plan.manifest.notes.push(note);
                return Ok(());
            }
        }
    }

    fn run_up_to(
        &mut self,
        target: u32,
        simulate: &mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<()> {
        let total = self.sim.plan.runs;
        let mut batch = 1;
        while self.finished < target {
            let began = Instant::now();
            let end = target.min(self.finished.saturating_add(batch));
            (self.finished..end).try_for_each(|run| self.run_one(run, simulate))?;
            self.collect()?;

            let runs = &self.sim.ledger.get_mut().rows.runs[self.finished as usize..];
            self.any_succeeded |= runs.iter().any(|run| run.failure.is_none());
            self.finished = end;
            self.check_for_success()?;
            if let Some(report) = &self.experiment.progress {
                report(end.into(), total.into());
            }
            batch = match began.elapsed() < BATCH_TIME {
                true => MAX_BATCH.min(2 * batch),
                false => batch.div_ceil(2),
            };
        }
        Ok(())
    }

    fn run_one(&mut self, run: u32, simulate: &mut dyn FnMut(&Sim) -> Result<()>) -> Result<()> {
        let sim = &mut self.sim;
        (sim.run, sim.seed) = (run, seed::of_run(sim.plan.manifest.seed, run));
        sim.step.set(0);
        sim.ledger.get_mut().rows.runs.push(RunRow {
            id: run.into(),
            seed: Some(sim.seed),
            point: run % sim.plan.points,
            failure: None,
        });
        let began = self.experiment.timeout.map(|limit| (Instant::now(), limit));
        sim.client.get_mut().begin_run(run.into(), sim.seed);
        let outcome = simulate(sim);
        sim.client.get_mut().end_run();

        if let Err(error) = outcome {
            // Once every point has been tried, such an error depends on the run's own data.
            if is_mistake(&error) && run < sim.plan.grid_points {
                return Err(error);
            }
            // A failure on the device comes first, since it is the likelier cause.
            self.collect()?;
            self.sim.ledger.get_mut().fail_with(run as usize, &error);
            self.latest_error = Some((run.into(), error));
        }
        if let Some((began, limit)) = began {
            self.collect()?;
            if began.elapsed() > limit {
                let message = format!("it took longer than the limit of {limit:?}");
                self.sim
                    .ledger
                    .get_mut()
                    .fail(run as usize, "timeout", message.clone());
                self.latest_error = Some((run.into(), Error::other(message)));
            }
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        self.latest_error = self.sim.collect()?.or(self.latest_error.take());
        Ok(())
    }

    fn check_for_success(&mut self) -> Result<()> {
        let plan = &self.sim.plan;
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

    fn into_results(self, stopped_by: Option<&Error>) -> Result<Results> {
        let Sim {
            ledger,
            plan,
            asked_identity,
            ..
        } = self.sim;
        let (mut ledger, mut manifest) = (ledger.into_inner(), plan.manifest);
        manifest.sources = ledger.sources;
        if let Some(error) = stopped_by {
            ledger.rows.truncate(self.finished as usize);
            manifest.notes.push(format!("The experiment {error}."));
        }
        if manifest.repeats > 1 && !asked_identity.get() {
            let note = "Nothing used the seed, so the runs at each point cannot differ. Pass the \
                        seed to whatever draws the random input.";
            eprintln!("{note}");
            manifest.notes.push(note.to_owned());
        }
        ledger.rows.into_results(manifest, &plan.table)
    }
}

fn is_mistake(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Compile)
}
