//! The symbols and sizes on which the pass, the headers and the host agree. A test holds the
//! headers to these.

/// The stripes of a portable probe's counters: `stripe_count` in `branchstat.cuh`.
pub const PORTABLE_STRIPES: u32 = 256;
/// Stripes start on separate cache lines, because atomics on one line queue up.
pub const CACHE_LINE_WORDS: usize = 16;

/// The variable in `branchstat/witness.cuh` that points to the witness buffer.
pub const WITNESS_BUFFER: &str = "_ZN10branchstat14witness_bufferE";
/// The words for records in the witness buffer. They follow one word that says how many are used.
pub const WITNESS_BUFFER_WORDS: usize = (1 << 21) - 1;
/// A record has the address of its capture count, its block and its thread, and then its values.
pub const RECORD_HEADER_WORDS: usize = 3;
/// The variable in `branchstat/witness.cuh` that points to a launch's capture counts.
pub const CAPTURE_COUNTS: &str = "_ZN10branchstat14capture_countsE";
/// The most values that a probe may list.
pub(crate) const MAX_VALUES: usize = 16;

/// The most stripes in a slot: about one for each multiprocessor, so that no address is contended.
pub const MAX_STRIPES: u32 = 128;
/// What a small grid of a user's own program may use instead.
pub const FEW_STRIPES: u32 = 32;
/// The variable by which a module with its own slots is watched. It holds the address of the ledger,
/// the address of the witness buffer, and the most witnesses to keep. All are 0 if nobody watches.
pub const LINK: &str = "branchstat_link";
/// A variable that such a module has if several kernels may count in one slot.
pub const SHARES_SLOTS: &str = "branchstat_shares_slots";
/// The most slots that a ledger lists. They follow one word that says how many have asked.
pub const LEDGER_SLOTS: usize = 65_535;

/// The variable in `branchstat/heap.cuh` that holds the heap's address, and then its size.
pub const HEAP_VARIABLE: &str = "branchstat_heap";
/// The words of a batched kernel's table of arguments. A kernel's parameters may take 4 KiB.
pub const TABLE_WORDS: usize = 512;

/// How the comment begins that stands for a probe. See [`Statement`](crate::ir::syntax::Statement).
pub(crate) const MARKER: &str = "// branchstat ";
const KEY_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// The number by which a marker names a probe's id: `probe_key` in `branchstat.cuh`.
pub(crate) fn probe_key(id: &[u64]) -> u64 {
    let mix = |hash: u64, word: &u64| (hash ^ hash >> 29 ^ word).wrapping_mul(KEY_FACTOR);
    id.iter().fold(0, mix) >> 1
}

#[test]
fn the_headers_agree() {
    let name = |symbol: &'static str| {
        let name = symbol.strip_prefix("_ZN10branchstat14").unwrap();
        assert_eq!(name.len(), 14 + 1);
        name.strip_suffix('E').unwrap()
    };
    let probe = [
        format!("stripe_count = {PORTABLE_STRIPES};"),
        format!("struct alignas({}) Stripe", 8 * CACHE_LINE_WORDS),
        format!("(hash ^ hash >> 29 ^ word) * {KEY_FACTOR:#x};"),
        format!("\"{MARKER}%0 %1\""),
    ];
    let witness = [
        format!("WitnessBuffer* {};", name(WITNESS_BUFFER)),
        format!("u64* {};", name(CAPTURE_COUNTS)),
        format!("capacity = {WITNESS_BUFFER_WORDS};"),
        format!("size = {RECORD_HEADER_WORDS} + sizeof...(numbers);"),
        format!("max_values = {MAX_VALUES};"),
        format!("\"{MARKER}capture %0 %1 %2\""),
    ];
    let heap = [format!(" {HEAP_VARIABLE};")];
    for (header, lines) in [
        ("branchstat.cuh", &probe[..]),
        ("branchstat/witness.cuh", &witness),
        ("branchstat/heap.cuh", &heap),
    ] {
        let text = std::fs::read_to_string(format!("../../kernels/include/{header}")).unwrap();
        for line in lines {
            assert!(text.contains(line), "{header} lacks `{line}`");
        }
    }
}
