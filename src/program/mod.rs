//! Repeating a user's own program. `crates/program` builds and watches it.

mod cost;
mod notes;
mod runner;
mod template;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use branchstat_base::error::AtPath;
use branchstat_base::files::file_hash;
use branchstat_base::invalid;
use branchstat_program::WatchOptions;
pub use cost::{KernelCost, ProgramCost};
use indexmap::IndexMap;
use runner::ProgramRunner;
use template::RunValues;

use crate::experiment::Plan;
use crate::{Auto, DeviceInfo, Experiment, Manifest, Replay, Replayed, Result, Results};

/// A program and the arguments to start it with. Its kernels were built through
/// [`Nvcc`](crate::Nvcc), or it compiles them at run time.
///
/// In an argument, `{seed}`, `{seed32}`, `{run}` and `{name}` stand for a run's seed, its low 32
/// bits, its id and its parameters. They are also in the environment, as `BRANCHSTAT_SEED`,
/// `BRANCHSTAT_SEED32`, `BRANCHSTAT_RUN` and `BRANCHSTAT_PARAM_name`. No shell sees any of them.
///
/// ```no_run
/// # use branchstat::{Executable, Experiment};
/// let solver = Executable::new("build/solver").args(["--seed={seed}", "--dt={dt}"]);
/// let results = solver.run(&Experiment::new("solver").runs(100).sweep("dt", [0.1, 0.2]))?;
/// # Ok::<(), branchstat::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Executable {
    program: PathBuf,
    arguments: Vec<OsString>,
    input: Option<PathBuf>,
    shows_output: bool,
    step_kernel: Option<String>,
    auto: Option<Auto>,
}

