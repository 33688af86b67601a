//! Quotes that were left open. A CSV reader takes all that follows one for a single cell.

use branchstat_base::invalid;
use csv::StringRecord;

use super::delimited::{Header, reader};
use crate::Error;

pub(super) fn left_open(line: u64) -> Error {
    invalid!(
        "line {line} opens a quote and does not close it, which makes one cell of the lines below. \
         Close the quote or remove it"
    )
}

/// Whether the text of one record ends inside a quote, so that a further line would join it.
pub(super) fn ends_open(record: &str, delimiter: u8) -> bool {
    let longer = format!("{record}\nfurther");
    reader(&longer, delimiter).records().count() == 1
}

/// Whether a cell holds rows of the table, between one stray quote and the next.
///
/// That is valid CSV, as a remark of several lines is. But only rows have enough delimiters to
/// reach the required columns, and a number in one of those.
pub(super) fn hides_rows(record: &StringRecord, header: &Header) -> bool {
    let delimiter = char::from(header.delimiter);
    let reach = header.required.last().map_or(1, |&last| last.max(1));
    let has_number = |line: &str, first_column: usize| {
        let mut cells = line.split(delimiter).zip(first_column..);
        cells.any(|(cell, column)| header.required.contains(&column) && is_numeral(cell))
    };
    record.iter().enumerate().any(|(column, cell)| {
        let Some((first, later)) = cell.split_once('\n') else {
            return false;
        };
        cell.matches(delimiter).count() >= reach
            && (has_number(first, column) || later.lines().any(|line| has_number(line, 0)))
    })
}

fn is_numeral(cell: &str) -> bool {
    let bare = cell.trim().trim_matches('"');
    bare.replace(',', ".").parse::<f64>().is_ok()
}
