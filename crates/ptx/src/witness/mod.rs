//! Captures the values at a hit, and counts divergent warps.

pub(crate) mod capture;
pub(crate) mod gate;
pub(crate) mod options;
mod purity;
pub(crate) mod retrace;
mod slice;
