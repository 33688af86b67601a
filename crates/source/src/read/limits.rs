//! Refuses source that is too large or too deep, before any work is spent on it.

use std::path::Path;

use branchstat_base::{Error, Result, invalid};

use super::includes::Include;
use crate::TranslationUnit;
use crate::site::named::NamedProbe;
use crate::syntax::tokens::Tokens;
use crate::syntax::words;
use crate::unit::SourceFile;

const MAX_FILE_MIB: u64 = 16;
/// The longest chain of includes that may be needed to reach a header.
const MAX_INCLUDE_DEPTH: usize = 100;
/// What the C++ standard asks compilers to take.
const MAX_BRACKET_DEPTH: usize = 256;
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
    file: &SourceFile,
    include: &Include,
    depth: usize,
) -> Result<()> {
    match depth > MAX_INCLUDE_DEPTH {
        true => Err(too_deep(
            file,
            include.range.start,
            "includes",
            MAX_INCLUDE_DEPTH,
        )),
        false => Ok(()),
    }
}

pub(super) fn check_brackets(file: &SourceFile, tokens: &Tokens) -> Result<()> {
    let directives = tokens.directives.iter().map(|it| &it.operands);
    for tokens in directives.chain([&tokens.code]) {
        let mut depth = 0_usize;
        for token in tokens {
            depth = depth.saturating_add_signed(token.nesting());
            if depth > MAX_BRACKET_DEPTH {
                return Err(too_deep(file, token.start, "brackets", MAX_BRACKET_DEPTH));
            }
        }
    }
    Ok(())
}

fn too_deep(file: &SourceFile, byte: usize, what: &str, limit: usize) -> Error {
    let (path, line) = (file.path.display(), file.line_at(byte));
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
