//! The verbs that read one set of results and answer with a table or a page.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use branchstat::{Findings, Table};
use branchstat_base::notice::inform;

use crate::flags::{AllowFailed, Out, renamed};
use crate::input::{Input, load_and_warn};
use crate::output::{Stdout, print, write_table};

#[derive(clap::Args)]
pub struct ReadArgs {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub out: Out,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    #[command(flatten)]
    read: ReadArgs,
    /// counts, runs, records, sites, witnesses or summary. Without --out, CSV goes to standard output.
    table: Table,
}

#[derive(clap::Args)]
#[command(arg = renamed("runs", "--top"))]
pub struct WorstArgs {
    #[command(flatten)]
    read: ReadArgs,
    /// The most runs to list for each site.
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5)]
    top: usize,
}

#[derive(clap::Args)]
pub struct TrendArgs {
    #[command(flatten)]
    read: ReadArgs,
    /// A parameter, a recorded number or `step`.
    along: String,
    #[command(flatten)]
    failed: AllowFailed,
}

#[derive(clap::Args)]
pub struct UnprobedArgs {
    /// A results folder.
    path: PathBuf,
    #[command(flatten)]
    out: Out,
}

#[derive(clap::Args)]
pub struct ListingArgs {
    #[command(flatten)]
    read: UnprobedArgs,
    /// The main source file, one header, or the folder that the files are named from.
    #[arg(default_value = ".")]
    source: PathBuf,
}

pub fn summary(ReadArgs { input, out }: ReadArgs) -> anyhow::Result<()> {
    let results = input.load()?;
    if out.path.is_some() {
        write_table(&results.summary()?, &out.path, &[&input.path])?;
    }
    print(results.overview()?)
}

pub fn export(ExportArgs { read, table }: ExportArgs) -> anyhow::Result<()> {
    let grouping = &read.input.grouping;
    ensure!(
        !grouping.is_chosen() || table == Table::Summary,
        "only the table `summary` can be grouped"
    );
    ensure!(
        !grouping.divergence.is_set || table != Table::Witnesses,
        "witnesses are of threads, not of split warps; export them without --divergence"
    );
    let table = read.input.load_and_warn()?.table(table)?;
    match read.out.path {
        Some(_) => write_table(&table, &read.out.path, &[&read.input.path]),
        None => Ok(branchstat::write_csv(&table, Stdout)?),
    }
}

pub fn report(ReadArgs { input, out }: ReadArgs) -> anyhow::Result<()> {
    let results = input.load()?;
    let Some(file) = out.path else {
        return print(results.report()?);
    };
    results.save_report(&file)?;
    inform(format_args!("Wrote {}", file.display()));
    Ok(())
}

pub fn worst(WorstArgs { read, top }: WorstArgs) -> anyhow::Result<()> {
    let worst = read.input.load_and_warn()?.worst_runs(top)?;
    answer(worst, &read.out, &read.input.path)
}

pub fn trend(args: TrendArgs) -> anyhow::Result<()> {
    let ReadArgs { input, out } = args.read;
    let results = input.load_and_warn()?.allow_failed(args.failed.runs);
    answer(results.trend(&args.along)?, &out, &input.path)
}

pub fn listing(ListingArgs { read, source }: ListingArgs) -> anyhow::Result<()> {
    let listing = load_and_warn(&read.path)?.listing(&source)?;
    answer(listing, &read.out, &read.path)
}

pub fn unprobed(UnprobedArgs { path, out }: UnprobedArgs) -> anyhow::Result<()> {
    answer(load_and_warn(&path)?.unprobed()?, &out, &path)
}

fn answer(findings: Findings, out: &Out, input: &Path) -> anyhow::Result<()> {
    write_table(&findings.table(), &out.path, &[input])?;
    print(findings)
}
