//! The tables of an experiment: their storage, import, merging and grouping.

mod divergence;
pub(crate) mod group;
mod import;
pub(crate) mod manifest;
pub(crate) mod merge;
mod run_set;
#[cfg(feature = "lazy")]
pub(crate) mod scan;
mod shard;
mod sharing;
pub(crate) mod store;
pub(crate) mod tables;

use std::path::Path;

use branchstat_base::invalid;
pub(crate) use group::key::Key;
pub(crate) use group::levels::{Bins, Levels};
pub(crate) use group::tallies::{SiteName, Tallies, find_site};
pub use manifest::{Compiled, Manifest, Samples};
pub(crate) use manifest::{StatusNote, Unit};
use polars::prelude::*;
pub(crate) use run_set::RunSet;
pub use shard::Shard;
pub(crate) use shard::ShardMap;
pub(crate) use sharing::Aliases;
pub use store::IfExists;
pub(crate) use store::{
    BackgroundWriter, IfStopped, Provenance, StoreWriter, StoredRuns, WriteRequest, holds_runs,
};
pub use tables::Table;
pub use tables::export::{export, write_csv};
use tables::frame::Frame;
pub(crate) use tables::is_column_name;
pub(crate) use tables::rows::Points;
pub(crate) use tables::runs::RunStatus;

use crate::Result;
use crate::input::files_in;

/// What an experiment counted. Cloning is cheap, and printing gives the summary for a person.
///
/// Loaded results no longer depend on their folder. Large tables are held compressed until they are
/// first asked for: up to 64 MiB in memory, and the rest in a nameless file in `TMPDIR`. If that file
/// cannot be read back, [`table`](Self::table) gives the error. [`counts`](Self::counts) and the
/// like warn of it, and give a table with no columns.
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
    pub(crate) manifest: Manifest,
    /// The keys that [`by`](Self::by) chose in place of the sweep.
    pub(crate) grouping: Option<Vec<String>>,
    /// How many failed runs a verdict may pass over.
    pub(crate) failures_allowed: u64,
    /// Whether their folder holds newer runs that are to take their place.
    pub(crate) is_being_replaced: bool,
    /// The counts are in run order, as are `runs` and `records`.
    pub(crate) counts: Frame,
    pub(crate) runs: Frame,
    pub(crate) records: Frame,
    pub(crate) sites: DataFrame,
    pub(crate) witnesses: Frame,
}

