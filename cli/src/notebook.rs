//! `branchstat notebook` and `branchstat lab`. A build without the feature `notebook` has their
//! arguments, and says how to get the rest.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use branchstat_base::seconds::parse_time_limit;

use crate::flags::{Out, Params, ShardChoice, detail, renamed};

pub use verbs::*;

const OUT: &str = "a folder for the finished notebooks. Without it, they replace the originals";
const PARAM: &str = "a notebook's first `let NAME` or `const NAME`. Can be repeated";
const SHARD: &str = "in each experiment that has a folder. Outputs go to NAME.shard-K-of-N.ipynb";

#[derive(clap::Args)]
#[command(
    mut_arg("out", |out| Out::as_folder(out, OUT)),
    mut_arg("param", |param| detail(param, PARAM)),
    mut_arg("shard", |shard| detail(shard, SHARD)),
    arg = renamed("timeout", "--cell-timeout"),
)]
pub struct NotebookArgs {
    /// The notebooks to run [default: every .ipynb in notebooks/, in name order]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub out: Out,
    #[command(flatten)]
    params: Params,
    /// Fail if a cell runs for longer than this, not counting the time to compile it.
    #[arg(long, value_name = "SECONDS", value_parser = parse_time_limit)]
    cell_timeout: Option<Duration>,
    #[command(flatten)]
    pub share: ShardChoice,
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

#[cfg(feature = "notebook")]
mod verbs {
    use branchstat_base::settings;
    pub use branchstat_notebook::hook;
    use branchstat_notebook::{Document, RunOptions};

    use super::*;

    pub fn run(args: NotebookArgs) -> Result<()> {
        let shard = match args.share.shard {
            None => settings::SHARD.parse()?,
            given => given,
        };
        branchstat_notebook::run(RunOptions {
            files: args.files,
            out: args.out.path,
            parameters: args.params.values,
            cell_timeout: args.cell_timeout,
            shard: shard.map(|shard| (shard.index(), shard.count())),
        })
    }

    pub fn lab(args: LabArgs) -> Result<()> {
        match args.register {
            true => crate::output::print(branchstat_notebook::register()?),
            false => branchstat_notebook::lab(args.jupyter_args),
        }
    }

    /// Fails unless each file is a notebook that this command can run.
    pub fn check(args: &NotebookArgs) -> Result<()> {
        (args.files.iter()).try_for_each(|file| Document::read(file).map(drop))
    }
}

#[cfg(not(feature = "notebook"))]
mod verbs {
    pub use {left_out as check, left_out as lab, left_out as run};

    pub const LEFT_OUT: &str = "this branchstat was built without notebooks. To get them, install \
        it again without --no-default-features";

    pub fn hook() -> Option<super::Result<()>> {
        None
    }

    pub fn left_out<Args>(_: Args) -> super::Result<()> {
        anyhow::bail!(LEFT_OUT)
    }
}
