//! Automatic probes: edits that put the macros of `branchstat/automatic.cuh` into device code.

mod body;
mod choice;
mod constants;
mod context;
mod finder;
mod guards;

use std::collections::HashMap;

use body::Body;
use branchstat_base::diagnostics::{Diagnostic, SourceLine};
use branchstat_base::files::content_hash;
use branchstat_base::{ErrorKind, Result, invalid};
pub use choice::Auto;
use constants::Constants;
pub use context::Context;
use context::LineHashes;
use finder::{KEY, Proposal};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::declarations::declarator::ItemKind;
use crate::declarations::items::Item;
use crate::site::Location;
use crate::syntax::tokens::{Lines, Tokens};
use crate::unit::SourceFile;
use crate::{DeclarationIndex, Edit, Site, TranslationUnit};

/// A site's name quotes at most this many characters of its code.
const MAX_QUOTED: usize = 72;

/// The automatic probes of a unit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Automatic {
    /// Each probe under its key, which stands for the site's long name in the compiled code.
    probes: IndexMap<String, AutomaticProbe>,
    unprobed: Vec<Candidate>,
    pub choice: Auto,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct AutomaticProbe {
    site: Site,
    last_line: u32,
    context: Option<Context>,
    edits: Vec<Edit>,
}

/// Code that an automatic probe was asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Candidate {
    pub file: String,
    pub line: u32,
    pub text: String,
    /// Why the code has no probe. Code that has one may yet be absent from what was compiled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// The surrounding code, if there is a probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
}

/// Compiles units, again and again without the automatic probes that the errors blame, so that an
/// automatic probe is never why a compile fails.
///
/// `compile` reports a rejection as an [`ErrorKind::Compile`] with diagnostics.
pub fn compile_withdrawing_probes<T>(
    units: &mut [TranslationUnit],
    mut compile: impl FnMut(&[TranslationUnit]) -> Result<T>,
) -> Result<T> {
    loop {
        let error = match compile(units) {
            Err(error) if error.kind() == ErrorKind::Compile => error,
            outcome => return outcome,
        };
        let mut has_withdrawn = false;
        for unit in &mut *units {
            if let Some(automatic) = &mut unit.automatic {
                has_withdrawn |= automatic.withdraw_blamed(error.diagnostics(), &unit.files);
            }
        }
        if !has_withdrawn {
            return Err(error);
        }
    }
}

impl TranslationUnit {
    /// Adds automatic probes, whose sites are named from the files' names as they are now.
    pub fn add_automatic_probes(&mut self, choice: &Auto) -> Result<()> {
        choice.check_kinds()?;
        let declarations = self.declarations();
        let constants = Constants::of(declarations);
        let (mut automatic, mut duplicates) = (Automatic::default(), HashMap::new());
        automatic.choice = choice.clone();
        for (file_number, file) in self.files.iter().enumerate() {
            let (tokens, lines) = (Tokens::of(&file.text), Lines::of(&file.text));
            let hashes = LineHashes::of(&tokens, &lines);
            for function in device_functions(declarations)
                .filter(|f| f.file == file_number && choice.has(&file.name, f))
            {
                let context_of = hashes
                    .contexts_in(lines.at(function.range.start)..=lines.at(function.range.end));
                let body = Body::parse(function, &tokens);
                let proposals = finder::find(&body, declarations, &constants);
                for proposal in proposals.into_iter().filter(|f| choice.has_kind(f.kind)) {
                    let location = Location {
                        file_number,
                        line: lines.at(proposal.range.start),
                        byte: proposal.range.start,
                        file: file.name.clone(),
                        function: Some(function.full_name()),
                        text: proposal.text.clone(),
                    };
                    let last_line = lines.at(proposal.range.end);
                    let context = context_of(location.line);
                    automatic.add(proposal, location, last_line, context, &mut duplicates);
                }
                for argument in body.stringified_arguments(&declarations.macros) {
                    automatic.withdraw("a macro may turn its text into a string", |probe| {
                        let at = probe.location();
                        at.file_number == file_number && argument.contains(&at.byte)
                    });
                }
            }
        }
        self.automatic = Some(automatic);
        Ok(())
    }
}

impl Automatic {
    /// Names the site and keeps its probe. `duplicates` counts the sites that have had each name.
    fn add(
        &mut self,
        proposal: Proposal,
        location: Location,
        last_line: u32,
        context: Option<Context>,
        duplicates: &mut HashMap<String, u32>,
    ) {
        let edits = match proposal.edits {
            Ok(edits) => edits,
            Err(reason) => return self.unprobed.push(Candidate::at(&location, Some(reason))),
        };
        let mut quoted: String = location.text.chars().take(MAX_QUOTED).collect();
        if quoted.len() < location.text.len() {
            quoted += "...";
        }
        let function = location.function.as_deref().unwrap_or_default();
        let mut name = format!("{}:{function}: {quoted}", location.file);
        let number = duplicates.entry(name.clone()).or_default();
        *number += 1;
        if *number > 1 {
            name += &format!(" #{number}");
        }

        let key = content_hash(name.as_bytes())[..16].to_owned();
        let edits = edits
            .into_iter()
            .map(|(at, text)| (at..at, text.replace(KEY, &format!("\"{key}\""))));
        let probe = AutomaticProbe {
            edits: edits.collect(),
            last_line,
            context,
            site: Site {
                name,
                kind: proposal.kind,
                is_guard: proposal.is_guard,
                location: Some(location),
            },
        };
        self.probes.insert(key, probe);
    }

