//! The number types that kernels and buffers share.

use std::fmt;

use branchstat_base::number::Number;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether values of this type can be held in a buffer of `element`. Bytes are all alike.
    pub fn is_stored_as(self, element: Self) -> bool {
        self == element || (self.bytes(), element.bytes()) == (1, 1)
    }

    /// The bits of `number` in this type, if it fits. A float may be rounded to `f32`, but not to
    /// zero or infinity; an integer must be held exactly.
    pub fn encode(self, number: Number) -> Option<u64> {
        let real = number.real();
        let keeps = |stored: f64| match number {
            Number::Integer(integer) => stored as i128 == integer,
            Number::Real(_) => {
                stored.is_finite() == real.is_finite() && (stored == 0.0) == (real == 0.0)
            }
        };
        let bits = 8 * self.bytes() as u32;
        let range = match self {
            Self::F32 => {
                return keeps((real as f32).into()).then(|| (real as f32).to_bits().into());
            }
            Self::F64 => return keeps(real).then(|| real.to_bits()),
            Self::Bool => 0..2,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => -(1 << (bits - 1))..1 << (bits - 1),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => 0..1 << bits,
        };
        let whole = number.whole().filter(|whole| range.contains(whole))?;
        Some(whole as u64 & u64::MAX >> (64 - bits))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a `Buffer` can hold: `f32`, `f64`, and the integers of 8 to 64 bits.
pub trait Element: bytemuck::Pod {
    #[doc(hidden)]
    const SCALAR: Scalar;
}

macro_rules! elements {
    ($($rust:ty => $scalar:ident),*) => {$(
        impl Element for $rust {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, f64 => F64);

#[cfg(test)]
mod tests {
    use super::Number::{Integer, Real};
    use super::*;

    #[test]
    fn a_number_that_does_not_fit_is_refused() {
        assert_eq!(Scalar::I8.encode(Integer(-128)), Some(0x80));
        assert_eq!(Scalar::I8.encode(Integer(128)), None);
        assert_eq!(Scalar::U64.encode(Integer(u64::MAX.into())), Some(u64::MAX));
        assert_eq!(Scalar::U32.encode(Integer(-1)), None);
        assert_eq!(Scalar::I32.encode(Real(3.0)), Some(3));
        assert_eq!(Scalar::I32.encode(Real(3.5)), None);
        assert_eq!(Scalar::I32.encode(Real(f64::NAN)), None);
        assert_eq!(Scalar::F32.encode(Real(0.1)), Some(0.1f32.to_bits().into()));
        assert_eq!(Scalar::F32.encode(Real(1e39)), None);
        assert_eq!(Scalar::F32.encode(Real(1e-60)), None);
        assert_eq!(Scalar::F32.encode(Integer((1 << 24) + 1)), None);
        assert!(Scalar::F32.encode(Real(f64::INFINITY)).is_some());
        assert_eq!(Scalar::Bool.encode(Integer(2)), None);
    }
}
