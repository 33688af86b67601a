//! The cargo workspace in which a notebook's `:dep`s are built.
//!
//! Cargo reuses a compiled crate only if its version, features and profile are the same, and for a
//! member, its path in the workspace too. So the workspace is a copy of the library's checkout, with
//! the same lock file and profile. It has further members that are never built: [`NEEDS`] depends on
//! the `:dep`s, and [`FEATURES`] turn on the features that the command's dependencies did.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use toml::{Table, Value, toml};

use super::files::{files_under, holds, remove, update};
use super::folder::BuildFolder;
use super::graph::Graph;
use super::library::{CODE, COMMAND_MANIFESTS, LIBRARY, LOCK, LibrarySource, MANIFEST, is_ours};
use super::target_layout::mark_edited;
use crate::environment::as_user;
use crate::process::output_of;

/// The member that depends on the `:dep`s.
pub const NEEDS: &str = "notebook-needs";
/// The members that have the third-party dependencies of each of [`COMMAND_MANIFESTS`].
const FEATURES: [&str; 2] = ["command-features", "notebook-features"];

/// The members that a build must select, to get the right features.
pub fn members<'a>() -> impl Iterator<Item = &'a str> {
    FEATURES.into_iter().chain([NEEDS])
}

macro_rules! as_built {
    ($($name:literal)*) => { &[$(($name, option_env!($name))),*] };
}

/// Variables that build scripts watch, with their values when this command was built. Otherwise a
/// `module load` or a `conda activate` would have polars compiled again.
const WATCHED: &[(&str, Option<&str>)] = as_built!(
    "AR" "CC" "CFLAGS" "COMPILER_PATH" "CPATH" "CPLUS_INCLUDE_PATH" "CPPFLAGS" "C_INCLUDE_PATH"
    "CUDA_HOME" "CUDA_PATH" "CUDA_ROOT" "CUDA_TOOLKIT_ROOT_DIR" "CUDNN_LIB" "GCC_EXEC_PREFIX"
);

/// The last dependencies that this kernel declared.
pub fn declared(folder: &BuildFolder) -> Table {
    let text = fs::read_to_string(folder.scratch().join("declared.toml"));
    text.unwrap_or_default().parse().unwrap_or_default()
}

/// Makes the workspace describe `dependencies`, and downloads what is missing.
pub fn declare(folder: &BuildFolder, dependencies: &Table) -> Result<Graph> {
    let (record, graph) = ["declared.toml", "graph.json"]
        .map(|name| folder.scratch().join(name))
        .into();
    if declared(folder) != *dependencies || !record.exists() {
        let _contents = folder.lock_contents()?;
        remove(&record)?;
        write(folder, dependencies)?;
        fs::write(&graph, resolve(folder)?)?;
        fs::write(record, dependencies.to_string())?;
    }
    Graph::parse(&fs::read(graph)?)
}

/// Cargo, in the workspace, with the settings that this command was built with.
pub fn cargo(folder: &BuildFolder) -> Result<Command> {
    let mut cargo = as_user(env::var(super::proxy::REAL_CARGO)?);
    cargo
        .current_dir(folder.workspace())
        .env("CARGO_BUILD_RUSTC", env::var("RUSTC")?)
        .env("CARGO_TARGET_DIR", folder.target())
        .env("CARGO_BUILD_BUILD_DIR", folder.target())
        .env("CARGO_ENCODED_RUSTFLAGS", env!("BUILT_RUSTFLAGS"))
        // An empty value also overrides cargo's configuration. evcxr may have set one of its own.
        .env("RUSTC_WRAPPER", "");
    for (name, value) in WATCHED {
        match value {
            Some(value) => cargo.env(name, value),
            None => cargo.env_remove(name),
        };
    }
    Ok(cargo)
}

/// Chooses versions, without touching the network unless a crate is missing.
fn resolve(folder: &BuildFolder) -> Result<String> {
    let attempt = |flags: &[&str]| {
        // Cargo strips the lock file of whatever it did not need last time.
        let tested = fs::read(folder.scratch().join(LOCK))?;
        fs::write(folder.workspace().join(LOCK), tested)?;
        let question = [
            "metadata",
            "--format-version=1",
            "--filter-platform=host-tuple",
        ];
        output_of(cargo(folder)?.args(question).args(flags))
    };
    attempt(&["--offline"]).or_else(|_| attempt(&[]))
}

fn write(folder: &BuildFolder, dependencies: &Table) -> Result<()> {
    let mut dependencies = dependencies.clone();
    let library = Library::named_in(&dependencies);
    // The library is copied once for each kernel: live variables would not fit a library that was edited meanwhile.
    let record = folder.scratch().join("library");
    let choice = format!("{library:?}");
    if !(holds(&record, &choice) || library == Library::Unused && record.exists()) {
        remove(&record)?;
        write_root(folder, &library)?;
        fs::write(record, choice)?;
    }
    if let Library::Copied(_) = library {
        let mut settings = dependencies[LIBRARY]
            .as_table()
            .cloned()
            .unwrap_or_default();
        settings.insert("path".into(), "..".into());
        dependencies.insert(LIBRARY.into(), settings.into());
    }
    let manifest = Table::from_iter([("dependencies".into(), dependencies.into())]);
    write_member(folder, NEEDS, manifest)
}

