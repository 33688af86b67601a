//! What goes into a compile from the machine that it runs on.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The user's headers and options that reached a compiler other than through a
/// [`Source`](crate::Source). It names no folder, so that results can be shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Environment {
    /// The BLAKE3 hash of each header that was found through `CPATH` or its kin, an option in
    /// `CXX`, a macro or `__has_include`, by its file name.
    pub headers: IndexMap<String, String>,
    /// The options that the user gave the compiler, as in `CXX="g++ -ffast-math"`.
    pub options: Vec<String>,
}

impl Environment {
    pub fn add_header(&mut self, path: &Path, hash: String) {
        let name = unique_file_name(path, |name| self.headers.contains_key(name));
        self.headers.insert(name, hash);
    }
}

/// The file's name without its folder, and with a number if that is taken.
pub(crate) fn unique_file_name(path: &Path, is_taken: impl Fn(&str) -> bool) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let numbered = (2..).map(|number| format!("{name} #{number}"));
    let mut names = [name.to_string()].into_iter().chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}
