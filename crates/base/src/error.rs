//! The one error type of branchstat.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnostics::Diagnostic;

/// The result of anything in branchstat that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A request that cannot be met as written: a wrong name, argument, shape or input file.
    Invalid,
    /// A kernel does not compile.
    Compile,
    /// The source may be valid CUDA, but it uses something that this back end lacks.
    Unsupported,
    /// A driver, compiler or amount of memory is not available.
    Unavailable,
    /// A kernel failed while running.
    Fault,
    /// A run took longer than its time-out.
    Timeout,
    /// The user pressed stop in a notebook.
    Stopped,
    /// A file could not be read or written.
    Storage,
    /// An error from the user's own code, or from polars.
    Other,
}

/// An error that reads as a sentence, through `Display` and `Debug` alike.
///
/// Strings, `anyhow`, I/O and polars errors convert into it, so `?` works inside a run. The
/// sentence includes its cause, and `source()` gives that cause as a value, such as an `io::Error`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// What the compiler said, if it rejected the source.
    diagnostics: Box<[Diagnostic]>,
    /// The cause is not sent along when an error comes from a worker.
    #[serde(skip)]
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// What a higher layer salvaged from the work that failed.
    #[serde(skip)]
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

impl Error {
    /// Wraps an error of your own, to fail one run with it.
    pub fn other(error: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format!("{error:#}"))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// For branchstat's own crates.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            diagnostics: Box::default(),
            cause: None,
            attachment: None,
        }
    }

    /// The error of a run that has passed its time-out.
    pub fn overdue(limit: Duration) -> Self {
        let message = format!("it took longer than the limit of {limit:?}");
        Self::new(ErrorKind::Timeout, message)
    }

    /// The error of work that the user has stopped.
    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "stopped by the user")
    }

    pub fn is_stop(&self) -> bool {
        self.kind == ErrorKind::Stopped
    }

    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.attachment.as_ref()?.downcast_ref()
    }

    /// Whether the request was at fault, and not the data or the device.
    pub fn is_mistake(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Invalid | ErrorKind::Compile | ErrorKind::Unsupported
        )
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub fn with_diagnostics(mut self, diagnostics: Vec<Diagnostic>) -> Self {
        self.diagnostics = diagnostics.into();
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Keeps the error that led to this one, for `source()`.
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.cause = Some(cause.into().into());
        self
    }

    /// Adds a line of advice.
    pub fn with_hint(mut self, hint: &str) -> Self {
        self.message = format!("{}\n{hint}", self.message);
        self
    }

    pub fn with_attachment(mut self, salvaged: impl Any + Send + Sync) -> Self {
        self.attachment = Some(Arc::new(salvaged));
        self
    }

    /// Says where the error arose, in front of what it was.
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_deref()?)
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
        error
            .downcast()
            .unwrap_or_else(|error| Self::other(&error).caused_by(error))
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::other(message)
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::other(message)
    }
}

macro_rules! from_foreign {
    ($($foreign:ty),*) => {$(
        impl From<$foreign> for Error {
            fn from(error: $foreign) -> Self {
                Self::other(&error).caused_by(error)
            }
        }
    )*};
}
from_foreign!(std::io::Error, Cause);
#[cfg(feature = "polars")]
from_foreign!(polars_error::PolarsError);

/// An [`ErrorKind::Unavailable`] error with a formatted message.
#[macro_export]
macro_rules! unavailable {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Unavailable, format!($($format)*))
    };
}

/// An [`ErrorKind::Invalid`] error with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format!($($format)*))
    };
}

/// Names the file behind a failure.
pub trait AtPath<T> {
    /// `action` completes "cannot ... PATH".
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<Cause>> AtPath<T> for Result<T, E> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            let message = format!("cannot {action} {}: {cause}", path.display());
            Error::new(ErrorKind::Storage, message).caused_by(cause)
        })
    }
}

/// Fails if the user has pressed stop.
#[inline]
pub fn check_stop() -> Result<()> {
    match crate::notebook::is_stopping() {
        true => Err(Error::stopped()),
        false => Ok(()),
    }
}

/// The choices that were open, for a message about an unknown name.
pub fn listed<T: fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    fn io_kind(error: &Error) -> Option<io::ErrorKind> {
        Some(error.source()?.downcast_ref::<io::Error>()?.kind())
    }

    #[test]
    fn the_source_is_the_error_that_caused_it() {
        let denied = || io::Error::from(io::ErrorKind::PermissionDenied);
        let at_path = Err::<(), _>(denied()).at("read", Path::new("k.cu"));
        let reworded = at_path.unwrap_err().within("run 3").with_hint("Try again");
        assert_eq!(reworded.kind(), ErrorKind::Storage);
        let through_anyhow = anyhow::Error::new(reworded.clone()).into();
        for error in [reworded, through_anyhow, denied().into()] {
            assert_eq!(io_kind(&error), Some(io::ErrorKind::PermissionDenied));
        }
        assert!(invalid!("no cause").source().is_none());
    }
}
