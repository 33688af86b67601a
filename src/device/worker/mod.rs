//! Hosts a back end in another process, so that a kernel that faults or hangs costs one run.
//!
//! A [`Team`] deals runs to a [`Station`](station::Station) for each device. A station keeps the
//! commands of its runs until their counts are back, and when its worker is lost gives them to a new
//! one, which the [`History`](history::History) first brings up to date.

mod history;
mod link;
mod process;
mod request;
mod serve;
mod station;
mod team;
#[cfg(test)]
mod tests;

pub(super) use team::Team;
