//! What `run` and `exec` share: when to stop, which shard to do, and where the results go.

use std::io::{Write, stderr};
use std::path::PathBuf;

use branchstat::stats::{Precision, RAREST_RUN};
use branchstat::{Experiment, IfExists, Results, Shard};

use crate::output::print;

/// A summary takes memory for each run and each row of counts, where running takes none.
const MAX_SUMMARISED_ROWS: u64 = 3_000_000;

#[derive(clap::Args)]
pub struct RunOptions {
    /// The folder for the results. If it has some of the runs already, only the others are done.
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
    /// Replace any results that the folder holds, once the new ones are whole.
    #[arg(long)]
    replace: bool,
    /// Also do again the runs that the folder has as failed, as with a longer time-out.
    #[arg(long)]
    retry_failed: bool,
    /// Do only share K of N, from 0. Shards may write to one folder at the same time.
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
}

impl RunOptions {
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
            IfExists::Resume
        };
        if self.retry_failed {
            experiment = experiment.retry_failed();
        }
        if let Some(shard) = self.shard {
            experiment = experiment.shard(shard.index(), shard.count());
        }
        let results = run(experiment.save_to(&self.out, if_exists))?;
        let out = self.out.display();
        _ = writeln!(stderr(), "Stored the results in {out}");
        if results.count_rows() + results.run_count() > MAX_SUMMARISED_ROWS {
            let (runs, missing) = (results.run_count(), results.missing_runs());
            return print(format_args!(
                "{runs} runs are stored and {missing} missing. `branchstat summary {out}` gives their summary."
            ));
        }
        print(results.overview()?)?;
        if results.has_divergence() {
            print(format_args!("\n{}", results.divergence()?.overview()?))?;
        }
        Ok(())
    }
}
