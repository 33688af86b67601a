//! Why a cell failed, in terms of the cells rather than of the code that is generated for them.

use std::fmt::{self, Write};
use std::ops::Range;

use serde_json::{Value, json};

/// Jupyter shows the name of the variant as the name of the error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    CompileError,
    Error,
    Panic,
    Crash,
    Stopped,
    Timeout,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub kind: Kind,
    /// The cause, with its place in front if it has one.
    summary: String,
    /// The lines of the cells that it points at, and any advice.
    details: String,
}

/// A part of a cell's source.
#[derive(Clone)]
pub struct Place<'a> {
    pub cell_number: usize,
    pub source: &'a str,
    pub range: Range<usize>,
}

impl Failure {
    pub fn new(kind: Kind, cause: impl fmt::Display, place: Option<&Place>) -> Self {
        let cause = cause.to_string();
        let cause = cause.trim_end();
        Self {
            kind,
            summary: place.map_or(cause.to_owned(), |place| format!("{place}: {cause}")),
            details: String::new(),
        }
    }

    /// A failure that quotes the line where it happened.
    pub fn at(kind: Kind, cause: impl fmt::Display, place: Option<&Place>) -> Self {
        let mut failure = Self::new(kind, cause, place);
        place.into_iter().for_each(|it| failure.add(it.excerpt("")));
        failure
    }

    /// Adds a line, or several.
    pub fn add(&mut self, text: impl fmt::Display) {
        _ = write!(self.details, "\n{text}");
    }

    /// Adds a further error of the same cell.
    pub fn add_next(&mut self, next: Self) {
        self.add(format_args!("\n{next}"));
    }

    /// The fields of an error in Jupyter. It has no colours, which would suit only one theme.
    pub fn to_json(&self) -> Value {
        let traceback = self.to_string();
        json!({
            "ename": format!("{:?}", self.kind),
            "evalue": self.summary,
            "traceback": Vec::from_iter(traceback.lines()),
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}{}", self.kind, self.summary, self.details)
    }
}

impl std::error::Error for Failure {}

impl Place<'_> {
    fn line_number(&self) -> usize {
        self.source[..self.range.start].matches('\n').count() + 1
    }

    pub fn text(&self) -> &str {
        &self.source[self.range.clone()]
    }

    /// Its first line, underlined and labelled.
    pub fn excerpt(&self, label: &str) -> String {
        let (before, after) = self.source.split_at(self.range.start);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let marked = self.text().lines().next().unwrap_or_default();
        let indent = String::from_iter(before.chars().map(|c| if c == '\t' { c } else { ' ' }));
        let underline = "^".repeat(marked.chars().count().max(1));
        let number = self.line_number();
        let excerpt = format!("{number:>4} | {before}{after}\n     | {indent}{underline} {label}");
        excerpt.trim_end().to_owned()
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "line {} of cell [{}]",
            self.line_number(),
            self.cell_number
        )
    }
}
