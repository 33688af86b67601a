//! Finds the table in delimited text: its delimiter, and its header below any title.

use csv::{Reader, ReaderBuilder, StringRecord};
use polars::prelude::*;
use rayon::prelude::*;

use super::{restore, same_name};
use crate::error::{invalid, listed};
use crate::{Error, Result};

/// A semicolon comes first, so that a lone column keeps its decimal commas.
const DELIMITERS: [u8; 4] = [b';', b'\t', b',', b'|'];
/// How many rows of title may stand above the header.
const MAX_TITLE_ROWS: usize = 100;
/// Long text is read on all cores, in pieces of about this many bytes.
const PIECE: usize = 1 << 22;

/// The columns as text, the line of each row, and the delimiter.
pub(super) fn parse(text: &str, required: &[&str]) -> Result<(DataFrame, Vec<u64>, u8)> {
    let (delimiter, position, header) = find_header(text, required)?;
    let mut above = reader(text, delimiter);
    above.records().nth(position);
    let (title, body) = text.split_at(above.position().byte() as usize);

    let mut next_line = 1 + line_ends(title);
    let numbered = |piece| {
        let first_line = next_line;
        next_line += line_ends(piece);
        (piece, first_line)
    };
    let pieces: Vec<_> = pieces(body).into_iter().map(numbered).collect();
    let pieces = pieces
        .into_par_iter()
        .map(|(piece, line)| read_rows(piece, line, delimiter, &header));
    let (mut columns, mut lines) = read_rows("", 0, delimiter, &header)?;
    for piece in pieces.collect::<Vec<_>>() {
        let (more, more_lines) = piece?;
        for (column, more) in columns.iter_mut().zip(more) {
            column.append_owned(more)?;
        }
        lines.extend(more_lines);
    }

    let mut named = Vec::<Column>::new();
    for column in columns {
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

/// Cuts at line ends up to the first quote, after which a line end may lie inside a cell.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(end) = text.bytes().skip(PIECE).position(|byte| byte == b'\n') {
        let (piece, rest) = text.split_at(PIECE + end + 1);
        if piece.contains('"') {
            break;
        }
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

/// The cells under each name of the header, and the line of each row.
fn read_rows(
    text: &str,
    mut line: u64,
    delimiter: u8,
    header: &StringRecord,
) -> Result<(Vec<StringChunked>, Vec<u64>)> {
    let most = line_ends(text) as usize + 1;
    let builder = |name: &str| StringChunkedBuilder::new(restore(name.trim()).into(), most);
    let mut columns: Vec<_> = header.iter().map(builder).collect();
    let (mut lines, mut counted) = (Vec::with_capacity(most), 0);
    let (mut reader, mut record) = (reader(text, delimiter), StringRecord::new());
    while reader.read_record(&mut record).map_err(Error::other)? {
        // The reader's own line numbers skip empty lines.
        let start = record
            .position()
            .map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        line += line_ends(&text[counted..start]);
        counted = start;

        let mut cells = record.iter().map(str::trim);
        // Files that were joined repeat their header.
        if record.iter().all(|cell| cell.trim().is_empty()) || record == *header {
            continue;
        }
        for column in &mut columns {
            column.append_option(cells.next().filter(|cell| !cell.is_empty()).map(restore));
        }
        if cells.any(|cell| !cell.is_empty()) {
            let (cells, names) = (record.len(), header.len());
            return Err(invalid!(
                "line {line} has {cells} cells under a header of {names}. If its numbers hold \
                 commas, quote them or use decimal points"
            ));
        }
        lines.push(line);
    }
    Ok((
        columns
            .into_iter()
            .map(|builder| builder.finish())
            .collect(),
        lines,
    ))
}

fn line_ends(text: &str) -> u64 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u64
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
            listed(header.iter().map(|name| name.trim().escape_debug()))
        )),
    }
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    builder.from_reader(text.as_bytes())
}
