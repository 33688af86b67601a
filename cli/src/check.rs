//! `branchstat check`.

use branchstat::stats::RAREST_RUN;
use branchstat::{Budget, Verdict};

use crate::input::{AllowFailed, Input};
use crate::output::{TableFile, print};

// 1 is any error, and 2 a mistake in the command line.
const EXCEEDED: i32 = 3;
const UNDECIDED: i32 = 4;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("budgets").required(true).multiple(true))]
pub struct CheckArgs {
    #[command(flatten)]
    input: Input,
    /// The most hits per visit of a site, as in singular=1e-6. Can be repeated.
    #[arg(long, value_name = "SITE=RATE", value_parser = site_and_limit, group = "budgets")]
    max_rate: Vec<(String, f64)>,
    /// The greatest share of runs with a hit, as in gave_up=0.01. Can be repeated.
    #[arg(long, value_name = "SITE=SHARE", value_parser = site_and_limit, group = "budgets")]
    max_share: Vec<(String, f64)>,
    /// The rarest kind of run that matters, as a share of all. It sets the fewest runs.
    #[arg(long, value_name = "SHARE", default_value_t = RAREST_RUN)]
    rarest: f64,
    #[command(flatten)]
    failures: AllowFailed,
    #[command(flatten)]
    file: TableFile,
}

pub fn check(args: CheckArgs) -> anyhow::Result<()> {
    let rates = args
        .max_rate
        .iter()
        .map(|(site, limit)| Budget::rate(site, *limit));
    let shares = args
        .max_share
        .iter()
        .map(|(site, limit)| Budget::share_of_runs(site, *limit));
    let budgets = rates.chain(shares).map(|budget| budget.rarest(args.rarest));
    let check = args
        .failures
        .apply(args.input.load()?)
        .check(&budgets.collect::<Vec<_>>())?;
    args.file.write(&check.table(), &[&args.input.path])?;
    print(&check)?;
    exit_with(check.verdict())
}

pub fn exit_with(verdict: Verdict) -> anyhow::Result<()> {
    match verdict {
        Verdict::Held => Ok(()),
        Verdict::Exceeded => std::process::exit(EXCEEDED),
        Verdict::Undecided => std::process::exit(UNDECIDED),
    }
}

/// Splits at the last `=`, since a site's name may hold one.
fn site_and_limit(text: &str) -> Result<(String, f64), &'static str> {
    let parts = text.rsplit_once('=');
    let budget =
        parts.and_then(|(site, limit)| Some((site.trim().to_owned(), limit.trim().parse().ok()?)));
    budget.ok_or("write a site and a number, as in singular=1e-6")
}
