//! Stands between evcxr and cargo, to build the versions in the library's `Cargo.lock` and to go
//! online only for a crate that is missing.
//!
//! Copying the lock file in once is not enough: evcxr checks each `:dep` alone, which strips the
//! lock of everything else. evcxr finds cargo by asking `rustup which cargo`, so this binary is
//! linked under both names.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use anyhow::{Context, Result};

use super::build_folder::{BuildFolder, LIBRARY, unless_missing};
use super::environment::USER_PATH;
use super::process::{hand_over, output_of};
use super::symlink;

/// The variable that names the build folder.
pub const FOLDER: &str = "BRANCHSTAT_BUILD_FOLDER";
/// The variable that names the target that it builds for.
pub const HOST: &str = "BRANCHSTAT_BUILD_HOST";

/// Makes the links, and returns the folder that must lead the `PATH`.
pub fn install(folder: &BuildFolder) -> io::Result<PathBuf> {
    let (this_program, on_path) = (env::current_exe()?, folder.scratch().join("bin"));
    fs::create_dir(&on_path)?;
    symlink(&this_program, on_path.join("rustup"))?;
    symlink(&this_program, cargo_link(folder))?;
    Ok(on_path)
}

fn cargo_link(folder: &BuildFolder) -> PathBuf {
    folder.scratch().join("cargo")
}

/// Acts as `rustup` or `cargo`, if this process was started through one of the links.
pub fn hook() -> Option<Result<()>> {
    let folder = BuildFolder::new(env::var_os(FOLDER)?.into(), &env::var(HOST).ok()?);
    let args: Vec<OsString> = env::args_os().collect();
    let (program, args) = args.split_first()?;
    match Path::new(program).file_name()?.to_str()? {
        "rustup" => Some(act_as_rustup(&folder, args)),
        "cargo" => Some(act_as_cargo(&folder, args)),
        _ => None,
    }
}

fn act_as_rustup(folder: &BuildFolder, args: &[OsString]) -> Result<()> {
    if args == ["which", "cargo"] {
        println!("{}", cargo_link(folder).display());
    } else if args == ["which", "rustc"] {
        println!("{}", env::var("RUSTC")?);
    } else {
        hand_over(real_tool("rustup")?.args(args))?;
    }
    Ok(())
}

fn act_as_cargo(folder: &BuildFolder, args: &[OsString]) -> Result<()> {
    let manifest = fs::read_to_string("Cargo.toml")?;
    let last_manifest = folder.scratch().join("fetched.toml");
    if !fs::read_to_string(&last_manifest).is_ok_and(|last| last == manifest) {
        if let Some(checkout) = library_checkout(&manifest) {
            folder.use_checkout(&checkout)?;
            let lock = Path::new(&checkout).join("Cargo.lock");
            unless_missing(copy_contents(&lock, &tested_lock(folder)))?;
        }
        fetch(folder)?;
        fs::write(last_manifest, manifest)?;
    }

    let mut cargo = real_cargo()?;
    cargo.args(args);
    if !args.iter().any(|arg| arg == "metadata") {
        return hand_over(&mut cargo);
    }
    // This is the check of a `:dep`. rust-analyzer reads the lock next, and not through us.
    let status = cargo.status()?;
    restore_lock(folder)?;
    process::exit(status.code().unwrap_or(1))
}

/// The `path` of the dependency on the library. A malformed manifest is left for cargo to explain.
fn library_checkout(manifest: &str) -> Option<String> {
    let manifest: toml::Table = manifest.parse().ok()?;
    let path = manifest.get("dependencies")?.get(LIBRARY)?.get("path")?;
    path.as_str().map(str::to_owned)
}

fn tested_lock(folder: &BuildFolder) -> PathBuf {
    folder.scratch().join("tested.lock")
}

fn restore_lock(folder: &BuildFolder) -> io::Result<()> {
    let lock = folder.root.join("Cargo.lock");
    unless_missing(copy_contents(&tested_lock(folder), &lock))
}

/// Unlike `fs::copy`, does not pass on the permissions of a read-only checkout.
fn copy_contents(from: &Path, to: &Path) -> io::Result<()> {
    fs::write(to, fs::read(from)?)
}

/// Downloads what the manifest needs, without touching the network if that is nothing.
fn fetch(folder: &BuildFolder) -> Result<()> {
    let attempt = |flags: &[&str]| {
        restore_lock(folder)?;
        // evcxr's offline setting does not reach the workspace's root, and the user's own does.
        let mut cargo = real_cargo()?;
        output_of(cargo.arg("fetch").args(flags).current_dir(&folder.root))
    };
    attempt(&["--offline"]).or_else(|_| attempt(&[]))?;
    Ok(())
}

fn real_cargo() -> Result<Command> {
    real_tool(&env::var("CARGO")?)
}

fn real_tool(program: &str) -> Result<Command> {
    let path = env::var_os(USER_PATH).context("not started by a notebook")?;
    let mut command = Command::new(program);
    command.env("PATH", path);
    Ok(command)
}
