//! Repeating a built program.

mod process;
mod runner;
mod template;
mod transcript;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use branchstat_base::error::AtPath;
use branchstat_base::files::file_hash;
use branchstat_base::invalid;
use indexmap::IndexMap;
use runner::ProgramRunner;
use template::RunValues;

use crate::experiment::Plan;
use crate::{DeviceInfo, Experiment, Result, Results};

/// A program that was built through [`Nvcc`](crate::Nvcc), and the arguments to start it with.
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
}

impl Executable {
    /// A path, or a name to look for on the `PATH`. It may be a script that starts the program.
    pub fn new(program: impl AsRef<Path>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            arguments: Vec::new(),
            input: None,
            shows_output: false,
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

    /// Starts the program for each run of the experiment, or hands the run to a process that asks
    /// for one with `branchstat::next_run()`. Every count has the `kernel` `(program)`.
    ///
    /// # Errors
    ///
    /// A crash, a kernel fault or an exit code other than 0 marks its run as failed, and the rest
    /// go on. A run that passes the experiment's timeout is killed. The experiment itself fails
    /// when the program cannot start or has no probes, and when its first runs all fail.
    pub fn run(&self, experiment: &Experiment) -> Result<Results> {
        if experiment.wants_divergence() {
            return Err(invalid!(
                "divergence is not counted in a program of your own; load its kernel file instead"
            ));
        }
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
        // The rest is known once the program has run.
        plan.manifest.device = Some(DeviceInfo::unused_gpu());
        experiment.execute(plan, None, |plan| {
            Ok(ProgramRunner::new(self, experiment.time_limit(), plan))
        })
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
    /// behind `mpirun`, or data.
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
