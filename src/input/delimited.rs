//! Finds the table in delimited text: its delimiter, and its header below any title.

use std::path::Path;

use branchstat_base::error::{AtPath, listed};
use branchstat_base::invalid;
use csv::{Reader, ReaderBuilder, StringRecord};
use polars::prelude::*;
use rayon::prelude::*;

use super::{FileFormat, InputColumn, InputTable, restore, same_name};
use crate::{Error, Result};

/// A semicolon comes first, so that a lone column keeps its decimal commas.
const DELIMITERS: [u8; 4] = [b';', b'\t', b',', b'|'];
/// How many rows of title may stand above the header.
const MAX_TITLE_ROWS: usize = 100;
/// Long text is read on all cores, in pieces of about this many bytes.
const PIECE: usize = 1 << 22;

struct Header {
    names: StringRecord,
    delimiter: u8,
    /// The positions of the columns that the reader needs.
    required: Vec<usize>,
}

/// Some rows below the header.
struct Body {
    columns: Vec<StringChunked>,
    /// The line of each row.
    lines: Vec<u64>,
    /// The lines that repeat the header, as files that were joined do.
    header_lines: Vec<u64>,
    /// The first line that has delimiters and no values.
    first_blank: Option<u64>,
}

pub(super) fn read(path: &Path, required: &[&str]) -> Result<InputTable> {
    let bytes = std::fs::read(path).at("read", path)?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = match text.contains('\n') {
        true => text,
        false => text.replace('\r', "\n").into(),
    };
    if is_malformed {
        let sound = text.split(char::REPLACEMENT_CHARACTER).next();
        return Err(invalid!(
            "{}, line {}: this is not {} text. Save the file as UTF-8 (in Excel, as \"CSV UTF-8\"), \
             or convert it with `iconv -f ITS_ENCODING -t UTF-8`",
            path.display(),
            1 + line_ends(sound.unwrap_or_default()),
            encoding.name()
        ));
    }
    parse(path, text.trim_end(), required).map_err(|error| error.within(path.display()))
}

