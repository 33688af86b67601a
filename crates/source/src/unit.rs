//! A source file and its local includes, read once.
//!
//! Compilers see this snapshot and never the user's folders. What was hashed is therefore what was
//! compiled, even when a template is instantiated after the file has been edited.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use branchstat_base::error::listed;
use branchstat_base::files::content_hash;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use crate::automatic::Automatic;
use crate::device_code::memory_limits::MemoryLimits;
use crate::read::includes::{Include, PROBE_HEADER};
use crate::syntax::tokens::Lines;
use crate::{DeclarationIndex, is_known};

/// Replaces a range of bytes with text that has as many lines.
pub type Edit = (Range<usize>, String);

/// A `.cu` file, the user's headers that it may include, and how to compile them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TranslationUnit {
    /// The main file comes first.
    pub files: Vec<SourceFile>,
    /// Each is `NAME=value`.
    pub defines: Vec<String>,
    /// Whether a GPU may fuse multiplies and adds.
    pub may_fuse: bool,
    pub limits: MemoryLimits,
    /// The variables that the host can reach, as the source names them.
    pub variables: Vec<String>,
    /// Whether only the kernels that are asked for are compiled, because not all of them can be.
    pub is_partial: bool,
    pub automatic: Option<Automatic>,
    /// What the compiler took from elsewhere when it last built this unit.
    #[serde(skip)]
    pub compiled_with: Environment,
    /// Computed at first use. Files may be renamed after that, and our own `BRANCHSTAT_` switches
    /// defined, since the index depends on neither.
    #[serde(skip)]
    pub(crate) declarations: Arc<OnceLock<DeclarationIndex>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceFile {
    /// Relative to the main file's folder, so that results name no machine's paths.
    pub name: String,
    /// The path as a preprocessor would spell it, from the working folder.
    #[serde(skip)]
    pub path: PathBuf,
    pub text: String,
    /// The hash of the text before its line ends were changed, if they were.
    #[serde(skip)]
    pub raw_hash: Option<String>,
    /// Whether the file was reached through the search path, or by an absolute path in a macro.
    /// Its name then has no folder, since the folder differs between machines.
    pub is_external: bool,
    /// What a compiler may call the file, in diagnostics and in `__FILE__`. The first goes into
    /// `#line`. It is `name`, except in a user's own build, where the preprocessor chooses.
    pub spellings: Vec<String>,
    pub(crate) includes: Vec<Include>,
    /// The bytes of each `#include MACRO`. The headers that it may name are among `includes`.
    pub(crate) computed: Vec<Range<usize>>,
    /// The bytes of each `#define` that chooses among those headers, and what sets its tag.
    pub(crate) tags: Vec<(Range<usize>, String)>,
    /// Each `__has_include` in the file, and whether the user has that header.
    pub(crate) inquiries: Vec<(Include, bool)>,
}

impl TranslationUnit {
    /// The index of this unit's declarations, which is computed once for the unit and its clones.
    pub fn declarations(&self) -> &DeclarationIndex {
        let index = || DeclarationIndex::of(&self.files, &self.defines);
        self.declarations.get_or_init(index)
    }

    pub fn name(&self) -> &str {
        self.files.first().map_or("the source", |main| &main.name)
    }

    /// The user's headers and options that went into this unit from beyond its
    /// [`Source`](crate::Source).
    pub fn environment(&self) -> Environment {
        let mut environment = self.compiled_with.clone();
        for file in self.files.iter().filter(|file| file.is_external) {
            environment.add_header(Path::new(&file.name), content_hash(file.text.as_bytes()));
        }
        // A header that only `__has_include` names still decides what is compiled.
        for file in &self.files {
            let is_included =
                |asked: &Include| file.includes.iter().any(|it| it.name == asked.name);
            for (asked, is_found) in &file.inquiries {
                if *is_found && !is_included(asked) {
                    environment.add_header(Path::new(&asked.name), content_hash(&[]));
                }
            }
        }
        environment
    }

    /// Names the unknown headers that were left out, since one could have redefined a macro or
    /// added an overload.
    pub fn note_on_absent_headers(&self) -> Option<String> {
        let includes = self.files.iter().flat_map(|file| &file.includes);
        let absent = includes.filter(|it| {
            it.file.is_none()
                && !it.is_quoted
                && !it.is_probe_header()
                && !is_known(&it.name)
                && !it.is_installed()
        });
        let names = IndexSet::<_>::from_iter(absent.map(|it| &it.name));
        (!names.is_empty()).then(|| {
            format!(
                "Compiled without {}, which the include folders lack. If a header has device code or \
                 macros for it, add its folder.",
                listed(names)
            )
        })
    }

    /// The macros that may configure a library, as options for a compiler.
    pub fn define_options(&self) -> impl Iterator<Item = String> {
        let early = self.defines.iter().filter(|define| may_configure(define));
        early.map(|define| format!("-D{define}"))
    }

