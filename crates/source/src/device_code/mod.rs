//! A unit without its host code, which NVRTC rejects and the CPU back end has no runtime for.
//!
//! The declarations that kernels use are kept. The rest become blank, so that lines keep their
//! numbers, and directives stay wherever they are.

pub(crate) mod conditions;
mod inclusion;
pub(crate) mod memory_limits;
pub(crate) mod selection;

use std::collections::HashSet;
use std::ops::Range;

use branchstat_base::diagnostics::{Diagnostic, SourceLine, report};
use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result};
use indexmap::IndexSet;

use crate::declarations::declarator::ItemKind;
use crate::declarations::items::Item;
use crate::syntax::tokens::{Tokens, lex, within};
use crate::syntax::words;
use crate::{Edit, TranslationUnit};
use conditions::SuspectCondition;
use inclusion::Inclusion;
use selection::Selection;

/// What a back end gives its compiler.
pub struct DeviceCode {
    /// The name and text of each file, as [`TranslationUnit::snapshots`] gives them, and of any more.
    pub files: Vec<(String, String)>,
    /// Every name that a field of a kept struct may have.
    pub fields: IndexSet<String>,
    inclusion: Inclusion,
    suspects: Vec<SuspectCondition>,
    from_std: HashSet<String>,
    /// The words of the code that is kept.
    mentions: HashSet<String>,
}

impl DeviceCode {
    /// Refuses what neither back end has. `kernels` are the kernels that will be launched.
    pub fn of(unit: &TranslationUnit, kernels: &[String]) -> Result<Self> {
        let declarations = unit.declarations();
        let selection = Selection::of(unit, declarations, kernels);
        let launches = |item: &&Item| item.is_function() && item.mentions.contains("<<<");
        if let Some(launcher) = selection.kept().find(launches) {
            let what = "device-side launches (<<<); count this program with `branchstat nvcc`";
            return Err(refusal(unit, launcher, "<<<", what));
        }

        let tokens = Vec::from_iter(unit.files.iter().map(|file| Tokens::of(&file.text)));
        let (mut inclusion, mut edits) = (Inclusion::default(), Vec::new());
        for (number, (file, own)) in unit.files.iter().zip(&tokens).enumerate() {
            let is_here = |item: &&Item| item.file == number;
            let host_code = Vec::from_iter(selection.dropped().filter(is_here));
            let blanks = host_code.iter().flat_map(|it| blank(it, &file.text, own));
            let kept = selection.kept().filter(is_here);
            let constants = kept.filter_map(|item| as_constant_expression(item, own));
            let includes = inclusion.edits(file, &host_code, &selection, &tokens);
            edits.push(Vec::from_iter(blanks.chain(constants).chain(includes)));
        }
        let mut suspects = inclusion.left_out.suspects(unit, &selection, &tokens);
        for suspect in &mut suspects {
            edits[suspect.file].append(&mut suspect.edits);
        }
        let mut files = unit.snapshots(edits);
        files.append(&mut inclusion.generated);

        let members = selection.kept().filter(|item| item.parent.is_some());
        let fields = members.filter(|item| item.is_variable() || item.kind() == ItemKind::Record);
        let is_undeclared = |name: &str| !declarations.items.iter().any(|item| item.name() == name);
        let opens_std = selection
            .kept()
            .any(|it| it.is("using") && it.name() == "std");
        let from_std = files
            .iter()
            .flat_map(|(_, text)| std_names(text, opens_std, is_undeclared));
        Ok(Self {
            fields: fields.flat_map(|it| it.declarator.names.clone()).collect(),
            from_std: from_std.map(str::to_owned).collect(),
            mentions: selection.mentions.iter().map(|&it| it.to_owned()).collect(),
            files,
            inclusion,
            suspects,
        })
    }

    /// The lines of a main file that include this code.
    pub fn inclusion(&self, unit: &TranslationUnit) -> String {
        let probes = unit.automatic.as_ref().map(|_| "branchstat/automatic.cuh");
        let headers = self.inclusion.implied.iter().copied().chain(probes);
        let headers: String = headers.map(|name| format!("#include <{name}>\n")).collect();
        let (defines, main) = (unit.late_defines(), TranslationUnit::snapshot_name(0));
        format!("{headers}{defines}#include <{main}>\n")
    }