/// How a notebook gets the library.
#[derive(Debug, PartialEq)]
enum Library<'a> {
    Unused,
    /// As the root package: from a checkout, or else the one that this command carries.
    Copied(Option<&'a str>),
    /// As any other dependency.
    AsWritten(&'a Value),
}

impl<'a> Library<'a> {
    fn named_in(dependencies: &'a Table) -> Self {
        let Some(library) = dependencies.get(LIBRARY) else {
            return Self::Unused;
        };
        // A user's crate that depends on the checkout must get the same library as the cells.
        let names_checkout = |other: &Value| -> Option<bool> {
            let manifest = fs::read(Path::new(path_of(other)?).join(MANIFEST)).ok()?;
            let manifest: Table = toml::from_slice(&manifest).ok()?;
            Some(path_of(manifest.get("dependencies")?.get(LIBRARY)?).is_some())
        };
        let shared = (dependencies.values()).any(|other| names_checkout(other) == Some(true));
        match path_of(library) {
            Some(checkout) if !shared => Self::Copied(Some(checkout)),
            None if library.as_str() == Some("*") => Self::Copied(None),
            _ => Self::AsWritten(library),
        }
    }

    fn source(&self) -> Result<LibrarySource> {
        let checkout = match self {
            Self::Unused => return Ok(LibrarySource::default()),
            Self::Copied(checkout) => *checkout,
            Self::AsWritten(library) => path_of(library),
        };
        checkout.map_or_else(
            || Ok(LibrarySource::carried()),
            |checkout| LibrarySource::read(Path::new(checkout)),
        )
    }
}

/// The folder that a dependency names, if it does.
pub fn path_of(dependency: &Value) -> Option<&str> {
    dependency.get("path")?.as_str()
}

fn write_root(folder: &BuildFolder, library: &Library) -> Result<()> {
    let (root, source) = (folder.workspace(), library.source()?);
    let mut manifest = source.manifest(MANIFEST)?;
    let mut workspace = match manifest.remove("workspace") {
        Some(Value::Table(workspace)) => workspace,
        _ => Table::new(),
    };
    workspace.remove("default-members");
    // The library's crates are members too, as path dependencies within the workspace.
    workspace.insert("members".into(), Vec::from_iter(members()).into());
    workspace.insert("resolver".into(), "3".into());

    if let Library::Copied(_) = library {
        manifest.retain(|key, _| !["bench", "bin", "example", "test"].contains(&key));
        // For crates that name the library by its version.
        let patch = toml! { [patch.crates-io.branchstat] path = "." };
        manifest.entry("patch").or_insert(patch["patch"].clone());
        copy_code(&source, &root)?;
    } else {
        manifest.clear();
    }
    manifest.insert("workspace".into(), workspace.into());
    let mut carried = LibrarySource::carried().manifest(MANIFEST)?;
    manifest.extend(carried.remove_entry("profile"));
    update(&root.join(MANIFEST), manifest.to_string())?;
    fs::write(
        folder.scratch().join(LOCK),
        source.file(LOCK).unwrap_or(b"version = 4"),
    )?;

    for (name, manifest) in FEATURES.into_iter().zip(COMMAND_MANIFESTS) {
        let mut manifest = source.manifest(manifest)?;
        manifest.retain(|key, _| ["dependencies", "build-dependencies"].contains(&key));
        if let Some(Value::Table(dependencies)) = manifest.get_mut("dependencies") {
            dependencies.retain(|package, _| !is_ours(package));
        }
        write_member(folder, name, manifest)?;
    }
    forget_other_library(folder, library)
}

/// Writes a member with only a binary, which `cargo build --lib` resolves and does not build.
fn write_member(folder: &BuildFolder, name: &str, mut manifest: Table) -> Result<()> {
    let member = folder.workspace().join(name);
    manifest.extend(toml! { [package] name = name edition = "2024" });
    update(&member.join(MANIFEST), manifest.to_string())?;
    update(&member.join("src/main.rs"), "")?;
    Ok(())
}

/// Writes only the files that differ, so that cargo compiles only the crates that have changed.
fn copy_code(source: &LibrarySource, root: &Path) -> Result<()> {
    let present = CODE.iter().flat_map(|part| files_under(root, part));
    for gone in present.filter(|name| !source.0.contains_key(name)) {
        remove(&root.join(gone))?;
    }
    for (name, contents) in source.code() {
        if update(&root.join(name), contents)? {
            mark_edited(root, name)?;
        }
    }
    Ok(())
}

/// Has the library compiled again if it was last built from elsewhere. Every checkout's library
/// gets the same file name, so on a return to an earlier checkout cargo would keep the other's.
fn forget_other_library(folder: &BuildFolder, library: &Library) -> Result<()> {
    let origin = match library {
        Library::Unused => return Ok(()),
        Library::Copied(_) => String::new(),
        Library::AsWritten(library) => library.to_string(),
    };
    let record = folder.target().join("library-origin");
    if fs::read_to_string(&record).unwrap_or_default() != origin {
        folder.compiled().forget(LIBRARY)?;
    }
    Ok(fs::write(record, origin)?)
}
