//! Automatic probes: the options that ask for them, and the commands `listing` and `unprobed`.

use std::path::PathBuf;

use branchstat::Auto;

use crate::input::load_and_warn;
use crate::output::{TableFile, print};

#[derive(clap::Args)]
pub struct AutoArgs {
    /// Probe every branch, clamp, division and maths function of the device code.
    #[arg(long)]
    auto: bool,
    /// Like --auto, with only these kinds.
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = ["if", "ternary", "clamp", "nonfinite"])]
    auto_kinds: Vec<String>,
    /// Like --auto, only in files whose paths end so.
    #[arg(long, value_name = "FILE,...", value_delimiter = ',')]
    auto_files: Vec<String>,
    /// Like --auto, only in these functions.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    auto_functions: Vec<String>,
}

impl AutoArgs {
    pub fn choice(&self) -> Option<Auto> {
        let (kinds, files, functions) = (&self.auto_kinds, &self.auto_files, &self.auto_functions);
        let is_wanted = self.auto
            || [kinds, files, functions]
                .iter()
                .any(|list| !list.is_empty());
        is_wanted.then(|| Auto::all().kinds(kinds).files(files).functions(functions))
    }
}

#[derive(clap::Args)]
pub struct ListingArgs {
    /// A results folder.
    path: PathBuf,
    /// The main source file, one header, or the folder that the files are named from.
    #[arg(default_value = ".")]
    source: PathBuf,
    #[command(flatten)]
    file: TableFile,
}

#[derive(clap::Args)]
pub struct UnprobedArgs {
    /// A results folder.
    path: PathBuf,
    #[command(flatten)]
    file: TableFile,
}

pub fn listing(args: ListingArgs) -> anyhow::Result<()> {
    let listing = load_and_warn(&args.path)?.listing(&args.source)?;
    args.file.write(&listing.table(), &[&args.path])?;
    print(listing)
}

pub fn unprobed(args: UnprobedArgs) -> anyhow::Result<()> {
    let unprobed = load_and_warn(&args.path)?.unprobed()?;
    args.file.write(&unprobed.table(), &[&args.path])?;
    print(unprobed)
}
