//! Answers as plain text: numbers, tables and sentences for a person.

pub(crate) mod format;
mod listing;
pub(crate) mod overview;
pub(crate) mod reading;
mod unprobed;
mod witnesses;
