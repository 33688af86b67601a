//! The command, run as a user runs it.

mod analysis;
mod commands;
mod notebook;
