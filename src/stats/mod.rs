//! Statistics, as pure functions of numbers. `docs/statistics.md` gives the methods.
//!
//! The run is the independent unit, not the visit: the threads of a run share their input, so hits
//! cluster by run.

pub(crate) mod binomial;
mod estimate;
mod holm;
mod precision;
mod quantile;
mod rate;
mod ratio;
mod trend;

pub use estimate::{Estimate, Status};
pub use holm::holm;
pub use precision::{Precision, RAREST_RUN, runs_to_meet};
pub use rate::{Interval, Tally, clopper_pearson};
pub use ratio::{MIN_P_VALUE, RateRatio, RatioStatus};
pub use trend::Trend;

/// One minus the confidence of every interval in a summary, and the level of every test.
pub const ALPHA: f64 = 0.05;
