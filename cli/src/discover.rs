//! The results and the figures that lie anywhere under a folder.

use std::path::{Path, PathBuf};

use branchstat::Figure;
use branchstat_base::error::AtPath;
use walkdir::WalkDir;

/// Each results folder at or under `path`. If there is none, `path` itself, which may be a file.
pub fn results_under(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_results = |folder: &Path| folder.join("experiment.json").is_file();
    let found = match path.is_dir() {
        true => under(path, is_results)?,
        false => Vec::new(),
    };
    Ok(match found.is_empty() {
        true => vec![path.to_owned()],
        false => found,
    })
}

/// Each figure that branchstat saved.
pub fn figures_under(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    under(folder, |file| {
        let kind = file.extension().unwrap_or_default().to_ascii_lowercase();
        (kind == "svg" || kind == "png") && file.is_file() && Figure::is_saved_in(file)
    })
}

/// The wanted paths in name order. The search skips hidden folders, links, and caches such as cargo's.
fn under(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> anyhow::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
        entry.depth() == 0 || !(is_hidden || entry.path_is_symlink() || is_cache())
    });
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry.at("search", folder)?;
        found.extend(Some(entry.into_path()).filter(|path| is_wanted(path)));
    }
    Ok(found)
}
