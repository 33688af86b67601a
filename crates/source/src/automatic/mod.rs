//! Automatic probes: edits that put the macros of `branchstat/automatic.cuh` into device code.

mod body;
mod choice;
mod constants;
mod context;
mod finder;
mod functions;
mod guards;

use std::collections::HashMap;

use body::Body;
use branchstat_base::diagnostics::{Diagnostic, SourceLine};
use branchstat_base::files::content_hash;
use branchstat_base::{Result, invalid};
pub use choice::Auto;
use constants::Constants;
pub use context::Context;
use context::LineHashes;
use finder::{Finding, KEY};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::declarator::Shape;
use crate::items::Item;
use crate::site::Location;
use crate::tokens::{Lines, Tokens};
use crate::{DeclarationIndex, Edit, Site, TranslationUnit};

/// A site's name quotes at most this many characters of its code.
const MAX_QUOTED: usize = 72;

/// The automatic probes of a program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Automatic {
    /// By the short name that stands for the site's own in the compiled code.
    probes: IndexMap<String, Placed>,
    unprobed: Vec<Candidate>,
    pub choice: Auto,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Placed {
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
    /// Why it was given none. One that was may yet be absent from the compiled code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// The code around one that was given a probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
}

impl Automatic {
    pub(crate) fn place(unit: &TranslationUnit, choice: &Auto) -> Result<Self> {
        choice.check_kinds()?;
        let declarations = DeclarationIndex::of(unit);
        let constants = Constants::of(&declarations);
        let (mut automatic, mut repeats) = (Self::default(), HashMap::new());
        automatic.choice = choice.clone();
        for (file_number, file) in unit.files.iter().enumerate() {
            let (tokens, lines) = (Tokens::of(&file.text), Lines::of(&file.text));
            let hashes = LineHashes::of(&tokens, &lines);
            for function in device_functions(&declarations)
                .filter(|f| f.file == file_number && choice.has(&file.name, f))
            {
                let context_of = hashes
                    .contexts_in(lines.at(function.range.start)..=lines.at(function.range.end));
                let body = Body::parse(function, &tokens);
                let findings = finder::find(&body, &declarations, &constants);
                for finding in findings.into_iter().filter(|f| choice.has_kind(f.kind)) {
                    let location = Location {
                        file_number,
                        line: lines.at(finding.range.start),
                        byte: finding.range.start,
                        file: file.name.clone(),
                        function: Some(function.full_name()),
                        text: finding.text.clone(),
                    };
                    let last_line = lines.at(finding.range.end);
                    let context = context_of(location.line);
                    automatic.add(finding, location, last_line, context, &mut repeats);
                }
            }
        }
        Ok(automatic)
    }

    fn add(
        &mut self,
        finding: Finding,
        location: Location,
        last_line: u32,
        context: Option<Context>,
        repeats: &mut HashMap<String, u32>,
    ) {
        let edits = match finding.edits {
            Ok(edits) => edits,
            Err(reason) => return self.unprobed.push(Candidate::at(&location, Some(reason))),
        };
        let mut quoted: String = location.text.chars().take(MAX_QUOTED).collect();
        if quoted.len() < location.text.len() {
            quoted += "...";
        }
        let function = location.function.as_deref().unwrap_or_default();
        let mut name = format!("{}:{function}: {quoted}", location.file);
        let repeat = repeats.entry(name.clone()).or_default();
        *repeat += 1;
        if *repeat > 1 {
            name += &format!(" #{repeat}");
        }

        let key = content_hash(name.as_bytes())[..16].to_owned();
        let edits = edits
            .into_iter()
            .map(|(at, text)| (at..at, text.replace(KEY, &format!("\"{key}\""))));
        let placed = Placed {
            edits: edits.collect(),
            last_line,
            context,
            site: Site {
                name,
                kind: finding.kind,
                is_guard: finding.is_guard,
                location: Some(location),
            },
        };
        self.probes.insert(key, placed);
    }

    pub(crate) fn edits(&self, file: usize) -> impl Iterator<Item = Edit> {
        let own = self
            .probes
            .values()
            .filter(move |p| p.location().file_number == file);
        own.flat_map(|placed| placed.edits.iter().cloned())
    }

    pub(crate) fn site(&self, key: &str) -> Result<&Site> {
        let placed = self.probes.get(key).map(|placed| &placed.site);
        placed.ok_or_else(|| invalid!("an automatic probe was compiled from other source"))
    }

    /// Takes out the probes that a compiler's errors blame, and tells if there were any. An error
    /// blames the first of its lines that has a probe. `is_file` tells whether the compiler's name
    /// for a file means the program's file with this number.
    pub fn withdraw_blamed(
        &mut self,
        diagnostics: &[Diagnostic],
        is_file: impl Fn(&str, usize) -> bool,
    ) -> bool {
        let covers = |placed: &Placed, at: &SourceLine| {
            let location = placed.location();
            (location.line..=placed.last_line).contains(&at.line)
                && is_file(&at.file, location.file_number)
        };
        let has_probe = |at: &&SourceLine| self.probes.values().any(|placed| covers(placed, at));
        let errors = diagnostics.iter().filter(|it| it.is_error());
        let blamed = Vec::from_iter(errors.filter_map(|error| error.lines().find(has_probe)));
        let is_blamed = |placed: &Placed| blamed.iter().any(|at| covers(placed, at));
        let known = self.unprobed.len();
        self.probes.retain(|_, placed| {
            let obstacle = is_blamed(placed).then_some("the line does not compile with a probe");
            self.unprobed
                .extend(obstacle.map(|_| Candidate::at(placed.location(), obstacle)));
            obstacle.is_none()
        });
        self.unprobed.len() > known
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let placed = self.probes.values().map(|placed| Candidate {
            context: placed.context,
            ..Candidate::at(placed.location(), None)
        });
        placed.chain(self.unprobed.iter().cloned())
    }
}

fn device_functions(declarations: &DeclarationIndex) -> impl Iterator<Item = &Item> {
    let has_code = |item: &&Item| matches!(item.shape(), Shape::Function | Shape::Fragment);
    declarations
        .items
        .iter()
        .filter(has_code)
        .filter(|item| item.is_device())
}

impl Placed {
    fn location(&self) -> &Location {
        self.site
            .location
            .as_ref()
            .expect("it was placed somewhere")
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
