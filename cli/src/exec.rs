//! `branchstat exec`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use branchstat::{Executable, Experiment, Value};

use crate::conduct::RunOptions;

#[derive(clap::Args)]
pub struct ExecArgs {
    /// The repeats at each sweep point.
    #[arg(long, value_name = "N", default_value_t = 1)]
    runs: u64,
    /// A parameter that takes each of these values. Several sweeps form a grid.
    #[arg(long = "sweep", value_name = "NAME=A,B,...", value_parser = assignment)]
    sweeps: Vec<(String, String)>,
    /// A parameter with one value. Can be repeated.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
    /// The seed that every run's seed follows from. The default follows from the name.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The experiment's name, in place of the program's.
    #[arg(long)]
    name: Option<String>,
    /// Kill a run that takes longer, and mark it as `timeout`.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Record the hash of a file that the runs depend on. Can be repeated.
    #[arg(long = "input", value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Give each run this file as its standard input.
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Pass the program's output on to standard error.
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    conduct: RunOptions,
    /// The program and its arguments, in which {seed}, {seed32}, {run} and {NAME} are filled in.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn exec(args: ExecArgs) -> anyhow::Result<()> {
    let (program, arguments) = args.command.split_first().context("name a program")?;
    let mut executable = Executable::new(program)
        .args(arguments)
        .show_output(args.show_output);
    if let Some(file) = &args.stdin {
        executable = executable.stdin(file);
    }

    let stem = Path::new(program).file_stem().unwrap_or_default();
    let name = args.name.unwrap_or_else(|| stem.display().to_string());
    let mut experiment = Experiment::new(name).runs(args.runs);
    if let Some(seed) = args.seed {
        experiment = experiment.seed(seed);
    }
    if let Some(limit) = args.timeout {
        experiment = experiment.timeout(limit);
    }
    for (name, text) in &args.params {
        experiment = experiment.param(name, value(text).unwrap_or_else(|| text.into()));
    }
    for (name, list) in &args.sweeps {
        // One word that is only text makes the whole sweep text, as in `1,2,auto`.
        let typed: Option<Vec<_>> = list.split(',').map(value).collect();
        let as_text = || list.split(',').map(Value::from).collect();
        experiment = experiment.sweep(name, typed.unwrap_or_else(as_text));
    }
    let experiment = args.inputs.iter().fold(experiment, Experiment::input);
    args.conduct
        .run(experiment, |experiment| executable.run(&experiment))
}

/// The number or flag that `text` spells. Leading zeros, as in `007`, keep it text.
fn value(text: &str) -> Option<Value> {
    if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    None.or_else(|| text.parse::<i64>().ok().map(Value::from))
        .or_else(|| text.parse::<u64>().ok().map(Value::from))
        .or_else(|| text.parse::<f64>().ok().map(Value::from))
        .or_else(|| text.parse::<bool>().ok().map(Value::from))
}

fn assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    ensure!(!value.is_empty(), "there is no value after the `=`");
    Ok((name.to_owned(), value.to_owned()))
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let limit = Duration::try_from_secs_f64(text.parse()?).ok();
    let limit = limit.filter(|limit| !limit.is_zero());
    limit.context("it must be above 0")
}
