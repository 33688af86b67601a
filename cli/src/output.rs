//! Where a command's tables go.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use branchstat::polars::prelude::DataFrame;

/// Writes the table if a file was named, and never over one of the `inputs`.
pub fn write_table(
    table: &DataFrame,
    file: &Option<PathBuf>,
    inputs: &[&Path],
) -> anyhow::Result<()> {
    let Some(file) = file else {
        return Ok(());
    };
    ensure!(
        !inputs.iter().any(|input| is_same_file(input, file)),
        "{} is the input; export to another file",
        file.display()
    );
    Ok(branchstat::export(table, file)?)
}

pub fn is_same_file(input: &Path, output: &Path) -> bool {
    matches!((input.canonicalize(), output.canonicalize()), (Ok(input), Ok(output)) if input == output)
}

/// Prints a line. If a reader such as `head` closes the pipe, the command goes on to its exit code.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout());
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Standard output for long tables. It ends the command quietly if the reader closes the pipe.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            outcome => outcome,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
