//! A value, or the name of one, in an experiment file.

use branchstat_base::invalid;
use branchstat_base::number::Number;
use branchstat_device::{ArgValue, RawBuffer};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::{Result, Sim};

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, a name in quotes, or a list or table of those"
)]
pub(super) enum Term {
    Integer(i64),
    Large(u64),
    Real(f64),
    Flag(bool),
    Name(String),
    List(Vec<Term>),
    Table(IndexMap<String, Term>),
}

impl Term {
    pub fn literal(&self) -> Option<Number> {
        match *self {
            Self::Integer(integer) => Some(Number::Integer(integer.into())),
            Self::Large(integer) => Some(Number::Integer(integer.into())),
            Self::Real(real) => Some(Number::Real(real)),
            Self::Flag(flag) => Some(Number::Integer(flag.into())),
            Self::Name(_) | Self::List(_) | Self::Table(_) => None,
        }
    }

    /// Its value in this run.
    pub fn number(&self, sim: &Sim) -> Result<Number> {
        match self {
            Self::Name(name) => number_named(name, sim),
            _ => self
                .literal()
                .ok_or_else(|| invalid!("expected one number, not a list or table")),
        }
    }

    /// Its value as an argument in this run.
    pub fn given<'a>(
        &self,
        sim: &Sim,
        buffer: &impl Fn(&str) -> Option<&'a RawBuffer>,
    ) -> Result<ArgValue<'a>> {
        self.with_names(&|name| match buffer(name) {
            Some(buffer) => Ok(ArgValue::Buffer(buffer)),
            None if sim.plan.has(name) || name == "seed" || name == "run" => {
                number_named(name, sim).map(ArgValue::Number)
            }
            None if name == "null" => Ok(ArgValue::Null),
            None => Err(invalid!(
                "the argument `{name}` is not a buffer, a parameter, `seed` or `run`"
            )),
        })
    }

    /// Its value, given that of each name. A table is a struct.
    pub fn with_names<'a, E>(
        &self,
        named: &impl Fn(&str) -> Result<ArgValue<'a>, E>,
    ) -> Result<ArgValue<'a>, E> {
        match self {
            Self::Name(name) => named(name),
            Self::List(items) => {
                let items = items.iter().map(|item| item.with_names(named));
                items.collect::<Result<_, E>>().map(ArgValue::List)
            }
            Self::Table(fields) => {
                let field =
                    |(name, term): (&String, &Self)| Ok((name.clone(), term.with_names(named)?));
                fields
                    .iter()
                    .map(field)
                    .collect::<Result<_, E>>()
                    .map(ArgValue::Struct)
            }
            _ => Ok(ArgValue::Number(
                self.literal().expect("the other terms are numbers"),
            )),
        }
    }

    /// `what` names the key in a message.
    pub fn size(&self, sim: &Sim, what: &str) -> Result<usize> {
        let number = self.number(sim)?;
        let size = number.whole().and_then(|whole| whole.try_into().ok());
        size.ok_or_else(|| invalid!("`{what}` is {number}, not a whole number from 0 up"))
    }

    /// Whether this name stands anywhere in it.
    pub fn mentions(&self, name: &str) -> bool {
        match self {
            Self::Name(own) => own == name,
            Self::List(items) => items.iter().any(|item| item.mentions(name)),
            Self::Table(fields) => fields.values().any(|field| field.mentions(name)),
            _ => false,
        }
    }

    /// The items of a list, or else the term alone.
    pub fn items(&self) -> &[Term] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}

fn number_named(name: &str, sim: &Sim) -> Result<Number> {
    match name {
        "seed" => Ok(Number::Integer(sim.seed().into())),
        "run" => Ok(Number::Integer(sim.run().into())),
        _ => sim.number(name),
    }
}