    /// The headers of CUDA's device libraries that the code includes.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        let kept = self.inclusion.libraries.iter().map(String::as_str);
        kept.chain(self.inclusion.implied.iter().copied())
    }

    /// Whether the code includes a library's header whose name begins with `start`.
    pub fn includes(&self, start: &str) -> bool {
        self.libraries().any(|name| name.starts_with(start))
    }

    /// The other headers that the code leaves a compiler to look for.
    pub fn sought(&self) -> impl Iterator<Item = &str> {
        self.inclusion.sought.iter().map(String::as_str)
    }

    /// Whether the code says `std::name`, or a `name` that only `using namespace std` explains.
    pub fn takes_from_std(&self, name: &str) -> bool {
        self.from_std.contains(name) && self.mentions.contains(name)
    }

    /// The error for a compile that failed, with the likely causes of its diagnostics.
    pub fn rejection(
        &self,
        unit: &TranslationUnit,
        device: &str,
        diagnostics: Vec<Diagnostic>,
    ) -> Error {
        let heading = format!("{} does not compile for the {device}:", unit.name());
        let code_at = |at: &SourceLine| {
            let mut files = unit.files.iter();
            files.find(|it| it.is_called(&at.file))?.line(at.line)
        };
        let errors = || diagnostics.iter().filter(|it| it.is_error());
        if let Some(bracket) = unit.unmatched_bracket() {
            // Most errors follow from the bracket. The first is kept in case it is another mistake.
            let first = errors().find_map(|it| it.within(|at| code_at(at).is_some()));
            let message = format!(
                "{heading}\n{bracket}\n{}",
                report(first.as_slice(), code_at)
            );
            return Error::new(ErrorKind::Compile, message.trim_end())
                .with_diagnostics(diagnostics);
        }
        let mut lines = errors().filter_map(|error| error.at.as_ref());
        let suspect = lines.find_map(|at| self.suspects.iter().find(|it| it.covers(unit, at)));
        if let Some(suspect) = suspect {
            return Error::new(ErrorKind::Unsupported, &suspect.message);
        }
        // Only the compiler knows whether the use of a name is in an `#if` that is taken.
        let named = errors().flat_map(|error| words(&error.text));
        let named = IndexSet::<_>::from_iter(named.filter(|&name| self.mentions.contains(name)));
        let declarations = unit.declarations();
        for item in declarations
            .items
            .iter()
            .filter(|it| it.is_texture_reference())
        {
            if let Some(name) = named.iter().find(|name| item.declares(name)) {
                let what = format!(
                    "texture references (`{name}`), which CUDA 12 removed; pass a pointer instead"
                );
                return refusal(unit, item, name, &what);
            }
        }

        let mut message = format!("{heading}\n{}", report(&diagnostics, code_at));
        let quoted = IndexSet::<_>::from_iter(errors().flat_map(Diagnostic::quoted_names));
        for name in named.iter().filter(|name| quoted.contains(*name)) {
            let marks: &[_] = match declarations.has_function(name) {
                true => &["__device__"],
                false => &["__device__", "__constant__"],
            };
            if let Some(cause) = unit.run_on(name).or_else(|| unit.unmarked(name, marks)) {
                message += &format!("\n{cause}");
            }
        }
        let missing = errors().filter_map(Diagnostic::missing_header);
        let missing = missing.filter(|&name| self.inclusion.sought.contains(name));
        let unknown = self.inclusion.left_out.unknown().map(String::as_str);
        let absent: IndexSet<_> = missing.chain(unknown).collect();
        if !absent.is_empty() {
            message += &format!(
                "\nThese headers are not in the source's folders: {}. If kernels need one, add its \
                 folder with `include_dir` or `include_dirs`",
                listed(absent)
            );
        }
        Error::new(ErrorKind::Compile, message).with_diagnostics(diagnostics)
    }
}

/// Refuses `what`, at the line of `word` in an item.
fn refusal(unit: &TranslationUnit, item: &Item, word: &str, what: &str) -> Error {
    let file = &unit.files[item.file];
    let found = lex(&file.text[item.range.clone()]).find(|token| token.text == word);
    let line = file.line_at(item.range.start + found.map_or(0, |token| token.start));
    let message = format!("{}:{line}: neither back end has {what}", file.name);
    Error::new(ErrorKind::Unsupported, message)
}

/// Makes a host's `const float` a `constexpr`. nvcc lets device code use such a constant, even one
/// that is computed from another.
fn as_constant_expression(item: &Item, tokens: &Tokens) -> Option<Edit> {
    let is_float = item.is_variable() && item.is_any(&["float", "double"]) && !item.is("*");
    let is_on_host = item.parent.is_none() && !item.is_device() && !item.is("constexpr");
    let mut specifiers = within(&tokens.code, &item.declarator.specifiers).iter();
    let keyword = specifiers.find(|token| token.text == "const")?;
    (is_float && is_on_host && item.mentions.contains("="))
        .then(|| (keyword.start..keyword.end(), "constexpr".to_owned()))
}

/// The names that a text takes from `std`. Without `std::`, only a template with arguments counts,
/// as in `array<int, 2>`.
fn std_names(text: &str, opens_std: bool, is_undeclared: impl Fn(&str) -> bool) -> Vec<&str> {
    let tokens: Vec<_> = lex(text).map(|token| token.text).collect();
    let names = tokens.windows(4).filter_map(|four| match *four {
        [before, "std", "::", name] if before != "::" => Some(name),
        [before, name, "<", next]
            if opens_std && before != "::" && !next.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            Some(name).filter(|name| name.len() > 4 && is_undeclared(name))
        }
        _ => None,
    });
    names.collect()
}

/// Blanks an item, all but the directives within it.
fn blank(item: &Item, text: &str, tokens: &Tokens) -> Vec<Edit> {
    // A struct with no semicolon was opened under two conditionals, and took its scope's brace.
    let took_a_brace = item.kind() == ItemKind::Record && text[item.range.clone()].ends_with('}');
    let limit = match took_a_brace {
        true => item.range.end - 1,
        false => item.limit,
    };
    let (mut edits, mut start) = (Vec::new(), item.range.start);
    let later = &tokens.directives[tokens.directives.partition_point(|d| d.range.start < start)..];
    for directive in later.iter().take_while(|d| d.range.start < limit) {
        edits.push(blanked(text, start..directive.range.start));
        start = directive.range.end;
    }
    edits.push(blanked(text, start..limit.max(start)));
    edits
}

fn blanked(text: &str, range: Range<usize>) -> Edit {
    let blank = text[range.clone()].chars();
    (
        range,
        blank.map(|c| if c == '\n' { c } else { ' ' }).collect(),
    )
}
