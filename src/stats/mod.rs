//! Statistics, as pure functions of numbers. `docs/statistics.md` gives the methods.
//!
//! The run is the independent unit, not the visit: the threads of a run share their input, so hits
//! cluster by run.

mod estimate;
mod quantile;
mod rate;

pub use estimate::{Estimate, Status};
pub use rate::{Interval, Tally, clopper_pearson};

/// One minus the confidence of every interval in a summary.
pub const ALPHA: f64 = 0.05;
