//! Tables as HTML. Every name and value is escaped, since it may come from anyone's file.
//!
//! The styles are those that JupyterLab keeps in an untrusted notebook. None sets a colour, so that
//! a table follows the theme.

pub(crate) mod page;

use html_escape::encode_text;

use super::text::printout::{Align, Printout};

/// A longer word, such as a hash or a path, may be broken between any two letters.
const MAX_WORD: usize = 24;

/// The table, if it has columns, and its remarks.
pub(crate) fn printout(printout: &Printout) -> String {
    let remarks = String::from_iter(printout.remarks.iter().map(|remark| paragraph(remark)));
    let columns = &printout.columns;
    if columns.is_empty() {
        return remarks;
    }
    let row = |row: &Vec<String>| {
        let cells = row.iter().zip(columns);
        let cells = cells.map(|(text, &(_, align))| cell("td", text, align));
        format!("<tr>{}</tr>", String::from_iter(cells))
    };
    let names = String::from_iter(columns.iter().map(|(name, align)| cell("th", name, *align)));
    let body = String::from_iter(printout.rows.iter().map(row));
    format!("<table><thead><tr>{names}</tr></thead><tbody>{body}</tbody></table>{remarks}")
}

/// A cell that wraps where the window is narrow, though never within a number.
fn cell(tag: &str, text: &str, align: Align) -> String {
    let has_long_word = text.split(' ').any(|word| word.chars().count() > MAX_WORD);
    let style = match align {
        Align::Right => "right",
        Align::Left if has_long_word => "left;word-break:break-all;min-width:12em",
        Align::Left => "left",
        Align::Code => {
            "left;white-space:pre-wrap;font-family:monospace;padding-top:0;padding-bottom:0"
        }
    };
    let text = match align {
        Align::Right => numbers(text),
        Align::Left | Align::Code => escaped(text),
    };
    format!(r#"<{tag} style="text-align:{style}">{text}</{tag}>"#)
}

/// Keeps an interval in parentheses on one line, and `1e-5`, whose minus would pass for a hyphen.
fn numbers(text: &str) -> String {
    let unbroken = |text| {
        format!(
            r#"<span style="white-space:nowrap">{}</span>"#,
            escaped(text)
        )
    };
    let (words, interval) = text.split_at(text.find('(').unwrap_or(text.len()));
    let words = words.split(' ').map(|word| match word.contains("e-") {
        true => unbroken(word),
        false => escaped(word),
    });
    let interval = (!interval.is_empty()).then(|| unbroken(interval));
    Vec::from_iter(words).join(" ") + &interval.unwrap_or_default()
}

/// A paragraph in which the names between backticks are set as code.
fn paragraph(text: &str) -> String {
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

/// Escapes text, and keeps Jupyter from reading its dollar signs as mathematics.
fn escaped(text: &str) -> String {
    encode_text(text)
        .replace(char::is_control, " ")
        .replace('$', "<span>$</span>")
}
