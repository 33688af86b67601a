//! Statistics, as pure functions of numbers. `docs/statistics.md` gives the methods.
//!
//! The unit is the independent draw, not the visit: the threads of a run share their input, so hits
//! cluster by run. Where runs repeat a sample, add up their counts and pass each sample as one run.

pub mod binomial;
mod estimate;
pub mod holm;
mod paired;
mod precision;
mod quantile;
mod rate;
mod ratio;
mod shift;
mod trend;
mod unfinished;

pub use estimate::{Draws, Estimate, Evidence, Status};
pub use holm::holm;
pub use precision::{Precision, RAREST_RUN, runs_to_meet};
pub use rate::{Interval, Tally, clopper_pearson};
pub use ratio::{MIN_P_VALUE, RateRatio, RatioStatus};
pub use shift::Shift;
pub use trend::Trend;
pub use unfinished::{Failures, twice_the_worst};

/// One minus the confidence of every interval in a summary, and the level of every test.
pub const ALPHA: f64 = 0.05;
