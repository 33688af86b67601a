//! Tables as CSV and Parquet.

use std::io::Write;
use std::path::Path;

use branchstat_base::files::extension;
use branchstat_base::invalid;
use branchstat_base::whole_file::write_whole;
use polars::prelude::*;

use crate::Result;
use crate::input::escape_formula;
use crate::results::store::is_stored_file;

/// Writes any DataFrame as CSV or Parquet, by the file's extension, in place of an earlier export.
pub fn export(table: &DataFrame, file: impl AsRef<Path>) -> Result<()> {
    let path = file.as_ref();
    if is_stored_file(path) {
        return Err(invalid!(
            "{} is among stored results; export elsewhere",
            path.display()
        ));
    }
    match extension(path).as_str() {
        "csv" => write_whole(path, |file| write_csv(table, file)),
        "parquet" => write_whole(path, |file| {
            Ok(ParquetWriter::new(file)
                .finish(&mut table.clone())
                .map(drop)?)
        }),
        _ => Err(invalid!(
            "cannot tell the format of {}; end its name in .csv or .parquet",
            path.display()
        )),
    }
}

/// Writes a DataFrame as CSV. Text that a spreadsheet would run as a formula gets a leading
/// apostrophe, which branchstat removes on reading.
pub fn write_csv(table: &DataFrame, to: impl Write) -> Result<()> {
    let columns = table.columns().iter().map(|column| {
        let defused = match column.str() {
            Ok(texts)
                if texts
                    .iter()
                    .flatten()
                    .any(|text| escape_formula(text).len() != text.len()) =>
            {
                texts.apply_values(escape_formula).into_column()
            }
            _ => column.clone(),
        };
        defused.with_name(escape_formula(column.name()).as_ref().into())
    });
    let mut table = DataFrame::new(table.height(), columns.collect())?;
    Ok(CsvWriter::new(to).finish(&mut table)?)
}
