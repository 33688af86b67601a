//! Tells Jupyter how to start this binary as a kernel.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use branchstat_base::settings::{CACHE_DIR, Setting, cache_dir};
use branchstat_base::whole_file::write_whole;
use serde_json::json;

use super::KERNEL_FLAG;

/// The kernel has a name of its own, so that no kernel of the user's is replaced.
pub const NAME: &str = "branchstat";

/// Registers the kernel where every Jupyter of this user's looks, and returns its folder.
pub fn register_for_user() -> Result<PathBuf> {
    let home = env::home_dir().context("there is no home folder")?;
    let data = (Setting("XDG_DATA_HOME").path()).unwrap_or(home.join(".local/share"));
    let data_dir = (Setting("JUPYTER_DATA_DIR").path()).unwrap_or(data.join("jupyter"));
    register(&data_dir, NAME, "Rust (branchstat)")
}

/// Registers the kernel in one of Jupyter's data folders, and returns the kernel's folder.
pub fn register(data_dir: &Path, name: &str, display_name: &str) -> Result<PathBuf> {
    // An editor started from the desktop has neither the shell's PATH nor its other settings.
    let rustc = which::which("rustc")?;
    let tools = rustc.parent().context("rustc is in no folder")?;
    let spec = json!({
        "argv": [serde_json::to_value(env::current_exe()?)?, KERNEL_FLAG, "{connection_file}"],
        "display_name": display_name,
        "language": "rust",
        "interrupt_mode": "message",
        "env": {
            "PATH": format!("${{PATH}}:{}", tools.display()),
            (CACHE_DIR.0): serde_json::to_value(std::path::absolute(cache_dir())?)?,
        },
    });
    let folder = data_dir.join("kernels").join(name);
    // A server that is running may read the file at any moment.
    write_whole(&folder.join("kernel.json"), |file| {
        Ok(writeln!(file, "{spec:#}")?)
    })?;
    Ok(folder)
}
