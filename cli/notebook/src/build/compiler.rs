//! Compiles a cell with rustc alone: evcxr's items, and then our function for its statements.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use toml::Table;

use super::dependencies::{self, Links};
use super::files::{memoized, modified, remove};
use super::folder::BuildFolder;
use super::library::LIBRARY;
use super::proxy;
use crate::cell::function::{Draft, Function, Request};
use crate::environment::as_user;
use crate::process::output_of;

/// The name by which a cell links the library's shared form.
const SHARED: &str = "branchstat_shared";
const SUPPORT: &str = include_str!("../cell/support.rs");

/// The files by which the kernel hands a cell to [`compile`], in another process, and gets its draft.
pub struct Handover {
    request: PathBuf,
    draft: PathBuf,
}

impl Handover {
    pub fn of(folder: &BuildFolder) -> Self {
        Self {
            request: folder.scratch().join("request.json"),
            draft: folder.scratch().join("draft.json"),
        }
    }

    /// Has the build that `evaluate` sets off compile `request`. Any other build compiles nothing.
    pub fn during<T>(
        &self,
        request: &Request,
        evaluate: impl FnOnce() -> Result<T, evcxr::Error>,
    ) -> (Result<T, evcxr::Error>, Draft) {
        let hand_over = || {
            remove(&self.draft)?;
            fs::write(&self.request, serde_json::to_vec(request)?)?;
            let result = evaluate();
            remove(&self.request)?;
            result
        };
        let result = hand_over();
        // There is none if the build ended before it came to the cell.
        let draft = serde_json::from_slice(&fs::read(&self.draft).unwrap_or_default());
        (result, draft.unwrap_or_default())
    }
}

/// Builds the cell that was handed over, in place of the one in `manifest`'s crate.
pub fn compile(folder: &BuildFolder, manifest: &Table) -> Result<()> {
    let output = folder.scratch().join("compiled");
    fs::write(&output, "")?;
    if let Some(report) = env::var_os("EVCXR_EXECUTION_SO_PATH") {
        fs::write(report, output.as_os_str().as_encoded_bytes())?;
    }
    let handover = Handover::of(folder);
    if !handover.request.exists() {
        return Ok(());
    }
    let request: Request = serde_json::from_slice(&fs::read(&handover.request)?)?;
    let mut items = items_of(&fs::read_to_string(folder.cell_crate().join("src/lib.rs"))?)?;
    for (old, new) in &request.renamed {
        items = items.replace(old, new);
    }

    let level = (|| manifest.get("profile")?.get("dev")?.get("opt-level"))();
    let level = level.context("evcxr wrote no opt-level")?.to_string();
    let mut arguments = vec![
        format!("-Copt-level={}", level.trim_matches('"')),
        format!("--extern=branchstat_cell={}", support(folder)?.display()),
        match request.is_trial || request.cell.statements.is_empty() {
            true => "--emit=metadata=checked".to_owned(),
            false => format!("--emit=link={}", output.display()),
        },
    ];
    // evcxr's choice of linker.
    let flags = env::var("RUSTFLAGS").unwrap_or_default();
    arguments.extend(flags.split_whitespace().map(String::from));
    let dependencies = proxy::dependencies(manifest);
    if !dependencies.is_empty() {
        let links = dependencies::build(folder, &dependencies)?;
        arguments.extend(links.rustc_arguments());
        if let Some(shared) = share_library(folder, &links)? {
            arguments.push(format!("--extern={SHARED}={}", shared.display()));
            // In this order, or rustc would come upon cargo's dylib as well.
            items += &format!("extern crate {LIBRARY} as _; extern crate {SHARED} as _;\n");
        }
    }

    let mut function = Function::new(&request, &items);
    loop {
        let errors = errors_in(folder, &request.file, &function.draft.source, &arguments)?;
        if errors.is_empty() || !function.revise(errors) {
            break;
        }
    }
    fs::write(&handover.draft, serde_json::to_vec(&function.draft)?)?;
    // evcxr keeps the items of any build that succeeds.
    let is_kept = function.draft.errors.is_empty() && !request.is_trial;
    ensure!(is_kept, "the cell was not built");
    Ok(())
}

/// What evcxr wrote ahead of its own function for the cell, and of that function's helpers.
fn items_of(source: &str) -> Result<String> {
    let starts = [
        "mod evcxr_internal_runtime {",
        "#[unsafe(no_mangle)]\npub extern \"C\" fn run_user_code_",
    ];
    let end = starts.iter().find_map(|start| source.rfind(start));
    Ok(source[..end.context("evcxr wrote no function")?].to_owned())
}

fn errors_in(
    folder: &BuildFolder,
    file: &str,
    source: &str,
    arguments: &[String],
) -> Result<Vec<Diagnostic>> {
    fs::write(folder.scratch().join(file), source)?;
    let output = rustc(folder)?
        .args([file, "--crate-name=ctx", "--crate-type=cdylib"])
        .args([
            "-Cdebug-assertions",
            "-Cembed-bitcode=no",
            "-Ccodegen-units=1",
        ])
        .args(["--error-format=json", "-Awarnings"])
        .args(arguments)
        .env("CARGO_MANIFEST_DIR", folder.cell_crate())
        .output()?;
    remove(&folder.scratch().join(file))?;
    let log = String::from_utf8_lossy(&output.stderr);
    let mut errors: Vec<Diagnostic> = log.lines().flat_map(serde_json::from_str).collect();
    errors.retain(|it| it.level == DiagnosticLevel::Error);
    // The last one only counts the others.
    errors.pop_if(|last| last.spans.is_empty() && last.children.is_empty());
    let is_explained = output.status.success() || !errors.is_empty();
    ensure!(is_explained, "rustc failed with {}:\n{log}", output.status);
    Ok(errors)
}

/// The crate that the generated code calls, compiled once for the folder.
fn support(folder: &BuildFolder) -> Result<PathBuf> {
    let library = folder.root.join("libbranchstat_cell.rlib");
    memoized(&folder.root.join("support.log"), SUPPORT, || {
        let source = Path::new("support.rs");
        fs::write(folder.scratch().join(source), SUPPORT)?;
        let mut rustc = rustc(folder)?;
        rustc.args(["--crate-name=branchstat_cell", "--crate-type=rlib"]);
        output_of(
            rustc
                .arg("-Copt-level=1")
                .arg(source)
                .arg("-o")
                .arg(&library),
        )
    })?;
    Ok(library)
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
