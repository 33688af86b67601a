//! Tables as HTML, in which text stays text.

pub(crate) mod page;

use branchstat_base::format::{count, significant};
use html_escape::encode_text;
use polars::prelude::{AnyValue, Column, DataFrame};

use super::text::overview::{Align, Overview};

const MAX_COLUMNS: usize = 60;
/// In one cell.
const MAX_LETTERS: usize = 1000;

/// The table and its remarks. A table of over `most` rows shows its first and last rows only.
pub(crate) fn overview(overview: &Overview, most: usize) -> String {
    let row = |row: usize| overview.rows[row].clone();
    let table = table(&overview.columns, overview.rows.len(), row, most);
    overview
        .remarks
        .iter()
        .fold(table, |html, remark| html + &paragraph(remark))
}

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
    let real = match column.get(row) {
        Ok(AnyValue::Null) | Err(_) => return String::new(),
        Ok(AnyValue::Float32(real)) => return format!("{real:?}"),
        Ok(AnyValue::Float64(real)) => real,
        Ok(value) => {
            let text = value.str_value();
            return match text.char_indices().nth(MAX_LETTERS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.into_owned(),
            };
        }
    };
    // A count must not look like another count, nor a cosine just over 1 like 1.
    let short = significant(real, 6);
    let looks_whole = short.parse().is_ok_and(|short: f64| short.fract() == 0.0);
    match looks_whole && real.abs() < 1e15 && (real.fract() == 0.0 || real.abs() < 1e3) {
        true => real.to_string(),
        false => short,
    }
}

/// Names in backticks are set as code.
pub(crate) fn paragraph(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return element("p", text);
    }
    let parts = text.split('`').zip([false, true].into_iter().cycle());
    let parts = parts.map(|(part, is_name)| {
        if is_name {
            element("code", part)
        } else {
            escaped(part)
        }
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
            format!(
                r#"<{tag} style="text-align:{style}">{}</{tag}>"#,
                escaped(cell)
            )
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows = |range: std::ops::Range<usize>| {
        String::from_iter(range.map(|index| line("td", row(index))))
    };
    let (body, footer) = match height <= most {
        true if height == 0 => (String::new(), element("p", "0 rows")),
        true => (rows(0..height), String::new()),
        false => {
            let gap = line("td", vec!["…".to_owned(); header.len()]);
            let body = rows(0..most / 2) + &gap + &rows(height - 5..height);
            (
                body,
                element("p", &format!("{} rows", count(height as u64))),
            )
        }
    };
    let names = line("th", header.iter().map(|(name, _)| name.clone()).collect());
    format!("<table><thead>{names}</thead><tbody>{body}</tbody></table>{footer}")
}

/// Also keeps Jupyter from reading dollar signs as mathematics.
fn escaped(text: &str) -> String {
    encode_text(text)
        .replace(char::is_control, " ")
        .replace('$', "<span>$</span>")
}
