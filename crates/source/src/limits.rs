//! What source is refused as too large or too deep, before any work is spent on it.

use std::path::Path;

use branchstat_base::{Error, Result, invalid};

use crate::includes::Include;
use crate::tokens::{Lines, Tokens};

const MAX_FILE_MIB: u64 = 16;
/// The longest chain of includes that may be needed to reach a header.
const MAX_INCLUDE_DEPTH: usize = 100;
/// What the C++ standard asks compilers to take.
const MAX_BRACKET_DEPTH: isize = 256;

pub(crate) fn check_size(path: &Path, bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_MIB << 20 {
        return Err(invalid!(
            "{} is over the limit of {MAX_FILE_MIB} MiB for a source file. Give a kernel large \
             tables as buffers",
            path.display()
        ));
    }
    Ok(())
}

pub(crate) fn check_include_depth(
    path: &Path,
    text: &str,
    include: &Include,
    depth: usize,
) -> Result<()> {
    if depth > MAX_INCLUDE_DEPTH {
        let byte = include.range.start;
        return Err(too_deep(path, text, byte, "includes", MAX_INCLUDE_DEPTH));
    }
    Ok(())
}

pub(crate) fn check_nesting(path: &Path, text: &str, tokens: &Tokens) -> Result<()> {
    let directives = tokens
        .directives
        .iter()
        .map(|directive| &directive.operands);
    let excess = directives.chain([&tokens.code]).find_map(|tokens| {
        let mut depth = 0;
        tokens.iter().find(|token| {
            depth = 0.max(depth + token.nesting());
            depth > MAX_BRACKET_DEPTH
        })
    });
    excess.map_or(Ok(()), |token| {
        Err(too_deep(
            path,
            text,
            token.start,
            "brackets",
            MAX_BRACKET_DEPTH as usize,
        ))
    })
}

fn too_deep(path: &Path, text: &str, byte: usize, what: &str, limit: usize) -> Error {
    let (path, line) = (path.display(), Lines::of(text).at(byte));
    invalid!("{path}:{line}: {what} are nested deeper than the limit of {limit}")
}
