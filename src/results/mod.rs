//! The tables of an experiment, their statistics and their storage.

mod annotated;
mod budget;
mod check;
mod compare;
mod divergence;
mod export;
pub(crate) mod format;
mod gather;
mod groups;
mod import;
mod key;
mod levels;
mod listing;
mod lookalikes;
mod manifest;
mod merge;
mod overview;
mod places;
mod ranking;
mod reading;
pub(crate) mod rows;
mod stack;
mod store;
mod summary;
mod table;
mod tallies;
mod trend;
pub(crate) mod witnesses;
mod worst;

use std::path::Path;

use polars::prelude::*;

pub use budget::{Budget, Verdict};
pub use check::Check;
pub use compare::Comparison;
pub use export::{export, write_csv};
pub(crate) use key::Key;
pub(crate) use levels::{Bins, Levels};
pub use manifest::{Compiled, Manifest, Samples};
pub use overview::Findings;
pub(crate) use overview::{Align, Overview};
pub(crate) use store::{Destination, holds_results};
pub(crate) use summary::Summary;
pub use table::Table;
pub(crate) use table::is_column_name;
pub(crate) use tallies::{SiteName, Tallies, find_site};

use crate::Result;
use crate::error::invalid;

/// What an experiment counted. Cloning is cheap, and printing gives the summary for a person.
///
/// ```
/// # use branchstat::prelude::*;
/// let results = Experiment::new("dice").runs(200).run(&Device::cpu()?, |sim| {
///     sim.count_if("six", sim.seed() % 6 == 5)?;
///     Ok(())
/// })?;
/// assert_eq!(results.counts().height(), 200);
/// assert_eq!(results.summary()?["visits"].u64()?.get(0), Some(200));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Results {
    manifest: Manifest,
    /// What was asked for in place of the sweep.
    grouping: Option<Vec<String>>,
    /// In run order, as are `runs` and `records`.
    counts: DataFrame,
    runs: DataFrame,
    records: DataFrame,
    sites: DataFrame,
    witnesses: DataFrame,
}

