//! The tables, and the names of their columns.

pub(crate) mod export;
pub(crate) mod frame;
pub(crate) mod rows;
pub(crate) mod runs;
pub(crate) mod sites;
pub(crate) mod witnesses;

use std::fmt;
use std::str::FromStr;

use branchstat_base::error::listed;
use branchstat_base::invalid;

use crate::{Error, Result};

/// One of the tables of [`Results`](crate::Results). `docs/results.md` lists their columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Table {
    /// A row for each run, step, kernel and site.
    Counts,
    /// A row for each run.
    Runs,
    /// A row for each number that a run recorded.
    Records,
    /// A row for each site.
    Sites,
    /// A row for each value kept at a hit.
    Witnesses,
    /// A row for each sweep point and site.
    Summary,
}

impl Table {
    /// Every table.
    pub const ALL: &[Self] = &[
        Self::Counts,
        Self::Runs,
        Self::Records,
        Self::Sites,
        Self::Witnesses,
        Self::Summary,
    ];

    /// The tables that a part has a file for, in the order of its `rows` and `hashes`. That is all
    /// but the summary, so a new table goes just before the summary in [`ALL`](Self::ALL).
    pub(crate) const STORED: &[Self] = Self::ALL.split_at(Self::ALL.len() - 1).0;

    /// The table's name on the command line and on disk.
    pub fn name(self) -> &'static str {
        match self {
            Self::Counts => "counts",
            Self::Runs => "runs",
            Self::Records => "records",
            Self::Sites => "sites",
            Self::Witnesses => "witnesses",
            Self::Summary => "summary",
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Table {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let table = Self::ALL.iter().copied().find(|table| table.name() == name);
        table.ok_or_else(|| {
            invalid!(
                "there is no table `{name}`. The tables: {}",
                listed(Self::ALL)
            )
        })
    }
}

/// Whether a column of this name stands beside the parameters in some table. Case is ignored, as
/// it is by SQL.
pub(crate) fn is_column_name(name: &str) -> bool {
    const NAMES: &str = "run step kernel site hits visits complete warp_visits divergent_warps \
        seed status message runs failed_runs rate rate_low rate_high hits_per_run runs_with_hits \
        share_low share_high origin_run";
    NAMES
        .split_whitespace()
        .any(|own| own.eq_ignore_ascii_case(name))
}
