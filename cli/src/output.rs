//! Where a command's tables and messages go.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use branchstat::polars::prelude::DataFrame;

#[derive(clap::Args)]
pub struct TableFile {
    /// Write the table, with every digit, to a .csv or .parquet file.
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl TableFile {
    /// Writes the table if a file was named, and never over one of the `inputs`.
    pub fn write(&self, table: &DataFrame, inputs: &[&Path]) -> anyhow::Result<()> {
        let Some(file) = &self.output else {
            return Ok(());
        };
        let is_input = |input: &&Path| input.canonicalize().ok() == file.canonicalize().ok();
        ensure!(
            !inputs.iter().any(is_input),
            "{} is the input; export to another file",
            file.display()
        );
        Ok(branchstat::export(table, file)?)
    }
}

/// A reader that has had enough, as `head` has, changes neither the outcome nor the exit code.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout());
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A line on standard error. Unlike `eprintln!`, it does not stop the work if nobody is reading.
pub fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

/// For long tables: ends the command quietly as soon as its reader has had enough.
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
