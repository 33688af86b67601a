//! The results that a command reads, and how it groups them.

use std::path::{Path, PathBuf};

use branchstat::Results;
use branchstat_base::notice::warn;

use crate::flags::Divergence;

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
    #[command(flatten)]
    pub divergence: Divergence,
}

/// Loads results and puts their notes on standard error, for verbs whose output leaves them out.
pub fn load_and_warn(path: &Path) -> branchstat::Result<Results> {
    let results = Results::load(path)?;
    for note in &results.manifest().notes {
        warn(note.replace(char::is_control, " "));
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
        let results = if self.divergence.is_set {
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
