//! Says why a cell failed, in terms of the cell rather than of the code that evcxr generates.

use evcxr::{CompilationError, Error};

use super::cell::Cell;

/// Explains a failure that evcxr reported. `stderr` is what the cell wrote before it.
pub fn reported(error: &Error, cell: &Cell, stderr: &str) -> String {
    match error {
        Error::CompilationErrors(errors) => {
            let each: Vec<String> = errors.iter().map(|e| compile_error(e, cell)).collect();
            format!("it does not compile:\n{}", each.join("\n"))
        }
        Error::SubprocessTerminated(status) => {
            // evcxr follows a fault with a backtrace of its own signal handler.
            let before_backtrace = stderr.split("\n   0: ").next().unwrap_or_default();
            format!("it crashed. {status}\n{before_backtrace}")
        }
        other => other.to_string(),
    }
    .trim_end()
    .to_owned()
}

/// Explains a cell that stopped early. The panic or the error is the end of its `stderr`.
pub fn stopped_early(stderr: &str) -> String {
    let lines = stderr.lines().filter(|line| {
        let is_advice = line.starts_with("note: run with `RUST_BACKTRACE=1`");
        !line.is_empty() && !is_advice
    });
    let lines = lines.map(|line| match line.split_once(" panicked at ") {
        Some((_, position)) if position.starts_with("cell/src/lib.rs") => "panicked:",
        _ => line,
    });
    let lines: Vec<&str> = lines.collect();
    format!("it stopped early:\n{}", lines.join("\n"))
}

fn compile_error(error: &CompilationError, cell: &Cell) -> String {
    // Errors in a dependency have no position in the cell, so rustc's own text says more.
    if !error.is_from_user_code() && !error.rendered().is_empty() {
        return error.rendered();
    }
    let mut text = format!("{}\n", error.message());
    text.extend(excerpts(error, cell));
    let hint = error.evcxr_extra_hint().map(str::to_owned);
    for help in error.help().into_iter().chain(hint) {
        text += &format!("help: {help}\n");
    }
    text
}

/// The lines that `error` points at, underlined and labelled.
fn excerpts(error: &CompilationError, cell: &Cell) -> impl Iterator<Item = String> {
    error.spanned_messages().iter().filter_map(|message| {
        let span = message.span?;
        let (number, line) = cell.original_line(span.start_line)?;
        let end_column = if span.end_line == span.start_line {
            span.end_column
        } else {
            line.chars().count() + 1
        };
        let indent = " ".repeat(span.start_column.saturating_sub(1));
        let underline = "^".repeat(end_column.saturating_sub(span.start_column).max(1));
        let label = &message.label;
        Some(format!(
            "{number:>4} | {line}\n     | {indent}{underline} {label}\n"
        ))
    })
}
