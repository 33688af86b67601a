//! Tables as HTML. Every name and value is escaped, since it may come from anyone's file.

pub(crate) mod page;

use std::ops::Range;

use branchstat_base::format::{count, significant};
use html_escape::encode_text;
use polars::prelude::{AnyValue, Column, DataFrame};

use super::text::printout::{Align, Printout};

const MAX_COLUMNS: usize = 60;
/// A longer text in a cell is truncated.
const MAX_LETTERS: usize = 1000;

/// The table and its remarks. A table of over `most` rows shows its first and last rows only.
pub(crate) fn printout(printout: &Printout, most: usize) -> String {
    let row = |row: usize| printout.rows[row].clone();
    let table = table(&printout.columns, printout.rows.len(), row, most);
    table + &String::from_iter(printout.remarks.iter().map(|remark| paragraph(remark)))
}

/// A DataFrame, shortened in the same way.
pub(crate) fn frame(frame: &DataFrame, most: usize) -> String {
    let columns = &frame.columns()[..frame.width().min(MAX_COLUMNS)];
    let header = columns.iter().map(|column| {
        let align = match column.dtype().is_primitive_numeric() {
            true => Align::Right,
            false => Align::Left,
        };
        (column.name().to_string(), align)
    });
    let row = |row| columns.iter().map(|column| cell(column, row)).collect();
    let mut html = table(&Vec::from_iter(header), frame.height(), row, most);
    if columns.len() < frame.width() {
        let all = count(frame.width() as u64);
        html += &element("p", &format!("The first {MAX_COLUMNS} of {all} columns"));
    }
    html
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

/// A paragraph in which the names between backticks are set as code.
pub(crate) fn paragraph(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return element("p", text);
    }
    let parts = text.split('`').enumerate();
    let parts = parts.map(|(position, part)| match position % 2 {
        0 => escaped(part),
        _ => element("code", part),
    });
    format!("<p>{}</p>", String::from_iter(parts))
}

pub(crate) fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escaped(text))
}

fn table(
    header: &[(String, Align)],
    height: usize,
    row: impl Fn(usize) -> Vec<String>,
    most: usize,
) -> String {
    let line = |tag: &str, cells: Vec<String>| {
        let cells = cells.iter().zip(header).map(|(cell, (_, align))| {
            let style = match align {
                Align::Right => "right;white-space:nowrap",
                Align::Left => "left",
                Align::Code => "left;white-space:pre;font-family:monospace;padding-block:0",
            };
            let text = escaped(cell);
            format!(r#"<{tag} style="text-align:{style}">{text}</{tag}>"#)
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows = |range: Range<usize>| String::from_iter(range.map(|index| line("td", row(index))));
    let gap = || line("td", vec!["…".to_owned(); header.len()]);
    let body = match height <= most {
        true => rows(0..height),
        false => rows(0..most / 2) + &gap() + &rows(height - 5..height),
    };
    let footer = match (1..=most).contains(&height) {
        true => String::new(),
        false => element("p", &format!("{} rows", count(height as u64))),
    };
    let names = line("th", header.iter().map(|(name, _)| name.clone()).collect());
    format!("<table><thead>{names}</thead><tbody>{body}</tbody></table>{footer}")
}

/// Escapes text, and keeps Jupyter from reading its dollar signs as mathematics.
fn escaped(text: &str) -> String {
    encode_text(text)
        .replace(char::is_control, " ")
        .replace('$', "<span>$</span>")
}
