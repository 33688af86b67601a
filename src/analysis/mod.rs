//! The questions that are asked of results, answered in numbers, verdicts and DataFrames.
//!
//! Their wording is in `report::text`, which has a file for each answer.

pub(crate) mod answers;
pub(crate) mod budget;
pub(crate) mod check;
pub(crate) mod compare;
mod duplicates;
pub(crate) mod summary;
pub(crate) mod trend;
pub(crate) mod unfinished;
pub(crate) mod worst;
