//! What the library tells its user while it works.
//!
//! A program that has installed a logger gets each notice through the `log` crate, under the target
//! `branchstat`. Any other program gets it on standard error, so that no warning is lost.

use std::fmt::Display;
use std::io::{self, Write};

use log::{Level, LevelFilter};

/// Tells of something that went as it should, such as which device was chosen.
pub fn inform(text: impl Display) {
    emit(Level::Info, &text);
}

/// Tells of something that the user may have to act on.
pub fn warn(text: impl Display) {
    emit(Level::Warn, &text);
}

fn emit(level: Level, text: &dyn Display) {
    if log::max_level() == LevelFilter::Off {
        // Unlike `eprintln!`, this does not stop the work if nobody is reading.
        _ = writeln!(io::stderr(), "{text}");
    } else {
        log::log!(target: "branchstat", level, "{text}");
    }
}
