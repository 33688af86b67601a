//! `branchstat run`.

use std::path::PathBuf;

use branchstat::stats::{Precision, RAREST_RUN};
use branchstat::{Device, ExperimentFile, IfExists};
use indicatif::{ProgressBar, ProgressStyle};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The experiment, as a TOML file.
    file: PathBuf,
    /// The folder for the results.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where to run. `auto` takes the GPU if there is one.
    #[arg(long, default_value = "auto", value_parser = ["auto", "cpu", "gpu"])]
    device: String,
    /// The repeats at each sweep point, in place of the file's.
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Stop once every interval lies within this fraction of its rate. The runs are then a maximum.
    #[arg(long, value_name = "FRACTION")]
    precision: Option<f64>,
    /// Wait only for this site to be precise. Can be repeated.
    #[arg(long = "site", value_name = "NAME", requires = "precision")]
    sites: Vec<String>,
    /// The rarest kind of run that matters, as a share of all. It sets the fewest runs.
    #[arg(long, value_name = "SHARE", default_value_t = RAREST_RUN, requires = "precision")]
    rarest: f64,
    /// Replace any results that the folder holds.
    #[arg(long)]
    replace: bool,
}

pub fn run(args: RunArgs) -> anyhow::Result<()> {
    let mut file = ExperimentFile::read(&args.file)?;
    if let Some(runs) = args.runs {
        file.experiment = file.experiment.runs(runs);
    }
    if let Some(fraction) = args.precision {
        let precision = Precision::within(fraction)
            .sites(&args.sites)
            .rarest(args.rarest);
        file.experiment = file.experiment.until(precision);
    }
    let if_exists = if args.replace {
        IfExists::Replace
    } else {
        IfExists::Refuse
    };
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} runs, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let progress = bar.clone();
    file.experiment =
        file.experiment
            .save_to(&args.out, if_exists)
            .on_progress(move |done, all| {
                progress.set_length(all);
                progress.set_position(done);
            });

    let results = file.run(&args.device.parse::<Device>()?);
    bar.finish_and_clear();
    let results = results?;
    eprintln!("Stored the results in {}", args.out.display());
    crate::output::print(results.overview()?)
}
