//! What every other crate of branchstat needs: errors, notices, settings, files and compiler
//! diagnostics.

pub mod awake;
pub mod cleanup;
pub mod diagnostics;
pub mod error;
pub mod files;
pub mod format;
pub mod notebook;
pub mod notice;
pub mod number;
pub mod seconds;
pub mod settings;
pub mod whole_file;

pub use error::{Error, ErrorKind, Result};
