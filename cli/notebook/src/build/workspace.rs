//! The cargo workspace in which a notebook's `:dep`s are built.
//!
//! Cargo reuses a compiled crate only if its version, features and profile are the same, and for a
//! member, its path in the workspace too. So a copy of the library is the root package, under the
//! checkout's lock file and profile. Beside it is a member with the command's dependencies, which
//! is never built but turns on the same features, and [`NEEDS`], an empty crate with the `:dep`s.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use toml::{Table, Value, toml};

use super::files::{entries, files_under, holds, remove, update};
use super::folder::BuildFolder;
use super::graph::Graph;
use super::library::{CODE_FOLDERS, COMMAND_MANIFEST, LIBRARY, LOCK, LibrarySource, MANIFEST};
use crate::environment::as_user;
use crate::process::output_of;

/// The name of the crate that has the `:dep`s. evcxr does not announce one with a hyphen.
pub const NEEDS: &str = "notebook-needs";
/// The name of the member that has the command's dependencies.
pub const FEATURES: &str = "command_features";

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
        let _still = folder.hold_still()?;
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
        .env_remove("RUSTC_WRAPPER");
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
    // Once for each kernel: live variables would not fit a library that was edited meanwhile.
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
    let needs = folder.workspace().join(NEEDS);
    write_member(
        &needs,
        NEEDS,
        Table::from_iter([("dependencies".into(), dependencies.into())]),
    )?;
    Ok(update(&needs.join("src/lib.rs"), "")?)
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
        // A crate of the user's that names the checkout must get the same library as the cells.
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
    workspace.extend(toml! { members = [NEEDS, FEATURES] resolver = "3" });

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

    let mut command = source.manifest(COMMAND_MANIFEST)?;
    command.retain(|key, _| ["dependencies", "build-dependencies", "target"].contains(&key));
    if let Some(Value::Table(dependencies)) = command.get_mut("dependencies") {
        dependencies.remove(LIBRARY);
    }
    write_member(&root.join(FEATURES), FEATURES, command)?;
    update(&root.join(FEATURES).join("src/main.rs"), "")?;
    forget_other_library(folder, library)
}

fn write_member(member: &Path, name: &str, mut manifest: Table) -> Result<()> {
    manifest.extend(toml! { [package] name = name edition = "2024" });
    Ok(update(&member.join(MANIFEST), manifest.to_string())?)
}

/// Touches only the files that differ, which are the ones that cargo should see as edited.
fn copy_code(source: &LibrarySource, root: &Path) -> Result<()> {
    let present = CODE_FOLDERS.iter().flat_map(|part| files_under(root, part));
    for gone in present.filter(|name| !source.0.contains_key(name)) {
        remove(&root.join(gone))?;
    }
    for (name, contents) in source.code() {
        update(&root.join(name), contents)?;
    }
    Ok(())
}

/// Every checkout's dylib gets the same file name, so on a return to an earlier one cargo would
/// take the other's for up to date.
fn forget_other_library(folder: &BuildFolder, library: &Library) -> Result<()> {
    let owner = match library {
        Library::Unused => return Ok(()),
        Library::Copied(_) => String::new(),
        Library::AsWritten(library) => library.to_string(),
    };
    let record = folder.artefacts().join("library-owner");
    if fs::read_to_string(&record).unwrap_or_default() != owner {
        let fingerprints = folder.artefacts().join(".fingerprint");
        for path in entries(&fingerprints, &format!("{LIBRARY}-")) {
            remove(&path)?;
        }
    }
    Ok(update(&record, owner)?)
}
