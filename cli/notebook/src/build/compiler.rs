//! Compiles a cell with one call of rustc.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use toml::Table;

use super::dependencies::{self, Links};
use super::files::{modified, update};
use super::folder::BuildFolder;
use super::library::LIBRARY;
use super::proxy;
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
        let links = dependencies::build(folder, &dependencies)?;
        rustc.args(links.rustc_arguments());
        if let Some(shared) = share_library(folder, &links)? {
            rustc.arg(format!("--extern={SHARED}={}", shared.display()));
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

/// Links the library and its dependencies as a dylib, so that cells share its statics and threads.
///
/// Cargo's own dylib will not do: `cargo build` puts a copy of `std` in it. The name changes with
/// each build, since the loader takes a library of the same name for one that it already has.
fn share_library(folder: &BuildFolder, links: &Links) -> Result<Option<PathBuf>> {
    let Some(rlib) = links.crates.get(LIBRARY) else {
        return Ok(None);
    };
    let mut hasher = DefaultHasher::new();
    modified(rlib)?.hash(&mut hasher);
    let name = format!("lib{SHARED}-{:x}.so", hasher.finish());
    let (draft, finished) = (folder.scratch().join(&name), folder.shared().join(&name));
    if !finished.exists() {
        let source = format!("extern crate {LIBRARY};");
        fs::write(folder.scratch().join("shared.rs"), source)?;
        let mut rustc = rustc(folder)?;
        rustc.args(["shared.rs", "--crate-name", SHARED, "--crate-type=dylib"]);
        // `-Bsymbolic` saves the loader from looking up each of the library's own symbols.
        rustc.args(["-Cstrip=symbols", "-Clink-arg=-Wl,-Bsymbolic"]);
        output_of(rustc.args(links.rustc_arguments()).arg("-o").arg(&draft))?;
        fs::rename(draft, &finished)?;
    }
    Ok(Some(finished))
}
