//! The environment variables that point evcxr at our build folder and tools.
//!
//! `evcxr_jupyter::main` takes no settings, so the environment is the one channel that reaches both
//! the kernel and the headless runner.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::folder_pool::{self, Claim};
use super::toolchain::Toolchain;
use super::{cargo_proxy, std_source};

/// The `PATH` as it was before the cargo proxy went on it.
pub const USER_PATH: &str = "BRANCHSTAT_USER_PATH";

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") {
    "DYLD_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// Left by `cargo run`, or meant for other builds. Build scripts watch some and the others override
/// our profile, so any of them could compile polars again.
const FOREIGN_PREFIXES: [&str; 10] = [
    "CARGO_BIN_",
    "CARGO_BUILD_TARGET",
    "CARGO_CRATE_NAME",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_INCREMENTAL",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PRIMARY_PACKAGE",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
];

/// Claims a build folder and sets this process up to use it. Call before any thread starts.
pub fn enter() -> Result<(Claim, Toolchain)> {
    let toolchain = Toolchain::find()?;
    std_source::install(&toolchain);
    let claim = folder_pool::claim(&toolchain)?;
    let folder = &claim.folder;
    let proxy_dir = cargo_proxy::install(folder).context("cannot set up cargo for notebooks")?;
    let std_view = folder.scratch().join("std");
    std_source::link_without_manifest(&toolchain, &std_view)?;

    // Ours come first because `cargo run` puts a different build of the library on this path.
    let libraries = [folder.dependencies(), toolchain.library_dir.clone()];
    let settings: [(&str, OsString); _] = [
        (USER_PATH, env::var_os("PATH").unwrap_or_default()),
        ("PATH", prepended("PATH", [proxy_dir])?),
        (LIBRARY_PATH, prepended(LIBRARY_PATH, libraries)?),
        ("CARGO", toolchain.cargo.clone().into()),
        ("RUSTC", toolchain.rustc.clone().into()),
        (std_source::VARIABLE, std_view.into()),
        (cargo_proxy::FOLDER, folder.root.clone().into()),
        (cargo_proxy::HOST, toolchain.host.clone().into()),
        ("EVCXR_TMPDIR", folder.cell_crate().into()),
        ("EVCXR_CONFIG_DIR", folder.root.clone().into()),
        // On starting, evcxr_jupyter overwrites a `rust` kernel of another version that it finds
        // here, or else among the user's own.
        ("JUPYTER_PATH", folder.scratch().into()),
    ];
    let foreign = env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        FOREIGN_PREFIXES.iter().any(|start| name.starts_with(start))
    });
    for name in foreign {
        // SAFETY: both callers run straight from `main`, before any other thread exists.
        unsafe { env::remove_var(name) };
    }
    for (name, value) in settings {
        // SAFETY: as above, this is still the only thread.
        unsafe { env::set_var(name, value) };
    }
    Ok((claim, toolchain))
}

/// The search path in the variable `name`, with `folders` in front.
pub fn prepended(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let current = env::var_os(name).unwrap_or_default();
    let kept = env::split_paths(&current).filter(|path| !path.as_os_str().is_empty());
    env::join_paths(folders.into_iter().chain(kept)).with_context(|| {
        format!("cannot put the cache on {name}. Set BRANCHSTAT_CACHE_DIR to another folder")
    })
}
