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

use super::files::{files_under, last_key, memoized, remove, update};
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

/// Variables that cargo and build scripts watch, with their values when this command was built. Otherwise a
/// `module load` or a `conda activate` would have polars compiled again.
const WATCHED: &[(&str, Option<&str>)] = as_built!(
    "AR" "CC" "CFLAGS" "COMPILER_PATH" "CPATH" "CPLUS_INCLUDE_PATH" "CPPFLAGS" "C_INCLUDE_PATH"
    "CUDA_HOME" "CUDA_PATH" "CUDA_ROOT" "CUDA_TOOLKIT_ROOT_DIR" "CUDNN_LIB" "GCC_EXEC_PREFIX"
    "CARGO_INCREMENTAL"
);

/// The scratch file that holds the output of `cargo metadata`.
const GRAPH: &str = "graph.json";

/// The last dependencies that this kernel declared.
pub fn declared(folder: &BuildFolder) -> Table {
    let text = last_key(&folder.scratch().join(GRAPH));
    text.unwrap_or_default().parse().unwrap_or_default()
}

/// Makes the workspace describe `dependencies`, and downloads what is missing.
pub fn declare(folder: &BuildFolder, dependencies: &Table) -> Result<Graph> {
    let (file, key) = (folder.scratch().join(GRAPH), dependencies.to_string());
    Graph::parse(&memoized(&file, &key, || {
        let _contents = folder.lock_contents()?;
        let library = Library::named_in(dependencies);
        write(folder, &library, dependencies.clone())?;
        let metadata = resolve(folder)?;
        clean_other_library(folder, &library)?;
        Ok(metadata)
    })?)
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
        fs::copy(folder.scratch().join(LOCK), folder.workspace().join(LOCK))?;
        let question = [
            "metadata",
            "--format-version=1",
            "--filter-platform=host-tuple",
        ];
        output_of(cargo(folder)?.args(question).args(flags))
    };
    attempt(&["--offline"]).or_else(|_| attempt(&[]))
}

fn write(folder: &BuildFolder, library: &Library, mut dependencies: Table) -> Result<()> {
    // A kernel copies the library once, since its live variables would not fit an edited one.
    let lock = folder.scratch().join(LOCK);
    if *library != Library::Unused || last_key(&lock).is_none() {
        memoized(&lock, &format!("{library:?}"), || {
            write_root(folder, library)
        })?;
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

/// Writes all but [`NEEDS`] and the lock file, whose text it returns.
fn write_root(folder: &BuildFolder, library: &Library) -> Result<String> {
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

    for (name, manifest) in FEATURES.into_iter().zip(COMMAND_MANIFESTS) {
        let mut manifest = source.manifest(manifest)?;
        manifest.retain(|key, _| ["dependencies", "build-dependencies"].contains(&key));
        if let Some(Value::Table(dependencies)) = manifest.get_mut("dependencies") {
            dependencies.retain(|package, it| !is_ours(package) && it.get("optional").is_none());
        }
        write_member(folder, name, manifest)?;
    }
    let lock = source.file(LOCK).unwrap_or(b"version = 4");
    Ok(String::from_utf8(lock.to_vec())?)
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

/// Removes the compiled library if it came from another checkout. Cargo gives every checkout's
/// dylib the same file name, and could take one for the other.
fn clean_other_library(folder: &BuildFolder, library: &Library) -> Result<()> {
    let origin = match library {
        Library::Unused => return Ok(()),
        Library::Copied(_) => String::new(),
        Library::AsWritten(library) => library.to_string(),
    };
    let record = folder.target().join("library-origin");
    if fs::read_to_string(&record).unwrap_or_default() != origin {
        let mut clean = cargo(folder)?;
        clean.args(["clean", "--offline", "--package", LIBRARY]);
        output_of(clean.args(["--profile", folder.compiled().profile()]))?;
    }
    Ok(fs::write(record, origin)?)
}
