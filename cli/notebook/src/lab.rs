//! `branchstat lab`: JupyterLab, with this binary as its Rust kernel.

mod extension;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use branchstat_base::notice::{inform, warn};
use branchstat_base::settings::{CACHE_DIR, cache_dir};

use super::build::first_build_notice;
use super::environment::prepended;
use super::headless::DEFAULT_FOLDER;
use super::process::{hand_over, output_of};
use super::toolchain::Toolchain;
use super::{kernelspec, std_source};

/// This server also knows the kernel by stock evcxr's name, which is the one that notebooks ask for.
const KERNELS: [(&str, &str); 2] = [
    ("rust", "Rust"),
    (kernelspec::NAME, "Rust (branchstat, the same kernel)"),
];

/// Registers the kernel for every Jupyter of this user's, and says where.
pub fn register() -> Result<String> {
    std_source::install(&Toolchain::find()?);
    let (name, folder) = (kernelspec::NAME, kernelspec::register_for_user()?);
    Ok(format!(
        "Registered the kernel `{name}` in {}",
        folder.display()
    ))
}

/// Sets up what is missing, and then becomes JupyterLab.
pub fn lab(jupyter_args: Vec<String>) -> Result<()> {
    let toolchain = Toolchain::find()?;
    std_source::install(&toolchain);
    if let Err(error) = kernelspec::register_for_user() {
        warn(format_args!(
            "warning: cannot register the kernel: {error}. Only this JupyterLab will have it"
        ));
    }
    let data_dir = data_dir()?;
    check_is_ours(&data_dir)?;
    furnish(&data_dir).context("set BRANCHSTAT_CACHE_DIR to a folder that you can write to")?;
    let program = match installed_jupyter() {
        Some(program) => program,
        None => private_jupyter_lab(&data_dir.join("venv")).context(
            "cannot set up JupyterLab. Install Python 3 with its venv module, or put your own \
             jupyter-lab on the PATH. `branchstat notebook` needs neither",
        )?,
    };
    if let Some(notice) = first_build_notice(&toolchain.version)? {
        inform(notice);
    }

    let mut jupyter = Command::new(program);
    jupyter.env("JUPYTER_PATH", prepended("JUPYTER_PATH", [data_dir])?);
    // The server's root stays here, so that kernels and data can be opened too.
    if Path::new(DEFAULT_FOLDER).is_dir() && !jupyter_args.iter().any(|a| chooses_start(a)) {
        jupyter.arg(format!("--LabApp.default_url=/lab/tree/{DEFAULT_FOLDER}"));
    }
    hand_over(jupyter.args(jupyter_args))
}

/// Fills the data folder that only this server reads, ahead of the user's own.
fn furnish(data_dir: &Path) -> Result<()> {
    for (name, display_name) in KERNELS {
        kernelspec::register(data_dir, name, display_name)?;
    }
    extension::install(data_dir)
}

fn data_dir() -> std::io::Result<PathBuf> {
    std::path::absolute(cache_dir().join("jupyter"))
}

/// Refuses to replace the user's own kernel or venv, which a cache inside a project could hold.
fn check_is_ours(data_dir: &Path) -> Result<()> {
    let has_other_kernel = KERNELS.iter().any(|(name, _)| {
        let spec = std::fs::read_to_string(data_dir.join(format!("kernels/{name}/kernel.json")));
        spec.is_ok_and(|spec| !spec.contains(CACHE_DIR.0))
    });
    let has_other_venv = data_dir.join("venv").exists() && !data_dir.join("venv.lock").exists();
    ensure!(
        !has_other_kernel && !has_other_venv,
        "{} holds files that are not branchstat's. Set BRANCHSTAT_CACHE_DIR to another folder",
        data_dir.display()
    );
    Ok(())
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

/// The JupyterLab in `venv`, installed first if need be.
fn private_jupyter_lab(venv: &Path) -> Result<PathBuf> {
    let one_installer = File::create(venv.with_extension("lock"))?;
    one_installer.lock()?;
    let (programs, finished) = (venv.join("bin"), venv.join("installed"));
    if installed_in(venv).is_none() {
        inform(format_args!(
            "Installing JupyterLab in {}. That takes about a minute, once.",
            venv.display()
        ));
        output_of((Command::new("python3").args(["-m", "venv", "--clear"])).arg(venv))?;
        output_of(Command::new(programs.join("pip")).args(["install", "jupyterlab>=4,<5"]))?;
        File::create(finished)?;
    }
    Ok(programs.join("jupyter-lab"))
}
