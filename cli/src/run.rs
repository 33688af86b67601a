//! `branchstat run`.

use std::path::PathBuf;

use branchstat::ExperimentFile;

use crate::flags::{AutoProbes, DeviceChoice, Divergence, Witnesses, detail};
use crate::run_options::RunOptions;

#[derive(clap::Args)]
#[command(
    mut_arg("witnesses", |flag| detail(flag, "by default the experiment file's number")),
    mut_arg("divergence", |flag| detail(flag, "store and show those beside visits and hits")),
)]
pub struct RunArgs {
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    witnesses: Witnesses,
    #[command(flatten)]
    divergence: Divergence,
    #[command(flatten)]
    pub file: FileArgs,
}

#[derive(clap::Args)]
pub struct FileArgs {
    /// The experiment, as a TOML file.
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    #[command(flatten)]
    device: DeviceChoice,
    #[command(flatten)]
    auto: AutoProbes,
}

impl FileArgs {
    fn read(&self) -> branchstat::Result<ExperimentFile> {
        let mut file = ExperimentFile::read(&self.path)?;
        if let Some(choice) = self.auto.choice() {
            file.source = file.source.auto(choice);
        }
        Ok(file)
    }
}

impl RunArgs {
    /// The experiment file, as the flags change it.
    pub fn read(&self) -> anyhow::Result<ExperimentFile> {
        let mut file = self.file.read()?;
        for (name, _) in self.options.assignments() {
            let path = self.file.path.display();
            anyhow::ensure!(file.has_param(name), "{path} has no parameter `{name}`");
        }
        file.experiment = self.options.apply(file.experiment)?;
        if let Some(hits) = self.witnesses.hits {
            file.experiment = file.experiment.witnesses(hits);
        }
        if self.divergence.is_set {
            file.experiment = file.experiment.divergence();
        }
        Ok(file)
    }
}

pub fn run(args: RunArgs) -> anyhow::Result<()> {
    let results = args.read()?.run(&args.file.device.open()?)?;
    args.options.print_summary(&results)
}
