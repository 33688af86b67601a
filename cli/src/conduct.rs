//! What `run` and `exec` share: when to stop, where the results go, and what is shown meanwhile.

use std::path::PathBuf;

use branchstat::stats::{Precision, RAREST_RUN};
use branchstat::{Experiment, IfExists, Results};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::print;

#[derive(clap::Args)]
pub struct Conduct {
    /// The folder for the results.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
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

impl Conduct {
    /// Has `run` run the experiment with these options, and prints its summary.
    pub fn run(
        &self,
        mut experiment: Experiment,
        run: impl FnOnce(Experiment) -> branchstat::Result<Results>,
    ) -> anyhow::Result<()> {
        if let Some(fraction) = self.precision {
            let precision = Precision::within(fraction)
                .sites(&self.sites)
                .rarest(self.rarest);
            experiment = experiment.until(precision);
        }
        let if_exists = if self.replace {
            IfExists::Replace
        } else {
            IfExists::Refuse
        };
        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} runs, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let progress = bar.clone();
        let experiment = experiment
            .save_to(&self.out, if_exists)
            .on_progress(move |done, all| {
                progress.set_length(all);
                progress.set_position(done);
            });

        let results = run(experiment);
        bar.finish_and_clear();
        let results = results?;
        eprintln!("Stored the results in {}", self.out.display());
        print(results.overview()?)?;
        if results.has_divergence() {
            print(format_args!("\n{}", results.divergence()?.overview()?))?;
        }
        Ok(())
    }
}
