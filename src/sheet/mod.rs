//! Reads named columns from a CSV or Parquet file, however people have saved it.

mod delimited;
mod numerals;

use std::fs::File;
use std::path::{Path, PathBuf};

use polars::prelude::*;

use crate::error::{AtPath, invalid, listed};
use crate::files::{extension, read_text};
use crate::number::Number;
use crate::{Error, Result};
use numerals::Notation;

/// What a column's numbers are, which settles some ways of writing them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Whole,
    Real,
}

pub(crate) struct Sheet {
    path: PathBuf,
    /// From a text file, every column holds text.
    table: DataFrame,
    /// The line of each row in a text file.
    lines: Vec<u64>,
    delimiter: u8,
}

impl Sheet {
    /// Column names are matched without regard to case or surrounding spaces.
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        let (table, lines, delimiter) = match extension(path).as_str() {
            "parquet" | "pq" => (read_parquet(path)?, Vec::new(), b','),
            _ => delimited::parse(&read_text(path)?, required)
                .map_err(|e| e.within(path.display()))?,
        };
        let sheet = Self {
            path: path.to_owned(),
            table,
            lines,
            delimiter,
        };
        required
            .iter()
            .try_for_each(|name| sheet.column(name).map(drop))?;
        Ok(sheet)
    }

    pub fn height(&self) -> usize {
        self.table.height()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.table
            .columns()
            .iter()
            .map(|column| column.name().as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|own| same_name(own, name))
    }

    /// An empty cell is null.
    pub fn texts(&self, name: &str) -> Result<StringChunked> {
        Ok(self.column(name)?.cast(&DataType::String)?.str()?.clone())
    }

    /// An empty cell is `None`.
    pub fn numbers(&self, name: &str, kind: Numbers) -> Result<Vec<Option<Number>>> {
        let column = self.column(name)?;
        let integer = |value: i128| Number::Integer(value);
        if column.dtype().is_float() {
            let reals = column.cast(&DataType::Float64)?;
            return Ok(reals
                .f64()?
                .iter()
                .map(|real| real.map(Number::Real))
                .collect());
        } else if let Ok(counts) = column.u64() {
            return Ok(counts
                .iter()
                .map(|count| count.map(i128::from).map(integer))
                .collect());
        } else if column.dtype().is_integer() {
            let integers = column.strict_cast(&DataType::Int64)?;
            return Ok(integers
                .i64()?
                .iter()
                .map(|n| n.map(i128::from).map(integer))
                .collect());
        }
        let cells = self.texts(name)?;
        let notation = Notation::of(cells.iter().flatten(), self.delimiter, kind);
        let numbers = cells.iter().enumerate().map(|(row, cell)| {
            let number = cell.map_or(Ok(None), |cell| notation.parse(cell, kind));
            number.map_err(|cause| self.error(row, format_args!("in `{name}`, {cause}")))
        });
        numbers.collect()
    }

    /// Whole numbers from 0 up, under the name that was asked for. An empty cell is null.
    pub fn counts(&self, name: &str) -> Result<UInt64Chunked> {
        let column = self.column(name)?;
        // Plain digits need none of the care below, which is many times slower.
        if let (false, Ok(plain)) = (
            column.dtype().is_float(),
            column.strict_cast(&DataType::UInt64),
        ) {
            return Ok(plain.u64()?.clone().with_name(name.into()));
        }
        let exact_below = if column.dtype() == &DataType::Float32 {
            2f64.powi(24)
        } else {
            2f64.powi(53)
        };
        let numbers = self.numbers(name, Numbers::Whole)?.into_iter().enumerate();
        let counts = numbers.map(|(row, number)| {
            // pandas stores a missing integer as NaN.
            let Some(number) = number.filter(|number| !number.real().is_nan()) else {
                return Ok(None);
            };
            let fault = match number.whole().and_then(|whole| u64::try_from(whole).ok()) {
                Some(_) if matches!(number, Number::Real(real) if real > exact_below) => {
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

    /// A column as integers, reals or bools if all of it reads as such, and otherwise as text. If
    /// it looks meant for numbers, the text comes with the reason.
    pub fn typed(&self, name: &str) -> Result<(Column, Option<Error>)> {
        let column = self.column(name)?;
        if column.dtype().is_primitive_numeric() || column.dtype().is_bool() {
            return Ok((column.clone(), None));
        }
        // Such a column mostly repeats a few values, so each is read once.
        let texts = self.texts(name)?;
        let mut distinct = PlIndexSet::default();
        let positions = texts
            .iter()
            .map(|text| Some(distinct.insert_full(text?).0 as IdxSize));
        let positions: IdxCa = positions.collect();

        let flags = distinct
            .iter()
            .map(|text| text.to_lowercase().parse::<bool>().ok());
        let notation = Notation::of(distinct.iter().copied(), self.delimiter, Numbers::Real);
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
            (_, Ok(numbers)) => narrowest(name, &numbers),
            (_, Err(cause)) => {
                let is_meant =
                    numbers().any(|number| number.is_ok()) || cause.contains("separator");
                let position = numbers()
                    .position(|number| number.is_err())
                    .map(|at| at as IdxSize);
                let row = positions
                    .iter()
                    .position(|own| own == position)
                    .filter(|_| is_meant);
                return Ok((
                    texts.clone().into_column(),
                    row.map(|row| self.error(row, cause)),
                ));
            }
        };
        Ok((values.take(&positions)?, None))
    }

    /// An error that names the file and the row.
    pub fn error(&self, row: usize, cause: impl std::fmt::Display) -> Error {
        match self.lines.get(row) {
            Some(line) => invalid!("{}, line {line}: {cause}", self.path.display()),
            None => invalid!("{}, row {}: {cause}", self.path.display(), row + 1),
        }
    }

    fn column(&self, name: &str) -> Result<&Column> {
        let mut columns = self.table.columns().iter();
        let exact = columns.clone().find(|column| column.name() == name);
        exact
            .or_else(|| columns.find(|column| same_name(column.name(), name)))
            .ok_or_else(|| {
                let (path, names) = (self.path.display(), listed(self.names()));
                invalid!("{path} has no column `{name}`. Its columns: {names}")
            })
    }
}

/// Integers if all were written as such, and otherwise reals.
fn narrowest(name: &str, numbers: &[Option<Number>]) -> Column {
    let integers = numbers.iter().map(|number| match *number {
        Some(Number::Integer(integer)) => i64::try_from(integer).ok().map(Some),
        Some(Number::Real(_)) => None,
        None => Some(None),
    });
    match integers.collect::<Option<Vec<_>>>() {
        Some(integers) => Column::new(name.into(), integers),
        None => Column::new(
            name.into(),
            Vec::from_iter(numbers.iter().map(|number| number.map(Number::real))),
        ),
    }
}

pub(crate) fn read_parquet(path: &Path) -> Result<DataFrame> {
    ParquetReader::new(File::open(path).at("read", path)?)
        .finish()
        .at("read", path)
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// Keeps a spreadsheet from running text as a formula, by the usual leading apostrophe.
pub(crate) fn defuse(text: &str) -> std::borrow::Cow<'_, str> {
    match looks_like_formula(text) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// Undoes [`defuse`].
fn restore(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .unwrap_or(text)
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' '])
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}
