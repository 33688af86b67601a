//! An input table's columns as text, numbers or counts.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};

use branchstat_base::invalid;
use branchstat_base::number::Number;
use polars::prelude::*;

use super::numerals::{Misread, Notation};
use super::{InputColumn, InputTable, Numbers};
use crate::Result;

impl InputTable {
    /// A column as text. An empty cell is null.
    pub fn texts(&self, name: &str) -> Result<StringChunked> {
        Ok(self.column(name)?.cast(&DataType::String)?.str()?.clone())
    }

    /// A column as numbers. An empty cell is `None`.
    pub fn numbers(&self, name: &str, kind: Numbers) -> Result<Vec<Option<Number>>> {
        let column = self.column(name)?;
        if column.dtype().is_float() {
            let floats = column.cast(&DataType::Float64)?;
            return Ok(Vec::from_iter(
                floats.f64()?.iter().map(|it| it.map(Number::Real)),
            ));
        } else if column.dtype().is_integer() {
            let cells = column.as_materialized_series().rechunk();
            return Ok(Vec::from_iter(
                cells.iter().map(|it| it.extract().map(Number::Integer)),
            ));
        }
        let cells = self.texts(name)?;
        let notation = Notation::of(cells.iter().flatten(), self.delimiter(), kind);
        let numbers = cells.iter().enumerate().map(|(row, cell)| {
            let number = cell.map_or(Ok(None), |cell| notation.parse(cell, kind));
            number.map_err(|cause| self.error(row, format_args!("in `{name}`, {cause}")))
        });
        numbers.collect()
    }

    /// A column of integers from 0 up, under the name that was asked for. An empty cell is null.
    pub fn counts(&self, name: &str) -> Result<UInt64Chunked> {
        let column = self.column(name)?;
        // Plain digits need none of the care below, which is many times slower.
        if let (false, Ok(plain)) = (
            column.dtype().is_float(),
            column.strict_cast(&DataType::UInt64),
        ) {
            return Ok(plain.u64()?.clone().with_name(name.into()));
        }
        let exact_below = 2f64.powi(self.field(name)?.float_digits as i32);
        let numbers = self.numbers(name, Numbers::Whole)?.into_iter().enumerate();
        let counts = numbers.map(|(row, number)| {
            // pandas stores a missing integer as NaN.
            let Some(number) = number.filter(|number| !number.real().is_nan()) else {
                return Ok(None);
            };
            let fault = match number.whole().and_then(|whole| u64::try_from(whole).ok()) {
                Some(_) if matches!(number, Number::Real(real) if real >= exact_below) => {
                    "too large for a float to hold exactly. Store the column as integers"
                }
                Some(count) => return Ok(Some(count)),
                None => "not a whole number from 0 up",
            };
            Err(self.error(row, format_args!("`{name}` is {number}, {fault}")))
        });
        Ok(counts
            .collect::<Result<UInt64Chunked>>()?
            .with_name(name.into()))
    }

    /// A column as integers, floats or bools if all of it reads as such, and otherwise as text. If
    /// it looks meant for numbers, the text comes with the reason.
    pub fn typed(&self, field: &InputColumn) -> Result<(Column, Option<String>)> {
        let (name, column) = (field.name.as_str(), self.cells(field)?);
        let Ok(texts) = column.str() else {
            return Ok((column.clone(), None));
        };
        // Such a column mostly repeats a few values, so each is read once.
        let mut distinct = PlIndexSet::default();
        let positions = texts
            .iter()
            .map(|text| Some(distinct.insert_full(text?).0 as IdxSize));
        let positions: IdxCa = positions.collect();

        let is_too_long = |text: &&str| {
            let parsed = text.parse::<i128>();
            parsed.is_err_and(|error| [PosOverflow, NegOverflow].contains(error.kind()))
        };
        if distinct.iter().any(is_too_long) {
            return Ok((column.clone(), None));
        }

        let flags = distinct
            .iter()
            .map(|text| text.to_lowercase().parse::<bool>().ok());
        let notation = Notation::of(distinct.iter().copied(), self.delimiter(), Numbers::Real);
        let numbers = || {
            distinct
                .iter()
                .map(|text| notation.parse(text, Numbers::Real))
        };
        let values = match (
            flags.collect::<Option<Vec<_>>>(),
            numbers().collect::<Result<Vec<_>, _>>(),
        ) {
            (Some(flags), _) => Column::new(name.into(), flags),
            (_, Ok(numbers)) => match narrowest(name, &numbers) {
                Some(numbers) => numbers,
                None => return Ok((column.clone(), None)),
            },
            (_, Err(cause)) => {
                let is_meant = numbers().any(|number| number.is_ok())
                    || matches!(cause, Misread::Ambiguous(_));
                let position = numbers()
                    .position(|number| number.is_err())
                    .map(|at| at as IdxSize);
                let row = positions
                    .iter()
                    .position(|own| own == position)
                    .filter(|_| is_meant);
                let doubt = row.map(|row| format!("{}: {cause}", self.position(row)));
                return Ok((column.clone(), doubt));
            }
        };
        Ok((values.take(&positions)?, None))
    }

    fn column(&self, name: &str) -> Result<&Column> {
        self.cells(self.field(name)?)
    }

    fn cells<'a>(&self, field: &'a InputColumn) -> Result<&'a Column> {
        field.cells.as_ref().map_err(|held| {
            let (path, name) = (self.path.display(), &field.name);
            invalid!("{path}: `{name}` holds {held}. Store one number or text in each row")
        })
    }
}

/// Integers if all were written as such, and otherwise floats. `None` if that would round an
/// integer, and so make one value of two.
pub(crate) fn narrowest(name: &str, numbers: &[Option<Number>]) -> Option<Column> {
    fn all<T>(numbers: &[Option<Number>], get: fn(Number) -> Option<T>) -> Option<Vec<Option<T>>> {
        let cells = numbers.iter();
        cells
            .map(|cell| cell.map_or(Some(None), |number| get(number).map(Some)))
            .collect()
    }
    fn integer<T: TryFrom<i128>>(number: Number) -> Option<T> {
        match number {
            Number::Integer(integer) => integer.try_into().ok(),
            Number::Real(_) => None,
        }
    }
    None.or_else(|| Some(Column::new(name.into(), all(numbers, integer::<i64>)?)))
        .or_else(|| Some(Column::new(name.into(), all(numbers, integer::<u64>)?)))
        .or_else(|| Some(Column::new(name.into(), all(numbers, Number::exact_real)?)))
}
