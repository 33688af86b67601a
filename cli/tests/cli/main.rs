//! The command, run as a user runs it.

mod analysis;
mod automatic;
mod campaigns;
mod closed;
mod commands;
mod compiling;
mod doctor;
mod exec;
mod faults;
// Its examples need the lazy queries that come with notebooks.
#[cfg(feature = "notebook")]
mod manual;
mod new;
#[cfg(feature = "notebook")]
mod notebook;
mod nvcc;
mod own_program;
mod redraw;
mod replay;
mod submit;
mod suspending;
