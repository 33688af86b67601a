//! The questions that are asked of results. They give numbers and verdicts, and no wording.

pub(crate) mod answers;
pub(crate) mod budget;
pub(crate) mod check;
pub(crate) mod compare;
mod divergence;
pub(crate) mod ranking;
pub(crate) mod summary;
mod trend;
mod twins;
mod worst;
