//! Sums the counts by group and site, for each independent draw.

pub(crate) mod draws;
mod gather;
pub(crate) mod groups;
pub(crate) mod key;
pub(crate) mod levels;
pub(crate) mod run_counts;
pub(crate) mod tallies;
