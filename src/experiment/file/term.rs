//! A number, or the name of one, in an experiment file.

use serde::Deserialize;

use crate::error::invalid;
use crate::number::Number;
use crate::{Result, Sim};

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, a name in quotes, or a list of those"
)]
pub(super) enum Term {
    Integer(i64),
    Large(u64),
    Real(f64),
    Flag(bool),
    Name(String),
    List(Vec<Term>),
}

impl Term {
    pub fn literal(&self) -> Option<Number> {
        match *self {
            Self::Integer(integer) => Some(Number::Integer(integer.into())),
            Self::Large(integer) => Some(Number::Integer(integer.into())),
            Self::Real(real) => Some(Number::Real(real)),
            Self::Flag(flag) => Some(Number::Integer(flag.into())),
            Self::Name(_) | Self::List(_) => None,
        }
    }

    /// Its value in this run.
    pub fn number(&self, sim: &Sim) -> Result<Number> {
        match self {
            Self::Name(name) if name == "seed" => Ok(Number::Integer(sim.seed().into())),
            Self::Name(name) if name == "run" => Ok(Number::Integer(sim.run().into())),
            Self::Name(name) => sim.number(name),
            _ => self
                .literal()
                .ok_or_else(|| invalid!("expected one number, not a list")),
        }
    }

    /// `what` names the key in a message.
    pub fn size(&self, sim: &Sim, what: &str) -> Result<usize> {
        let number = self.number(sim)?;
        let size = number.whole().and_then(|whole| whole.try_into().ok());
        size.ok_or_else(|| invalid!("`{what}` is {number}, not a whole number from 0 up"))
    }

    /// The items of a list, or else the term alone.
    pub fn items(&self) -> &[Term] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}
