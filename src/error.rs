//! The crate's one error type.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Results;
use crate::diagnostics::Diagnostic;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A request that cannot be met as written: a wrong name, argument, shape or input file.
    Invalid,
    /// A kernel does not compile.
    Compile,
    /// A driver, compiler or amount of memory is not to be had.
    Unavailable,
    /// A kernel failed while running.
    Fault,
    /// A run took longer than its time-out.
    Timeout,
    /// A file could not be read or written.
    Storage,
    /// An error from the user's own code, or from polars.
    Other,
}

/// An error that reads as a sentence, through `Display` and `Debug` alike.
///
/// Strings, `anyhow`, I/O and polars errors convert into it, so `?` works inside a run.
#[derive(Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// What the compiler said, if it rejected the source.
    diagnostics: Box<[Diagnostic]>,
    /// Whether the source may be valid CUDA, of which a part cannot be compiled here.
    is_refusal: bool,
    #[serde(skip)]
    finished: Option<Box<Results>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            diagnostics: Box::default(),
            is_refusal: false,
            finished: None,
        }
    }

    /// What a run that has passed its time-out is marked with.
    pub(crate) fn overdue(limit: Duration) -> Self {
        let message = format!("it took longer than the limit of {limit:?}");
        Self::new(ErrorKind::Timeout, message)
    }

    /// Wraps an error of your own, to fail one run with it.
    pub fn other(error: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format!("{error:#}"))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The runs that had finished when this error stopped an experiment.
    pub fn finished_runs(&self) -> Option<&Results> {
        self.finished.as_deref()
    }

    /// Whether the request was at fault, and not the data or the device.
    pub(crate) fn is_mistake(&self) -> bool {
        matches!(self.kind, ErrorKind::Invalid | ErrorKind::Compile)
    }

    pub(crate) fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn with_diagnostics(mut self, diagnostics: Vec<Diagnostic>) -> Self {
        self.diagnostics = diagnostics.into();
        self
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.is_refusal
    }

    /// Marks a compile error as due to what the back end lacks, and not to a mistake in the source.
    pub(crate) fn refusing(mut self) -> Self {
        self.is_refusal = true;
        self
    }

    /// Adds a line of advice.
    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.message = format!("{}\n{hint}", self.message);
        self
    }

    pub(crate) fn keeping(mut self, finished: Results) -> Self {
        self.finished = Some(Box::new(finished));
        self
    }

    /// Says where the error arose, in front of what it was.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

/// Notebooks and `main` print errors with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Recovers an error of ours that passed through a solver built on `anyhow`.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(Self::other)
    }
}

macro_rules! from_foreign {
    ($($foreign:ty),*) => {$(
        impl From<$foreign> for Error {
            fn from(error: $foreign) -> Self {
                Self::other(error)
            }
        }
    )*};
}
from_foreign!(
    &str,
    String,
    std::io::Error,
    polars::error::PolarsError,
    Box<dyn std::error::Error + Send + Sync>
);

/// A line on standard error. Unlike `eprintln!`, it does not stop the work if nobody is reading.
pub(crate) fn remark(text: impl fmt::Display) {
    _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{text}\n"));
}

/// An [`ErrorKind::Invalid`] error with a formatted message.
macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format!($($format)*))
    };
}
pub(crate) use invalid;

/// Names the file behind a failure.
pub(crate) trait AtPath<T> {
    /// `action` completes "cannot ... PATH".
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: fmt::Display> AtPath<T> for Result<T, E> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let message = format!("cannot {action} {}: {cause}", path.display());
            Error::new(ErrorKind::Storage, message)
        })
    }
}

/// The choices that were open, for a message about an unknown name.
pub(crate) fn listed<T: fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}
