//! `branchstat run`.

use std::path::PathBuf;

use branchstat::{Device, ExperimentFile};

use crate::automatic::AutoArgs;
use crate::conduct::Conduct;

#[derive(clap::Args)]
pub struct RunArgs {
    /// The experiment, as a TOML file.
    file: PathBuf,
    /// Where to run. `auto` takes the GPU if there is one.
    #[arg(long, default_value = "auto", value_parser = ["auto", "cpu", "gpu"])]
    device: String,
    /// The repeats at each sweep point, in place of the file's.
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    #[command(flatten)]
    auto: AutoArgs,
    #[command(flatten)]
    conduct: Conduct,
}

pub fn run(args: RunArgs) -> anyhow::Result<()> {
    let mut file = ExperimentFile::read(&args.file)?;
    if let Some(runs) = args.runs {
        file.experiment = file.experiment.runs(runs);
    }
    if let Some(choice) = args.auto.choice() {
        file.source = file.source.auto(choice);
    }
    args.conduct.run(file.experiment.clone(), |experiment| {
        file.experiment = experiment;
        file.run(&args.device.parse::<Device>()?)
    })
}
