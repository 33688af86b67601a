//! A kernel's real parameter types, and the check of arguments against them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::argument::Given;
use super::handle::RawBuffer;
use super::scalar::Scalar;
use crate::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parameter {
    /// What the value, or what it points to, is made of. Unknown for a struct or `void`.
    scalar: Option<Scalar>,
    /// The size of the value, or of what it points to.
    size: usize,
    is_pointer: bool,
    is_const: bool,
}

impl Parameter {
    /// Reads a word from `branchstat/signature.h`.
    pub fn decode(word: u64) -> Self {
        use Scalar::*;
        let [class, scalar_size, passing, ..] = word.to_le_bytes();
        let family: &[Scalar] = match class {
            1 => &[I8, I16, I32, I64],
            2 => &[U8, U16, U32, U64],
            3 => &[F32, F64],
            4 => &[Bool],
            _ => &[],
        };
        Self {
            scalar: family
                .iter()
                .copied()
                .find(|s| s.bytes() == usize::from(scalar_size)),
            size: (word >> 32) as usize,
            is_pointer: passing & 1 != 0,
            is_const: passing & 2 != 0,
        }
    }

    /// How many 8-byte words its argument takes in a launch.
    pub fn words(&self) -> usize {
        if self.is_pointer {
            1
        } else {
            self.size.div_ceil(8)
        }
    }

    pub fn may_write(&self) -> bool {
        self.is_pointer && !self.is_const
    }

    /// Checks an argument and writes it to `words`, which stay zero for a buffer. Of all numbers
    /// only `seed` may be cut, to its low 32 bits.
    pub fn bind(&self, given: &Given, seed: Option<u64>, words: &mut [u64]) -> Result<(), String> {
        let numbers = match (given, self.is_pointer) {
            (Given::Buffer(buffer), true) => return self.check_buffer(buffer),
            (Given::Buffer(_), false) => return Err(format!("expected {self}, got a buffer")),
            (_, true) => return Err(format!("expected {self}, got a number")),
            (Given::Number(number), false) => std::slice::from_ref(number),
            (Given::Vector(numbers), false) => numbers,
        };
        let Some(scalar) = self.scalar else {
            return Err("a struct cannot be passed by value; pass its fields".to_owned());
        };
        if numbers.len() * scalar.bytes() != self.size {
            return Err(format!("expected {self}, got {} numbers", numbers.len()));
        }
        for (index, &number) in numbers.iter().enumerate() {
            let is_seed = seed.is_some_and(|seed| number == Number::Integer(seed.into()));
            let bits = match (scalar, seed) {
                (Scalar::I32 | Scalar::U32, Some(seed)) if is_seed => seed & 0xffff_ffff,
                (Scalar::I64, Some(seed)) if is_seed => seed,
                _ => scalar
                    .encode(number)
                    .ok_or_else(|| format!("{number} does not fit in {scalar}"))?,
            };
            let byte = index * scalar.bytes();
            words[byte / 8] |= bits << (byte % 8 * 8);
        }
        Ok(())
    }

    fn check_buffer(&self, buffer: &RawBuffer) -> Result<(), String> {
        let as_bytes = |scalar| match scalar {
            Scalar::Bool | Scalar::I8 => Scalar::U8,
            other => other,
        };
        if self
            .scalar
            .is_some_and(|scalar| as_bytes(scalar) != as_bytes(buffer.element))
        {
            return Err(format!(
                "expected {self}, got a buffer of {}",
                buffer.element
            ));
        }
        if !buffer.bytes().is_multiple_of(self.size) {
            let (len, element, size) = (buffer.len, buffer.element, self.size);
            return Err(format!(
                "{len} {element} are not a whole number of {size}-byte elements"
            ));
        }
        Ok(())
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.scalar, self.is_pointer) {
            (Some(scalar), true) => write!(f, "a buffer of {scalar}"),
            (None, true) => write!(f, "a buffer"),
            (Some(scalar), false) if self.size == scalar.bytes() => write!(f, "one {scalar}"),
            (Some(scalar), false) => {
                write!(f, "an array of {} {scalar}", self.size / scalar.bytes())
            }
            (None, false) => write!(f, "a struct"),
        }
    }
}