fn parse(path: &Path, text: &str, required: &[&str]) -> Result<InputTable> {
    let (delimiter, position, names) = find_header(text, required)?;
    let is_required = |&at: &usize| required.iter().any(|name| same_name(name, &names[at]));
    let header = Header {
        required: (0..names.len()).filter(is_required).collect(),
        names,
        delimiter,
    };
    let mut above = reader(text, delimiter);
    above.records().nth(position);
    let (title, body) = text.split_at(above.position().byte() as usize);
    let header_start = start_of(&header.names, text);
    let header_line = 1 + line_ends(&text[..header_start]);
    if hides_rows(&header.names, &header) || ends_open(&title[header_start..], delimiter) {
        return Err(left_open(header_line));
    }

    let mut last_line = 1 + line_ends(title);
    let numbered = |piece| {
        let first_line = last_line;
        last_line += line_ends(piece);
        (piece, first_line)
    };
    let pieces: Vec<_> = pieces(body).into_iter().map(numbered).collect();
    let pieces = pieces
        .into_par_iter()
        .map(|(piece, line)| Body::read(piece, line, &header));
    let mut rows = Body::read("", 0, &header)?;
    for piece in pieces.collect::<Vec<_>>() {
        rows.append(piece?)?;
    }

    let named = header.names.iter().filter(|name| !name.trim().is_empty());
    let gap = match named.count() {
        1 => rows.first_empty(header_line + 1..=last_line),
        _ => rows
            .first_blank
            .filter(|line| Some(line) < rows.lines.last()),
    };
    let below = |&header: &u64| rows.lines.partition_point(|&line| line < header);
    let file_starts = [0].into_iter().chain(rows.header_lines.iter().map(below));
    let field =
        |cells: StringChunked| InputColumn::new(&cells.name().clone(), Ok(cells.into_column()));
    Ok(InputTable {
        path: path.to_owned(),
        height: rows.lines.len(),
        file_starts: file_starts.collect(),
        fields: rows.columns.into_iter().map(field).collect(),
        format: FileFormat::Text {
            delimiter,
            lines: rows.lines,
            gap,
        },
    })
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

impl Body {
    /// `line` is that of the start of the text.
    fn read(text: &str, mut line: u64, header: &Header) -> Result<Self> {
        let most = line_ends(text) as usize + 1;
        let builder = |name: &str| StringChunkedBuilder::new(restore(name.trim()).into(), most);
        let mut columns: Vec<_> = header.names.iter().map(builder).collect();
        let (mut lines, mut header_lines) = (Vec::with_capacity(most), Vec::new());
        let (has_quotes, mut counted, mut first_blank) = (text.contains('"'), 0, None);
        let (mut reader, mut record) = (reader(text, header.delimiter), StringRecord::new());
        while reader.read_record(&mut record).map_err(Error::other)? {
            // The reader's own line numbers skip empty lines.
            let start = start_of(&record, text);
            line += line_ends(&text[counted..start]);
            counted = start;

            let is_last = reader.position().byte() as usize == text.len();
            if (has_quotes && hides_rows(&record, header))
                || (is_last && ends_open(&text[start..], header.delimiter))
            {
                return Err(left_open(line));
            } else if record.iter().all(|cell| cell.trim().is_empty()) {
                first_blank = first_blank.or((record.len() > 1).then_some(line));
                continue;
            } else if header.is_repeated_by(&record) {
                header_lines.push(line);
                continue;
            }
            let mut cells = record.iter().map(str::trim);
            for column in &mut columns {
                column.append_option(cells.next().filter(|cell| !cell.is_empty()).map(restore));
            }
            if cells.any(|cell| !cell.is_empty()) {
                let (cells, names) = (record.len(), header.names.len());
                return Err(invalid!(
                    "line {line} has {cells} cells under a header of {names}. If its numbers hold \
                     commas, quote them or use decimal points"
                ));
            }
            lines.push(line);
        }
        let columns = columns.into_iter().map(StringChunkedBuilder::finish);
        Ok(Self {
            columns: columns.collect(),
            lines,
            header_lines,
            first_blank,
        })
    }

    fn append(&mut self, later: Self) -> Result<()> {
        for (column, more) in self.columns.iter_mut().zip(later.columns) {
            column.append_owned(more)?;
        }
        self.lines.extend(later.lines);
        self.first_blank = self.first_blank.or(later.first_blank);
        self.header_lines.extend(later.header_lines);
        Ok(())
    }

    /// The first of these lines that has neither a row nor a header.
    fn first_empty(&self, mut lines: impl Iterator<Item = u64>) -> Option<u64> {
        let mut rows = self.lines.iter().peekable();
        lines.find(|line| {
            rows.next_if_eq(&line).is_none() && self.header_lines.binary_search(line).is_err()
        })
    }
}

impl Header {
    /// A file that was joined on may have brought its byte-order mark along, which also keeps a
    /// quote after it from being one.
    fn is_repeated_by(&self, record: &StringRecord) -> bool {
        let bare = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '"';
        let is_same = |(cell, name): (&str, &str)| {
            (cell.trim_matches(bare)).eq_ignore_ascii_case(name.trim_matches(bare))
        };
        record.len() == self.names.len() && record.iter().zip(&self.names).all(is_same)
    }
}

/// Where a record of this text starts, after any empty lines.
fn start_of(record: &StringRecord, text: &str) -> usize {
    let start = record.position().map_or(0, |at| at.byte() as usize);
    text.len() - text[start..].trim_start_matches(['\r', '\n']).len()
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
        Some(name) => {
            // A quote that a title leaves open hides the header.
            let hides = |cell: &str| cell.lines().skip(1).any(|line| has_name(line, name));
            let mut above = reader(text, best.0)
                .into_records()
                .take(MAX_TITLE_ROWS)
                .flatten();
            Err(match above.find(|row| row.iter().any(hides)) {
                Some(row) => left_open(1 + line_ends(&text[..start_of(&row, text)])),
                None => invalid!(
                    "there is no column `{name}`. The likeliest header has: {}",
                    listed(header.iter().map(|name| name.trim().escape_debug()))
                ),
            })
        }
    }
}

fn has_name(line: &str, name: &str) -> bool {
    let mut cells = line.split(DELIMITERS.map(char::from));
    cells.any(|cell| same_name(cell, name))
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    builder.from_reader(text.as_bytes())
}

/// A CSV reader takes all that follows an open quote for a single cell.
fn left_open(line: u64) -> Error {
    invalid!(
        "line {line} opens a quote and does not close it, which makes one cell of the lines below. \
         Close the quote or remove it"
    )
}

/// Whether the text of one record ends inside a quote, so that a further line would join it.
fn ends_open(record: &str, delimiter: u8) -> bool {
    let longer = format!("{record}\nfurther");
    reader(&longer, delimiter).records().count() == 1
}

/// Whether a cell holds rows of the table, between one stray quote and the next.
///
/// That is valid CSV, as a remark of several lines is. But only rows have enough delimiters to
/// reach the required columns, and a number in one of those.
fn hides_rows(record: &StringRecord, header: &Header) -> bool {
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
