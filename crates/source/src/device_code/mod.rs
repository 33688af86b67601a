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

use branchstat_base::diagnostics::{Diagnostic, report};
use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result};
use indexmap::IndexSet;

use crate::declarations::declarator::ItemKind;
use crate::declarations::items::Item;
use crate::syntax::tokens::{Lines, Tokens, lex, within};
use crate::syntax::words;
use crate::{Edit, TranslationUnit};
use conditions::SuspectCondition;
use inclusion::Inclusion;
use selection::Selection;

#[derive(Default)]
pub struct DeviceCode {
    /// The name and text of each file, as [`TranslationUnit::snapshots`] gives them, and of any more.
    pub files: Vec<(String, String)>,
    /// Every name that a field of a kept struct may have.
    pub fields: IndexSet<String>,
    inclusion: Inclusion,
    suspects: Vec<SuspectCondition>,
    from_std: HashSet<String>,
    host_functions: Vec<String>,
    /// Each texture reference that the code may use, and the message that refuses it.
    references: Vec<(String, String)>,
}

impl DeviceCode {
    /// Refuses what neither back end has. `kernels` are the kernels that will be launched.
    pub fn of(unit: &TranslationUnit, kernels: &[String]) -> Result<Self> {
        let declarations = unit.declarations();
        let selection = Selection::of(unit, declarations, kernels);
        refuse_launches(unit, &selection)?;
        let mut code = Self::default();
        code.files = code.snapshots(unit, &selection);

        let members = selection.kept().filter(|item| item.parent.is_some());
        let fields = members.filter(|item| item.is_variable() || item.kind() == ItemKind::Record);
        code.fields = fields
            .flat_map(|item| item.declarator.names.clone())
            .collect();
        let host_functions = selection
            .mentions
            .iter()
            .filter(|name| declarations.is_host_function(name));
        code.host_functions = host_functions.map(|&name| name.to_owned()).collect();

        code.references = texture_references(unit, &selection);

        let is_undeclared = |name: &str| !declarations.items.iter().any(|item| item.name() == name);
        let opens_std = selection
            .kept()
            .any(|item| item.is("using") && item.name() == "std");
        let names = code
            .files
            .iter()
            .flat_map(|(_, text)| std_names(text, opens_std, is_undeclared));
        let names = names.filter(|name| selection.mentions.contains(name));
        code.from_std = names.map(str::to_owned).collect();
        Ok(code)
    }

    fn snapshots(
        &mut self,
        unit: &TranslationUnit,
        selection: &Selection,
    ) -> Vec<(String, String)> {
        let tokens = Vec::from_iter(unit.files.iter().map(|file| Tokens::of(&file.text)));
        let mut edits = vec![Vec::new(); tokens.len()];
        let mut host_code = vec![Vec::new(); tokens.len()];
        for item in selection.dropped() {
            let text = &unit.files[item.file].text;
            edits[item.file].extend(blank(item, text, &tokens[item.file]));
            host_code[item.file].push(item.range.clone());
        }
        for item in selection.kept() {
            edits[item.file].extend(as_constant_expression(item, &tokens[item.file]));
        }
        for ((file, host_code), edits) in unit.files.iter().zip(host_code).zip(&mut edits) {
            edits.extend(self.inclusion.edits(file, &host_code, selection, &tokens));
        }
        self.suspects = self.inclusion.left_out.suspects(unit, selection, &tokens);
        for suspect in &mut self.suspects {
            edits[suspect.file].append(&mut suspect.edits);
        }
        let mut files = unit.snapshots(|number, _| std::mem::take(&mut edits[number]));
        files.append(&mut self.inclusion.generated);
        files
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
        self.from_std.contains(name)
    }

    /// The error for a compile that failed, with the likely causes of its diagnostics.
    pub fn rejection(
        &self,
        unit: &TranslationUnit,
        device: &str,
        diagnostics: Vec<Diagnostic>,
    ) -> Error {
        let errors = || diagnostics.iter().filter(|it| it.is_error());
        let suspect = errors()
            .filter_map(|error| error.at.as_ref())
            .find_map(|at| {
                self.suspects
                    .iter()
                    .find(|suspect| suspect.lines.contains(at))
            });
        let named: HashSet<_> = errors().flat_map(|error| words(&error.text)).collect();
        // Only the compiler knows whether the use of one is in an `#if` that is taken.
        let mut references = self.references.iter();
        let reference = references.find(|(name, _)| named.contains(name.as_str()));
        if let Some(refusal) = suspect
            .map(|it| &it.message)
            .or(reference.map(|(_, it)| it))
        {
            return Error::new(ErrorKind::Unsupported, refusal);
        }

        let report = report(&diagnostics, |at| unit.code_at(at));
        let mut message = format!(
            "{} does not compile for the {device}:\n{report}",
            unit.name()
        );
        let functions = self.host_functions.iter();
        for function in functions.filter(|name| named.contains(name.as_str())) {
            message +=
                &format!("\n`{function}` is host code; mark it `__device__` if kernels call it");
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

/// The message that refuses `what`, at the line of `word` in an item.
fn refusal(unit: &TranslationUnit, item: &Item, word: &str, what: &str) -> String {
    let file = &unit.files[item.file];
    let found = lex(&file.text[item.range.clone()]).find(|token| token.text == word);
    let line = Lines::of(&file.text).at(item.range.start + found.map_or(0, |token| token.start));
    format!("{}:{line}: neither back end has {what}", file.name)
}

fn texture_references(unit: &TranslationUnit, selection: &Selection) -> Vec<(String, String)> {
    let is_reference =
        |item: &&Item| item.is_variable() && item.is("<") && item.is_any(&["texture", "surface"]);
    let references = selection.dropped().filter(is_reference);
    let names = references.flat_map(|item| item.declarator.names.iter().map(move |n| (item, n)));
    let used = names.filter(|(_, name)| selection.mentions.contains(name.as_str()));
    let refusals = used.map(|(item, name)| {
        let what =
            format!("texture references (`{name}`), which CUDA 12 removed; pass a pointer instead");
        (name.clone(), refusal(unit, item, name, &what))
    });
    refusals.collect()
}

fn refuse_launches(unit: &TranslationUnit, selection: &Selection) -> Result<()> {
    let launches = |item: &&Item| item.is_function() && item.mentions.contains("<<<");
    selection.kept().find(launches).map_or(Ok(()), |launcher| {
        let what = "device-side launches (<<<); count this program with `branchstat nvcc`";
        let message = refusal(unit, launcher, "<<<", what);
        Err(Error::new(ErrorKind::Unsupported, message))
    })
}

/// Makes a host's `const float` a `constexpr`. nvcc lets device code use such a constant, even one
/// that is computed from another.
fn as_constant_expression(item: &Item, tokens: &Tokens) -> Option<Edit> {
    let is_float =
        item.is_any(&["float", "double"]) && !item.is("*") && item.mentions.contains("=");
    if !is_float
        || !item.is_variable()
        || item.parent.is_some()
        || item.is_device()
        || item.is("constexpr")
    {
        return None;
    }
    let keyword = within(&tokens.code, &item.declarator.specifiers)
        .iter()
        .find(|token| token.text == "const")?;
    Some((keyword.start..keyword.end(), "constexpr".to_owned()))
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
