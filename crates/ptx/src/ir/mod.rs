//! PTX as the pass sees it: statements, control flow, globals and probes.

pub(crate) mod flow;
pub(crate) mod globals;
pub(crate) mod probes;
pub(crate) mod syntax;
