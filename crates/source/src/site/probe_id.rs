//! The words that identify a probe in compiled code, and the role of each variable named by them.
//!
//! A probe is a template whose arguments are its kind, the hash of its file's name, its line, the
//! length of its name, and that name. The host reads those back from the mangled symbols.

use branchstat_base::number::Number;

/// The words that identify a probe: the template arguments of `branchstat::counters`.
pub type ProbeId = Vec<u64>;

/// The flags of `Role` in `branchstat.cuh`, which are added to an id's first word.
const WITNESS_SLOT: u64 = 0x100;
const WARPS: u64 = 0x200;

/// What a variable holds for its probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Counts,
    /// Visits count warps, and hits count the divergent ones.
    Warps,
    WitnessSlot(WitnessSlot),
}

/// Where a probe's witnesses are captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WitnessSlot {
    /// The most witnesses that one launch captures.
    pub limit: usize,
    /// Two bits for each value, as `types_of` in `branchstat/witness.cuh` gives them.
    types: u64,
}

impl Role {
    pub fn of(id: &[u64]) -> Self {
        match *id {
            [kind, .., limit, types] if kind & WITNESS_SLOT != 0 => {
                Self::WitnessSlot(WitnessSlot {
                    limit: limit as usize,
                    types,
                })
            }
            [kind, ..] if kind & WARPS != 0 => Self::Warps,
            _ => Self::Counts,
        }
    }

    pub fn witness_slot(self) -> Option<WitnessSlot> {
        match self {
            Self::WitnessSlot(slot) => Some(slot),
            _ => None,
        }
    }

    /// The id of the probe itself, without the words that give a role.
    pub fn probe_of(id: &[u64]) -> ProbeId {
        let mut words = id.to_vec();
        if Self::of(id).witness_slot().is_some() {
            words.truncate(words.len() - 2);
        }
        if let Some(kind) = words.first_mut() {
            *kind &= !(WITNESS_SLOT | WARPS);
        }
        words
    }
}

impl WitnessSlot {
    /// The number of values in each witness.
    pub fn values(self) -> usize {
        (u64::BITS - self.types.leading_zeros()).div_ceil(2) as usize
    }

    pub fn decode(self, value: usize, bits: u64) -> Number {
        match self.types >> (2 * value) & 3 {
            1 => Number::Real(f64::from_bits(bits)),
            2 => Number::Integer((bits as i64).into()),
            _ => Number::Integer(bits.into()),
        }
    }
}

/// The template arguments in the symbol of a probe's variable, if it is one.
pub fn probe_id_of_symbol(symbol: &str) -> Option<ProbeId> {
    let name = symbol.strip_prefix("_ZN10branchstat")?;
    let variables = ["8countersIJ", "8probe_idIJ", "12witness_slotIJ"];
    let arguments = variables.iter().find_map(|own| name.strip_prefix(own))?;
    let words = arguments.split("Ly").map(|word| word.trim_end_matches('E'));
    Some(words.filter_map(|word| word.parse().ok()).collect())
}

/// Matches `fnv1a` in `branchstat.cuh`.
pub fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
