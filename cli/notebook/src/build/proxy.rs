//! The tools that evcxr and its rust-analyzer call, all of which are links to this binary.
//!
//! evcxr finds cargo by asking `rustup which cargo`, and rust-analyzer looks in `CARGO_HOME`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Result, bail};
use branchstat_base::settings::Setting;
use toml::Table;

use super::folder::BuildFolder;
use super::graph::Graph;
use super::{compiler, workspace};
use crate::environment::as_user;
use crate::process::{end_at_stop, hand_over};

/// The variable that names the build folder.
pub const FOLDER: Setting = Setting("BRANCHSTAT_BUILD_FOLDER");
/// The variable that names the toolchain's cargo.
pub const REAL_CARGO: &str = "BRANCHSTAT_CARGO";

/// The folder to use as `CARGO_HOME`. Its `bin` must lead the `PATH`.
pub fn home(folder: &BuildFolder) -> PathBuf {
    folder.scratch().join("tools")
}

fn link(folder: &BuildFolder, tool: &str) -> PathBuf {
    home(folder).join("bin").join(tool)
}

pub fn install(folder: &BuildFolder) -> io::Result<()> {
    fs::create_dir_all(home(folder).join("bin"))?;
    for tool in ["cargo", "rustup"] {
        symlink(env::current_exe()?, link(folder, tool))?;
    }
    Ok(())
}

/// Acts as one of the tools, if this process was started through its link.
pub fn hook() -> Option<Result<()>> {
    let root = FOLDER.path()?;
    let folder = BuildFolder { root };
    let args: Vec<OsString> = env::args_os().collect();
    let (program, args) = args.split_first()?;
    let outcome = match Path::new(program).file_name()?.to_str()? {
        "cargo" => act_as_cargo(&folder, args),
        "rustup" => act_as_rustup(&folder, args),
        _ => return None,
    };
    if let Err(error) = outcome {
        // evcxr reads this stream. A notice would go to the kernel instead.
        eprintln!("{error:#}");
        std::process::exit(1);
    }
    Some(Ok(()))
}

fn act_as_rustup(folder: &BuildFolder, args: &[OsString]) -> Result<()> {
    if args == ["which", "cargo"] {
        answer(link(folder, "cargo").display())
    } else if args == ["which", "rustc"] {
        answer(env::var("RUSTC")?)
    } else {
        bail!("a kernel keeps the toolchain that it started with")
    }
}

fn act_as_cargo(folder: &BuildFolder, args: &[OsString]) -> Result<()> {
    let given = |word: &str| args.iter().any(|arg| arg == word);
    if given("--version") {
        return hand_over(as_user(env::var(REAL_CARGO)?).args(args));
    }
    let manifest: Table = fs::read_to_string(folder.cell_crate().join("Cargo.toml"))?.parse()?;
    if given("build") {
        end_at_stop();
        return compiler::compile(folder, &manifest);
    }
    if !given("metadata") {
        // rust-analyzer asks rustc instead.
        bail!("only cells are built here");
    }

    let mut dependencies = dependencies(&manifest);
    // evcxr checks each new `:dep` in a manifest of its own.
    if !manifest.contains_key("profile") {
        end_at_stop();
        let mut all = workspace::declared(folder);
        all.extend(dependencies);
        dependencies = all;
    }
    let graph = if dependencies.is_empty() || given("--no-deps") {
        Graph::default()
    } else {
        workspace::declare(folder, &dependencies)?
    };
    answer(graph.for_analysis(&folder.cell_crate()))
}

/// The `:dep`s in a manifest that evcxr wrote.
pub fn dependencies(manifest: &Table) -> Table {
    let table = manifest.get("dependencies").and_then(|all| all.as_table());
    table.cloned().unwrap_or_default()
}

fn answer(text: impl std::fmt::Display) -> Result<()> {
    Ok(io::stdout().write_all(format!("{text}\n").as_bytes())?)
}
