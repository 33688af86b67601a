//! A source file and its local includes, read once.
//!
//! Compilers see this snapshot and never the user's folders. What was hashed is therefore what was
//! compiled, even when a template is instantiated after the file has been edited.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::Result;
use crate::error::AtPath;
use crate::files::{folder_of, read_text};

/// Replaces a range of bytes with text that has as many lines.
pub(crate) type Edit = (Range<usize>, String);

const PROBE_HEADER: &str = "branchstat.cuh";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Program {
    /// The main file comes first.
    pub files: Vec<SourceFile>,
    /// Each is `NAME=value`.
    pub defines: Vec<String>,
    /// The variables that the host can reach, as the source names them.
    pub variables: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    /// Relative to the main file's folder, so that results name no machine's paths.
    pub name: String,
    pub text: String,
    /// Point its local includes at their snapshots.
    redirections: Vec<Edit>,
}

impl Program {
    pub fn read(source: &Source) -> Result<Self> {
        let main_text = match &source.text {
            Some(text) => text.clone(),
            None => read_text(&source.path)?,
        };
        let folder = folder_of(&source.path);
        let root = folder.canonicalize().at("read", folder)?;
        let main = root.join(source.path.file_name().unwrap_or_default());

        let mut numbers = HashMap::from([(main.clone(), 0)]);
        let mut found = vec![(main, main_text)];
        let mut files = Vec::new();
        while let Some((path, text)) = found.get(files.len()).cloned() {
            let mut redirections = Vec::new();
            for (range, wanted) in includes(&text) {
                // A vendored copy of the probe header may be of another version than this library.
                if Path::new(wanted).ends_with(PROBE_HEADER) {
                    redirections.push((range, format!("<{PROBE_HEADER}>")));
                    continue;
                }
                let beside = text[range.clone()]
                    .starts_with('"')
                    .then(|| folder_of(&path));
                let folders = source.include_dirs.iter().map(PathBuf::as_path);
                let mut candidates = beside.into_iter().chain(folders).map(|f| f.join(wanted));
                let Some(header) = candidates.find(|candidate| candidate.is_file()) else {
                    continue;
                };
                let header = header.canonicalize().at("read", &header)?;
                let number = *numbers.entry(header.clone()).or_insert(found.len());
                if number == found.len() {
                    found.push((header.clone(), read_text(&header)?));
                }
                redirections.push((range, format!("<{}>", Self::snapshot_name(number))));
            }
            files.push(SourceFile {
                name: relative_name(&path, &root),
                text,
                redirections,
            });
        }
        Ok(Self {
            files,
            defines: source.defines.clone(),
            variables: Vec::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.files[0].name
    }

    /// What a compiler calls file `number`.
    pub fn snapshot_name(number: usize) -> String {
        format!("branchstat_source_{number}.h")
    }

    /// The name and text of each file as a compiler should see it, after a back end's own edits.
    pub fn snapshots(&self, edits: impl Fn(&SourceFile) -> Vec<Edit>) -> Vec<(String, String)> {
        let files = self.files.iter().enumerate();
        files
            .map(|(number, file)| (Self::snapshot_name(number), file.edited(edits(file))))
            .collect()
    }
}

impl SourceFile {
    /// Edits at one position apply in the order given.
    fn edited(&self, mut edits: Vec<Edit>) -> String {
        edits.extend(self.redirections.iter().cloned());
        edits.sort_by_key(|(range, _)| range.start);
        let name = self.name.replace('\\', r"\\").replace('"', r#"\""#);
        let mut edited = format!("#line 1 \"{name}\"\n");
        let mut copied = 0;
        for (range, replacement) in edits {
            edited += &self.text[copied..range.start.max(copied)];
            edited += &replacement;
            copied = range.end.max(copied);
        }
        edited + &self.text[copied..] + "\n"
    }
}

/// The range of each included name with its quotes or brackets, and the name.
fn includes(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^[ \t]*#[ \t]*include[ \t]*(["<][^">\n]+[">])"#).expect("a valid pattern")
    });
    INCLUDE.captures_iter(text).filter_map(|captures| {
        let quoted = captures.get(1)?;
        Some((quoted.range(), &quoted.as_str()[1..quoted.len() - 1]))
    })
}

pub(crate) fn relative_name(path: &Path, root: &Path) -> String {
    let pairs = path.components().zip(root.components());
    let shared = pairs.take_while(|(ours, roots)| ours == roots).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    let parts = up.chain(path.components().skip(shared));
    let parts: Vec<_> = parts
        .map(|part| part.as_os_str().to_string_lossy())
        .collect();
    parts.join("/")
}
