//! Answers as plain text, with a file for each. Each fills a `Printout`.

pub(crate) mod check;
mod compare;
mod frame;
mod listing;
pub(crate) mod printout;
mod remarks;
mod summary;
mod tables;
mod trend;
mod worst;
