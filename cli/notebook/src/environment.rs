//! The environment variables that point evcxr at our build folder and tools.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use branchstat_base::notebook::Inbox;
use branchstat_base::settings::{KERNEL, Setting};

use super::build::pool::{self, Lease};
use super::build::proxy;
use super::std_source;
use super::toolchain::Toolchain;

/// The variables that lead to our tools, each with the one that keeps the user's value.
const DIVERTED: [(&str, &str); 3] = [
    ("PATH", "BRANCHSTAT_USER_PATH"),
    ("CARGO_HOME", "BRANCHSTAT_USER_CARGO_HOME"),
    // Build scripts watch this one, so cargo must see it as it did when it built this command.
    ("RUSTC", "BRANCHSTAT_USER_RUSTC"),
];

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Variables that `cargo run` left, or that are meant for other builds. Build scripts watch some and
/// the others override our profile, so any of them could have polars compiled again.
const FOREIGN_PREFIXES: [&str; 10] = [
    "CARGO_BIN_",
    "CARGO_BUILD_TARGET",
    "CARGO_CRATE_NAME",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PRIMARY_PACKAGE",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
    "OUT_DIR",
];

/// Leases a build folder and sets this process up to use it. Call before any thread starts.
///
/// Cells also see the variables in `for_cells`.
pub fn enter(for_cells: Vec<(&str, OsString)>) -> Result<(Lease, Inbox)> {
    let toolchain = Toolchain::find()?;
    std_source::install(&toolchain);
    let lease = pool::lease(&toolchain.version)?;
    let (folder, inbox) = (&lease.folder, Inbox::open()?);
    proxy::install(folder).context("cannot set up cargo for notebooks")?;
    let std_view = folder.scratch().join("std");
    std_source::link_for_analysis(&toolchain, &std_view)?;

    // Our folders come first because `cargo run` puts its own target folder on this path.
    let libraries = [
        folder.shared(),
        folder.compiled().0,
        toolchain.library_dir.clone(),
    ];
    let kept = DIVERTED.map(|(name, saved)| (saved, env::var_os(name).unwrap_or_default()));
    let settings: [(&str, OsString); _] = [
        (
            "PATH",
            prepended("PATH", [proxy::home(folder).join("bin")])?,
        ),
        ("CARGO_HOME", proxy::home(folder).into()),
        (LIBRARY_PATH, prepended(LIBRARY_PATH, libraries)?),
        ("RUSTC", toolchain.rustc.clone().into()),
        (std_source::VARIABLE, std_view.into()),
        (proxy::REAL_CARGO, toolchain.cargo.clone().into()),
        (proxy::FOLDER.0, folder.root.clone().into()),
        ("EVCXR_TMPDIR", folder.cell_crate().into()),
        ("EVCXR_CONFIG_DIR", folder.root.clone().into()),
        (KERNEL.0, inbox.folder().into()),
    ];
    let foreign = env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        FOREIGN_PREFIXES.iter().any(|start| name.starts_with(start))
    });
    for name in foreign {
        // SAFETY: both callers run straight from `main`, before any other thread exists.
        unsafe { env::remove_var(name) };
    }
    for (name, value) in kept.into_iter().chain(settings).chain(for_cells) {
        // SAFETY: as above, this is still the only thread.
        unsafe { env::set_var(name, value) };
    }
    Ok((lease, inbox))
}

/// A command that finds the user's own tools, and not the proxies.
pub fn as_user(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, saved) in DIVERTED {
        match Setting(saved).value() {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
        command.env_remove(saved);
    }
    command
}

/// The search path in the variable `name`, with `folders` in front.
pub fn prepended(
    name: &'static str,
    folders: impl IntoIterator<Item = PathBuf>,
) -> Result<OsString> {
    env::join_paths(folders.into_iter().chain(Setting(name).paths())).with_context(|| {
        format!("cannot put the cache on {name}. Set BRANCHSTAT_CACHE_DIR to another folder")
    })
}
