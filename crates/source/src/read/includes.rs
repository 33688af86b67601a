//! The headers that a file names, and the folders that they are looked for in.

use std::ops::Range;
use std::path::{Path, PathBuf};

use branchstat_base::settings::Setting;
use serde::{Deserialize, Serialize};

use crate::syntax::tokens::{Directive, Token, after_group, extent};

pub(crate) const PROBE_HEADER: &str = "branchstat.cuh";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Include {
    /// The whole directive, or the whole `__has_include(...)`.
    pub range: Range<usize>,
    /// The name with its quotes or brackets, or the macros that make it.
    pub name_range: Range<usize>,
    pub name: String,
    pub is_quoted: bool,
    /// For a name that macros make, the preprocessor's condition under which they make this one.
    pub condition: Option<String>,
    /// The position of the header among the unit's files, if it is one of them.
    pub file: Option<usize>,
}

impl Include {
    /// What `spelled` names, if it is `"name"` or `<name>`.
    pub fn named(spelled: &str, range: Range<usize>, name_range: Range<usize>) -> Option<Self> {
        let name = spelled.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])?;
        Some(Self {
            range,
            name_range,
            name: name.replace('\\', "/"),
            is_quoted: spelled.starts_with('"'),
            condition: None,
            file: None,
        })
    }

    pub fn is_probe_header(&self) -> bool {
        Path::new(&self.name).ends_with(PROBE_HEADER)
    }

    /// Whether the system has a header of this name, so that quotes need not mean the user's own.
    pub fn is_installed(&self) -> bool {
        Path::new("/usr/include").join(&self.name).is_file()
    }
}

/// Each `__has_include(...)` of a directive: its bytes, and the tokens in its brackets.
pub(super) fn inquiries<'a>(
    directive: &'a Directive,
) -> impl Iterator<Item = (Range<usize>, &'a [Token<'a>])> {
    let tokens = &directive.operands;
    let pairs = tokens.windows(2).enumerate();
    let starts = pairs.filter(|(_, pair)| pair[0].text == "__has_include" && pair[1].text == "(");
    starts.filter_map(|(at, _)| {
        let call = &tokens[at..after_group(tokens, at + 1)];
        Some((extent(call), call.get(2..call.len() - 1)?))
    })
}

/// The folders in `CPATH` and `CPLUS_INCLUDE_PATH`, without CUDA's and the standard library's.
pub(super) fn search_path() -> Vec<PathBuf> {
    let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].map(Setting);
    let folders = lists.into_iter().flat_map(Setting::paths);
    let has_standard_library = |folder: &Path| {
        let signs = ["stdio.h", "cstdio"];
        signs.iter().any(|sign| folder.join(sign).is_file())
    };
    Vec::from_iter(folders.filter(|it| !is_toolkit(it) && !has_standard_library(it)))
}

/// A CUDA toolkit's headers are no part of the user's source, though builds often name their folder.
pub(super) fn is_toolkit(folder: &Path) -> bool {
    let signs = ["cuda_runtime_api.h", "../cuda_runtime_api.h"];
    signs.iter().any(|sign| folder.join(sign).is_file())
}
