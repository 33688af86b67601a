//! The commands that read several results: `compare` and `merge`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use branchstat::{Results, Verdict};

use crate::check::exit_with;
use crate::input::{AllowFailed, Grouping, load_and_warn};
use crate::output::{TableFile, print, remark};
use crate::plot::{CANNOT_KEEP, StyleArgs};

#[derive(clap::Args)]
#[command(mut_group("StyleArgs", |group| group.requires("plot")))]
pub struct CompareArgs {
    /// The results before: a folder, or a CSV or Parquet file of counts.
    a: PathBuf,
    /// The results after. Ratios are B over A.
    b: PathBuf,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    failures: AllowFailed,
    /// Exit with 3 if any rate is higher in B, and with 4 if one could be and has no test.
    #[arg(long)]
    fail_on_regression: bool,
    /// Fail only for this site or recorded number. Can be repeated.
    #[arg(long, value_name = "NAME", requires = "fail_on_regression")]
    site: Vec<String>,
    #[command(flatten)]
    file: TableFile,
    /// Write the pairs of runs that got worse to a .csv or .parquet file.
    #[arg(long, value_name = "FILE")]
    worse: Option<PathBuf>,
    /// Write the comparison of the recorded numbers to a .csv or .parquet file.
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    /// Draw the ratios to an .svg or .png file.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    style: StyleArgs,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// Results folders, or CSV or Parquet files of counts. Each row keeps its path as `origin`.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The folder for the merged results.
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Replace any results that the folder holds.
    #[arg(long)]
    replace: bool,
}

pub fn compare(args: CompareArgs) -> anyhow::Result<()> {
    let tables = Vec::from_iter(
        [&args.file.output, &args.worse, &args.records]
            .into_iter()
            .flatten(),
    );
    ensure!(
        HashSet::<_>::from_iter(&tables).len() == tables.len(),
        "two tables would be written to one file; give each its own"
    );
    let load = |path| {
        args.grouping
            .apply(args.failures.apply(load_and_warn(path)?))
    };
    let comparison = load(&args.a)?.compare(&load(&args.b)?)?;
    let verdict = match args.site.is_empty() {
        true => comparison.verdict(),
        false => comparison.verdict_on(&args.site)?,
    };
    let inputs = [args.a.as_path(), args.b.as_path()];
    args.file.write(&comparison.table(), &inputs)?;
    if args.worse.is_some() {
        TableFile { output: args.worse }.write(&comparison.worse_runs()?, &inputs)?;
    }
    TableFile {
        output: args.records,
    }
    .write(&comparison.records()?, &inputs)?;
    if let Some(file) = &args.plot {
        let figure = match args.style.keeps(file) {
            true => comparison.plot()?.styled_like(file).context(CANNOT_KEEP)?,
            false => comparison.plot()?,
        };
        args.style.save(figure, file)?;
    }
    print(comparison)?;
    if !args.fail_on_regression {
        return Ok(());
    }
    print(match verdict {
        Verdict::Held => "Verdict: no regression was found.",
        Verdict::Exceeded => "Verdict: a regression. See the rows that are higher in B.",
        Verdict::Undecided => "Verdict: undecided. These runs cannot rule out a regression.",
    })?;
    exit_with(verdict)
}

pub fn merge(args: MergeArgs) -> anyhow::Result<()> {
    let is_input = |path: &PathBuf| {
        path.canonicalize()
            .is_ok_and(|path| args.out.canonicalize().is_ok_and(|out| out == path))
    };
    ensure!(
        !args.paths.iter().any(is_input),
        "{} is an input; merge into another folder",
        args.out.display()
    );

    let names: Vec<_> = args
        .paths
        .iter()
        .map(|path| path.components().as_path().to_string_lossy())
        .collect();
    let all = args
        .paths
        .iter()
        .map(Results::load)
        .collect::<Result<Vec<_>, _>>()?;
    let merged = Results::merge(names.iter().map(AsRef::as_ref).zip(&all))?;
    match args.replace {
        true => merged.save_replacing(&args.out)?,
        false => merged.save(&args.out)?,
    }
    remark(format_args!("Stored the results in {}", args.out.display()));
    print(merged.overview()?)
}
