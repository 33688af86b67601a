//! The symbols and sizes on which the pass, the headers and the host agree.

/// The variable in `branchstat/witness.cuh` that holds its address.
pub const JOURNAL: &str = "_ZN10branchstat7journalE";
/// Mirrors `Journal` in `branchstat/witness.cuh`: the words used, then this many.
pub const CAPACITY: usize = (1 << 21) - 1;
/// A record has the address of its keeper's tickets, its block and its thread, then its values.
pub const HEADER_WORDS: usize = 3;
/// The variable through which the allocator finds the heap: its address, then its bytes.
pub const HEAP_VARIABLE: &str = "branchstat_heap";
