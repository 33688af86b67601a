//! One stored run, run again and watched closely.

mod observer;
mod outcome;

use std::cell::RefCell;
use std::time::Duration;

use branchstat_base::invalid;
pub(super) use observer::Observer;
pub use observer::Snapshot;
pub use outcome::Replayed;
use polars::prelude::*;

use super::run_source::{RunSource, Simulation};
use super::{Experiment, Plan, Sim, Value};
use crate::results::{RunStatus, find_site};
use crate::{Auto, Device, Manifest, Result, Results, Table};

/// A run to run again from its seed and parameters, with witnesses and divergence at every site.
///
/// ```
/// # use branchstat::prelude::*;
/// let device = Device::cpu()?;
/// let module = device.load("kernels/quadratic.cu")?;
/// let simulate = |sim: &Sim| sim.launch(&module, "solve", 1024, (1024, 4.0, sim.seed()));
/// let results = Experiment::new("quadratic").runs(50).run(&device, simulate)?;
///
/// let replayed = results.replay(17)?.repeats(5).run(&device, simulate)?;
/// assert!(replayed.counts_match() && replayed.is_repeatable());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Replay {
    /// The stored results of this run alone, and what was run to get them.
    stored: Results,
    manifest: Manifest,
    id: u64,
    seed: u64,
    /// An experiment that has the run's parameters as its only point.
    pub(crate) experiment: Experiment,
    repeats: u32,
    /// Whether to keep a launch's buffers, and for which site's hit if not any.
    snapshot_at: Option<Option<String>>,
}

impl Results {
    /// Prepares to run one of these runs again.
    pub fn replay(&self, run: u64) -> Result<Replay> {
        let runs = self.table(Table::Runs)?;
        let ids = runs["run"].u64()?;
        let row = runs.filter(&ids.equal(run))?;
        if row.height() == 0 {
            let (first, last) = (ids.min().unwrap_or(0), ids.max().unwrap_or(0));
            return Err(invalid!(
                "there is no run {run}; the runs go from {first} to {last}"
            ));
        }
        let integer = |name| row.column(name).ok()?.u64().ok()?.get(0);
        let origin = || {
            self.manifest()
                .origins
                .get(row.column("origin").ok()?.str().ok()?.get(0)?)
        };
        let manifest = origin().unwrap_or(self.manifest()).clone();
        let seed = integer("seed").filter(|_| manifest.device.is_some());
        let id = integer("origin_run").unwrap_or(run);
        Ok(Replay {
            id,
            seed: seed.ok_or_else(|| invalid!("counts from elsewhere do not say what was run"))?,
            experiment: point_of(&manifest, id, &row)?,
            stored: self.filtered(row, format!("run {run}"))?,
            manifest,
            repeats: 1,
            snapshot_at: None,
        })
    }
}

fn point_of(manifest: &Manifest, id: u64, run: &DataFrame) -> Result<Experiment> {
    let mut experiment = Experiment::new(&manifest.name).seed(manifest.seed);
    experiment.probe_options.every_site = true;
    // A replay is slower, so only a run that was too slow already is held to the limit.
    if run["status"].str()?.get(0) == Some(RunStatus::Timeout.name()) {
        let limit = manifest.timeout_of(id).map(Duration::try_from_secs_f64);
        experiment.timeout = limit.and_then(Result::ok);
    }
    for (name, value) in &manifest.fixed {
        experiment = match value.as_str() {
            Some(text) if manifest.fixed_as_text.contains(name) => experiment.param(name, text),
            _ => experiment.param(name, Value::of_json(value)),
        };
    }
    let sampled = manifest.samples.iter().flat_map(|samples| &samples.columns);
    let varied = run.select(manifest.swept.keys().chain(sampled))?;
    experiment.samples = (varied.width() > 0).then_some(varied);
    Ok(experiment.divergence())
}

impl Replay {
    /// Runs it this many times, and names the buffers, sites and records that differ between them.
    /// On the CPU each repeat after the first takes its own seeded order of blocks and threads.
    pub fn repeats(mut self, repeats: u32) -> Self {
        self.repeats = repeats;
        self
    }

    /// The hits of each site to keep. See [`Experiment::witnesses`].
    pub fn witnesses(mut self, hits: u32) -> Self {
        self.experiment = self.experiment.witnesses(hits);
        self
    }

