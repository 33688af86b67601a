//! Parquet's many types as the few that an input table has: numbers, bools and text.
//!
//! polars has a feature for each further type, and each slows every build. So they are converted
//! here, while they are still Arrow arrays.

use std::fmt::Display;

use branchstat_base::number::Number;
use polars::prelude::*;
use polars_arrow::array::{
    Array, BinaryViewArray, FixedSizeBinaryArray, PrimitiveArray, get_value_display,
};
use polars_arrow::types::i256;
use polars_parquet::read::schema::parquet_to_arrow_schema;
use polars_parquet::read::{ParquetType, PrimitiveLogicalType};

use super::InputColumn;
use super::columns::narrowest;

const HALF_DIGITS: u32 = 11;

/// The Arrow type to decode a column into, or what it holds if no input table can.
///
/// Parquet's own schema decides. The Arrow schema that some writers add has categories and
/// extension types, which only wrap the same values.
pub(super) fn decoded_type(column: &ParquetType) -> Result<ArrowDataType, &'static str> {
    use ArrowDataType::*;
    let schema = parquet_to_arrow_schema(std::slice::from_ref(column));
    let field = schema.iter_values().next();
    let (ParquetType::PrimitiveType(primitive), Some(field)) = (column, field) else {
        return Err("lists, maps or structs");
    };
    match (field.dtype.clone(), primitive.logical_type) {
        (Int8 | Int16 | UInt8 | UInt16, _) => Ok(Int32),
        (FixedSizeBinary(2), Some(PrimitiveLogicalType::Float16)) => Ok(Float16),
        (FixedSizeBinary(16), Some(PrimitiveLogicalType::Uuid)) => Ok(FixedSizeBinary(16)),
        (FixedSizeBinary(_), _) => Err("bytes"),
        (Decimal(digits @ 39..=76, scale), _) => Ok(Decimal256(digits, scale)),
        (Decimal(77.., _), _) => Err("decimals of over 76 digits"),
        (Interval(_), _) => Err("intervals"),
        (LargeList(_), _) => Err("lists"),
        (other, _) => Ok(other),
    }
}

/// The column that an array of a [`decoded_type`] stands for.
pub(super) fn field(name: &str, array: ArrayRef) -> PolarsResult<InputColumn> {
    use ArrowDataType::*;
    let float_digits = match array.dtype() {
        Float16 => HALF_DIGITS,
        Float32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    let cells = match *array.dtype() {
        Float16 => {
            let halves = downcast::<PrimitiveArray<pf16>>(&array).iter();
            let floats = halves.map(|half| half.map(|&half| f32::from(half)));
            Ok(Float32Chunked::from_iter(floats).into_column())
        }
        Decimal(_, scale) => {
            let unscaled = downcast::<PrimitiveArray<i128>>(&array).iter();
            Ok(decimals(unscaled, scale))
        }
        Decimal256(_, scale) => {
            let unscaled = downcast::<PrimitiveArray<i256>>(&array).iter();
            Ok(decimals(unscaled.map(|cell| Some(cell?.0)), scale))
        }
        // Older writers do not mark their text as such.
        BinaryView => match downcast::<BinaryViewArray>(&array).to_utf8view() {
            Ok(texts) => Ok(StringChunked::with_chunk(name.into(), texts).into_column()),
            Err(_) => Err("bytes"),
        },
        FixedSizeBinary(_) => {
            let uuids = downcast::<FixedSizeBinaryArray>(&array).iter();
            Ok(StringChunked::from_iter(uuids.map(|bytes| bytes.map(uuid))).into_column())
        }
        Date32 | Time32(_) | Time64(_) | Timestamp(..) => times(array.as_ref()),
        _ => Ok(Series::from_arrow(name.into(), array)?.into_column()),
    };
    Ok(InputColumn {
        float_digits,
        ..InputColumn::new(name, cells)
    })
}

fn downcast<T: 'static>(array: &ArrayRef) -> &T {
    let array = array.as_any().downcast_ref();
    array.expect("an array has the layout of its type")
}

/// Whole numbers keep every digit, as text if need be, and others become the nearest double.
fn decimals(unscaled: impl Iterator<Item = Option<impl Display>>, scale: usize) -> Column {
    let zeros = "0".repeat(scale);
    let numeral = |digits: String| match digits.strip_suffix(&zeros) {
        _ if digits == "0" => digits,
        Some(whole) => whole.to_owned(),
        None => format!("{digits}e-{scale}"),
    };
    let numerals = StringChunked::from_iter(unscaled.map(|cell| Some(numeral(cell?.to_string()))));
    let number = |numeral: &str| match numeral.contains('e') {
        true => numeral.parse().ok().map(Number::Real),
        false => numeral.parse().ok().map(Number::Integer),
    };
    let numbers = numerals
        .iter()
        .map(|cell| cell.map_or(Some(None), |it| number(it).map(Some)));
    let numbers = numbers.collect::<Option<Vec<_>>>();
    (numbers.and_then(|numbers| narrowest("", &numbers))).unwrap_or_else(|| numerals.into_column())
}

fn uuid(bytes: &[u8]) -> String {
    let mut text = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}

/// Dates and times as ISO text. DuckDB also has `infinity` and `24:00`, at which Arrow panics.
fn times(array: &dyn Array) -> Result<Column, &'static str> {
    let texts = super::parquet::catching_panics(|| {
        let write = get_value_display(array, "");
        StringChunked::from_iter((0..array.len()).map(|row| {
            let mut text = String::new();
            (array.is_valid(row) && write(&mut text, row).is_ok()).then_some(text)
        }))
    });
    let texts = texts.map(IntoColumn::into_column);
    texts.ok_or("times that no calendar or clock has")
}
