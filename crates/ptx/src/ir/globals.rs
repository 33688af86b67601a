//! Reads the global variables of a PTX module.

use std::collections::HashMap;
use std::sync::LazyLock;

use branchstat_source::{ProbeId, Role, WitnessSlot, probe_id_of_symbol};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::syntax::{counted, symbols};
use crate::abi::{CAPTURE_COUNTS, WITNESS_BUFFER};

/// Only descriptions of types are read, and none is nearly this long.
const MAX_BYTES_READ: usize = 1 << 24;

/// PTX does not mark what is constant, so only string literals, virtual tables, and the large
/// tables of CUDA's maths and of cuRAND are known to be. No user's name may have these prefixes.
const CONSTANT_PREFIXES: [&str; 5] = ["$str", "__unnamed_", "__cudart_", "__cr_lgamma", "_ZTV"];
const CURAND_TABLES: &str = "precalc_xorwow_matrix precalc_xorwow_offset_matrix mrg32k3aM1 \
    mrg32k3aM2 mrg32k3aM1SubSeq mrg32k3aM2SubSeq mrg32k3aM1Seq mrg32k3aM2Seq";

/// Its groups are a variable's symbol, its length if it is an array, and its initialiser.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)^(?:\.(?:visible|weak|common) )?\.global (?:\.\S+ |\d+ )+([\w$]+)(?:\[(\d+)\])?([^;]*);";
    Regex::new(pattern).expect("a valid pattern")
});

/// The variable that a probe has for its counts, for its divergent warps, or as its witness slot.
#[derive(Serialize, Deserialize)]
pub struct ProbeSymbol {
    pub symbol: String,
    /// The template arguments in the symbol.
    pub id: ProbeId,
}

impl ProbeSymbol {
    pub(crate) fn witness_slot(&self) -> Option<WitnessSlot> {
        Role::of(&self.id).witness_slot()
    }
}

/// The variables that a module declares in global memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Globals {
    /// The variables of its probes, in the order of their counts.
    pub probes: Vec<ProbeSymbol>,
    /// The symbols of the user's variables that kernels may change.
    pub mutable: Vec<String>,
    /// The symbols of the variables and constants whose addresses a kernel may store.
    pub addressable: Vec<String>,
    /// The initial words of each variable whose name begins with `branchstat_`. These pass facts
    /// from the compiler to the host.
    pub descriptions: HashMap<String, Vec<u64>>,
}

impl Globals {
    pub fn of(ptx: &str) -> Self {
        let is_code = |line: &&str| !line.trim_start().starts_with("//");
        let words = ptx.lines().filter(is_code).flat_map(symbols);
        let mentions = counted(words.filter(|word| !word.starts_with(char::is_numeric)));

        let mut globals = Self::default();
        for declaration in DECLARATION.captures_iter(ptx) {
            let part = |group| declaration.get(group).map_or("", |part| part.as_str());
            let symbol = part(1).to_owned();
            let is_used = mentions.get(part(1)).is_some_and(|&count| count > 1);
            if let Some(id) = probe_id_of_symbol(&symbol) {
                globals.probes.push(ProbeSymbol { symbol, id });
            } else if is_used && ![WITNESS_BUFFER, CAPTURE_COUNTS].contains(&part(1)) {
                if !is_constant(&symbol) {
                    globals.mutable.push(symbol.clone());
                }
                globals.addressable.push(symbol);
            } else if symbol.starts_with("branchstat_") {
                let words = initial_words(part(2), part(3));
                globals.descriptions.insert(symbol, words);
            }
        }
        globals
    }
}

fn is_constant(symbol: &str) -> bool {
    CONSTANT_PREFIXES.iter().any(|own| symbol.starts_with(own))
        || CURAND_TABLES.split(' ').any(|table| table == symbol)
}

/// The contents of a byte array. PTX may leave trailing zeros out of the initialiser.
fn initial_words(length: &str, initialiser: &str) -> Vec<u64> {
    let parts = initialiser.split([',', '{', '}']);
    let mut bytes = Vec::<u8>::from_iter(parts.filter_map(|part| part.trim().parse().ok()));
    bytes.resize(length.parse().unwrap_or(0).min(MAX_BYTES_READ), 0);
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u64::from_le_bytes).collect()
}
