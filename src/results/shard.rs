//! One of several shares of an experiment's runs.

use std::fmt;
use std::str::FromStr;

use branchstat_base::invalid;

use crate::results::Manifest;
use crate::{Error, Result};

const MAX_SHARDS: u32 = 1_000_000;

/// Share `K` of `N`, from 0, written `K/N`. See [`Experiment::shard`](crate::Experiment::shard).
///
/// ```
/// let shard: branchstat::Shard = "2/8".parse()?;
/// assert_eq!((shard.index(), shard.count()), (2, 8));
/// # Ok::<(), branchstat::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub(crate) const ALL: Self = Self { index: 0, count: 1 };

    pub(crate) fn new(index: u32, count: u32) -> Result<Self> {
        match count {
            0 => Err(invalid!("there must be at least one shard")),
            _ if count > MAX_SHARDS => Err(invalid!(
                "{count} shards are over the limit of {MAX_SHARDS}"
            )),
            _ if index >= count => Err(invalid!(
                "there is no shard {index}/{count}: they go from 0/{count} to {}/{count}",
                count - 1
            )),
            _ => Ok(Self { index, count }),
        }
    }

    /// `K`.
    pub fn index(self) -> u32 {
        self.index
    }

    /// `N`.
    pub fn count(self) -> u32 {
        self.count
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok();
        let numbers = text.split_once('/');
        match numbers.and_then(|(index, count)| number(index).zip(number(count))) {
            Some((index, count)) => Self::new(index, count),
            None => Err(invalid!(
                "`{text}` is not a shard; write K/N with K from 0, such as 0/4"
            )),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// Which shard does each run. The runs of the grid's first point go to the shards in turn, then
/// those of the next, so shards differ
/// by at most one run, at each point and in all.
#[derive(Clone, Copy)]
pub(crate) struct ShardMap {
    grid_points: u64,
    runs: u64,
    shards: u64,
}

impl ShardMap {
    pub fn new(manifest: &Manifest, shards: u32) -> Self {
        Self {
            grid_points: manifest.grid_points(),
            runs: manifest.planned_runs(),
            shards: shards.into(),
        }
    }

    pub fn shard_of(self, run: u64) -> u32 {
        if self.shards == 1 {
            return 0;
        }
        let earlier = run % self.grid_points * (self.runs / self.grid_points);
        ((earlier + run / self.grid_points) % self.shards) as u32
    }

    /// How many runs a shard has.
    pub fn share(self, shard: u32) -> u64 {
        self.runs.saturating_sub(shard.into()).div_ceil(self.shards)
    }
}
