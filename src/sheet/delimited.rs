//! Finds the table in delimited text: its delimiter, and its header below any title.

use csv::{Reader, ReaderBuilder, StringRecord, Trim};
use polars::prelude::*;

use super::{restore, same_name};
use crate::error::{invalid, listed};
use crate::{Error, Result};

/// A semicolon comes first, so that a lone column keeps its decimal commas.
const DELIMITERS: [u8; 4] = [b';', b'\t', b',', b'|'];
/// How many rows of title may stand above the header.
const MAX_TITLE_ROWS: usize = 100;

/// The columns as text, the line of each row, and the delimiter.
pub(super) fn parse(text: &str, required: &[&str]) -> Result<(DataFrame, Vec<u64>, u8)> {
    let (delimiter, position, header) = find_header(text, required)?;
    let mut columns: Vec<_> = header
        .iter()
        .map(|name| StringChunkedBuilder::new(restore(name).into(), 0))
        .collect();
    let mut lines = Vec::new();
    let mut reader = reader(text, delimiter);
    let mut record = StringRecord::new();
    for _ in 0..=position {
        reader.read_record(&mut record).map_err(Error::other)?;
    }
    // The reader's own line numbers skip empty lines.
    let (mut line, mut counted) = (1, 0);
    while reader.read_record(&mut record).map_err(Error::other)? {
        let start = record
            .position()
            .map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        // Files that were joined repeat their header.
        if record.iter().all(str::is_empty) || record == header {
            continue;
        }
        if record
            .iter()
            .skip(header.len())
            .any(|cell| !cell.is_empty())
        {
            let (cells, names) = (record.len(), header.len());
            return Err(invalid!(
                "line {line} has {cells} cells under a header of {names}. If its numbers hold \
                 commas, quote them or use decimal points"
            ));
        }
        for (index, column) in columns.iter_mut().enumerate() {
            let cell = record.get(index).filter(|cell| !cell.is_empty());
            column.append_option(cell.map(restore));
        }
        lines.push(line);
    }

    let mut named = Vec::<Column>::new();
    for column in columns.into_iter().map(|builder| builder.finish()) {
        let is_repeat = named.iter().any(|earlier| earlier.name() == column.name());
        if is_repeat && required.iter().any(|name| same_name(name, column.name())) {
            return Err(invalid!(
                "two columns are named `{}`; rename one",
                column.name()
            ));
        }
        if !is_repeat && !column.name().is_empty() {
            named.push(column.into_column());
        }
    }
    Ok((DataFrame::new(lines.len(), named)?, lines, delimiter))
}

/// The first row that has all the required names, under whichever delimiter makes it so.
fn find_header(text: &str, required: &[&str]) -> Result<(u8, usize, StringRecord)> {
    let found = |row: &StringRecord| {
        let has = |name: &&&str| row.iter().any(|cell| same_name(cell, name));
        required.iter().filter(has).count()
    };
    let rows = DELIMITERS.into_iter().flat_map(|delimiter| {
        let rows = reader(text, delimiter)
            .into_records()
            .take(MAX_TITLE_ROWS)
            .flatten();
        rows.enumerate()
            .map(move |(position, row)| (delimiter, position, row))
    });
    let rank = |(_, position, row): &(u8, usize, StringRecord)| {
        (std::cmp::Reverse((found(row), row.len())), *position)
    };
    let best = rows
        .min_by_key(rank)
        .ok_or_else(|| invalid!("the file is empty"))?;
    let (_, _, header) = &best;
    match required
        .iter()
        .find(|name| !header.iter().any(|cell| same_name(cell, name)))
    {
        None => Ok(best),
        Some(name) => Err(invalid!(
            "there is no column `{name}`. The likeliest header has: {}",
            listed(header.iter().map(str::escape_debug))
        )),
    }
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All);
    builder.from_reader(text.as_bytes())
}
