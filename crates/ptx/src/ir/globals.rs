//! Reads the global variables of a PTX module.

use std::collections::HashMap;
use std::sync::LazyLock;

use branchstat_source::{ProbeId, Role, WitnessSlot, probe_id_of_symbol};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::abi::{CAPTURE_COUNTS, WITNESS_BUFFER};

/// Only descriptions of types are read, and none is nearly this long.
const MAX_BYTES_READ: usize = 1 << 24;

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

/// The variables of a module's probes, in the order of their counts.
pub fn probes(ptx: &str) -> Vec<ProbeSymbol> {
    let found = DECLARATION.captures_iter(ptx).filter_map(|declaration| {
        let (symbol, id) = (
            declaration[1].to_owned(),
            probe_id_of_symbol(&declaration[1])?,
        );
        Some(ProbeSymbol { symbol, id })
    });
    found.collect()
}

/// A variable in a module's global memory.
pub struct Global<'ptx> {
    pub symbol: &'ptx str,
    /// The declared length of a byte array, as far as it may be read.
    length: usize,
    initialiser: &'ptx str,
    /// Whether anything but its declaration names it.
    is_used: bool,
}

/// Every variable that a module declares in global memory.
pub fn globals(ptx: &str) -> Vec<Global<'_>> {
    let mut mentions = HashMap::<_, usize>::new();
    let code = ptx
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    for word in
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)))
    {
        if !word.starts_with(|c: char| c.is_ascii_digit()) {
            *mentions.entry(word).or_default() += 1;
        }
    }
    let globals = DECLARATION.captures_iter(ptx).map(|declaration| {
        let part = |group| declaration.get(group).map_or("", |part| part.as_str());
        Global {
            symbol: part(1),
            length: part(2).parse().unwrap_or(0).min(MAX_BYTES_READ),
            initialiser: part(3),
            is_used: mentions.get(part(1)).is_some_and(|&count| count > 1),
        }
    });
    globals.collect()
}

impl Global<'_> {
    /// The initial contents of a byte array. PTX may leave trailing zeros out.
    pub fn words(&self) -> Vec<u64> {
        let parts = self.initialiser.split([',', '{', '}']);
        let mut bytes = Vec::<u8>::from_iter(parts.filter_map(|part| part.trim().parse().ok()));
        bytes.resize(self.length, 0);
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word))
            .collect()
    }

    /// Whether it is one of the user's variables that the code names.
    pub fn may_change(&self) -> bool {
        self.is_used && !self.is_constant() && !self.is_ours()
    }

    /// Whether a kernel may store its address.
    pub fn is_addressable(&self) -> bool {
        self.is_used && !self.is_ours()
    }

    fn is_ours(&self) -> bool {
        [WITNESS_BUFFER, CAPTURE_COUNTS].contains(&self.symbol)
            || probe_id_of_symbol(self.symbol).is_some()
    }

    /// PTX does not mark what is constant, so this knows only string literals, virtual tables, and
    /// the large tables of CUDA's maths and of cuRAND. No user's name may have these prefixes.
    fn is_constant(&self) -> bool {
        let prefixes = ["$str", "__unnamed_", "__cudart_", "__cr_lgamma", "_ZTV"];
        let tables = [
            "precalc_xorwow_matrix",
            "precalc_xorwow_offset_matrix",
            "mrg32k3aM1",
            "mrg32k3aM2",
            "mrg32k3aM1SubSeq",
            "mrg32k3aM2SubSeq",
            "mrg32k3aM1Seq",
            "mrg32k3aM2Seq",
        ];
        prefixes.iter().any(|own| self.symbol.starts_with(own)) || tables.contains(&self.symbol)
    }
}
