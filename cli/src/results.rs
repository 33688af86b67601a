//! The commands that read one set of results: `summary`, `export`, `report`, `worst` and `trend`.

use std::path::PathBuf;

use anyhow::ensure;
use branchstat::Table;

use crate::input::{AllowFailed, Input, load_and_warn};
use crate::output::{Stdout, TableFile, print, remark};

#[derive(clap::Args)]
pub struct SummaryArgs {
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    #[command(flatten)]
    input: Input,
    /// counts, runs, records, sites, witnesses or summary. Without a file, CSV goes to standard output.
    table: Table,
    #[command(flatten)]
    file: TableFile,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    input: Input,
    /// The .html file to write. Without it, the page goes to standard output.
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct WorstArgs {
    /// A results folder, or a CSV or Parquet file with the columns run, site, hits and visits.
    path: PathBuf,
    /// The most runs to list for each site.
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5)]
    runs: usize,
    #[command(flatten)]
    file: TableFile,
}

#[derive(clap::Args)]
pub struct TrendArgs {
    #[command(flatten)]
    input: Input,
    /// A parameter, a recorded number or `step`.
    along: String,
    #[command(flatten)]
    failures: AllowFailed,
    #[command(flatten)]
    file: TableFile,
}

pub fn summary(args: SummaryArgs) -> anyhow::Result<()> {
    print(args.input.load()?.overview()?)
}

pub fn export(args: ExportArgs) -> anyhow::Result<()> {
    let is_grouped = args.input.grouping.is_chosen();
    ensure!(
        !is_grouped || args.table == Table::Summary,
        "only the table `summary` can be grouped"
    );
    ensure!(
        !args.input.grouping.divergence || args.table != Table::Witnesses,
        "witnesses are of threads, not of split warps; export them without --divergence"
    );
    let table = args.input.load_and_warn()?.table(args.table)?;
    match args.file.output {
        Some(_) => args.file.write(&table, &[&args.input.path]),
        None => Ok(branchstat::write_csv(&table, Stdout)?),
    }
}

pub fn report(args: ReportArgs) -> anyhow::Result<()> {
    let results = args.input.load()?;
    let Some(file) = args.output else {
        return print(results.report()?);
    };
    results.save_report(&file)?;
    remark(format_args!("Wrote {}", file.display()));
    Ok(())
}

pub fn worst(args: WorstArgs) -> anyhow::Result<()> {
    let worst = load_and_warn(&args.path)?.worst_runs(args.runs)?;
    args.file.write(&worst.table(), &[&args.path])?;
    print(worst)
}

pub fn trend(args: TrendArgs) -> anyhow::Result<()> {
    let trends = args
        .failures
        .apply(args.input.load_and_warn()?)
        .trend(&args.along)?;
    args.file.write(&trends.table(), &[&args.input.path])?;
    print(trends)
}
