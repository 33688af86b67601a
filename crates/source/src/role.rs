//! What a place is for. Besides the counts of a probe, it may stand for its warps or its witnesses.

use branchstat_base::number::Number;

/// The words that identify a probe: the template arguments of `branchstat::counters`.
pub type ProbeId = Vec<u64>;

/// Match `Role` in `branchstat.cuh`. They are added to a place's first word.
const WITNESS_SLOT: u64 = 0x100;
const WARPS: u64 = 0x200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Counts,
    /// Its visits are warps, and its hits those that split.
    Warps,
    WitnessSlot(WitnessSlot),
}

/// A place that keeps witnesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WitnessSlot {
    /// The most that it keeps in one launch.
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

    /// The words of the probe that a place belongs to.
    pub fn probe_of(id: &[u64]) -> ProbeId {
        let mut words = id.to_vec();
        if Self::of(id).witness_slot().is_some() {
            words.truncate(words.len() - 2);
        }
        words
            .iter_mut()
            .take(1)
            .for_each(|kind| *kind &= !(WITNESS_SLOT | WARPS));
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
