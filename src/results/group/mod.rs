//! Sums the counts by group and site, for each independent draw.

pub(crate) mod draws;
pub(crate) mod gather;
pub(crate) mod groups;
pub(crate) mod key;
pub(crate) mod levels;
pub(crate) mod tallies;
