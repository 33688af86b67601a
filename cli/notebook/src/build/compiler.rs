//! Compiles a cell with one call of rustc. Cargo runs only when the `:dep`s may have changed.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::env::{self};
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use toml::Table;

use super::files::{holds, modified, remove, set_modified, update};
use super::folder::{BuildFolder, PROFILE_FOLDER};
use super::library::LIBRARY;
use super::workspace::{self, FEATURES, NEEDS, path_of};
use super::{proxy, seed};
use crate::environment::as_user;
use crate::process::{hand_over, output_of};

/// The name by which a cell links the library's shared form.
const SHARED: &str = "branchstat_shared";

/// Becomes the rustc that builds the cell in `manifest`'s crate, or only checks it.
pub fn compile(folder: &BuildFolder, manifest: &Table, check: bool) -> Result<()> {
    let mut rustc = rustc(folder)?;
    let mut source = fs::read_to_string(folder.cell_crate().join("src/lib.rs"))?;
    let dependencies = proxy::dependencies(manifest);
    if !dependencies.is_empty() {
        let links = build_dependencies(folder, &dependencies)?;
        rustc.args(&links);
        if let Some(shared) = share_library(folder, &links)? {
            rustc.arg(format!("--extern={SHARED}={shared}"));
            // In this order, or rustc would come upon cargo's dylib as well.
            source += &format!("extern crate {LIBRARY} as _; extern crate {SHARED} as _;\n");
        }
    }
    let (input, output) = ("cell/src/lib.rs", folder.scratch().join("compiled"));
    update(&folder.scratch().join(input), source)?;
    if let Some(report) = env::var_os("EVCXR_EXECUTION_SO_PATH") {
        fs::write(report, output.as_os_str().as_encoded_bytes())?;
    }

    let level = (|| manifest.get("profile")?.get("dev")?.get("opt-level"))();
    let level = level.context("evcxr wrote no opt-level")?.to_string();
    rustc
        .args([
            input,
            "--crate-name=ctx",
            "--crate-type=cdylib",
            "--error-format=json",
        ])
        .arg(if check {
            "--emit=metadata"
        } else {
            "--emit=link"
        })
        .arg(format!("-Copt-level={}", level.trim_matches('"')))
        .args(["-Cdebug-assertions", "-Cembed-bitcode=no", "-o"])
        .arg(output)
        // evcxr's choice of linker.
        .args(env::var("RUSTFLAGS").unwrap_or_default().split_whitespace())
        .env("CARGO_MANIFEST_DIR", folder.cell_crate());
    hand_over(&mut rustc)
}

fn rustc(folder: &BuildFolder) -> Result<Command> {
    let mut rustc = as_user(env::var("RUSTC")?);
    rustc
        .current_dir(folder.scratch())
        .args(["--edition=2024", "-Cprefer-dynamic"]);
    Ok(rustc)
}

/// Returns the arguments with which rustc finds them.
fn build_dependencies(folder: &BuildFolder, dependencies: &Table) -> Result<Vec<String>> {
    let (record, wanted) = (
        folder.scratch().join("built.toml"),
        dependencies.to_string(),
    );
    let is_editable =
        |(name, settings): (&String, _)| name != LIBRARY && path_of(settings).is_some();
    if !holds(&record, &wanted) || dependencies.iter().any(is_editable) {
        remove(&record)?;
        let graph = workspace::declare(folder, dependencies)?;
        seed::warm_up(folder, &graph.package_names(), || run_cargo(folder))?;
        fs::write(record, wanted)?;
    }
    let links = fs::read(folder.scratch().join("links.json"))?;
    Ok(serde_json::from_slice(&links)?)
}

fn run_cargo(folder: &BuildFolder) -> Result<()> {
    // So that `note_links` sees it compiled.
    let needs = folder.workspace().join(NEEDS).join("src/lib.rs");
    set_modified(&needs, SystemTime::now())?;
    let profile = if PROFILE_FOLDER == "debug" {
        "dev"
    } else {
        PROFILE_FOLDER
    };
    let status = workspace::cargo(folder)?
        .args([
            "build",
            "--offline",
            "--message-format=json",
            "--profile",
            profile,
        ])
        .args(["--lib", "-p", NEEDS, "-p", FEATURES])
        .env("RUSTC_WRAPPER", proxy::link(folder, proxy::WRAPPER))
        .status()?;
    ensure!(status.success(), "a `:dep` does not compile");
    Ok(())
}

/// Stands between cargo and rustc, to learn how a crate with the `:dep`s is linked.
pub fn note_links(folder: &BuildFolder, command: &[OsString]) -> Result<()> {
    let (rustc, args) = command.split_first().context("no compiler was named")?;
    if env::var_os("CARGO_PKG_NAME").is_some_and(|name| name == NEEDS) {
        let pairs = args
            .windows(2)
            .map(|pair| (pair[0].to_str(), pair[1].to_string_lossy()));
        let links = pairs.filter_map(|(flag, value)| match flag? {
            "-L" => Some(format!("-L{value}")),
            // An rlib needs only the metadata of others, but a cell needs their code.
            "--extern" => Some(match value.strip_suffix(".rmeta") {
                Some(stem) => format!("--extern={stem}.rlib"),
                None => format!("--extern={value}"),
            }),
            _ => None,
        });
        let is_dylib = |link: &str| link.starts_with(&library_link()) && !link.ends_with(".rlib");
        let links: Vec<String> = links.filter(|link| !is_dylib(link)).collect();
        fs::write(
            folder.scratch().join("links.json"),
            serde_json::to_vec(&links)?,
        )?;
    }
    hand_over(Command::new(rustc).args(args))
}

fn library_link() -> String {
    format!("--extern={LIBRARY}=")
}

/// Links the library and its dependencies as a dylib, so that cells share its statics and threads.
///
/// Cargo's own dylib will not do: `cargo build` puts a copy of `std` in it. The name changes with
/// each build, since the loader takes a library of the same name for one that it already has.
fn share_library(folder: &BuildFolder, links: &[String]) -> Result<Option<String>> {
    let prefix = library_link();
    let Some(rlib) = links.iter().find_map(|link| link.strip_prefix(&prefix)) else {
        return Ok(None);
    };
    let mut hasher = DefaultHasher::new();
    (rlib, modified(Path::new(rlib))?).hash(&mut hasher);
    let name = format!("{DLL_PREFIX}{SHARED}-{:x}{DLL_SUFFIX}", hasher.finish());
    let (draft, finished) = (folder.scratch().join(&name), folder.shared().join(&name));
    if !finished.exists() {
        fs::write(
            folder.scratch().join("shared.rs"),
            format!("extern crate {LIBRARY};"),
        )?;
        let mut rustc = rustc(folder)?;
        rustc.args([
            "shared.rs",
            "--crate-name",
            SHARED,
            "--crate-type=dylib",
            "-Cstrip=symbols",
        ]);
        if cfg!(target_os = "linux") {
            // Saves the loader from looking up each of its own symbols.
            rustc.arg("-Clink-arg=-Wl,-Bsymbolic");
        }
        output_of(rustc.args(links).arg("-o").arg(&draft))?;
        fs::rename(draft, &finished)?;
    }
    Ok(Some(finished.display().to_string()))
}
