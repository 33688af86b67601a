//! A DataFrame as a printout, and long tables cut short.

use branchstat_base::format::{count, significant};
use polars::prelude::{AnyValue, Column, DataFrame};

use super::printout::{Align, Printout};

const MAX_COLUMNS: usize = 60;
/// A longer text in a cell is truncated.
const MAX_LETTERS: usize = 1000;
const LAST_ROWS: usize = 5;

impl Printout {
    /// A table with no heading. Beyond `most` rows, it has the first and the last only.
    pub(crate) fn of_frame(frame: &DataFrame, most: usize) -> Self {
        let columns = &frame.columns()[..frame.width().min(MAX_COLUMNS)];
        let header = columns.iter().map(|column| {
            let align = match column.dtype().is_primitive_numeric() {
                true => Align::Right,
                false => Align::Left,
            };
            (column.name().to_string(), align)
        });
        let all = count(frame.width() as u64);
        let is_cut = columns.len() < frame.width();
        let printout = Self {
            columns: header.collect(),
            ..Self::default()
        };
        let row = |row| columns.iter().map(|column| cell(column, row)).collect();
        printout
            .with_rows(frame.height(), row, most)
            .with_remarks(is_cut.then(|| format!("The first {MAX_COLUMNS} of {all} columns")))
    }

    /// The same table, shortened as [`of_frame`](Self::of_frame) does.
    pub(crate) fn shortened(mut self, most: usize) -> Self {
        let rows = std::mem::take(&mut self.rows);
        self.with_rows(rows.len(), |row| rows[row].clone(), most)
    }

    fn with_rows(mut self, height: usize, row: impl Fn(usize) -> Vec<String>, most: usize) -> Self {
        if height <= most {
            self.rows.extend((0..height).map(row));
        } else {
            self.rows.extend((0..most / 2).map(&row));
            self.rows.push(vec!["…".to_owned(); self.columns.len()]);
            self.rows.extend((height - LAST_ROWS..height).map(row));
        }
        if !(1..=most).contains(&height) {
            let remark = format!("{} rows", count(height as u64));
            self.remarks.insert(0, remark);
        }
        self
    }
}

fn cell(column: &Column, row: usize) -> String {
    let float = match column.get(row) {
        Ok(AnyValue::Null) | Err(_) => return String::new(),
        Ok(AnyValue::Float32(float)) => return format!("{float:?}"),
        Ok(AnyValue::Float64(float)) => float,
        Ok(value) => {
            let text = value.str_value();
            return match text.char_indices().nth(MAX_LETTERS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.into_owned(),
            };
        }
    };
    // Rounding must not change a count, nor make a cosine just over 1 look like 1.
    let short = significant(float, 6);
    let looks_like_integer = short.parse().is_ok_and(|short: f64| short.fract() == 0.0);
    match looks_like_integer && float.abs() < 1e15 && (float.fract() == 0.0 || float.abs() < 1e3) {
        true => float.to_string(),
        false => short,
    }
}
