//! The standard library's source, from which evcxr infers the types of variables.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use branchstat_base::notice::{inform, warn};
use branchstat_base::settings::Setting;

use super::process::output_of;
use super::toolchain::Toolchain;

/// Where rust-analyzer looks for the source, before it tries the toolchain.
pub const VARIABLE: &str = "RUST_SRC_PATH";

/// Processor intrinsics and tests, which are most of the text to read at each start.
const UNREAD: [&str; 5] = [
    "stdarch",
    "portable-simd",
    "compiler-builtins",
    "coretests",
    "alloctests",
];

fn location(toolchain: &Toolchain) -> PathBuf {
    let installed = toolchain.sysroot.join("lib/rustlib/src/rust/library");
    Setting(VARIABLE).path().unwrap_or(installed)
}

/// The source's `library` folder, if it is there.
pub fn installed(toolchain: &Toolchain) -> Option<PathBuf> {
    Some(location(toolchain)).filter(|folder| folder.join("core").is_dir())
}

/// Installs the source if it is missing. Cells that spell out their types work without it, so a
/// failure is only a warning.
pub fn install(toolchain: &Toolchain) {
    if installed(toolchain).is_some() {
        return;
    }
    inform("Installing rust-src, which notebooks need to infer the types of variables");
    if let Err(error) = output_of(Command::new("rustup").args(["component", "add", "rust-src"])) {
        warn(format_args!(
            "warning: {error:#}\nWithout rust-src most variables need a written type. Install it \
             the way you installed Rust, or point {VARIABLE} at its `library` folder."
        ));
    }
}

/// Fills `view` with links to the source's crates, leaving out [`UNREAD`] and the manifest.
///
/// Given that manifest, rust-analyzer downloads the standard library's own dependencies, and where
/// it cannot, infers wrong types. Without it, it uses a built-in list of the crates.
pub fn link_for_analysis(toolchain: &Toolchain, view: &Path) -> io::Result<()> {
    fs::create_dir(view)?;
    let source = std::path::absolute(location(toolchain))?;
    for entry in fs::read_dir(source).into_iter().flatten() {
        let entry = entry?;
        if entry.path().is_dir() && !UNREAD.iter().any(|name| entry.file_name() == *name) {
            symlink(entry.path(), view.join(entry.file_name()))?;
        }
    }
    Ok(())
}
