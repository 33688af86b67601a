//! A number whose type is not settled yet.

use std::fmt;

/// Holds any Rust integer or float exactly, until a kernel or a column gives it a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    /// The number as an integer, if it is one.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => (real.fract() == 0.0 && real.abs() < 1e38).then_some(real as i128),
        }
    }

    /// The number as a float, unless it is an integer with too many digits for one.
    pub fn exact_real(self) -> Option<f64> {
        let real = self.real();
        (matches!(self, Self::Real(_)) || self.whole() == Some(real as i128)).then_some(real)
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Real(real) => write!(f, "{real:?}"),
        }
    }
}
