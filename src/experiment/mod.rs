//! Experiments: sweeps, seeds and runs, from Rust or from a TOML file.

mod collector;
mod cost;
mod execute;
mod file;
mod pending;
mod plan;
mod progress;
mod replay;
mod run_source;
mod runner;
mod seed;
mod sim;
mod single_launch;
mod stopped;
mod until;
mod value;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use branchstat_base::files::file_hash;
use branchstat_device::ProbeOptions;
use branchstat_stats::Precision;
pub(crate) use collector::RowCollector;
pub use cost::ProbeCost;
pub use file::ExperimentFile;
pub(crate) use plan::Plan;
use polars::prelude::DataFrame;
pub use replay::{Replay, Replayed, Snapshot};
pub(crate) use run_source::RunSource;
use run_source::Simulation;
pub use runner::FinishedRuns;
pub use sim::Sim;
pub use single_launch::Timing;
pub use value::Value;

use crate::results::{Compiled, IfStopped};
use crate::{Device, IfExists, Result, Results};

/// Many independent runs of one simulation.
///
/// Each run starts with buffers and `__device__` variables as they were when the experiment began,
/// and its writes are discarded.
///
/// ```
/// # use branchstat::prelude::*;
/// let device = Device::cpu()?;
/// let module = device.load("kernels/quadratic.cu")?;
/// let results = Experiment::new("quadratic")
///     .runs(50)
///     .sweep("b_max", [1.0, 2.0, 4.0])
///     .run(&device, |sim| {
///         sim.launch(&module, "solve", 1024, (1024, sim.param("b_max")?, sim.seed()))
///     })?;
/// assert_eq!(results.runs().height(), 150);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Experiment {
    name: String,
    repeats: u64,
    seed: Option<u64>,
    fixed: Vec<(String, Value)>,
    swept: Vec<(String, Vec<Value>)>,
    samples: Option<DataFrame>,
    inputs: Vec<(String, PathBuf)>,
    /// The experiment file that it was read from.
    file: Option<PathBuf>,
    file_hash: Option<String>,
    /// What a reader of the results should know about that file.
    notes: Vec<String>,
    probe_options: ProbeOptions,
    timeout: Option<Duration>,
    until: Option<Precision>,
    store: Option<(PathBuf, IfExists)>,
    shard: Option<(u32, u32)>,
    retries_failed: bool,
    if_stopped: IfStopped,
    progress: Option<progress::ProgressCallback>,
}

