//! What `run` and `exec` share: which runs to do, when to stop, and where the results go.

use std::time::Duration;

use anyhow::ensure;
use branchstat::stats::Precision;
use branchstat::{Experiment, IfExists, Results, Value};
use branchstat_base::notice::inform;
use branchstat_base::seconds::parse_time_limit;

use crate::flags::{
    Out, Params, Rarest, Replace, RetryFailed, ShardChoice, Sites, assignment, detail,
};
use crate::output::print;

/// A summary takes memory for each run and each row of counts, where running takes none.
const MAX_SUMMARISED_ROWS: u64 = 3_000_000;

const OUT: &str = "a folder for the results. Runs that it holds already are not done again";
const SITE: &str = "--precision waits for no other. Can be repeated";

#[derive(clap::Args)]
#[command(
    mut_arg("out", |out| Out::as_folder(out, OUT).required(true)),
    mut_arg("site", |site| detail(site, SITE).requires("precision")),
    mut_arg("rarest", |rarest| rarest.requires("precision")),
)]
pub struct RunOptions {
    #[command(flatten)]
    pub out: Out,
    /// The repeats at each sweep point. Unless an experiment file says, there is 1.
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    #[command(flatten)]
    params: Params,
    /// Give a parameter each of these values. Several sweeps form a grid.
    #[arg(long = "sweep", value_name = "NAME=A,B,...", value_parser = assignment)]
    sweeps: Vec<(String, String)>,
    /// The seed of the runs' seeds. Unless an experiment file says, it is a hash of the name.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// Stop a run that takes longer, and mark it as `timeout`.
    #[arg(long, value_name = "SECONDS", value_parser = parse_time_limit, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// Stop once every interval lies within this fraction of its rate. The runs are then a maximum.
    #[arg(long, value_name = "FRACTION")]
    pub precision: Option<f64>,
    #[command(flatten)]
    sites: Sites,
    #[command(flatten)]
    rarest: Rarest,
    #[command(flatten)]
    pub replace: Replace,
    #[command(flatten)]
    retry_failed: RetryFailed,
    #[command(flatten)]
    pub share: ShardChoice,
}

impl RunOptions {
    /// The experiment, with these options in place of its own.
    pub fn apply(&self, mut experiment: Experiment) -> anyhow::Result<Experiment> {
        experiment = experiment.override_params(self.parameters()?);
        if let Some(runs) = self.runs {
            experiment = experiment.runs(runs);
        }
        if let Some(seed) = self.seed {
            experiment = experiment.seed(seed);
        }
        if let Some(limit) = self.timeout {
            experiment = experiment.timeout(limit);
        }
        if let Some(fraction) = self.precision {
            let precision = Precision::within(fraction).sites(&self.sites.names);
            experiment = experiment.until(precision.rarest(self.rarest.share));
        }
        if self.retry_failed.is_set {
            experiment = experiment.retry_failed();
        }
        if let Some(shard) = self.share.shard {
            experiment = experiment.shard(shard.index(), shard.count());
        }
        let if_exists = match self.replace.is_set {
            true => IfExists::Replace,
            false => IfExists::Resume,
        };
        Ok(experiment.save_to(self.out.required(), if_exists))
    }

    /// The name and the text of each `--param` and `--sweep`.
    pub fn assignments(&self) -> impl Iterator<Item = &(String, String)> {
        self.params.values.iter().chain(&self.sweeps)
    }

    fn parameters(&self) -> anyhow::Result<Experiment> {
        for (name, text) in self.assignments() {
            ensure!(!text.is_empty(), "there is no value after `{name}=`");
        }
        let mut given = Experiment::new("command line");
        for (name, text) in &self.params.values {
            given = given.param(name, value(text).unwrap_or_else(|| text.into()));
        }
        for (name, list) in &self.sweeps {
            let has_gap = list.split(',').any(str::is_empty);
            ensure!(!has_gap, "the sweep `{name}={list}` has an empty value");
            // One word that is only text makes the whole sweep text, as in `1,2,auto`.
            let typed: Option<Vec<_>> = list.split(',').map(value).collect();
            let as_text = || list.split(',').map(Value::from).collect();
            given = given.sweep(name, typed.unwrap_or_else(as_text));
        }
        Ok(given)
    }

    pub fn print_summary(&self, results: &Results) -> anyhow::Result<()> {
        let out = self.out.required().display();
        inform(format_args!("Stored the results in {out}"));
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

/// The number or bool that `text` spells. Leading zeros, as in `007`, keep it text.
fn value(text: &str) -> Option<Value> {
    if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    None.or_else(|| text.parse::<i64>().ok().map(Value::from))
        .or_else(|| text.parse::<u64>().ok().map(Value::from))
        .or_else(|| text.parse::<f64>().ok().map(Value::from))
        .or_else(|| text.parse::<bool>().ok().map(Value::from))
}
