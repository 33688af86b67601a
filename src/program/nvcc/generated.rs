//! The files that are written for nvcc: the prelude, and copies of sources with automatic probes.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use branchstat_base::cleanup::Scratch;
use branchstat_base::files::folder_of;
use branchstat_base::invalid;
use branchstat_source::TranslationUnit;

use super::invocation::Invocation;
use crate::program::site_table::SiteTable;
use crate::{Error, Result};

/// The header that goes in front of each CUDA file, with the recorder and the tables of sites.
pub(super) fn prelude(
    units: &[TranslationUnit],
    compiler: &str,
    invocation: &Invocation,
) -> Result<String> {
    let mut calls = String::new();
    for unit in units {
        let table = SiteTable {
            compiler: compiler.to_owned(),
            options: invocation.recorded_options(),
            unit: unit.clone(),
        };
        let json = literal(&serde_json::to_string(&table).map_err(Error::other)?);
        _ = writeln!(calls, "  ::branchstat::program::describe_unit({json});");
    }
    Ok(format!(
        "#pragma GCC system_header\n\
         #if defined(__CUDACC__) && !defined(__CUDA_ARCH__)\n\
         #include <branchstat/program/hooks.h>\n\
         __attribute__((constructor)) static void branchstat_describe_units() {{\n{calls}}}\n\
         #endif\n"
    ))
}

/// A C string literal. Escapes are octal, which has a fixed length, and `?` is escaped because it
/// could begin a trigraph.
fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !br#""\?"#.contains(&byte) => literal.push(byte.into()),
            _ => _ = write!(literal, "\\{byte:03o}"),
        }
    }
    literal + "\""
}

/// Writes copies of a unit's files that pass for the originals, and makes the arguments name the
/// main copy, whose path it gives. `folder` is relative to `scratch`.
pub(super) fn substitute(
    unit: &TranslationUnit,
    scratch: &Scratch,
    folder: &Path,
    arguments: &mut Vec<OsString>,
) -> Result<PathBuf> {
    let copies = unit.snapshots(Vec::new());
    for (name, text) in &copies {
        scratch.write(folder.join(name), text)?;
    }
    // nvcc names its outputs after its input.
    let original = &unit.files[0].path;
    let main = folder.join(original.file_name().unwrap_or_default());
    let main = scratch.write(main, &copies[0].1)?;

    let mut words = arguments.iter_mut();
    let word = words.rfind(|word| *word == original.as_os_str());
    *word.ok_or_else(|| {
        let original = original.display();
        invalid!("automatic probes need {original} on the command line, not in an options file")
    })? = main.clone().into();

    for file in unit.files.iter().filter(|it| it.has_indirect_includes()) {
        arguments.extend(["-I".into(), folder_of(&file.path).into()]);
    }
    Ok(main)
}
