//! Reads a source file, and names its files from the root of their project.

use std::path::{Path, PathBuf};

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use branchstat_base::files::folder_of;
use branchstat_source::{TranslationUnit, relative_name};

use crate::probing::source_with;

const BUILD_FILES: [&str; 4] = ["CMakeLists.txt", "Makefile", "makefile", "GNUmakefile"];

/// Reads a source file and its local headers, and names them from `root` so that all units agree.
/// `options` are those of its compilers, which also name the folder of `our_headers`.
pub(super) fn read(
    file: &Path,
    options: &[String],
    root: Option<&Path>,
    our_headers: &Path,
) -> Result<TranslationUnit> {
    let mut unit =
        TranslationUnit::read(&source_with(file, options, |folder| folder != our_headers))?;
    let real = |folder: &Path| folder.canonicalize().at("read", folder);
    let folder = real(folder_of(file))?;
    let root = root.map_or_else(|| Ok(root_above(&folder)), real)?;
    for own in unit.files.iter_mut().filter(|own| !own.is_external) {
        let path = real(folder_of(&own.path))?.join(own.path.file_name().unwrap_or_default());
        own.name = relative_name(&path, &root);
    }
    // The preprocessor will tell how it spells each file.
    unit.files.iter_mut().for_each(|own| own.spellings.clear());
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
