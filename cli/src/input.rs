//! The results that a command reads, and how it groups them.

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

use branchstat::Results;

#[derive(clap::Args)]
pub struct Input {
    /// A results folder, or a CSV or Parquet file with the columns run, site, hits and visits.
    pub path: PathBuf,
    #[command(flatten)]
    pub grouping: Grouping,
}

#[derive(clap::Args)]
pub struct Grouping {
    /// Group by these in place of the sweep: parameters, recorded numbers, `step`, `kernel` or
    /// further columns. `x:5` makes 5 bins, `x:0.1:0.5` cuts there, and `x:all` makes none.
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    by: Vec<String>,
    /// Pool all runs.
    #[arg(long, conflicts_with = "by")]
    pooled: bool,
    /// Count warps and those that split, in place of threads and their hits.
    #[arg(long)]
    pub divergence: bool,
}

#[derive(clap::Args)]
pub struct AllowFailed {
    /// Give verdicts although up to so many runs failed. The hits that they counted still count.
    #[arg(long, value_name = "N", default_value_t = 0)]
    allow_failed: u64,
}

impl AllowFailed {
    pub fn apply(&self, results: Results) -> Results {
        results.allow_failed(self.allow_failed)
    }
}

/// Says on standard error what a reader should know, for commands whose output has no room for it.
pub fn load_and_warn(path: &Path) -> branchstat::Result<Results> {
    let results = Results::load(path)?;
    for note in &results.manifest().notes {
        _ = writeln!(stderr(), "{}", note.replace(char::is_control, " "));
    }
    Ok(results)
}

impl Input {
    pub fn load_and_warn(&self) -> branchstat::Result<Results> {
        self.grouping.apply(load_and_warn(&self.path)?)
    }

    pub fn load(&self) -> branchstat::Result<Results> {
        self.grouping.apply(Results::load(&self.path)?)
    }
}

impl Grouping {
    pub fn is_chosen(&self) -> bool {
        self.pooled || !self.by.is_empty()
    }

    pub fn apply(&self, results: Results) -> branchstat::Result<Results> {
        let results = if self.divergence {
            results.divergence()?
        } else {
            results
        };
        match self.is_chosen() {
            true => results.by(&Vec::from_iter(self.by.iter().map(String::as_str))),
            false => Ok(results),
        }
    }
}
