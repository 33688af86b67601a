//! Tables and figures as a notebook shows them. evcxr calls any method named `evcxr_display`.

use polars::prelude::DataFrame;

use super::html;
use crate::results::{Align, Overview};
use crate::{Check, Comparison, Figure, Findings, Replayed, Results};

/// A longer table shows its first and last rows only.
const MAX_ROWS: usize = 40;

/// Shows a value as a table or a picture when it ends a notebook cell.
pub trait NotebookDisplay {
    /// Prints the value in evcxr's protocol.
    fn evcxr_display(&self);
}

impl NotebookDisplay for DataFrame {
    fn evcxr_display(&self) {
        show("text/html", &html::frame(self, MAX_ROWS));
    }
}

impl NotebookDisplay for Results {
    fn evcxr_display(&self) {
        match self.summary_overview() {
            Ok(overview) => show_overview(&overview),
            Err(error) => eprintln!("{error}"),
        }
    }
}

impl NotebookDisplay for Replayed {
    fn evcxr_display(&self) {
        match self.overview() {
            Ok(overview) => show_overview(&overview),
            Err(error) => eprintln!("{error}"),
        }
    }
}

impl NotebookDisplay for Findings {
    fn evcxr_display(&self) {
        show_overview(&self.overview);
    }
}

impl NotebookDisplay for Comparison {
    fn evcxr_display(&self) {
        self.findings.evcxr_display();
    }
}

impl NotebookDisplay for Check {
    fn evcxr_display(&self) {
        self.findings.evcxr_display();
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

fn show_overview(overview: &Overview) {
    // Source code makes no sense with its middle cut out.
    let is_code = overview
        .columns
        .iter()
        .any(|&(_, align)| align == Align::Code);
    let most = if is_code { usize::MAX } else { MAX_ROWS };
    let (heading, body) = (
        html::element("b", &overview.heading),
        html::overview(overview, most),
    );
    show("text/html", &format!("<p>{heading}</p>{body}"));
}

fn show(mime_type: &str, content: &str) {
    println!("EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT");
}
