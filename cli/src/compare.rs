//! The commands that read several results: `compare` and `merge`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use branchstat::{Results, Verdict};
use branchstat_base::notice::inform;

use crate::check::exit_with;
use crate::flags::{AllowFailed, Out, Replace, Sites, detail};
use crate::input::{Grouping, load_and_warn};
use crate::output::{is_same_file, print, write_table};
use crate::plot::{CANNOT_KEEP, StyleArgs};

const SITE: &str =
    "in the verdict, where it may be a recorded number, and in the plot. Can be repeated";

#[derive(clap::Args)]
#[command(
    mut_group("StyleArgs", |group| group.requires("plot")),
    group = clap::ArgGroup::new("by_site").args(["fail_on_regression", "plot"]).multiple(true),
    mut_arg("site", |site| detail(site, SITE).requires("by_site")),
)]
pub struct CompareArgs {
    /// The results before: a folder, or a CSV or Parquet file of counts.
    a: PathBuf,
    /// The results after. Ratios are B over A.
    b: PathBuf,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    failed: AllowFailed,
    /// Exit with 3 if any rate is higher in B, and with 4 if one could be and has no test.
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    sites: Sites,
    #[command(flatten)]
    out: Out,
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
#[command(mut_arg("out", |out| Out::as_folder(out, "a folder for the merged results").required(true)))]
pub struct MergeArgs {
    /// Results folders, or CSV or Parquet files of counts. Each row keeps its path as `origin`.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    replace: Replace,
}

pub fn compare(args: CompareArgs) -> anyhow::Result<()> {
    let tables = [&args.out.path, &args.worse, &args.records];
    let tables = Vec::from_iter(tables.into_iter().flatten());
    ensure!(
        HashSet::<_>::from_iter(&tables).len() == tables.len(),
        "two tables would be written to one file; give each its own"
    );
    let load = |path| (args.grouping).apply(load_and_warn(path)?.allow_failed(args.failed.runs));
    let comparison = load(&args.a)?.compare(&load(&args.b)?)?;
    let mut sites = args.sites.names;
    let verdict = match sites.is_empty() {
        true => comparison.verdict(),
        false => comparison.verdict_on(&sites)?,
    };
    let (inputs, records) = ([&*args.a, &*args.b], comparison.records()?);
    write_table(&comparison.table(), &args.out.path, &inputs)?;
    if args.worse.is_some() {
        write_table(&comparison.worse_runs()?, &args.worse, &inputs)?;
    }
    write_table(&records, &args.records, &inputs)?;
    if let Some(file) = &args.plot {
        // The plot has no recorded numbers.
        let recorded = records["record"].str()?;
        sites.retain(|name| !recorded.iter().any(|record| record == Some(name)));
        let figure = match args.style.keeps(file) {
            true => comparison.plot()?.styled_like(file).context(CANNOT_KEEP)?,
            false => comparison.plot()?,
        };
        args.style.save(figure, &sites, file)?;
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
    let (paths, out) = (&args.paths, args.out.required());
    ensure!(
        !paths.iter().any(|path| is_same_file(path, out)),
        "{} is an input; merge into another folder",
        out.display()
    );
    let names = paths.iter().map(|path| path.components().as_path());
    let names = Vec::from_iter(names.map(Path::to_string_lossy));
    let all = Result::<Vec<_>, _>::from_iter(paths.iter().map(Results::load))?;
    let merged = Results::merge(names.iter().map(AsRef::as_ref).zip(&all))?;
    match args.replace.is_set {
        true => merged.save_replacing(out)?,
        false => merged.save(out)?,
    }
    inform(format_args!("Stored the results in {}", out.display()));
    print(merged.overview()?)
}
