//! A source file and its local includes, read once.
//!
//! Compilers see this snapshot and never the user's folders. What was hashed is therefore what was
//! compiled, even when a template is instantiated after the file has been edited.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Source;
use super::automatic::{Auto, Automatic};
use super::includes::{Include, PROBE_HEADER, is_toolkit};
use super::limits;
use crate::Result;
use crate::error::AtPath;
use crate::files::folder_of;

/// Replaces a range of bytes with text that has as many lines.
pub(crate) type Edit = (Range<usize>, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Program {
    /// The main file comes first.
    pub files: Vec<SourceFile>,
    /// Each is `NAME=value`.
    pub defines: Vec<String>,
    /// Whether a GPU may fuse multiplies and adds.
    pub may_fuse: bool,
    /// The variables that the host can reach, as the source names them.
    pub variables: Vec<String>,
    /// Whether only the kernels that are asked for are compiled, because not all of them can be.
    pub is_partial: bool,
    pub automatic: Option<Automatic>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    /// Relative to the main file's folder, so that results name no machine's paths.
    pub name: String,
    /// As a preprocessor would spell it, from the working folder.
    #[serde(skip)]
    pub path: PathBuf,
    pub text: String,
    pub(super) includes: Vec<Include>,
}

impl Program {
    pub fn read(source: &Source) -> Result<Self> {
        let mut program = Self {
            files: read_files(source)?,
            defines: source.defines.clone(),
            may_fuse: source.may_fuse,
            variables: Vec::new(),
            is_partial: false,
            automatic: None,
        };
        let is_off = source
            .defines
            .iter()
            .any(|d| d.starts_with("BRANCHSTAT_OFF="));
        if let Some(choice) = source.auto.as_ref().filter(|_| !is_off) {
            choice.check_names(&program)?;
            program.place_probes(choice)?;
        }
        Ok(program)
    }

    /// Adds automatic probes, whose sites are named from the files' names as they are now.
    pub fn place_probes(&mut self, choice: &Auto) -> Result<()> {
        self.automatic = Some(Automatic::place(self, choice)?);
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.files.first().map_or("the program", |main| &main.name)
    }

    /// What a compiler calls file `number`.
    pub fn snapshot_name(number: usize) -> String {
        format!("branchstat_source_{number}.h")
    }

    /// The name and text of each file as a compiler should see it, with its automatic probes and
    /// with any further edits, which prevail.
    pub fn snapshots(
        &self,
        mut edits: impl FnMut(usize, &SourceFile) -> Vec<Edit>,
    ) -> Vec<(String, String)> {
        let snapshots = self.files.iter().enumerate().map(|(number, file)| {
            let mut edits = edits(number, file);
            edits.extend(file.redirections());
            let mut text = String::new();
            if let Some(automatic) = &self.automatic {
                edits.extend(automatic.edits(number));
                text += "#include <branchstat/automatic.cuh>\n";
            }
            let name = file.name.replace('\\', r"\\").replace('"', r#"\""#);
            text += &format!("#line 1 \"{name}\"\n{}\n", edited(&file.text, edits));
            (Self::snapshot_name(number), text)
        });
        snapshots.collect()
    }
}

impl SourceFile {
    /// Point its local includes at their snapshots.
    fn redirections(&self) -> impl Iterator<Item = Edit> {
        self.includes.iter().filter_map(|include| {
            // A vendored copy of the probe header may be of another version than this library.
            let name = match include.is_probe_header() {
                true => format!("<{PROBE_HEADER}>"),
                false => format!("\"{}\"", Program::snapshot_name(include.file?)),
            };
            Some((include.name_range.clone(), name))
        })
    }
}

/// Edits at one position apply in the order given, and one within an earlier one is dropped.
pub(crate) fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, !range.is_empty()));
    let (mut edited, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= copied {
            edited += &text[copied..range.start];
            edited += &replacement;
            copied = range.end;
        }
    }
    edited + &text[copied..]
}

fn read_files(source: &Source) -> Result<Vec<SourceFile>> {
    let main_text = source.read()?;
    let folder = folder_of(&source.path);
    let root = folder.canonicalize().at("read", folder)?;
    let main = root.join(source.path.file_name().unwrap_or_default());
    let folders = source.include_dirs.iter().map(PathBuf::as_path);
    let folders: Vec<_> = folders.filter(|folder| !is_toolkit(folder)).collect();

    let mut numbers = HashMap::from([(main.clone(), 0)]);
    let mut found = vec![(main, source.path.clone(), main_text, 0)];
    let mut files = Vec::new();
    while let Some((real, path, text, depth)) = found.get(files.len()).cloned() {
        limits::check_nesting(&path, &text)?;
        let mut includes = Include::all(&text);
        for include in includes.iter_mut().filter(|i| !i.is_probe_header()) {
            let beside = path.parent().filter(|_| include.is_quoted);
            let folders = beside.iter().chain(&folders);
            let mut candidates = folders.map(|folder| folder.join(&include.name));
            let Some(header) = candidates.find(|candidate| candidate.is_file()) else {
                continue;
            };
            let real = header.canonicalize().at("read", &header)?;
            let number = *numbers.entry(real.clone()).or_insert(found.len());
            if number == found.len() {
                limits::check_include_depth(&path, &text, include, depth + 1)?;
                found.push((real, header.clone(), limits::read_file(&header)?, depth + 1));
            }
            include.file = Some(number);
        }
        files.push(SourceFile {
            name: relative_name(&real, &root),
            path,
            text,
            includes,
        });
    }
    Ok(files)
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
