//! What a kernel does with memory: its writes and its heap.

pub(crate) mod access;
pub(crate) mod heap;
