//! Tells Jupyter how to start this binary as a kernel.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::NamedTempFile;

use super::KERNEL_FLAG;

/// A name of our own, so that no kernel of the user's is replaced.
pub const NAME: &str = "branchstat";

/// Registers the kernel where every Jupyter of this user's looks, and returns its folder.
pub fn register_for_user() -> Result<PathBuf> {
    let home = env::home_dir().context("there is no home folder")?;
    let set = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let usual = if cfg!(target_os = "macos") {
        home.join("Library/Jupyter")
    } else {
        let data = set("XDG_DATA_HOME").unwrap_or(home.join(".local/share"));
        data.join("jupyter")
    };
    register(
        &set("JUPYTER_DATA_DIR").unwrap_or(usual),
        NAME,
        "Rust (branchstat)",
    )
}

/// Registers the kernel in one of Jupyter's data folders.
pub fn register(data_dir: &Path, name: &str, display_name: &str) -> Result<PathBuf> {
    let folder = data_dir.join("kernels").join(name);
    write(&folder, display_name)
        .with_context(|| format!("cannot register the kernel in {}", folder.display()))?;
    Ok(folder)
}

fn write(folder: &Path, display_name: &str) -> Result<()> {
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
            "BRANCHSTAT_CACHE_DIR": serde_json::to_value(std::path::absolute(branchstat_base::settings::cache_dir())?)?,
        },
    });
    fs::create_dir_all(folder)?;
    // A server that is running may read it at any moment.
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{spec:#}")?;
    draft.persist(folder.join("kernel.json"))?;
    Ok(())
}
