//! `branchstat run` and `branchstat measure`.

use std::path::{Path, PathBuf};

use branchstat::{Device, ExperimentFile};

use crate::automatic::AutoArgs;
use crate::conduct::RunOptions;

#[derive(clap::Args)]
pub struct RunArgs {
    /// The experiment, as a TOML file.
    file: PathBuf,
    #[command(flatten)]
    device: DeviceChoice,
    /// The repeats at each sweep point, in place of the file's.
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// The hits of each site in each run to keep the values of, in place of the file's.
    #[arg(long, value_name = "N")]
    witnesses: Option<u32>,
    /// Also count the warps that reach each site, and those that split there.
    #[arg(long)]
    divergence: bool,
    #[command(flatten)]
    auto: AutoArgs,
    #[command(flatten)]
    conduct: RunOptions,
}

#[derive(clap::Args)]
pub struct MeasureArgs {
    /// The experiment, as a TOML file.
    file: PathBuf,
    #[command(flatten)]
    device: DeviceChoice,
    #[command(flatten)]
    auto: AutoArgs,
}

#[derive(clap::Args)]
pub struct DeviceChoice {
    /// Where to run: cpu, gpu, or several GPUs as in gpu:0,1. `auto` takes the GPU if there is one.
    #[arg(long, default_value = "auto")]
    device: String,
}

impl DeviceChoice {
    pub fn open(&self) -> branchstat::Result<Device> {
        Device::in_worker(&self.device)
    }
}

fn read(path: &Path, auto: &AutoArgs) -> branchstat::Result<ExperimentFile> {
    let mut file = ExperimentFile::read(path)?;
    if let Some(choice) = auto.choice() {
        file.source = file.source.auto(choice);
    }
    Ok(file)
}

pub fn run(args: RunArgs) -> anyhow::Result<()> {
    let mut file = read(&args.file, &args.auto)?;
    let mut experiment = file.experiment.clone();
    if let Some(runs) = args.runs {
        experiment = experiment.runs(runs);
    }
    if let Some(hits) = args.witnesses {
        experiment = experiment.witnesses(hits);
    }
    if args.divergence {
        experiment = experiment.divergence();
    }
    args.conduct.run(experiment, |experiment| {
        file.experiment = experiment;
        file.run(&args.device.open()?)
    })
}

pub fn measure(args: MeasureArgs) -> anyhow::Result<()> {
    let costs = read(&args.file, &args.auto)?.measure(&args.device.open()?)?;
    let costs: Vec<_> = costs.iter().map(ToString::to_string).collect();
    crate::output::print(costs.join("\n\n"))
}
