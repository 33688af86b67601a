//! The Rust installation that compiles the cells.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::process::output_of;

/// Real paths rather than rustup's proxies, which are slower and choose by working directory.
pub struct Toolchain {
    pub rustc: PathBuf,
    pub cargo: PathBuf,
    /// Holds the `libstd` shared library that every cell links.
    pub library_dir: PathBuf,
    pub version: String,
    pub sysroot: PathBuf,
}

impl Toolchain {
    /// The toolchain of the `rustc` on the path.
    pub fn find() -> Result<Self> {
        const FIX: &str = "notebooks compile their cells, so rustc and cargo must be on the PATH";
        let ask = |args: &[&str]| output_of(Command::new("rustc").args(args)).context(FIX);
        let sysroot = PathBuf::from(ask(&["--print", "sysroot"])?);
        let tool = |name| {
            which::which(sysroot.join("bin").join(name))
                .or_else(|_| which::which(name))
                .context(FIX)
        };
        Ok(Self {
            rustc: tool("rustc")?,
            cargo: tool("cargo")?,
            library_dir: ask(&["--print", "target-libdir"])?.into(),
            version: ask(&["--version"])?,
            sysroot,
        })
    }
}
