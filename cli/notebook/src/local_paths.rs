//! Keeps the folders of this machine out of stored outputs.

use std::env;
use std::path::{Path, PathBuf};

use branchstat_base::settings::cache_dir;

/// Folders, the longest first, each with what stands for it.
pub struct LocalPaths(Vec<(String, &'static str)>);

impl LocalPaths {
    pub fn around(notebook_folder: &Path) -> Self {
        let folders: [(Option<PathBuf>, _); _] = [
            (Some(notebook_folder.into()), "."),
            (notebook_folder.parent().map(Path::to_owned), ".."),
            (Some(cache_dir()), "$BRANCHSTAT_CACHE_DIR"),
            (env::home_dir(), "~"),
        ];
        let named = folders.into_iter().filter_map(|(folder, stand_in)| {
            let folder = folder.filter(|path| path.is_absolute() && path.parent().is_some())?;
            Some((folder.to_str()?.trim_end_matches('/').to_owned(), stand_in))
        });
        let mut named: Vec<_> = named.collect();
        named.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        Self(named)
    }

    /// Rewrites each path that starts with one of the folders.
    pub fn hide(&self, text: &mut String) {
        let is_in_name = |c: char| c.is_alphanumeric() || "._-~+".contains(c);
        for (folder, stand_in) in &self.0 {
            let (mut hidden, mut copied) = (String::new(), 0);
            for (start, _) in text.match_indices(folder) {
                let end = start + folder.len();
                // `<` is for a closing tag, such as `</data>`.
                let is_inside = text[..start].ends_with(|c| is_in_name(c) || c == '<')
                    || text[end..].starts_with(is_in_name);
                if !is_inside {
                    hidden.extend([&text[copied..start], stand_in]);
                    copied = end;
                }
            }
            *text = hidden + &text[copied..];
        }
    }
}
