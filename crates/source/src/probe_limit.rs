//! The most probes that a module may have.

use branchstat_base::{Result, invalid};

use crate::TranslationUnit;
use crate::declarations::Probe;
use crate::syntax::words;

/// Compilers take time as the square of the probes in a function: many minutes for this many.
const MAX_PROBES: usize = 10_000;

impl TranslationUnit {
    /// Counts the probes in the text, so that a refusal waits for no compiler.
    pub fn check_probe_limit(&self) -> Result<()> {
        let words = self.files.iter().flat_map(|file| words(&file.text));
        let named = words.filter(|word| Probe::MACROS.contains(word)).count();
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
