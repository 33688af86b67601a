//! `branchstat nvcc`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use branchstat::Nvcc;

use crate::flags::AutoProbes;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct NvccArgs {
    #[command(flatten)]
    auto: AutoProbes,
    /// Also count divergent warps, and keep witnesses at every site. The kernels are then slower.
    #[arg(long)]
    detailed: bool,
    /// The folder that results name files from. By default, the top of the project.
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Only copy branchstat.cuh and branchstat/marks.h into this folder, for other compilers.
    #[arg(long, value_name = "DIR", exclusive = true)]
    write_headers: Option<PathBuf>,
    /// The arguments for nvcc. The first may be nvcc's own path, as CMake gives it to a launcher.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn nvcc(args: NvccArgs) -> anyhow::Result<()> {
    if let Some(folder) = args.write_headers {
        return Ok(Nvcc::write_headers(folder)?);
    }
    let is_ours = |word: &&OsString| *word == "--auto" || *word == "--detailed";
    if let Some(late) = args.arguments.iter().find(is_ours) {
        anyhow::bail!("put `{}` ahead of the arguments for nvcc", late.display());
    }
    let (mut nvcc, arguments) = match args.arguments.split_first() {
        Some((first, rest)) if is_nvcc(Path::new(first)) => (Nvcc::at(first), rest),
        _ => (Nvcc::find()?, &args.arguments[..]),
    };
    if let Some(choice) = args.auto.choice() {
        nvcc = nvcc.auto(choice);
    }
    if args.detailed {
        nvcc = nvcc.detailed();
    }
    if let Some(root) = args.root {
        nvcc = nvcc.root(root);
    }
    match nvcc.run(arguments)?.code() {
        Some(0) => Ok(()),
        // nvcc has said why.
        Some(code) => std::process::exit(code),
        None => anyhow::bail!("nvcc was killed"),
    }
}

fn is_nvcc(word: &Path) -> bool {
    let name = word.file_name().unwrap_or_default().to_string_lossy();
    name == "nvcc" || (name.starts_with("nvcc") && which::which(word).is_ok())
}