impl Results {
    /// Opens a results folder, or a CSV or Parquet file with the columns `run`, `site`, `hits` and
    /// `visits`. It needs no GPU and no compiler.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            store::load(path)
        } else {
            import::read(path)
        }
    }

    /// A table of stored results as a lazy query, which reads only what it needs.
    pub fn scan(path: impl AsRef<Path>, table: Table) -> Result<LazyFrame> {
        let path = path.as_ref();
        match table {
            Table::Counts | Table::Runs | Table::Records | Table::Witnesses if path.is_dir() => {
                store::scan(path, table)
            }
            _ => Ok(Self::load(path)?.table(table)?.lazy()),
        }
    }

    /// Stores these results in a folder that holds none yet.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        Destination::prepare(folder.as_ref(), false)?.commit(self)
    }

    /// Stores these results in a folder in place of any that it holds. Its other files stay.
    pub fn save_replacing(&self, folder: impl AsRef<Path>) -> Result<()> {
        Destination::prepare(folder.as_ref(), true)?.commit(self)
    }

    /// Writes a table as CSV or Parquet, by the file's extension.
    pub fn export(&self, table: Table, file: impl AsRef<Path>) -> Result<()> {
        export(&self.table(table)?, file)
    }

    /// What was run.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// A row for each run, step, kernel and site, zeros included.
    pub fn counts(&self) -> DataFrame {
        self.counts.clone()
    }

    /// A row for each run, with its parameters, its seed and how it ended.
    pub fn runs(&self) -> DataFrame {
        self.runs.clone()
    }

    /// A row for each number that a run recorded.
    pub fn records(&self) -> DataFrame {
        self.records.clone()
    }

    /// A row for each site, with its first place in the source.
    pub fn sites(&self) -> DataFrame {
        self.sites.clone()
    }

    /// A row for each sweep point and site, with rates and 95% intervals. Samples are pooled.
    /// With automatic probes, the sites of each point are ranked by their rarer side.
    pub fn summary(&self) -> Result<DataFrame> {
        Summary::of(self)?.ranked(self)?.to_table()
    }

    /// The summary in other groups: short for [`by`](Self::by) and then [`summary`](Self::summary).
    pub fn summary_by(&self, keys: &[&str]) -> Result<DataFrame> {
        self.by(keys)?.summary()
    }

    /// The same results, grouped by these keys in place of the sweep, and pooled over all else.
    /// Summaries, trends, comparisons, budgets, plots and reports all follow the grouping.
    ///
    /// A key is a parameter, a recorded number, `step`, `kernel`, or a further column of a file of
    /// counts. A number that is not swept and takes over 12 values is put in 10 bins of equal size.
    /// Write `x:5` for 5 bins, `x:0.1:0.5` to cut at those values, or `x:all` for no bins.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let results = Experiment::new("bins").runs(100).run(&Device::cpu()?, |sim| {
    ///     sim.record("residual", sim.run() as f64);
    ///     sim.add_counts("stalled", sim.seed() % 3, 1000)
    /// })?;
    /// let summary = results.by(&["residual:4"])?.summary()?;
    /// assert_eq!(summary["residual_max"].f64()?.get(0), Some(24.0));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn by(&self, keys: &[&str]) -> Result<Self> {
        let mut names = Vec::new();
        for key in keys {
            match self.parse_key(key)?.0 {
                name if names.contains(&name) => {
                    return Err(invalid!("cannot group by `{name}` twice"));
                }
                name => names.push(name),
            }
        }
        Ok(Self {
            grouping: Some(keys.iter().map(|&key| key.to_owned()).collect()),
            ..self.clone()
        })
    }

    /// Any of the tables.
    pub fn table(&self, table: Table) -> Result<DataFrame> {
        Ok(match table {
            Table::Counts => self.counts(),
            Table::Runs => self.runs(),
            Table::Records => self.records(),
            Table::Sites => self.sites(),
            Table::Witnesses => self.witnesses(),
            Table::Summary => self.summary()?,
        })
    }

    /// The results of the runs whose row in [`runs`](Self::runs) meets a condition, such as
    /// `col("dataset").eq(lit("Rat43"))`.
    pub fn filter(&self, condition: Expr) -> Result<Self> {
        let mut kept = self.with_runs(self.runs().lazy().filter(condition.clone()).collect()?)?;
        kept.manifest.filters.push(condition.to_string());
        Ok(kept)
    }

    /// The results of these rows of `runs`.
    fn with_runs(&self, runs: DataFrame) -> Result<Self> {
        let kept: PlHashSet<_> = runs["run"].u64()?.iter().collect();
        let of_kept_runs = |table: &DataFrame| -> Result<DataFrame> {
            Ok(table.filter(
                &table["run"]
                    .u64()?
                    .iter()
                    .map(|run| kept.contains(&run))
                    .collect(),
            )?)
        };
        Ok(Self {
            counts: of_kept_runs(&self.counts)?,
            records: of_kept_runs(&self.records)?,
            witnesses: of_kept_runs(&self.witnesses)?,
            runs,
            ..self.clone()
        })
    }

    pub(crate) fn chosen_grouping(&self) -> Option<&[String]> {
        self.grouping.as_deref()
    }

    /// Whether a key holds text, which has no order.
    pub(crate) fn is_text(&self, name: &str) -> bool {
        let column = self.runs.column(name).or(self.counts.column(name));
        column.is_ok_and(|column| column.dtype().is_string())
    }

    pub(crate) fn grouping(&self) -> Vec<&str> {
        match &self.grouping {
            Some(keys) => keys.iter().map(String::as_str).collect(),
            None => self.manifest.swept.keys().map(String::as_str).collect(),
        }
    }

    /// The columns that have one value in a run: swept parameters, then sampled ones.
    pub(crate) fn parameters(&self) -> Vec<&str> {
        further_columns(&self.runs).collect()
    }

    /// The columns of `counts` that can vary within a run.
    pub(crate) fn labels(&self) -> Vec<&str> {
        let further = further_columns(&self.counts).filter(|name| self.runs.column(name).is_err());
        ["step", "kernel"].into_iter().chain(further).collect()
    }

    pub(crate) fn has_steps(&self) -> Result<bool> {
        let steps = self.counts["step"].u32()?;
        Ok(steps.min() != steps.max())
    }

    pub(crate) fn site_names(&self) -> Result<Vec<SiteName>> {
        let sites = self.sites["site"]
            .str()?
            .iter()
            .zip(self.sites["kind"].str()?.iter());
        let site = |(name, kind): (Option<&str>, _)| SiteName {
            name: name.unwrap_or_default().into(),
            is_event: kind == Some("event"),
        };
        Ok(sites.map(site).collect())
    }

    /// For each row of `runs`.
    pub(crate) fn is_finished(&self) -> Result<Vec<bool>> {
        Ok(self.runs["status"]
            .str()?
            .iter()
            .map(|status| status == Some("ok"))
            .collect())
    }
}

fn further_columns(table: &DataFrame) -> impl Iterator<Item = &str> {
    let names = table.columns().iter().map(|column| column.name().as_str());
    names.filter(|name| !is_column_name(name))
}
