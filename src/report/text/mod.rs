//! Answers as plain text, with a file for each. `overview` is the table that they all fill.

pub(crate) mod check;
mod compare;
mod listing;
pub(crate) mod overview;
mod remarks;
mod summary;
mod trend;
mod unprobed;
mod witnesses;
mod worst;