impl Results {
    /// Opens a results folder, or a table with the columns `run`, `site`, `hits` and `visits`: a CSV
    /// or Parquet file, or a folder of Parquet files. It needs no GPU and no compiler.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut results = match is_stored(path)? {
            true => store::load(path)?,
            false => import::read(path)?,
        };
        results.manifest.mark_as_read_from(path);
        Ok(results)
    }

    /// Stores these results in a folder that holds none yet.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        store::save(self, folder.as_ref(), false)
    }

    /// Stores these results in a folder in place of any that it holds. Its other files stay.
    pub fn save_replacing(&self, folder: impl AsRef<Path>) -> Result<()> {
        store::save(self, folder.as_ref(), true)
    }

    /// What was run.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// A row for each run, step, kernel and site, zeros included.
    pub fn counts(&self) -> DataFrame {
        self.counts.whole_or_warn()
    }

    /// A row for each run, with its parameters, its seed and how it ended.
    pub fn runs(&self) -> DataFrame {
        self.runs.whole_or_warn()
    }

    /// A row for each number that a run recorded.
    pub fn records(&self) -> DataFrame {
        self.records.whole_or_warn()
    }

    /// A row for each site, with the location of its first probe.
    pub fn sites(&self) -> DataFrame {
        self.sites.clone()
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

    /// Any table but the summary, which the analysis computes.
    pub(crate) fn stored_table(&self, table: Table) -> Result<DataFrame> {
        Ok(match table {
            Table::Counts => self.counts.whole()?.clone(),
            Table::Runs => self.runs.whole()?.clone(),
            Table::Records => self.records.whole()?.clone(),
            Table::Sites => self.sites(),
            Table::Witnesses => self.witnesses.whole()?.clone(),
            Table::Summary => return Err(invalid!("the summary is not a stored table")),
        })
    }

    /// The results of the runs whose row in [`runs`](Self::runs) meets a condition, such as
    /// `col("dataset").eq(lit("Rat43"))`.
    #[cfg(feature = "lazy")]
    pub fn filter(&self, condition: Expr) -> Result<Self> {
        let runs = self.runs.whole()?.clone().lazy().filter(condition.clone());
        self.filtered(runs.collect()?, condition.to_string())
    }

    /// The results of these rows of `runs`, with a record of the condition that chose them.
    pub(crate) fn filtered(&self, runs: DataFrame, condition: String) -> Result<Self> {
        let mut all = self.clone();
        all.record_completion()?;
        let mut kept = all.with_runs(runs)?;
        kept.manifest.filters.push(condition);
        kept.manifest.record_names = self.record_names()?.map(str::to_owned).collect();
        kept.note_missing_runs().map(|()| kept)
    }

    /// The results of these rows of `runs`.
    fn with_runs(&self, runs: DataFrame) -> Result<Self> {
        let kept: PlHashSet<_> = runs["run"].u64()?.iter().collect();
        let is_kept = |piece: &DataFrame| {
            let runs = piece["run"].u64()?.iter();
            Ok(runs.map(|run| kept.contains(&run)).collect())
        };
        let mut results = self.clone();
        for (table, frame) in results.frames_of_runs() {
            *frame = match table {
                Table::Runs => runs.clone().into(),
                _ => frame.filtered(is_kept)?,
            };
        }
        Ok(results)
    }

    /// The stored tables whose rows each belong to a run, which is all but `sites`. Loading,
    /// filtering, merging and sharing go by this list.
    fn frames_of_runs(&mut self) -> [(Table, &mut Frame); 4] {
        [
            (Table::Runs, &mut self.runs),
            (Table::Counts, &mut self.counts),
            (Table::Records, &mut self.records),
            (Table::Witnesses, &mut self.witnesses),
        ]
    }

    /// The same tables, read into memory so that they can be changed.
    fn tables_of_runs(&mut self) -> Result<Vec<&mut DataFrame>> {
        let frames = self.frames_of_runs().into_iter();
        frames.map(|(_, frame)| frame.whole_mut()).collect()
    }

    /// The number of runs, failed ones included. Unlike [`runs`](Self::runs), it decodes nothing.
    pub fn run_count(&self) -> u64 {
        self.runs.height() as u64
    }

    /// The number of rows that [`counts`](Self::counts) has, for the command. It too decodes nothing.
    #[doc(hidden)]
    pub fn count_rows(&self) -> u64 {
        self.counts.height() as u64
    }
}

/// What the analyses ask about the columns of results. None of it decodes a table whole.
impl Results {
    /// Whether a key holds text, which has no order.
    pub(crate) fn is_text(&self, name: &str) -> bool {
        let [runs, counts] = [&self.runs, &self.counts].map(|table| table.layout().column(name));
        runs.or(counts).is_ok_and(|it| it.dtype().is_string())
    }

    /// The requests for the keys that the results are grouped by.
    pub(crate) fn grouping(&self) -> Vec<&str> {
        match &self.grouping {
            Some(keys) => keys.iter().map(String::as_str).collect(),
            None => self.manifest.swept.keys().map(String::as_str).collect(),
        }
    }

    /// The columns that have one value in a run: swept parameters, then sampled ones.
    pub(crate) fn parameters(&self) -> Vec<&str> {
        further_columns(self.runs.layout()).collect()
    }

    /// The columns of `counts` that can vary within a run.
    pub(crate) fn labels(&self) -> Vec<&str> {
        let further = further_columns(self.counts.layout())
            .filter(|name| self.runs.layout().column(name).is_err());
        ["step", "kernel"].into_iter().chain(further).collect()
    }

    pub(crate) fn has_steps(&self) -> Result<bool> {
        let mut ends = PlHashSet::default();
        for piece in self.counts.pieces(&["step"]) {
            let piece = piece?;
            let steps = piece["step"].u32()?;
            ends.extend(steps.min().into_iter().chain(steps.max()));
        }
        Ok(ends.len() > 1)
    }
}

fn further_columns(table: &DataFrame) -> impl Iterator<Item = &str> {
    let names = table.columns().iter().map(|column| column.name().as_str());
    names.filter(|name| !is_column_name(name))
}

/// Whether a path is to be read as a results folder, and not as counts from elsewhere.
fn is_stored(path: &Path) -> Result<bool> {
    Ok(path.is_dir() && (holds_runs(path) || files_in(path)?.is_empty()))
}
