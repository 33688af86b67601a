//! `branchstat check`.

use branchstat::{Budget, Verdict};

use crate::flags::{AllowFailed, Rarest};
use crate::output::{print, write_table};
use crate::results::ReadArgs;

// 1 is any error, and 2 a mistake in the command line.
const EXCEEDED: i32 = 3;
const UNDECIDED: i32 = 4;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("budgets").required(true).multiple(true))]
pub struct CheckArgs {
    #[command(flatten)]
    read: ReadArgs,
    /// The most hits per visit of a site, as in singular=1e-6. Can be repeated.
    #[arg(long, value_name = "SITE=RATE", value_parser = site_and_limit, group = "budgets")]
    max_rate: Vec<(String, f64)>,
    /// The greatest share of runs with a hit, as in gave_up=0.01. Can be repeated.
    #[arg(long, value_name = "SITE=SHARE", value_parser = site_and_limit, group = "budgets")]
    max_share: Vec<(String, f64)>,
    #[command(flatten)]
    rarest: Rarest,
    #[command(flatten)]
    failed: AllowFailed,
}

pub fn check(args: CheckArgs) -> anyhow::Result<()> {
    let ReadArgs { input, out } = args.read;
    let rates = (args.max_rate.iter()).map(|(site, limit)| Budget::rate(site, *limit));
    let shares = (args.max_share.iter()).map(|(site, limit)| Budget::share_of_runs(site, *limit));
    let budgets = (rates.chain(shares)).map(|budget| budget.rarest(args.rarest.share));
    let results = input.load()?.allow_failed(args.failed.runs);
    let check = results.check(&Vec::from_iter(budgets))?;
    write_table(&check.table(), &out.path, &[&input.path])?;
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
