//! The value of a parameter.

use branchstat_base::number::Number;
use polars::prelude::*;

use crate::input::narrowest;

/// A parameter's value: any number, a `bool` or text.
#[derive(Clone, Debug, PartialEq)]
pub struct Value(pub(super) Kind);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Number(Number),
    Flag(bool),
    Text(String),
}

impl Value {
    /// What a cell of a table holds, if it can be a parameter.
    pub(super) fn of_cell(cell: &AnyValue) -> Option<Self> {
        match *cell {
            AnyValue::Boolean(flag) => Some(flag.into()),
            AnyValue::Float32(real) => Some(real.into()),
            AnyValue::Float64(real) => Some(real.into()),
            _ if cell.is_integer() => Some(Self(Kind::Number(Number::Integer(cell.extract()?)))),
            _ => cell.get_str().map(Self::from),
        }
    }

    pub(super) fn number(&self) -> Option<Number> {
        match self.0 {
            Kind::Number(number) => Some(number),
            Kind::Flag(flag) => Some(Number::Integer(flag.into())),
            Kind::Text(_) => None,
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.0 {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let number = match self.0 {
            Kind::Flag(flag) => return flag.into(),
            Kind::Text(ref text) => return text.as_str().into(),
            Kind::Number(number) => number,
        };
        let json = match number {
            Number::Integer(integer) => serde_json::Number::from_i128(integer),
            Number::Real(real) => serde_json::Number::from_f64(real),
        };
        // JSON has no infinity.
        json.map_or_else(|| number.to_string().into(), Into::into)
    }

    /// Whether this is text that [`of_json`](Self::of_json) would take for a number.
    pub(super) fn is_text_like_number(&self) -> bool {
        self.text().and_then(nonfinite).is_some()
    }

    pub(super) fn of_json(json: &serde_json::Value) -> Self {
        let integer = json.as_number().and_then(serde_json::Number::as_i128);
        let real = json.as_f64().or(json.as_str().and_then(nonfinite));
        match (
            integer.map(Number::Integer).or(real.map(Number::Real)),
            json.as_str(),
        ) {
            (Some(number), _) => Self(Kind::Number(number)),
            (_, Some(text)) => text.into(),
            (_, None) => json.as_bool().unwrap_or_default().into(),
        }
    }

    /// Cells that can all be parameters, in the type that [`column`](Self::column) would give them.
    pub(super) fn typed(cells: Series) -> Column {
        let typed = match cells.dtype() {
            DataType::Float32 => {
                let real = |cell| Some(Self::of_cell(&cell)?.number()?.real());
                let reals =
                    Float64Chunked::from_iter_options(cells.name().clone(), cells.iter().map(real));
                Ok(reals.into_series())
            }
            dtype if dtype.is_integer() => cells.strict_cast(&DataType::Int64),
            dtype if dtype.is_float() || dtype.is_bool() => Ok(cells.clone()),
            _ => cells.cast(&DataType::String),
        };
        typed.unwrap_or(cells).into_column()
    }

    /// A column of the narrowest type that holds all the values exactly, if there is one.
    pub(super) fn column(name: &str, values: &[Self]) -> Option<Column> {
        let number = |value: &Self| match value.0 {
            Kind::Number(number) => Some(Some(number)),
            _ => None,
        };
        let flag = |value: &Self| match value.0 {
            Kind::Flag(flag) => Some(flag),
            _ => None,
        };
        if let Some(numbers) = values.iter().map(number).collect::<Option<Vec<_>>>() {
            narrowest(name, &numbers)
        } else if let Some(flags) = values.iter().map(flag).collect::<Option<Vec<_>>>() {
            Some(Column::new(name.into(), flags))
        } else {
            let texts: Option<Vec<_>> = values.iter().map(Self::text).collect();
            Some(Column::new(name.into(), texts?))
        }
    }
}

/// The number that is stored as this text, since JSON has no such number.
fn nonfinite(text: &str) -> Option<f64> {
    match text {
        "inf" => Some(f64::INFINITY),
        "-inf" => Some(f64::NEG_INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}

/// A float has the fewest digits that give it back exactly.
impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Kind::Number(number) => number.fmt(f),
            Kind::Flag(flag) => flag.fmt(f),
            Kind::Text(text) => text.fmt(f),
        }
    }
}

macro_rules! values {
    ($($rust:ty),* => |$value:ident| $kind:expr) => {$(
        impl From<$rust> for Value {
            fn from($value: $rust) -> Self {
                Self($kind)
            }
        }
    )*};
}
values!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |n| Kind::Number(Number::Integer(n as i128)));
values!(f64 => |real| Kind::Number(Number::Real(real)));
// An `f32` goes through its digits, so that 0.1 is stored as 0.1. It still converts back to the same `f32`.
values!(f32 => |real| Kind::Number(Number::Real(real.to_string().parse().unwrap_or(real.into()))));
values!(bool => |flag| Kind::Flag(flag));
values!(&str, String => |text| Kind::Text(text.to_owned()));

impl<T: Clone + Into<Value>> From<&T> for Value {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}
