//! Tables and figures as a notebook shows them. evcxr calls any method named `evcxr_display`.

use html_escape::encode_text;
use polars::prelude::{AnyValue, DataFrame};

use crate::results::Overview;
use crate::results::format::{count, significant};
use crate::{Figure, Results};

/// A longer table shows its first and last rows only.
const MAX_ROWS: usize = 40;

/// Shows a value as a table or a picture when it ends a notebook cell.
pub trait NotebookDisplay {
    /// Prints the value in evcxr's protocol.
    fn evcxr_display(&self);
}

impl NotebookDisplay for DataFrame {
    fn evcxr_display(&self) {
        let columns = self.columns().iter();
        let header: Vec<_> = columns
            .map(|c| (c.name().to_string(), c.dtype().is_primitive_numeric()))
            .collect();
        let row = |row| {
            let cells = self.columns().iter().map(|column| match column.get(row) {
                Ok(AnyValue::Null) | Err(_) => String::new(),
                Ok(AnyValue::Float64(real)) => significant(real, 6),
                Ok(value) => value.str_value().into_owned(),
            });
            cells.collect()
        };
        show("text/html", &html_table(&header, self.height(), row));
    }
}

impl NotebookDisplay for Results {
    fn evcxr_display(&self) {
        let overview = match Overview::of(self) {
            Ok(overview) => overview,
            Err(error) => return eprintln!("{error}"),
        };
        let mut html = format!("<p><b>{}</b></p>", escaped(&overview.heading));
        html += &html_table(&overview.columns, overview.rows.len(), |row| {
            overview.rows[row].clone()
        });
        for remark in &overview.remarks {
            html += &format!("<p>{}</p>", escaped(remark));
        }
        show("text/html", &html);
    }
}

impl NotebookDisplay for Figure {
    fn evcxr_display(&self) {
        match self.to_svg() {
            // On one line, so that no name in it can pass for the end of the content.
            Ok(svg) => show("image/svg+xml", &svg.replace('\n', " ")),
            Err(error) => eprintln!("{error}"),
        }
    }
}

fn show(mime_type: &str, content: &str) {
    println!("EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT");
}

/// `header` has each column's name, and whether it holds numbers.
fn html_table(
    header: &[(String, bool)],
    height: usize,
    row: impl Fn(usize) -> Vec<String>,
) -> String {
    let line = |tag: &str, cells: Vec<String>| {
        let cells = cells.iter().zip(header).map(|(cell, (_, is_number))| {
            let align = if *is_number {
                "right;white-space:nowrap"
            } else {
                "left"
            };
            format!(
                r#"<{tag} style="text-align:{align}">{}</{tag}>"#,
                escaped(cell)
            )
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows = |range: std::ops::Range<usize>| {
        range
            .map(|index| line("td", row(index)))
            .collect::<String>()
    };
    let (body, footer) = match height <= MAX_ROWS {
        true => (rows(0..height), String::new()),
        false => {
            let gap = line("td", vec!["…".to_owned(); header.len()]);
            (
                rows(0..10) + &gap + &rows(height - 5..height),
                format!("<p>{} rows</p>", count(height as u64)),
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
