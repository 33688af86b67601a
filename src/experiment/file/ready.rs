//! An experiment file on a device: compiled, with its shared buffers made.

use branchstat_base::files::folder_of;
use branchstat_base::invalid;
use branchstat_device::RawBuffer;

use super::ExperimentFile;
use super::launch::LaunchSpec;
use super::variables::Variables;
use crate::experiment::{Experiment, Plan, Replay, Replayed};
use crate::{Arg, Device, Module, ProbeCost, Result, Results, Shape, Sim};

/// The first module is the one that runs. Any other is only given the same variables.
struct Ready<'a, const N: usize> {
    file: &'a ExperimentFile,
    modules: [Module; N],
    /// The variables that each run sets.
    varying: Variables,
    /// For each buffer, the copy that all runs share, if it is the same in all.
    shared: Vec<Option<RawBuffer>>,
}

impl ExperimentFile {
    /// Compiles the source, makes the buffers, and runs the launches in order in each run.
    pub fn run(&self, device: &Device) -> Result<Results> {
        // Past a limit, the refusal comes before the compiling.
        Plan::of(&self.experiment)?;
        let mut experiment = self.experiment.clone();
        experiment.notes = self.unused_parameters()?;
        let ready = Ready::new(
            self,
            &self.experiment,
            device,
            [device.load(self.source.clone())?],
        )?;
        experiment.run(device, |sim| ready.simulate(sim))
    }

    /// Runs one of the runs that this file gave again, with its source and inputs as they are now.
    pub fn replay(&self, replay: &Replay, device: &Device) -> Result<Replayed> {
        let mut replay = replay.clone();
        replay.experiment.inputs = self.experiment.inputs.clone();
        replay.experiment.file = self.experiment.file.clone();
        replay.experiment.file_hash = self.experiment.file_hash.clone();
        let source = match replay.automatic_probes() {
            Some(choice) => self.source.clone().auto(choice.clone()),
            None => self.source.clone(),
        };
        let ready = Ready::new(self, &replay.experiment, device, [device.load(source)?])?;
        replay.run(device, |sim| ready.simulate(sim))
    }

    /// [`Device::measure`] for each launch of the first run.
    pub fn measure(&self, device: &Device) -> Result<Vec<ProbeCost>> {
        let modules = device.load_with_and_without(self.source.clone())?;
        let (ready, mut costs) = (
            Ready::new(self, &self.experiment, device, modules)?,
            Vec::new(),
        );
        self.experiment.first_run(device, &mut |sim| {
            ready.each_launch(sim, |launch, shape, args| {
                // Measuring collects counts, and must find none of the run's.
                sim.wait()?;
                let mut client = sim.client.borrow_mut();
                costs.push(ProbeCost::of(
                    &mut client,
                    &ready.modules,
                    &launch.kernel,
                    shape,
                    &args,
                )?);
                drop(client);
                sim.launch(&ready.modules[0], &launch.kernel, shape, args)
            })
        })?;
        Ok(costs)
    }
}

impl<'a, const N: usize> Ready<'a, N> {
    fn new(
        file: &'a ExperimentFile,
        experiment: &Experiment,
        device: &Device,
        modules: [Module; N],
    ) -> Result<Self> {
        let plan = Plan::of(experiment)?;
        let is_taken = |name: &&String| plan.has(name) || ["seed", "run"].contains(&name.as_str());
        if let Some(name) = file.buffers.keys().find(is_taken) {
            return Err(invalid!(
                "{} is named like a parameter; rename it",
                buffer_called(name)
            ));
        }
        let shared = device.with_client(|client| {
            // Compiled now, so that no run's time includes it.
            client.probe_options = experiment.detail;
            for launch in &file.launches {
                client.kernel(&modules[0], &launch.kernel)?;
            }
            let buffers = file.buffers.iter().map(|(name, buffer)| {
                buffer
                    .upload_if_fixed(client, folder_of(&file.path))
                    .map_err(|error| error.within(buffer_called(name)))
            });
            buffers.collect::<Result<Vec<_>>>()
        })?;
        let buffer = |name: &str| shared[file.buffers.get_index_of(name)?].as_ref();
        let mut varying = Variables::default();
        for module in &modules {
            varying = file.variables.write_fixed(device, module, &plan, buffer)?;
        }
        Ok(Self {
            file,
            modules,
            varying,
            shared,
        })
    }

    fn simulate(&self, sim: &Sim) -> Result<()> {
        self.each_launch(sim, |launch, shape, args| {
            sim.launch(&self.modules[0], &launch.kernel, shape, args)
        })
    }

    /// Makes the run's own buffers, and hands over each launch in turn.
    fn each_launch(
        &self,
        sim: &Sim,
        mut perform: impl FnMut(&LaunchSpec, Shape, Vec<Arg>) -> Result<()>,
    ) -> Result<()> {
        let buffers = &self.file.buffers;
        let own = buffers
            .iter()
            .zip(&self.shared)
            .map(|((name, buffer), shared)| {
                buffer
                    .make_for_run(sim, name, shared.as_ref())
                    .map_err(|error| error.within(buffer_called(name)))
            });
        let own = own.collect::<Result<Vec<_>>>()?;
        let buffer = |name: &str| {
            let position = buffers.get_index_of(name)?;
            self.shared[position].as_ref().or(own[position].as_ref())
        };
        for module in &self.modules {
            self.varying.write(sim, module, buffer)?;
        }
        self.file.launches.iter().try_for_each(|launch| {
            let (shape, args) = launch.resolve(sim, buffer)?;
            perform(launch, shape, args)
        })
    }
}

fn buffer_called(name: &str) -> String {
    format!("the buffer `{name}`")
}
