//! What a place is for. Besides the counts of a probe, it may stand for its warps or its witnesses.

use branchstat_base::number::Number;

/// Match `Role` in `branchstat.cuh`. They are added to a place's first word.
const KEEPER: u64 = 0x100;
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
    pub fn of(place: &[u64]) -> Self {
        match *place {
            [kind, .., limit, types] if kind & KEEPER != 0 => Self::WitnessSlot(WitnessSlot {
                limit: limit as usize,
                types,
            }),
            [kind, ..] if kind & WARPS != 0 => Self::Warps,
            _ => Self::Counts,
        }
    }

    pub fn keeper(self) -> Option<WitnessSlot> {
        match self {
            Self::WitnessSlot(keeper) => Some(keeper),
            _ => None,
        }
    }

    /// The words of the probe that a place belongs to.
    pub fn probe_of(place: &[u64]) -> Vec<u64> {
        let mut words = place.to_vec();
        if Self::of(place).keeper().is_some() {
            words.truncate(words.len() - 2);
        }
        words
            .iter_mut()
            .take(1)
            .for_each(|kind| *kind &= !(KEEPER | WARPS));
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
