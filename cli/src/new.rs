//! `branchstat new`: a folder to start from.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::output::print;

macro_rules! starter {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../starter/", $name)))),*] };
}

const FILES: [(&str, &str); 3] = starter!(
    "kernels/variance.cu",
    "kernels/variance.toml",
    "notebooks/variance.ipynb"
);

const NEXT: &str = "\
In that folder, run any of these:
  branchstat run kernels/variance.toml --out results/from_file   # a table, in seconds
  branchstat doctor     # if something is missing";

#[cfg(feature = "notebook")]
const NOTEBOOKS: &str = "  \
  branchstat notebook   # runs the notebook, and leaves its plot in results/variance/
  branchstat lab        # opens the notebook in JupyterLab";
#[cfg(not(feature = "notebook"))]
const NOTEBOOKS: &str = "The notebook needs a branchstat installed without --no-default-features.";

#[derive(clap::Args)]
pub struct NewArgs {
    /// The folder, which may exist already. No file in it is replaced.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn new(NewArgs { folder }: NewArgs) -> anyhow::Result<()> {
    let files = FILES.map(|(name, text)| (folder.join(name), text));
    // The likely failures come before the first write, so that they leave no partial set of files.
    for (path, _) in &files {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, so nothing was written. Choose another folder",
            path.display()
        );
    }
    for parent in files.iter().filter_map(|(path, _)| path.parent()) {
        fs::create_dir_all(parent)
            .with_context(|| format!("cannot create the folder {}", parent.display()))?;
    }
    for (path, text) in &files {
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let names = FILES.map(|(name, _)| name).join("\n  ");
    print(format_args!(
        "Wrote in {}:\n  {names}\n\n{NEXT}\n{NOTEBOOKS}",
        folder.display()
    ))
}
