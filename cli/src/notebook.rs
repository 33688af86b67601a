//! `branchstat notebook` and `branchstat lab`. A build without the feature `notebook` has their
//! arguments, and says how to get the rest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use branchstat::Shard;

pub use backend::*;

#[derive(clap::Args)]
pub struct NotebookArgs {
    /// The notebooks to run [default: every .ipynb in notebooks/, in name order]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Write the finished notebooks into this folder, and leave the originals alone.
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Give another value to a notebook's first `let NAME` or `const NAME`. Can be repeated.
    #[arg(short, long = "param", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// Fail if a cell runs for longer than this, not counting the time to compile it.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Do share K of N, from 0, of each experiment that has a folder, and store the outputs as
    /// NAME.shard-K-of-N.ipynb.
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
}

#[derive(clap::Args)]
pub struct LabArgs {
    /// Only register the kernel, for VS Code, nbconvert or a Jupyter that you start yourself.
    #[arg(long, conflicts_with = "jupyter_args")]
    register: bool,
    /// Passed on to JupyterLab, as in `branchstat lab -- --no-browser --port 9000`.
    #[arg(last = true, value_name = "JUPYTER_ARGS")]
    jupyter_args: Vec<String>,
}

fn seconds(text: &str) -> Result<Duration> {
    let limit = (text.parse().ok()).and_then(|n| Duration::try_from_secs_f64(n).ok());
    (limit.filter(|limit| !limit.is_zero())).context("expected a number of seconds above 0")
}

#[cfg(feature = "notebook")]
mod backend {
    use branchstat_base::settings::SHARD;
    pub use branchstat_notebook::hook;
    use branchstat_notebook::{Document, RunOptions};

    use super::*;

    pub fn run(args: NotebookArgs) -> Result<()> {
        let shard = match args.shard {
            None => SHARD.parse::<Shard>()?,
            given => given,
        };
        branchstat_notebook::run(RunOptions {
            files: args.files,
            out: args.out,
            parameters: args.parameters,
            timeout: args.timeout,
            shard: shard.map(|shard| (shard.index(), shard.count())),
        })
    }

    pub fn lab(args: LabArgs) -> Result<()> {
        match args.register {
            true => crate::output::print(branchstat_notebook::register()?),
            false => branchstat_notebook::lab(args.jupyter_args),
        }
    }

    /// Fails unless `file` is a notebook that this command can run.
    pub fn check(file: &Path) -> Result<()> {
        Document::read(file).map(drop)
    }
}

#[cfg(not(feature = "notebook"))]
mod backend {
    use anyhow::bail;

    use super::*;

    pub const LEFT_OUT: &str = "this branchstat was built without notebooks. To get them, install \
        it again without --no-default-features";

    pub fn hook() -> Option<Result<()>> {
        None
    }

    pub fn run(_: NotebookArgs) -> Result<()> {
        bail!(LEFT_OUT)
    }

    pub fn lab(_: LabArgs) -> Result<()> {
        bail!(LEFT_OUT)
    }

    pub fn check(_: &Path) -> Result<()> {
        bail!(LEFT_OUT)
    }
}
