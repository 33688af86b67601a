//! Reads a source file, and names its files from the root of their project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::folder_of;
use branchstat_source::{TranslationUnit, fnv1a, relative_name};

use super::invocation::Invocation;
use crate::{Result, Source};

const BUILD_FILES: [&str; 4] = ["CMakeLists.txt", "Makefile", "makefile", "GNUmakefile"];

/// Reads a source file and its local headers, and names them from `root` so that all units agree.
/// It also gives the file that each hash of `__FILE__` stands for.
pub(super) fn read(
    file: &Path,
    invocation: &Invocation,
    root: Option<&Path>,
) -> Result<(TranslationUnit, BTreeMap<u64, String>)> {
    let source = invocation
        .include_dirs()
        .fold(Source::file(file), Source::include_dir);
    let source = invocation
        .defines()
        .fold(source, |source, (name, value)| source.define(name, value));
    let source = match invocation.value("-fmad") {
        Some("false") => source.unfused(),
        _ => source,
    };
    let mut unit = TranslationUnit::read(&source)?;

    let real = |folder: &Path| folder.canonicalize().at("read", folder);
    let folder = real(folder_of(file))?;
    let root = root.map_or_else(|| Ok(root_above(&folder)), real)?;
    let starts = file.parent().into_iter().chain(invocation.include_dirs());
    let starts: Vec<_> = starts
        .filter_map(|start| Some((start, Path::new(".").join(start).canonicalize().ok()?)))
        .collect();

    let mut hashes = BTreeMap::new();
    for own in &mut unit.files {
        let path = real(folder_of(&own.path))?.join(own.path.file_name().unwrap_or_default());
        if !own.is_external {
            own.name = relative_name(&path, &root);
        }
        hashes.insert(fnv1a(&own.path.to_string_lossy()), own.name.clone());
        // A header that can be reached in several ways is spelled as it is first met.
        for (start, real_start) in &starts {
            let spelling = start.join(relative_name(&path, real_start));
            hashes.insert(fnv1a(&spelling.to_string_lossy()), own.name.clone());
        }
    }
    Ok((unit, hashes))
}

/// The outermost folder with a build file, going no higher than the top of a Git checkout.
fn root_above(folder: &Path) -> PathBuf {
    let mut root = folder;
    for above in folder.ancestors() {
        if BUILD_FILES.iter().any(|name| above.join(name).exists()) {
            root = above;
        }
        if above.join(".git").exists() {
            break;
        }
    }
    root.to_owned()
}