impl Experiment {
    /// One run with no parameters. The name labels the results and gives the default seed.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            repeats: 1,
            seed: None,
            fixed: Vec::new(),
            swept: Vec::new(),
            samples: None,
            inputs: Vec::new(),
            file: None,
            file_hash: None,
            notes: Vec::new(),
            probe_options: ProbeOptions::default(),
            timeout: None,
            until: None,
            store: None,
            shard: None,
            retries_failed: false,
            if_stopped: IfStopped::Keep,
            progress: None,
        }
    }

    /// The number of repeats at each point. Run ids go through all points before the next repeat,
    /// so asking for more runs keeps the earlier ones as they were.
    pub fn runs(mut self, repeats: u64) -> Self {
        self.repeats = repeats;
        self
    }

    /// Stops as soon as the rates at every sweep point are this precise, which makes
    /// [`runs`](Self::runs) the most that there may be. The summary says whether they got there.
    pub fn until(mut self, precision: Precision) -> Self {
        self.until = Some(precision);
        self
    }

    /// The seed that every run's seed follows from.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// A parameter with one value.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fixed.push((name.to_owned(), value.into()));
        self
    }

    /// A parameter that takes each of these values. Several sweeps form a grid.
    pub fn sweep(mut self, name: &str, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.swept.push((
            name.to_owned(),
            values.into_iter().map(Into::into).collect(),
        ));
        self
    }

    /// Takes the parameters and sweeps of `other`, each in place of any that has its name. A sweep
    /// that is replaced keeps its position in the grid.
    pub fn override_params(mut self, other: Self) -> Self {
        let axes = Vec::from_iter(self.swept.iter().map(|(name, _)| name.clone()));
        let is_kept = |name: &String| {
            other.fixed.iter().all(|(given, _)| given != name)
                && other.swept.iter().all(|(given, _)| given != name)
        };
        self.fixed.retain(|(name, _)| is_kept(name));
        self.swept.retain(|(name, _)| is_kept(name));
        self.fixed.extend(other.fixed);
        self.swept.extend(other.swept);
        let position = |name: &String| axes.iter().take_while(|&axis| axis != name).count();
        self.swept.sort_by_key(|(name, _)| position(name));
        self
    }

    /// Parameters from the rows of a table, each row a point. The summary pools them.
    pub fn samples(mut self, table: DataFrame) -> Self {
        self.samples = Some(table);
        self
    }

    /// Records the hash of a file that the runs depend on.
    pub fn input(mut self, file: impl AsRef<Path>) -> Self {
        let file = file.as_ref();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_namesake = |(_, path): &&(String, PathBuf)| path.ends_with(&*name);
        let name = match self.inputs.iter().filter(is_namesake).count() {
            0 => name.into_owned(),
            earlier => format!("{name} ({})", earlier + 1),
        };
        self.inputs.push((name, file.to_owned()));
        self
    }

    /// For how many hits of each site in each run a probe keeps the values that it lists. It is 8
    /// unless set, and at most 10,000. Which hits are kept may vary when there are more.
    pub fn witnesses(mut self, hits: u32) -> Self {
        self.probe_options.witnesses = hits;
        self
    }

    /// Also counts the warps that reach each site, and those that split. See [`Results::divergence`].
    pub fn divergence(mut self) -> Self {
        self.probe_options.divergence = true;
        self
    }

    /// Marks a run that takes longer as `timeout`, not counting compiling or being suspended.
    /// Its kernel is ended at that time. [With no worker](Device::in_process), each run is waited
    /// for, and none are batched.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Stores the runs in a folder as they finish, so that memory stays bounded and an interruption
    /// loses only the last few seconds. The folder is checked before the first run.
    pub fn save_to(mut self, folder: impl AsRef<Path>, if_exists: IfExists) -> Self {
        self.store = Some((folder.as_ref().to_owned(), if_exists));
        self
    }

    /// Carries on from the runs of this experiment that were stopped, and ends with the tables of
    /// one straight go. With nothing stopped, it changes nothing.
    ///
    /// With no folder those are the runs that [`Results::stopped`] gives. With one they are its
    /// unfinished results or their unfinished replacement, whatever the [`IfExists`]. Another seed,
    /// parameter, input or source is refused by name. A change to the closure cannot be seen, which
    /// is why resuming must be asked for.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let results = Experiment::new("dice").runs(90).resume().run(&Device::cpu()?, |sim| {
    ///     sim.count_if("six", sim.seed() % 6 == 5).map(drop)
    /// })?;
    /// assert_eq!(results.run_count(), 90);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn resume(mut self) -> Self {
        self.if_stopped = IfStopped::Resume;
        self
    }

    /// Discards the stopped runs that this process holds for the experiment, and any unfinished
    /// replacement in its folder. The folder's own results stay until they are replaced.
    pub fn discard_stopped(mut self) -> Self {
        self.if_stopped = IfStopped::Discard;
        self
    }

    /// When resuming, also does again the runs that the folder has as failed. Each new try takes the
    /// place of the old one, whether it succeeds or not. [`IfExists::Load`] then resumes too.
    pub fn retry_failed(mut self) -> Self {
        self.retries_failed = true;
        self
    }

    /// Does only share `index` of `count`, from 0, which covers every sweep point evenly. Shards may
    /// store their runs in one folder at the same time, and each gives all that the folder then has.
    ///
    /// An experiment with a folder otherwise obeys the variable `BRANCHSTAT_SHARD=K/N`.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// let dice = Experiment::new("dice").runs(90).save_to(&folder, IfExists::Resume);
    /// for (index, missing) in [(2, 60), (0, 30), (1, 0)] {
    ///     let results = dice.clone().shard(index, 3).run(&Device::cpu()?, |sim| {
    ///         sim.count_if("six", sim.seed() % 6 == 5).map(drop)
    ///     })?;
    ///     assert_eq!(results.missing_runs(), missing);
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shard(mut self, index: u32, count: u32) -> Self {
        self.shard = Some((index, count));
        self
    }

    /// Calls `report` now and then with the runs finished and the runs in all, in place of the bar
    /// that a terminal or a notebook gets.
    pub fn on_progress(mut self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }

    /// Calls `simulate` once for each run, in order.
    ///
    /// # Errors
    ///
    /// An error from `simulate` marks its run as failed, and the rest go on. The experiment itself
    /// fails on a mistake such as an unknown kernel or parameter, when its first runs all fail,
    /// when the device or the folder is lost, and when the user presses stop in a notebook.
    /// [`FinishedRuns`] then has what was done.
    pub fn run(
        &self,
        device: &Device,
        mut simulate: impl FnMut(&Sim) -> Result<()>,
    ) -> Result<Results> {
        self.run_dyn(device, &mut simulate)
    }

    /// This is not generic, so that a notebook cell does not compile all of this again.
    fn run_dyn(
        &self,
        device: &Device,
        simulate: &mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<Results> {
        let mut plan = self.plan()?;
        plan.manifest.device = Some(device.info().clone());
        let may_have_runs = self.store.is_some() || stopped::latest_named(&self.name).is_some();
        let loaded = may_have_runs.then(|| loaded_on(device)).transpose()?;
        self.execute(plan, loaded, |plan| {
            Simulation::new(plan, self, device, simulate)
        })
    }

    /// Performs the first run alone, and keeps nothing of it.
    fn first_run(
        &self,
        device: &Device,
        simulate: &mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<()> {
        let plan = Plan::of(self)?;
        let seed = seed::of_run(plan.manifest.seed, 0);
        Simulation::new(plan, self, device, simulate)?.perform_alone(0, seed)
    }

    pub(crate) fn probe_options(&self) -> ProbeOptions {
        self.probe_options
    }

    pub(crate) fn time_limit(&self) -> Option<Duration> {
        self.timeout
    }

    /// The plan, with the hashes of the input files.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let mut plan = Plan::of(self)?;
        for (name, path) in &self.inputs {
            plan.manifest.inputs.insert(name.clone(), file_hash(path)?);
        }
        Ok(plan)
    }
}

/// The modules on a device. A file that was loaded again after an edit counts as it is now.
fn loaded_on(device: &Device) -> Result<Vec<Compiled>> {
    let units = device.with_client(|client| Ok(client.units()))?;
    let mut latest = indexmap::IndexMap::new();
    for (number, unit) in units.iter().enumerate() {
        let (path, compiled) = (&unit.files[0].path, Compiled::of(unit));
        let options = (&compiled.defines, &compiled.auto, compiled.unfused);
        let options = format!("{options:?} {:?}", unit.limits);
        // Sources that were given as text all have one name.
        let key = (path, options, (!path.is_file()).then_some(number));
        latest.insert(key, compiled);
    }
    Ok(latest.into_values().collect())
}

impl std::fmt::Debug for Experiment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the experiment `{}`, with {} runs at each point",
            self.name, self.repeats
        )
    }
}
