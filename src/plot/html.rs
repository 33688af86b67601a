//! Tables as HTML, in which text stays text.

use html_escape::encode_text;
use polars::prelude::{AnyValue, DataFrame};

use crate::results::format::{count, significant};
use crate::results::{Align, Overview};

/// The table and its remarks. A table of over `most` rows shows its first and last rows only.
pub(super) fn overview(overview: &Overview, most: usize) -> String {
    let row = |row: usize| overview.rows[row].clone();
    let table = table(&overview.columns, overview.rows.len(), row, most);
    overview
        .remarks
        .iter()
        .fold(table, |html, remark| html + &paragraph(remark))
}

pub(super) fn frame(frame: &DataFrame, most: usize) -> String {
    let header = frame.columns().iter().map(|column| {
        let align = if column.dtype().is_primitive_numeric() {
            Align::Right
        } else {
            Align::Left
        };
        (column.name().to_string(), align)
    });
    let row = |row| {
        let cells = frame.columns().iter().map(|column| match column.get(row) {
            Ok(AnyValue::Null) | Err(_) => String::new(),
            // A count that was recorded must not look like another count.
            Ok(AnyValue::Float64(real)) if real.fract() == 0.0 && real.abs() < 1e15 => {
                real.to_string()
            }
            Ok(AnyValue::Float64(real)) => significant(real, 6),
            Ok(value) => value.str_value().into_owned(),
        });
        cells.collect()
    };
    table(&header.collect::<Vec<_>>(), frame.height(), row, most)
}

/// Names in backticks are set as code.
fn paragraph(text: &str) -> String {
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

pub(super) fn element(tag: &str, text: &str) -> String {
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