    pub(crate) fn edits(&self, file: usize) -> impl Iterator<Item = Edit> {
        let own = self
            .probes
            .values()
            .filter(move |p| p.location().file_number == file);
        own.flat_map(|probe| probe.edits.iter().cloned())
    }

    pub(crate) fn site(&self, key: &str) -> Result<&Site> {
        let probe = self.probes.get(key).map(|probe| &probe.site);
        probe.ok_or_else(|| invalid!("an automatic probe was compiled from other source"))
    }

    /// Withdraws the probes that a compiler's errors blame, and tells if there were any. An error
    /// blames the first of its lines that has a probe.
    fn withdraw_blamed(&mut self, diagnostics: &[Diagnostic], files: &[SourceFile]) -> bool {
        let covers = |probe: &AutomaticProbe, at: &SourceLine| {
            let location = probe.location();
            (location.line..=probe.last_line).contains(&at.line)
                && files[location.file_number].is_called(&at.file)
        };
        let has_probe = |at: &&SourceLine| self.probes.values().any(|probe| covers(probe, at));
        let errors = diagnostics.iter().filter(|it| it.is_error());
        let blamed = Vec::from_iter(errors.filter_map(|error| error.lines().find(has_probe)));
        self.withdraw("the line does not compile with a probe", |probe| {
            blamed.iter().any(|at| covers(probe, at))
        });
        !blamed.is_empty()
    }

    /// The other probes keep their names, so duplicates are not renumbered.
    fn withdraw(&mut self, reason: &str, is_unwanted: impl Fn(&AutomaticProbe) -> bool) {
        let withdrawn = self.probes.extract_if(.., |_, probe| is_unwanted(probe));
        let listed = withdrawn.map(|(_, probe)| Candidate::at(probe.location(), Some(reason)));
        self.unprobed.extend(listed);
    }

    /// Every piece of code that a probe was asked for, with or without success.
    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let probe = self.probes.values().map(|probe| Candidate {
            context: probe.context,
            ..Candidate::at(probe.location(), None)
        });
        probe.chain(self.unprobed.iter().cloned())
    }
}

fn device_functions(declarations: &DeclarationIndex) -> impl Iterator<Item = &Item> {
    let has_code = |item: &&Item| matches!(item.kind(), ItemKind::Function | ItemKind::Fragment);
    declarations
        .items
        .iter()
        .filter(has_code)
        .filter(|item| item.is_device())
}

impl AutomaticProbe {
    fn location(&self) -> &Location {
        self.site
            .location
            .as_ref()
            .expect("an automatic site has a location")
    }
}

impl Candidate {
    fn at(location: &Location, obstacle: Option<&str>) -> Self {
        Self {
            file: location.file.clone(),
            line: location.line,
            text: location.text.clone(),
            obstacle: obstacle.map(str::to_owned),
            context: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use branchstat_base::Error;

    use super::*;
    use crate::Source;

    fn unit(text: &str) -> TranslationUnit {
        TranslationUnit::read(&Source::code(text).auto(Auto::all())).unwrap()
    }

    fn texts(unit: &TranslationUnit, has_probe: bool) -> Vec<String> {
        let all = unit.automatic.iter().flat_map(Automatic::candidates);
        let chosen = all.filter(|it| it.obstacle.is_none() == has_probe);
        chosen.map(|it| it.text).collect()
    }

    /// Has a compiler fail with each log in turn. Gives whether it then passed, and what is probed.
    fn after(kind: ErrorKind, logs: &[&str]) -> (bool, Vec<String>) {
        let text = "__global__ void k(int a, int b, int c) {\nif (a) {}\nif (b) {}\nif (c) {}\n}";
        let (mut units, mut logs) = ([unit(text)], logs.iter());
        let failure = |log| Error::new(kind, "").with_diagnostics(Diagnostic::all(log));
        let compile = |_: &[_]| logs.next().map_or(Ok(()), |log| Err(failure(log)));
        let outcome = compile_withdrawing_probes(&mut units, compile);
        (outcome.is_ok(), texts(&units[0], true))
    }

    #[test]
    fn probes_are_withdrawn_until_the_unit_compiles() {
        let logs = ["code.cu:2:1: error: no", "code.cu(4): error: no"];
        let outcome = after(ErrorKind::Compile, &logs);
        assert_eq!(outcome, (true, vec!["if (b)".to_owned()]));
    }

    #[test]
    fn only_a_compile_error_on_its_own_line_withdraws_a_probe() {
        for (kind, log) in [
            (ErrorKind::Compile, "my_code.cu:2:1: error: no"),
            (ErrorKind::Compile, "code.cu:2:1: warning: error: no"),
            (ErrorKind::Compile, "code.cu:1:1: error: code.cu:2:1: error"),
            (ErrorKind::Unsupported, "code.cu:2:1: error: no"),
        ] {
            let (has_compiled, probed) = after(kind, &[log]);
            assert_eq!((has_compiled, probed.len()), (false, 3), "{log}");
        }
    }

    #[test]
    fn an_argument_that_a_macro_stringifies_has_no_probe() {
        let unit = unit(
            "#define SHOW(x, y) printf(#x, x, y)
            #define LOG(...) SHOW(__VA_ARGS__)
            #define TWICE(x) (x + x)
            __global__ void k(float a, float b) {
                SHOW(a / b, b / a); LOG(1 / a, 0); TWICE(2 / a);
            }",
        );
        assert_eq!(texts(&unit, true), ["b / a", "2 / a"]);
        assert_eq!(texts(&unit, false), ["a / b", "1 / a"]);
    }
}
