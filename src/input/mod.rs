//! Input tables: reads named columns from a CSV or Parquet file, however people have saved it.

mod arrow;
mod columns;
mod dataset;
mod delimited;
mod footer;
mod numerals;
mod parquet;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use branchstat_base::error::listed;
use branchstat_base::files::extension;
use branchstat_base::invalid;
pub(crate) use columns::narrowest;
pub(crate) use dataset::files_in;
pub(crate) use parquet::guarded;
use polars::prelude::*;

use crate::{Error, Result};

/// What a column's numbers are, which settles some ways of writing them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Whole,
    Real,
}

/// A table of counts or of buffer values that another tool wrote.
pub(crate) struct InputTable {
    path: PathBuf,
    fields: Vec<InputColumn>,
    height: usize,
    /// The first row of each of the files that it was joined from.
    file_starts: Vec<usize>,
    format: FileFormat,
}

enum FileFormat {
    Text {
        delimiter: u8,
        /// The line of each row.
        lines: Vec<u64>,
        /// The first empty line among the values of a file with one column.
        gap: Option<u64>,
    },
    Parquet {
        files: Vec<PathBuf>,
    },
}

/// A column of an input table. Its name may be empty, or the same as another's.
pub(crate) struct InputColumn {
    pub name: String,
    /// The cells: text, or from Parquet also numbers or bools. For any other type, a name for it.
    cells: Result<Column, &'static str>,
    /// The binary digits of the float type that it was stored in.
    float_digits: u32,
    /// Whether its values are the names of folders.
    pub is_partition: bool,
}

impl InputColumn {
    fn new(name: &str, cells: Result<Column, &'static str>) -> Self {
        Self {
            name: name.to_owned(),
            cells,
            float_digits: f64::MANTISSA_DIGITS,
            is_partition: false,
        }
    }

    /// What it holds, such as "lists", if that cannot be read as numbers, bools or text.
    pub fn foreign_type(&self) -> Option<&'static str> {
        self.cells.as_ref().err().copied()
    }

    pub fn is_empty(&self) -> bool {
        (self.cells.as_ref()).is_ok_and(|cells| cells.null_count() == cells.len())
    }
}

impl InputTable {
    /// Reads a file, or a folder of Parquet files. Column names are matched without regard to case
    /// or surrounding spaces.
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        Self::read_where(path, required, &|_| true)
    }

    /// Reads one column. The others of a Parquet file are not decoded.
    pub fn read_column(path: &Path, name: &str) -> Result<Self> {
        Self::read_where(path, &[name], &|own| same_name(own, name))
    }

    fn read_where(path: &Path, required: &[&str], is_wanted: ColumnFilter) -> Result<Self> {
        let input = match path.is_dir() || is_parquet(path) {
            true => dataset::read(path, is_wanted)?,
            false => delimited::read(path, required)?,
        };
        for name in required {
            input.field(name)?;
        }
        match input.height {
            0 => Err(invalid!("{} has a header and no rows", path.display())),
            _ => Ok(input),
        }
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn fields(&self) -> &[InputColumn] {
        &self.fields
    }

    /// The first row of each file of a folder. In text, a repeated header starts a file.
    pub fn file_starts(&self) -> &[usize] {
        &self.file_starts
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| same_name(&field.name, name))
    }

    /// The column with exactly this name, or else the one that has it in other letter case.
    pub fn field(&self, name: &str) -> Result<&InputColumn> {
        let mut alike = Vec::from_iter(self.fields.iter().filter(|it| same_name(&it.name, name)));
        if alike.iter().any(|field| field.name == name) {
            alike.retain(|field| field.name == name);
        }
        let path = self.path.display();
        match alike[..] {
            [field] => Ok(field),
            [] => Err(invalid!(
                "{path} has no column `{name}`. Its columns: {}",
                listed(self.fields.iter().map(|field| &field.name))
            )),
            _ => Err(invalid!(
                "{path}: two columns are named `{name}`; rename one"
            )),
        }
    }

    /// Fails if the file has a row of empty cells among its values. Such a row may be a
    /// missing value, and skipping it would move all later ones.
    pub fn refuse_gap(&self, name: &str) -> Result<()> {
        match self.format {
            FileFormat::Text {
                gap: Some(line), ..
            } => Err(invalid!(
                "{}, line {line}: `{name}` is empty. Write a number or NaN there, or delete the line",
                self.path.display()
            )),
            _ => Ok(()),
        }
    }

    /// An error that names the file and the row.
    pub fn error(&self, row: usize, cause: impl Display) -> Error {
        let path = match &self.format {
            FileFormat::Text { .. } => &self.path,
            FileFormat::Parquet { files } => &files[self.file_of(row)],
        };
        invalid!("{}, {}: {cause}", path.display(), self.position(row))
    }

    /// Where a row is in its file, such as "line 7".
    fn position(&self, row: usize) -> String {
        match &self.format {
            FileFormat::Text { lines, .. } => format!("line {}", lines[row]),
            FileFormat::Parquet { .. } => {
                format!("row {}", row - self.file_starts[self.file_of(row)] + 1)
            }
        }
    }

    fn file_of(&self, row: usize) -> usize {
        self.file_starts.partition_point(|&start| start <= row) - 1
    }

    fn delimiter(&self) -> u8 {
        match self.format {
            FileFormat::Text { delimiter, .. } => delimiter,
            FileFormat::Parquet { .. } => b',',
        }
    }
}

/// Chooses columns by their names.
type ColumnFilter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

fn is_parquet(path: &Path) -> bool {
    ["parquet", "parq", "pq"].contains(&extension(path).as_str())
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// Keeps a spreadsheet from running text as a formula, by the usual leading apostrophe.
pub(crate) fn escape_formula(text: &str) -> std::borrow::Cow<'_, str> {
    // A witness's exact value is text, and a negative one must stay a number.
    let is_negative_integer = text.parse::<i64>().is_ok_and(i64::is_negative);
    match looks_like_formula(text) && !is_negative_integer {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// Undoes [`escape_formula`].
fn restore(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .unwrap_or(text)
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' '])
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}
