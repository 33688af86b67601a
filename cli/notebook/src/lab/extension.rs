//! The extension by which JupyterLab highlights CUDA. It needs no build, and none of the user's
//! settings.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use branchstat_base::files::content_hash;
use branchstat_base::whole_file::write_whole;
use serde_json::json;

const SCRIPT: &str = include_str!("extension.js");

/// Puts the extension in one of Jupyter's data folders.
pub fn install(data_dir: &Path) -> Result<()> {
    // A browser keeps an extension's files for good, so another script needs another name.
    let script = format!("static/{}.js", &content_hash(SCRIPT.as_bytes())[..16]);
    let package = json!({
        "name": "branchstat",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Highlights CUDA, and fits plots to the window.",
        "jupyterlab": {"extension": true, "_build": {"load": script, "extension": "./extension"}},
    });
    let folder = data_dir.join("labextensions/branchstat");
    for (name, text) in [(&*script, SCRIPT), ("package.json", &package.to_string())] {
        write_whole(&folder.join(name), |file| {
            Ok(file.write_all(text.as_bytes())?)
        })?;
    }
    Ok(())
}
