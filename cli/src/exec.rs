//! `branchstat exec`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use branchstat::{Executable, Experiment};

use crate::flags::{AutoProbes, Divergence, Witnesses, detail};
use crate::known_commands;
use crate::run_options::RunOptions;

#[derive(clap::Args)]
#[command(
    mut_arg("auto", |flag| detail(flag, "that which the program compiles at run time")),
    mut_arg("divergence", |flag| detail(flag, "store and show those beside visits and hits")),
)]
pub struct ExecArgs {
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    auto: AutoProbes,
    #[command(flatten)]
    witnesses: Witnesses,
    #[command(flatten)]
    divergence: Divergence,
    /// Begin a new step at each launch of this kernel but the first.
    #[arg(long, value_name = "NAME")]
    step_kernel: Option<String>,
    /// The experiment's name, in place of the program's.
    #[arg(long)]
    name: Option<String>,
    /// Record the hash of a file that the runs depend on. Can be repeated.
    #[arg(long = "input", value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// Give each run this file as its standard input.
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// Pass the program's output on to standard error.
    #[arg(long)]
    show_output: bool,
    /// The program and its arguments, in which {seed}, {seed32}, {run} and {NAME} are filled in.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl ExecArgs {
    pub fn program(&self) -> &Path {
        Path::new(&self.command[0])
    }

    pub fn name(&self) -> String {
        let stem = self.program().file_stem().unwrap_or_default();
        self.name.clone().unwrap_or(stem.display().to_string())
    }

    pub fn experiment(&self) -> anyhow::Result<Experiment> {
        let mut experiment = self.options.apply(Experiment::new(self.name()))?;
        if let Some(hits) = self.witnesses.hits {
            experiment = experiment.witnesses(hits);
        }
        if self.divergence.is_set {
            experiment = experiment.divergence();
        }
        Ok(self.inputs.iter().fold(experiment, Experiment::input))
    }
}

pub fn exec(args: ExecArgs) -> anyhow::Result<()> {
    let mut executable = Executable::new(args.program())
        .args(&args.command[1..])
        .show_output(args.show_output);
    if let Some(file) = &args.stdin {
        executable = executable.stdin(file);
    }
    if let Some(name) = &args.step_kernel {
        executable = executable.step_kernel(name);
    }
    if let Some(choice) = args.auto.choice() {
        executable = executable.auto(choice);
    }
    known_commands::add(&args.command);
    let results = executable.run(&args.experiment()?)?;
    args.options.print_summary(&results)
}
