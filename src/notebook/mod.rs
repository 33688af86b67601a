//! Tables and figures as a notebook shows them. evcxr calls any method named `evcxr_display`.

#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::Write;

use branchstat_base::format::count;
use branchstat_base::notice::warn;
use polars::prelude::{Column, DataFrame, Series};
#[cfg(feature = "lazy")]
use polars::prelude::{IdxSize, LazyFrame};

use crate::report::html;
use crate::report::html::element;
use crate::report::html::page::what_was_run;
use crate::report::text::printout::{Align, Printout};
use crate::{
    Check, Comparison, Figure, Findings, Manifest, Replayed, Result, Results, Snapshot, Timing,
};

/// A longer table shows its first and last rows only.
const MAX_ROWS: usize = 40;

/// Shows a value as a table or a picture when it ends a notebook cell.
pub trait NotebookDisplay {
    /// Prints the value in evcxr's protocol.
    fn evcxr_display(&self);
}

/// What a cell shows.
trait Rich {
    fn rich(&self) -> Result<String>;
}

macro_rules! displays {
    ($mime_type:literal: $($type:ty => |$value:ident| $content:expr,)*) => {$(
        impl Rich for $type {
            fn rich(&self) -> Result<String> {
                let $value = self;
                Ok($content)
            }
        }

        impl NotebookDisplay for $type {
            fn evcxr_display(&self) {
                show($mime_type, self.rich());
            }
        }
    )*};
}

displays! { "text/html":
    DataFrame => |table| html::frame(table, MAX_ROWS),
    Series => |series| series.clone().into_frame().rich()?,
    Column => |column| column.clone().into_frame().rich()?,
    Results => |results| printout(&results.summary_printout()?),
    Replayed => |replayed| printout(&replayed.printout()?),
    Findings => |findings| printout(&findings.printout),
    Comparison => |comparison| printout(&comparison.printout()),
    Check => |check| check.findings.rich()?,
    Manifest => |manifest| heading(&manifest.name) + &what_was_run(manifest)?,
    Timing => |timing| timing_of(timing)?,
    Snapshot => |snapshot| buffers_of(snapshot)?,
    [Figure] => |figures| figures.iter().map(image).collect::<Result<_>>()?,
    [(String, Figure)] => |plots| plots.iter().map(|(_, plot)| image(plot)).collect::<Result<_>>()?,
}

#[cfg(feature = "lazy")]
displays! { "text/html":
    LazyFrame => |query| first_rows(query)?,
}

displays! { "image/svg+xml":
    Figure => |figure| figure.to_svg()?,
}

/// For a cell that ends without its `?`.
impl<T: NotebookDisplay, E: Display> NotebookDisplay for Result<T, E> {
    fn evcxr_display(&self) {
        match self {
            Ok(value) => value.evcxr_display(),
            Err(error) => warn(error),
        }
    }
}

/// For the figures that [`Results::plots`] gives.
impl<T> NotebookDisplay for Vec<T>
where
    [T]: NotebookDisplay,
{
    fn evcxr_display(&self) {
        self.as_slice().evcxr_display();
    }
}

fn show(mime_type: &str, content: Result<String>) {
    match content {
        Ok(content) => {
            // The content is one line, so that no name in it can pass for the closing line.
            let content = content.replace('\n', " ");
            _ = writeln!(
                std::io::stdout(),
                "EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT"
            );
        }
        Err(error) => warn(error),
    }
}

fn heading(text: &str) -> String {
    format!("<p>{}</p>", element("b", text))
}

fn printout(printout: &Printout) -> String {
    // Source code makes no sense with its middle cut out.
    let mut columns = printout.columns.iter();
    let is_code = columns.any(|&(_, align)| align == Align::Code);
    let most = if is_code { usize::MAX } else { MAX_ROWS };
    heading(&printout.heading) + &html::printout(printout, most)
}

/// Collects only the first rows of a query, since all of them may not fit in memory.
#[cfg(feature = "lazy")]
fn first_rows(query: &LazyFrame) -> Result<String> {
    let first = query.clone().limit(MAX_ROWS as IdxSize + 1).collect()?;
    let more = (first.height() > MAX_ROWS).then_some("The first rows. `.collect()?` gives all.");
    let more = more.map(html::paragraph).unwrap_or_default();
    Ok(first.head(Some(MAX_ROWS)).rich()? + &more)
}

fn timing_of(timing: &Timing) -> Result<String> {
    let mut words = format!("The launch took {:.1?}", timing.duration);
    if let Some(registers) = timing.registers {
        words += &format!(", with {registers} registers a thread");
    }
    Ok(heading(&words) + &timing.counts.rich()?)
}

fn buffers_of(snapshot: &Snapshot) -> Result<String> {
    let (kernel, launch) = (&snapshot.kernel, count(snapshot.launch));
    let title = heading(&format!("The buffers of {kernel}, before launch {launch}"));
    let tables = snapshot.buffers.iter().map(Rich::rich);
    Ok(title + &tables.collect::<Result<String>>()?)
}

/// A figure as an `img`, since a cell shows only one SVG and viewers strip SVG out of HTML.
fn image(figure: &Figure) -> Result<String> {
    let mut address = "data:image/svg+xml,".to_owned();
    for byte in figure.to_svg()?.bytes() {
        match byte.is_ascii_alphanumeric() || b"/=.,-:".contains(&byte) {
            true => address.push(byte.into()),
            false => address += &format!("%{byte:02X}"),
        }
    }
    let title = html_escape::encode_double_quoted_attribute(figure.shown_title());
    Ok(format!(r#"<p><img alt="{title}" src="{address}"></p>"#))
}
