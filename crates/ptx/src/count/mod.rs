//! Lowers probes to counters in registers.

pub(crate) mod calls;
mod derive;
pub(crate) mod flush;
pub(crate) mod instrument;
pub(crate) mod tally;
mod trips;