    /// The other macros, as directives to follow our headers, which have their own `N` and `T`.
    pub(crate) fn late_defines(&self) -> String {
        let late = self.defines.iter().filter(|define| !may_configure(define));
        let directives = late.map(|define| format!("#define {}\n", define.replacen('=', " ", 1)));
        directives.collect()
    }

    /// The path of each file that has automatic probes, and its text with those and no other change.
    pub fn probed_files(&self) -> impl Iterator<Item = (&Path, String)> {
        self.files.iter().enumerate().filter_map(|(number, file)| {
            let edits = Vec::from_iter(self.automatic.as_ref()?.edits(number));
            (!edits.is_empty()).then(|| (file.path.as_path(), edited(&file.text, edits)))
        })
    }

    /// What a compiler calls file `number`.
    pub(crate) fn snapshot_name(number: usize) -> String {
        format!("branchstat_source_{number}.h")
    }

    /// The name and text of each file as a compiler should see it, with its automatic probes. Any
    /// further `edits` are listed by file, and prevail.
    pub fn snapshots(&self, mut edits: Vec<Vec<Edit>>) -> Vec<(String, String)> {
        edits.resize(self.files.len(), Vec::new());
        let mut snapshots = Vec::new();
        for (number, (file, mut edits)) in self.files.iter().zip(edits).enumerate() {
            edits.extend(file.redirections());
            let mut start = file.line_directive(0);
            if let Some(automatic) = &self.automatic {
                edits.extend(automatic.edits(number));
                start.insert_str(0, "#include <branchstat/automatic.cuh>\n");
            }
            let text = format!("{start}\n{}\n", edited(&file.text, edits));
            snapshots.push((Self::snapshot_name(number), text));
        }
        snapshots
    }
}

impl SourceFile {
    /// The line that holds this byte, counted from 1.
    pub(crate) fn line_at(&self, byte: usize) -> u32 {
        Lines::of(&self.text[..byte]).at(byte)
    }

    /// A line as the user wrote it.
    pub(crate) fn line(&self, number: u32) -> Option<&str> {
        self.text.lines().nth((number as usize).checked_sub(1)?)
    }

    /// Whether a compiler's diagnostic names this file.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        let mut spellings = self.spellings.iter();
        spellings.any(|spelling| Path::new(spelling) == Path::new(name)) || self.is_at(name)
    }

    /// Whether a path from the working folder leads to this file.
    pub fn is_at(&self, path: &str) -> bool {
        let [own, other] = [&self.path, Path::new(path)].map(|it| it.canonicalize().ok());
        own.is_some() && own == other
    }

    /// Makes a compiler take the next line for the one that holds this byte.
    pub(crate) fn line_directive(&self, byte: usize) -> String {
        let name = self.spellings[0].replace('\\', r"\\").replace('"', r#"\""#);
        format!("#line {} \"{name}\"", self.line_at(byte))
    }

    /// The edits that point the file's local includes at their snapshots.
    fn redirections(&self) -> impl Iterator<Item = Edit> {
        let spelled = self.includes.iter().filter(|it| it.condition.is_none());
        spelled.filter_map(|include| {
            // A vendored copy of the probe header may be of another version than this library.
            let name = match include.is_probe_header() {
                true => format!("<{PROBE_HEADER}>"),
                false => format!("\"{}\"", TranslationUnit::snapshot_name(include.file?)),
            };
            Some((include.name_range.clone(), name))
        })
    }
}

/// Whether a library's header may test the macro in `NAME=value`.
fn may_configure(define: &str) -> bool {
    let name = define.split_once('=').map_or(define, |(name, _)| name);
    name.contains('_') || name == "NDEBUG"
}

/// Applies edits. Those at one position apply in the order given, and an edit within an earlier
/// one is dropped.
pub fn edited(text: &str, mut edits: Vec<Edit>) -> String {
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

/// The user's headers and options that reached a compiler other than through a
/// [`Source`](crate::Source). It names no folder, so that results can be shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Environment {
    /// The BLAKE3 hash of each header that was found through `CPATH` or `CPLUS_INCLUDE_PATH`, an option in
    /// `CXX`, a macro or `__has_include`, by its file name.
    pub headers: IndexMap<String, String>,
    /// The options that the user gave the compiler, as in `CXX="g++ -ffast-math"`.
    pub options: Vec<String>,
}

impl Environment {
    #[doc(hidden)]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    #[test]
    fn a_unit_and_its_clones_share_one_index() {
        let unit = TranslationUnit::read(&Source::code("__global__ void k() {}")).unwrap();
        let clone = unit.clone();
        assert!(std::ptr::eq(unit.declarations(), clone.declarations()));
    }
}
