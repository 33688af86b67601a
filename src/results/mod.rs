//! The tables of an experiment, their statistics and their storage.

mod export;
pub(crate) mod format;
mod import;
mod manifest;
mod overview;
pub(crate) mod rows;
mod store;
mod summary;
mod table;

use std::path::Path;

use polars::prelude::*;

pub use export::{export, write_csv};
pub use manifest::{Compiled, Manifest, Samples};
pub(crate) use overview::Overview;
pub(crate) use store::{Destination, holds_results};
pub(crate) use summary::Summary;
pub use table::Table;
pub(crate) use table::is_column_name;

use crate::Result;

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
    /// In run order, as are `runs` and `records`.
    counts: DataFrame,
    runs: DataFrame,
    records: DataFrame,
    sites: DataFrame,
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
            Table::Counts | Table::Runs | Table::Records if path.is_dir() => {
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
    pub fn summary(&self) -> Result<DataFrame> {
        self.summary_by(&self.swept())
    }

    /// The summary grouped by any parameters, `step` and `kernel`, and pooled over the rest.
    ///
    /// The runs of a step or a kernel are those that reached it.
    pub fn summary_by(&self, columns: &[&str]) -> Result<DataFrame> {
        Summary::of(self, columns)?.into_table()
    }

    /// Any of the tables.
    pub fn table(&self, table: Table) -> Result<DataFrame> {
        Ok(match table {
            Table::Counts => self.counts(),
            Table::Runs => self.runs(),
            Table::Records => self.records(),
            Table::Sites => self.sites(),
            Table::Summary => self.summary()?,
        })
    }

    /// The results of the runs whose row in [`runs`](Self::runs) meets a condition, such as
    /// `col("dataset").eq(lit("Rat43"))`.
    pub fn filter(&self, condition: Expr) -> Result<Self> {
        let runs = self.runs().lazy().filter(condition).collect()?;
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
            manifest: self.manifest.clone(),
            counts: of_kept_runs(&self.counts)?,
            records: of_kept_runs(&self.records)?,
            sites: self.sites(),
            runs,
        })
    }

    pub(crate) fn swept(&self) -> Vec<&str> {
        self.manifest.swept.keys().map(String::as_str).collect()
    }

    /// The parameters that are columns: swept ones, then sampled ones.
    pub(crate) fn parameters(&self) -> Vec<&str> {
        let sampled = self
            .manifest
            .samples
            .iter()
            .flat_map(|samples| &samples.columns);
        self.swept()
            .into_iter()
            .chain(sampled.map(String::as_str))
            .collect()
    }
}
