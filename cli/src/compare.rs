//! The commands that read several results: `compare` and `merge`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use branchstat::Results;

use crate::input::{Grouping, load_aloud};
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
    file: TableFile,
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
    let before = args.grouping.apply(load_aloud(&args.a)?)?;
    let comparison = before.compare(&load_aloud(&args.b)?)?;
    args.file.write(&comparison.table(), &[&args.a, &args.b])?;
    if let Some(file) = &args.plot {
        let figure = match args.style.keeps(file) {
            true => comparison.plot()?.styled_like(file).context(CANNOT_KEEP)?,
            false => comparison.plot()?,
        };
        args.style.save(figure, file)?;
    }
    print(comparison)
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
