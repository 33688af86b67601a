//! Reads a source file, and names its files from the root of their project.

use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::folder_of;
use branchstat_source::{TranslationUnit, relative_name};

use super::invocation::Invocation;
use crate::{Result, Source};

const BUILD_FILES: [&str; 4] = ["CMakeLists.txt", "Makefile", "makefile", "GNUmakefile"];

/// Reads a source file and its local headers, and names them from `root` so that all units agree.
pub(super) fn read(
    file: &Path,
    invocation: &Invocation,
    root: Option<&Path>,
) -> Result<TranslationUnit> {
    let mut source = Source::file(file);
    for folder in invocation.include_dirs() {
        source = source.include_dir(folder);
    }
    for (name, value) in invocation.defines() {
        source = source.define(name, value);
    }
    if invocation.value("-fmad") == Some("false") {
        source = source.unfused();
    }
    let mut unit = TranslationUnit::read(&source)?;

    let real = |folder: &Path| folder.canonicalize().at("read", folder);
    let folder = real(folder_of(file))?;
    let root = root.map_or_else(|| Ok(root_above(&folder)), real)?;
    let starts = file.parent().into_iter().chain(invocation.include_dirs());
    let starts: Vec<_> = starts
        .filter_map(|start| Some((start, Path::new(".").join(start).canonicalize().ok()?)))
        .collect();

    for own in &mut unit.files {
        let path = real(folder_of(&own.path))?.join(own.path.file_name().unwrap_or_default());
        if !own.is_external {
            own.name = relative_name(&path, &root);
        }
        // nvcc spells a header as it first meets it, which may be from any of the folders.
        let others = starts
            .iter()
            .map(|(start, real)| start.join(relative_name(&path, real)));
        let paths = [own.path.clone()].into_iter().chain(others);
        own.spellings = paths.map(|path| path.display().to_string()).collect();
    }
    Ok(unit)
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
