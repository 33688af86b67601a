//! Refuses source that is too large or too deep, before any work is spent on it.

use std::path::Path;

use branchstat_base::{Error, Result, invalid};

use super::includes::Include;
use crate::TranslationUnit;
use crate::site::named::NamedProbe;
use crate::syntax::tokens::{Lines, Tokens};
use crate::syntax::words;

const MAX_FILE_MIB: u64 = 16;
/// The longest chain of includes that may be needed to reach a header.
const MAX_INCLUDE_DEPTH: usize = 100;
/// What the C++ standard asks compilers to take.
const MAX_BRACKET_DEPTH: isize = 256;
/// Compile time grows as the square of the probes in a function: many minutes for this many.
const MAX_PROBES: usize = 10_000;

pub(super) fn check_size(path: &Path, bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_MIB << 20 {
        return Err(invalid!(
            "{} is over the limit of {MAX_FILE_MIB} MiB for a source file. Give a kernel large \
             tables as buffers",
            path.display()
        ));
    }
    Ok(())
}

pub(super) fn check_include_depth(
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

pub(super) fn check_nesting(path: &Path, text: &str, tokens: &Tokens) -> Result<()> {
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

impl TranslationUnit {
    /// Counts the probes in the text, so that a refusal waits for no compiler.
    pub fn check_probe_limit(&self) -> Result<()> {
        let words = self.files.iter().flat_map(|file| words(&file.text));
        let named = words
            .filter(|word| NamedProbe::MACROS.contains(word))
            .count();
        let candidates = self.automatic.iter().flat_map(|all| all.candidates());
        let automatic = candidates.filter(|code| code.obstacle.is_none()).count();
        if named + automatic <= MAX_PROBES {
            return Ok(());
        }
        Err(invalid!(
            "{} has {named} named probes and {automatic} automatic ones, and a module may have \
             {MAX_PROBES} in all. Split it, or choose fewer files, functions or kinds to probe",
            self.name()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    #[test]
    fn one_probe_too_many_is_refused() {
        let source = |probes| {
            let body = "COUNT_IF(\"site\", x);\n".repeat(probes);
            Source::code(format!("__global__ void k(int x) {{ {body} }}"))
        };
        let most = TranslationUnit::read(&source(MAX_PROBES)).unwrap();
        most.check_probe_limit().unwrap();
        let refusal = TranslationUnit::read(&source(MAX_PROBES + 1))
            .and_then(|unit| unit.check_probe_limit());
        let message = refusal.err().unwrap().to_string();
        assert!(message.contains("has 10001 named probes"), "{message}");
    }
}
