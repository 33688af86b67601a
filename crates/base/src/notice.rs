//! What the library tells its user while it works.
//!
//! A program that has installed a logger gets each notice through the `log` crate, under the target
//! `branchstat`. A notebook gets it as a cell's output, and any other program on standard error, so
//! that no warning is lost.

use std::fmt::Display;
use std::io::{self, Write};

use log::{Level, LevelFilter};

use crate::notebook::{Kernel, Message};

/// Tells of something that went as it should, such as which device was chosen.
pub fn inform(text: impl Display) {
    emit(Level::Info, &text, &mut io::stderr());
}

/// Tells of something that the user may have to act on.
pub fn warn(text: impl Display) {
    emit(Level::Warn, &text, &mut io::stderr());
}

fn emit(level: Level, text: &dyn Display, stderr: &mut dyn Write) {
    if log::max_level() != LevelFilter::Off {
        log::log!(target: "branchstat", level, "{text}");
    } else if let Some(kernel) = Kernel::of_process() {
        kernel.send(&Message::Notice(text.to_string()));
    } else {
        // Unlike `eprintln!`, this does not stop the work if nobody is reading.
        _ = writeln!(stderr, "{text}");
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    struct Logger(Mutex<Vec<String>>);

    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            let line = format!("{} {} {}", record.target(), record.level(), record.args());
            self.0.lock().unwrap().push(line);
        }

        fn flush(&self) {}
    }

    /// A process has one logger for good, so one test covers the time before it and after.
    #[test]
    fn a_notice_goes_to_standard_error_until_there_is_a_logger() {
        static LOGGER: Logger = Logger(Mutex::new(Vec::new()));
        let mut stderr = Vec::new();
        emit(Level::Warn, &"early", &mut stderr);
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(LevelFilter::Info);
        emit(Level::Warn, &"late", &mut stderr);
        inform("fine");
        warn("odd");
        assert_eq!(stderr, b"early\n");
        let expected = ["WARN late", "INFO fine", "WARN odd"].map(|it| format!("branchstat {it}"));
        assert_eq!(*LOGGER.0.lock().unwrap(), expected);
    }
}
