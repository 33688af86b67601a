//! An experiment file on a device: compiled, with its shared buffers made.

use branchstat_base::files::folder_of;
use branchstat_base::invalid;
use branchstat_device::{ArgValue, RawBuffer};

use super::term::Term;
use super::{ExperimentFile, in_buffer};
use crate::experiment::{Experiment, Plan, Replay, Replayed};
use crate::{Arg, Device, Error, Module, ProbeCost, Result, Results, Shape, Sim};

struct Ready<'a> {
    file: &'a ExperimentFile,
    /// The first module is the one that runs. Any other is only given the same variables.
    modules: Vec<Module>,
    /// The variables that each run sets.
    varying: Vec<(&'a str, &'a Term)>,
    /// For each buffer, the copy that all runs share, if it is the same in all.
    shared: Vec<Option<RawBuffer>>,
}

impl ExperimentFile {
    /// Compiles the source, makes the buffers, and runs the launches in order in each run.
    pub fn run(&self, device: &Device) -> Result<Results> {
        // An experiment that is over a limit is refused before anything is compiled.
        Plan::of(&self.experiment)?;
        let mut experiment = self.experiment.clone();
        experiment.notes = self.unused_parameters()?;
        let module = device.load(self.source.clone())?;
        let ready = Ready::new(self, &self.experiment, device, vec![module])?;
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
        let ready = Ready::new(self, &replay.experiment, device, vec![device.load(source)?])?;
        replay.run(device, |sim| ready.simulate(sim))
    }

    /// [`Device::measure`] for each launch of the first run.
    pub fn measure(&self, device: &Device) -> Result<Vec<ProbeCost>> {
        let modules = device.load_with_and_without(self.source.clone())?;
        let ready = Ready::new(self, &self.experiment, device, modules)?;
        let (modules, mut costs) = (&ready.modules, Vec::new());
        self.experiment.first_run(device, &mut |sim| {
            ready.each_launch(sim, |kernel, shape, args| {
                // Measuring collects counts, and must find none of the run's.
                sim.wait()?;
                let cost =
                    ProbeCost::of(&mut sim.client.borrow_mut(), modules, kernel, shape, &args);
                costs.push(cost?);
                sim.launch(&modules[0], kernel, shape, args)
            })
        })?;
        Ok(costs)
    }
}

impl<'a> Ready<'a> {
    fn new(
        file: &'a ExperimentFile,
        experiment: &Experiment,
        device: &Device,
        modules: Vec<Module>,
    ) -> Result<Self> {
        let plan = Plan::of(experiment)?;
        let is_taken = |name: &&String| plan.has(name) || ["seed", "run"].contains(&name.as_str());
        if let Some(name) = file.buffers.keys().find(is_taken) {
            return Err(invalid!(
                "the buffer `{name}` is named like a parameter; rename it"
            ));
        }
        let shared = device.with_client(|client| {
            // The kernels are compiled now, so that no run's time includes it.
            client.probe_options = experiment.probe_options;
            for launch in &file.launches {
                client.kernel(&modules[0], &launch.kernel)?;
            }
            let buffers = file.buffers.iter().map(|(name, buffer)| {
                in_buffer(name, buffer.upload_if_fixed(client, folder_of(&file.path)))
            });
            buffers.collect::<Result<Vec<_>>>()
        })?;
        let fixed = |name: &str| match file.buffers.get_index_of(name) {
            Some(position) => shared[position].as_ref().map(ArgValue::Buffer).ok_or(()),
            None => {
                let parameter = experiment.fixed.iter().find(|(own, _)| own == name);
                let number = parameter.and_then(|(_, value)| value.number());
                number.map(ArgValue::Number).ok_or(())
            }
        };
        // A variable that is the same in every run is written once, so that runs can be batched.
        let mut varying = Vec::new();
        for (name, term) in &file.variables {
            match term.with_names(&fixed) {
                Ok(value) => {
                    for module in &modules {
                        device.write_variable(module, name, Arg(value.clone()))?;
                    }
                }
                Err(()) => varying.push((name.as_str(), term)),
            }
        }
        Ok(Self {
            file,
            modules,
            varying,
            shared,
        })
    }

    fn simulate(&self, sim: &Sim) -> Result<()> {
        self.each_launch(sim, |kernel, shape, args| {
            sim.launch(&self.modules[0], kernel, shape, args)
        })
    }

    /// Makes the run's own buffers, and hands over each launch in turn.
    fn each_launch(
        &self,
        sim: &Sim,
        mut perform: impl FnMut(&str, Shape, Vec<Arg>) -> Result<()>,
    ) -> Result<()> {
        let buffers = &self.file.buffers;
        let mut own = Vec::new();
        for ((name, spec), shared) in buffers.iter().zip(&self.shared) {
            own.push(in_buffer(
                name,
                spec.make_for_run(sim, name, shared.as_ref()),
            )?);
        }
        let buffer = |name: &str| {
            let position = buffers.get_index_of(name)?;
            self.shared[position].as_ref().or(own[position].as_ref())
        };
        for module in &self.modules {
            for (name, term) in &self.varying {
                let refused = |error: Error| error.within(format_args!("cannot write `{name}`"));
                let value = term.given(sim, &buffer).map_err(refused)?;
                sim.write_variable(module, name, Arg(value))?;
            }
        }
        self.file.launches.iter().try_for_each(|launch| {
            let (shape, args) = launch.resolve(sim, buffer)?;
            perform(&launch.kernel, shape, args)
        })
    }
}
