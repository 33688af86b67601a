//! The types that a user passes to a device, or gets from one.

pub(crate) mod argument;
pub(crate) mod handle;
pub(crate) mod info;
pub(crate) mod shape;