    /// Keeps the buffers as they were before the first launch that hits any site, or fails.
    pub fn keep_buffers(mut self) -> Self {
        self.snapshot_at = Some(None);
        self
    }

    /// Keeps the buffers as they were before the first launch that hits this site, or fails.
    pub fn keep_buffers_at(mut self, site: &str) -> Self {
        self.snapshot_at = Some(Some(site.to_owned()));
        self
    }

    /// The experiment file that the run came from, if it came from one.
    pub fn file(&self) -> Option<&std::path::Path> {
        self.manifest.file.as_deref()
    }

    /// What was run.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The automatic probes that the run had, which a command line may have asked for.
    pub(super) fn automatic_probes(&self) -> Option<&Auto> {
        self.manifest.sources.first()?.auto.as_ref()
    }

    /// Calls the experiment's closure for this run. A run that fails is no error here, since that
    /// may be what is being looked into; its results say how it ended.
    pub fn run(
        &self,
        device: &Device,
        mut simulate: impl FnMut(&Sim) -> Result<()>,
    ) -> Result<Replayed> {
        self.run_dyn(device, &mut simulate)
    }

    fn run_dyn(
        &self,
        device: &Device,
        simulate: &mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<Replayed> {
        if !self.manifest.command.is_empty() {
            return Err(invalid!(
                "this run was a program's, so give it to `Executable::replay`"
            ));
        }
        if let Some(Some(site)) = &self.snapshot_at {
            find_site(&self.stored.site_names()?, site)?;
        }
        let inputs = self.experiment.plan()?.manifest.inputs;
        self.compare_repeats(|order| {
            if order > 0 && device.with_client(|client| Ok(client.is_lost()))? {
                return Ok(None);
            }
            let mut plan = Plan::of(&self.experiment)?;
            plan.manifest.inputs.clone_from(&inputs);
            let mut simulation = Simulation::new(plan, &self.experiment, device, simulate)?;
            let snapshot_at = self.snapshot_at.clone().filter(|_| order == 0);
            let observer = Observer::new(self.repeats > 1, snapshot_at);
            simulation.sim.observer = Some(RefCell::new(observer));
            simulation.sim.client.get_mut().order = order.into();
            let outcome = simulation.perform_alone(self.id, self.seed);
            let results = self.results_of(&mut simulation, outcome)?;
            let observer = simulation.sim.observer.expect("it was just set");
            Ok(Some((results, observer.into_inner())))
        })
    }

    /// Has a new source perform the run for each repeat. Nothing is known of its buffers.
    pub(crate) fn run_from<S: RunSource>(
        &self,
        source: impl Fn() -> Result<S>,
    ) -> Result<Replayed> {
        if self.snapshot_at.is_some() {
            return Err(invalid!(
                "a program's buffers are its own, so none can be kept"
            ));
        }
        self.compare_repeats(|_| {
            let mut source = source()?;
            let run = source.parts_mut().1.begin_run(self.id, self.seed, 0);
            let outcome = source.perform(run, self.seed);
            source.finish();
            Ok(Some((
                self.results_of(&mut source, outcome)?,
                Observer::new(false, None),
            )))
        })
    }

    /// `repeat` is given the number of each, and gives `None` if no further one can be done.
    fn compare_repeats(
        &self,
        mut repeat: impl FnMut(u32) -> Result<Option<(Results, Observer)>>,
    ) -> Result<Replayed> {
        let mut repeats = (0..self.repeats).map_while(|number| repeat(number).transpose());
        let none = || invalid!("there is nothing to replay: `repeats` is 0");
        let (results, observer) = repeats.next().ok_or_else(none)??;
        let mut replayed = Replayed::new(self, results, observer)?;
        for further in repeats {
            let (results, observer) = further?;
            replayed.add(&results, observer)?;
        }
        Ok(replayed)
    }

    fn results_of(&self, source: &mut impl RunSource, outcome: Result<()>) -> Result<Results> {
        let (plan, collector) = source.parts_mut();
        match outcome {
            Err(error) if error.is_stop() => return Err(error),
            Err(error) if error.is_mistake() && self.stored.is_finished()?[0] => return Err(error),
            Err(error) => collector.fail_with(0, &error),
            Ok(()) => {}
        }
        let mut manifest = plan.manifest.clone();
        manifest.sources = collector.sources.clone();
        manifest.file = manifest.file.or(self.manifest.file.clone());
        collector.rows.to_results(manifest, &plan.varying)
    }
}
