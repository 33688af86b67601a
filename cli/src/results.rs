//! The commands that read results: `summary`, `export` and `plot`.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::bail;
use branchstat::{Results, Table};

#[derive(clap::Args)]
pub struct SummaryArgs {
    /// A results folder, or a CSV or Parquet file with the columns run, site, hits and visits.
    path: PathBuf,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A results folder, or a CSV or Parquet file with the columns run, site, hits and visits.
    path: PathBuf,
    /// counts, runs, records, sites or summary.
    table: Table,
    /// A .csv or .parquet file. Without it, CSV goes to standard output.
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct PlotArgs {
    /// A results folder, or a CSV or Parquet file with the columns run, site, hits and visits.
    path: PathBuf,
    /// The folder for the plots.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The kind of image.
    #[arg(long, default_value = "svg", value_parser = ["svg", "png"])]
    format: String,
}

pub fn summary(args: SummaryArgs) -> anyhow::Result<()> {
    print_summary(&Results::load(args.path)?)
}

pub fn print_summary(results: &Results) -> anyhow::Result<()> {
    Ok(writeln!(Stdout, "{}", results.overview()?)?)
}

pub fn export(args: ExportArgs) -> anyhow::Result<()> {
    let results = Results::load(&args.path)?;
    match args.output {
        Some(file) if file.canonicalize().ok() == args.path.canonicalize().ok() => {
            bail!("{} is the input; export to another file", file.display())
        }
        Some(file) => Ok(results.export(args.table, file)?),
        None => Ok(branchstat::write_csv(&results.table(args.table)?, Stdout)?),
    }
}

pub fn plot(args: PlotArgs) -> anyhow::Result<()> {
    for (name, figure) in Results::load(args.path)?.plots()? {
        let file = args.out.join(format!("{name}.{}", args.format));
        figure.save(&file)?;
        eprintln!("Drew {}", file.display());
    }
    Ok(())
}

/// Ends the command quietly when its reader has had enough, as `head` does.
struct Stdout;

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
