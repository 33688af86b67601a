//! `branchstat lab`: JupyterLab, with this binary as its Rust kernel.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::build::{FIRST_BUILD_NOTICE, first_build_is_due};
use super::environment::prepended;
use super::headless::DEFAULT_FOLDER;
use super::process::{hand_over, output_of};
use super::toolchain::Toolchain;
use super::{KERNEL_FLAG, std_source};

/// The arguments of `branchstat lab`.
#[derive(clap::Args, Debug)]
pub struct LabArgs {
    /// Passed on to JupyterLab, as in `branchstat lab -- --no-browser --port 9000`
    #[arg(last = true, value_name = "JUPYTER_ARGS")]
    jupyter_args: Vec<String>,
}

/// Sets up what is missing, and then becomes JupyterLab.
pub fn lab(args: LabArgs) -> Result<()> {
    let toolchain = Toolchain::find()?;
    std_source::install(&toolchain);
    let data_dir = data_dir()?;
    register_kernel(&data_dir).with_context(|| {
        format!(
            "cannot register the kernel in {}. Set BRANCHSTAT_CACHE_DIR to a folder that you can \
             write to",
            data_dir.display()
        )
    })?;
    let program = match installed_jupyter() {
        Some(program) => program,
        None => private_jupyter_lab(&data_dir.join("venv")).context(
            "cannot set up JupyterLab. Install Python 3 with its venv module, or put your own \
             jupyter-lab on the PATH. `branchstat notebook` needs neither",
        )?,
    };
    if first_build_is_due(&toolchain.version)? {
        eprintln!("{FIRST_BUILD_NOTICE}");
    }

    let mut jupyter = Command::new(program);
    jupyter.env("JUPYTER_PATH", prepended("JUPYTER_PATH", [data_dir])?);
    // The server's root stays here, so that kernels and data can be opened too.
    if Path::new(DEFAULT_FOLDER).is_dir() && !args.jupyter_args.iter().any(|a| chooses_start(a)) {
        jupyter.arg(format!("--LabApp.default_url=/lab/tree/{DEFAULT_FOLDER}"));
    }
    hand_over(jupyter.args(args.jupyter_args))
}

fn data_dir() -> std::io::Result<PathBuf> {
    std::path::absolute(branchstat::cache_dir().join("jupyter"))
}

/// The user's own JupyterLab, or else the one in the cache.
pub fn installed_jupyter() -> Option<PathBuf> {
    let private = || installed_in(&data_dir().ok()?.join("venv"));
    which::which("jupyter-lab").ok().or_else(private)
}

fn installed_in(venv: &Path) -> Option<PathBuf> {
    // An upgrade of the system's Python can leave the venv's link to it dangling.
    let is_whole = venv.join("installed").exists() && venv.join("bin/python").exists();
    is_whole.then(|| venv.join("bin/jupyter-lab"))
}

/// Whether an argument for JupyterLab says where to open.
fn chooses_start(argument: &str) -> bool {
    let options = ["default_url", "root_dir", "notebook-dir"];
    Path::new(argument).exists() || options.iter().any(|option| argument.contains(option))
}

/// Writes a kernelspec that only a Jupyter with `data_dir` on its `JUPYTER_PATH` sees.
///
/// It has stock evcxr's name, so that a notebook opens in either without asking for a kernel.
fn register_kernel(data_dir: &Path) -> Result<()> {
    let folder = data_dir.join("kernels/rust");
    fs::create_dir_all(&folder)?;
    let spec = json!({
        "argv": [serde_json::to_value(env::current_exe()?)?, KERNEL_FLAG, "{connection_file}"],
        "display_name": "Rust",
        "language": "rust",
        "interrupt_mode": "message",
    });
    Ok(fs::write(
        folder.join("kernel.json"),
        format!("{spec:#}\n"),
    )?)
}

/// The JupyterLab in `venv`, installed first if need be.
fn private_jupyter_lab(venv: &Path) -> Result<PathBuf> {
    let one_installer = File::create(venv.with_extension("lock"))?;
    one_installer.lock()?;
    let (programs, finished) = (venv.join("bin"), venv.join("installed"));
    if installed_in(venv).is_none() {
        eprintln!(
            "Installing JupyterLab in {}. That takes about a minute, once.",
            venv.display()
        );
        output_of((Command::new("python3").args(["-m", "venv", "--clear"])).arg(venv))?;
        output_of(Command::new(programs.join("pip")).args(["install", "jupyterlab>=4,<5"]))?;
        File::create(finished)?;
    }
    Ok(programs.join("jupyter-lab"))
}
