//! Copies of a source and its headers with automatic probes in, which pass for the originals.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::files::folder_of;
use branchstat_base::invalid;
use branchstat_source::TranslationUnit;
use regex::Regex;

use super::write;
use crate::Result;

/// Writes the copies into `folder`, and makes the arguments name the main one, which it gives.
pub(super) fn substitute(
    unit: &TranslationUnit,
    folder: &Path,
    arguments: &mut Vec<OsString>,
) -> Result<PathBuf> {
    // A copy takes its name into `#line`, and from there into messages and dependencies.
    let mut disguised = unit.clone();
    for file in &mut disguised.files {
        file.name = file.path.display().to_string();
    }
    let copies = disguised.snapshots(|_, _| Vec::new());
    for (name, text) in &copies {
        write(&folder.join(name), text)?;
    }
    // nvcc names its outputs after its input.
    let original = &unit.files[0].path;
    let main = folder.join(original.file_name().unwrap_or_default());
    write(&main, &copies[0].1)?;

    let mut words = arguments.iter_mut();
    let word = words.rfind(|word| *word == original.as_os_str());
    *word.ok_or_else(|| {
        let original = original.display();
        invalid!("automatic probes need {original} on the command line, not in an options file")
    })? = main.clone().into();

    for file in unit
        .files
        .iter()
        .filter(|file| looks_beside_itself(&file.text))
    {
        arguments.extend(["-I".into(), folder_of(&file.path).into()]);
    }
    Ok(main)
}

/// Whether the text names a header in a way that its copy has not been redirected for.
fn looks_beside_itself(text: &str) -> bool {
    static INDIRECT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"#\s*include\s+\w|__has_include\s*\(\s*""#).expect("a valid pattern")
    });
    INDIRECT.is_match(text)
}

/// Takes out the probes on the lines that nvcc's errors blame, and tells if there were any.
pub(super) fn withdraw_blamed(unit: &mut TranslationUnit, diagnostics: &[Diagnostic]) -> bool {
    let is_file = |name: &str, number: usize| unit.files[number].path == Path::new(name);
    let automatic = unit.automatic.as_mut();
    automatic.is_some_and(|probes| probes.withdraw_blamed(diagnostics, is_file))
}