impl Executable {
    /// A path, or a name to look for on the `PATH`. It may be a script that starts the program.
    pub fn new(program: impl AsRef<Path>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            arguments: Vec::new(),
            input: None,
            shows_output: false,
            step_kernel: None,
            auto: None,
        }
    }

    /// Adds arguments, which may hold placeholders.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let arguments = arguments.into_iter();
        self.arguments
            .extend(arguments.map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Gives the program this file as its standard input, which is otherwise empty.
    pub fn stdin(mut self, file: impl AsRef<Path>) -> Self {
        self.input = Some(file.as_ref().to_owned());
        self
    }

    /// Passes the program's output on to standard error. Otherwise only the last lines of a failed
    /// run are kept, in its message.
    pub fn show_output(mut self, shows_output: bool) -> Self {
        self.shows_output = shows_output;
        self
    }

    /// Begins a new step at each launch of this kernel but the first. Its namespaces and template
    /// arguments may be left out.
    pub fn step_kernel(mut self, name: &str) -> Self {
        self.step_kernel = Some(name.to_owned());
        self
    }

    /// Adds automatic probes to the source that the program compiles with NVRTC, such as CuPy's raw
    /// kernels. What nvcc compiles gets them from [`Nvcc::auto`](crate::Nvcc::auto).
    pub fn auto(mut self, choice: Auto) -> Self {
        self.auto = Some(choice);
        self
    }

    /// The program that made some results, as it was started then. Results may come from anyone, so
    /// look at [`Manifest::command`] before you run those of others.
    pub fn of(manifest: &Manifest) -> Result<Self> {
        let (program, arguments) = manifest
            .command
            .split_first()
            .ok_or_else(|| invalid!("these runs were not a program's"))?;
        Ok(Self::new(program)
            .args(arguments)
            .with_settings_of(manifest))
    }

    /// Takes the standard input, the steps and the automatic probes from earlier runs.
    pub fn with_settings_of(mut self, manifest: &Manifest) -> Self {
        self.input = manifest.stdin.as_ref().map(PathBuf::from);
        (self.step_kernel, self.auto) = (manifest.step_kernel.clone(), manifest.auto.clone());
        self
    }

    /// Starts the program for each run of the experiment, or hands the run to a process that asks
    /// for one with `branchstat::next_run()`.
    ///
    /// # Errors
    ///
    /// A crash, a kernel fault or an exit code other than 0 marks its run as failed, and the rest
    /// go on. So does a run in which no kernel with probes was seen. A run that passes the experiment's
    /// timeout is killed. The experiment itself fails when the program cannot start, and when its
    /// first runs all fail.
    pub fn run(&self, experiment: &Experiment) -> Result<Results> {
        let (experiment, plan) = self.plan(experiment)?;
        experiment.execute(plan, None, |plan| {
            ProgramRunner::new(self, &experiment, plan, self.watch_options(&experiment))
        })
    }

    /// Starts the program again for one stored run, once for each repeat. Divergence, and witnesses at
    /// every site, need a [detailed](crate::Nvcc::detailed) build or source that is compiled at run time.
    pub fn replay(&self, replay: &Replay) -> Result<Replayed> {
        replay.run_from(|| {
            let (experiment, plan) = self.plan(&replay.experiment)?;
            let options = self.watch_options(&experiment);
            Ok(ProgramRunner::new(self, &experiment, plan, options)?.for_replay())
        })
    }

    fn watch_options(&self, experiment: &Experiment) -> WatchOptions {
        WatchOptions {
            probes: experiment.probe_options(),
            auto: self.auto.clone(),
            step_kernel: self.step_kernel.clone(),
            ..WatchOptions::default()
        }
    }

    /// The experiment with the program among its inputs, and its plan.
    fn plan(&self, experiment: &Experiment) -> Result<(Experiment, Plan)> {
        let file = which::which(&self.program).map_err(|_| {
            let name = self.program.display();
            match self.program.is_file() && self.program.components().count() == 1 {
                true => invalid!("{name} is not on the PATH; write it as ./{name}"),
                false => invalid!("{name} is missing or is not executable"),
            }
        })?;
        let inputs = [&file].into_iter().chain(&self.input);
        let experiment = inputs.fold(experiment.clone(), Experiment::input);

        let mut plan = experiment.plan()?;
        let arguments = self.arguments.iter().map(OsString::as_os_str);
        let words = [self.program.as_os_str()].into_iter().chain(arguments);
        plan.manifest.command = words.map(|word| word.display().to_string()).collect();
        plan.manifest.named_files = self.named_files();
        plan.manifest.stdin = self.input.as_ref().map(|file| file.display().to_string());
        plan.manifest.step_kernel.clone_from(&self.step_kernel);
        plan.manifest.auto.clone_from(&self.auto);
        // The rest is known once the program has run.
        plan.manifest.device = Some(DeviceInfo::unused_gpu());
        Ok((experiment, plan))
    }

    fn command(&self, values: &RunValues) -> Result<Command> {
        let mut command = Command::new(&self.program);
        for argument in &self.arguments {
            command.arg(values.fill(argument)?);
        }
        command.envs(values.environment());
        command.stdin(match &self.input {
            Some(file) => File::open(file).at("read", file)?.into(),
            None => Stdio::null(),
        });
        Ok(command)
    }

    /// The hash of each file that an argument names, whole or after its `=`: a script, the program
    /// behind `mpirun`, or data. A file that we cannot read, the program cannot read either.
    fn named_files(&self) -> IndexMap<String, String> {
        let arguments = self.arguments.iter().filter_map(|it| it.to_str());
        let names = arguments.flat_map(|text| [Some(text), text.split_once('=').map(|it| it.1)]);
        let files = names.flatten().filter(|name| Path::new(name).is_file());
        let hashed = |name: &str| Some((name.to_owned(), file_hash(Path::new(name)).ok()?));
        files.filter_map(hashed).collect()
    }

    /// Whether runs differ in their arguments.
    fn varies(&self, plan: &Plan) -> bool {
        let mut arguments = self.arguments.iter();
        arguments.any(|argument| template::varies(argument, plan))
    }
}
