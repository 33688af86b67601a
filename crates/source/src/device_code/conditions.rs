//! Keeps a header that is left out from deciding an `#if` in silence.
//!
//! A condition that chooses device code gains a divisor. The divisor is zero if the preprocessor has
//! passed a header that was left out, and the condition tests an undefined macro that the header may
//! define. So the compiler, which alone knows what is defined and what is reached, stops at that line.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use branchstat_base::diagnostics::SourceLine;
use branchstat_base::error::listed;
use indexmap::{IndexMap, IndexSet};

use super::selection::Selection;
use crate::declarations::macros::Macros;
use crate::read::includes::Include;
use crate::read::known_headers::{Family, is_predefined};
use crate::syntax::tokens::{Directive, Lines, Token, Tokens, after_group, within};
use crate::{Edit, TranslationUnit};

/// The pragmas that change what later code means.
const PRAGMAS: [&str; 6] = ["pack", "push_macro", "pop_macro", "STDC", "optimize", "fp"];

/// Which macros a header may define.
#[derive(PartialEq, Eq, Hash)]
enum Definer {
    Any,
    Known(Vec<&'static Family>),
    /// One of the unit's files that is included within host code.
    Listed(Vec<String>),
}

/// The names of the headers that are left out, by the macros that they may define.
#[derive(Default)]
pub(super) struct LeftOut(IndexMap<Definer, IndexSet<String>>);

/// An `#if` whose outcome may depend on a header that was left out.
pub(super) struct SuspectCondition {
    pub file: usize,
    pub edits: Vec<Edit>,
    lines: RangeInclusive<u32>,
    pub message: String,
}

impl SuspectCondition {
    pub fn covers(&self, unit: &TranslationUnit, at: &SourceLine) -> bool {
        unit.files[self.file].is_called(&at.file) && self.lines.contains(&at.line)
    }
}

impl Definer {
    fn of(include: &Include, tokens: &[Tokens]) -> Self {
        let Some(file) = include.file else {
            let families = Vec::from_iter(Family::all_of(&include.name));
            return match families.is_empty() {
                true => Self::Any,
                false => Self::Known(families),
            };
        };
        if tokens[file].directives_named("include").next().is_some() {
            return Self::Any;
        }
        let names = tokens[file].directives.iter().filter_map(changed_macro);
        Self::Listed(names.map(str::to_owned).collect())
    }

    fn may_define(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Known(families) => families.iter().any(|family| family.may_define(name)),
            Self::Listed(names) => names.iter().any(|own| own == name),
        }
    }
}

impl LeftOut {
    /// Gives the directive that stands in for the include.
    pub fn add(&mut self, include: &Include, tokens: &[Tokens]) -> String {
        let entry = self.0.entry(Definer::of(include, tokens));
        let marker = marker(entry.index());
        entry.or_default().insert(include.name.clone());
        format!("#define {marker}")
    }

    /// The headers of which nothing is known.
    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        self.0.get(&Definer::Any).into_iter().flatten()
    }

    pub fn suspects(
        &self,
        unit: &TranslationUnit,
        selection: &Selection,
        tokens: &[Tokens],
    ) -> Vec<SuspectCondition> {
        let macros = &unit.declarations().macros;
        let (mut conditionals, mut suspects) = (Vec::new(), Vec::new());
        for (file, tokens) in tokens.iter().enumerate() {
            conditionals.extend(Conditional::all(file, tokens));
        }
        for (position, conditional) in conditionals.iter().enumerate() {
            for (test, undefined) in &conditional.tests {
                let mut tested = tested_macros(test, macros);
                tested.retain(|name| !undefined.contains(name) && !is_predefined(name));
                tested.retain(|name| self.0.keys().any(|definer| definer.may_define(name)));
                suspects.extend((!tested.is_empty()).then_some((position, *test, tested)));
            }
        }
        if suspects.is_empty() {
            return Vec::new();
        }
        let deciding = deciding(&conditionals, unit, selection, tokens);
        let lines = Vec::from_iter(unit.files.iter().map(|file| Lines::of(&file.text)));
        let suspects = suspects.into_iter().filter(|&(at, ..)| deciding[at]);
        let suspects = suspects.map(|(position, test, tested)| {
            let file = conditionals[position].file;
            self.suspect(file, &unit.files[file].name, &lines[file], test, &tested)
        });
        suspects.collect()
    }

    fn suspect(
        &self,
        file: usize,
        name: &str,
        lines: &Lines,
        test: &Directive,
        tested: &[&str],
    ) -> SuspectCondition {
        let (mut divisor, mut headers) = ("1".to_owned(), IndexSet::<&String>::new());
        for tested in tested {
            for (number, (definer, names)) in self.0.iter().enumerate() {
                if definer.may_define(tested) {
                    divisor += &format!(" && (defined({tested}) || !defined({}))", marker(number));
                    headers.extend(names);
                }
            }
        }
        let (keyword, operator) = match test.name.split_at(test.name.find("if").unwrap_or(0) + 2) {
            (keyword, "def") => (keyword, "defined "),
            (keyword, "ndef") => (keyword, "!defined "),
            (keyword, _) => (keyword, ""),
        };
        let (head, end) = (test.range.start..test.operands[0].start, test.range.end);
        let breaks = "\\\n".repeat((lines.at(head.end) - lines.at(head.start)) as usize);
        let first = lines.at(head.start);
        let opening = format!("#{keyword} {breaks}1 / ({divisor}) && ({operator}");
        SuspectCondition {
            file,
            edits: vec![(head, opening), (end..end, ")".to_owned())],
            lines: first..=lines.at(end),
            message: format!(
                "{name}:{first}: this condition chooses device code by a macro that is not defined \
                 ({}), and a header that may define it was left out ({}). Add the header's folder \
                 with `include_dir` or `include_dirs`, or define the macro. If the header does not \
                 define it, say so with `#undef` after the includes",
                listed(tested),
                listed(headers)
            ),
        }
    }
}

fn marker(number: usize) -> String {
    format!("BRANCHSTAT_LEFT_OUT_{number}")
}

/// An `#if` with all its branches.
struct Conditional<'a> {
    file: usize,
    range: Range<usize>,
    /// The `#if` and each `#elif`, with the macros that an `#undef` has surely removed there.
    tests: Vec<(&'a Directive<'a>, Vec<&'a str>)>,
    /// The macro, if the conditional has the form of an include guard.
    guard: Option<&'a str>,
}

impl<'a> Conditional<'a> {
    fn all(file: usize, tokens: &'a Tokens<'a>) -> Vec<Self> {
        let (mut all, mut open) = (Vec::new(), Vec::<Self>::new());
        // Each macro, with the number of conditionals that its `#undef` is in.
        let mut undefined: Vec<(&str, usize)> = Vec::new();
        for (position, directive) in tokens.directives.iter().enumerate() {
            if directive.name.starts_with("el") || directive.name == "endif" {
                undefined.retain(|&(_, depth)| depth < open.len());
            }
            match directive.name {
                "include" => undefined.clear(),
                "undef" => undefined.extend(changed_macro(directive).map(|it| (it, open.len()))),
                "if" | "ifdef" | "ifndef" => open.push(Self {
                    file,
                    range: directive.range.clone(),
                    tests: Vec::new(),
                    guard: guard(directive, tokens.directives.get(position + 1)),
                }),
                "endif" => all.extend(open.pop().map(|it| it.closed(directive, tokens))),
                _ => {}
            }
            if let Some(innermost) = open.last_mut() {
                innermost
                    .guard
                    .take_if(|_| directive.name.starts_with("el"));
                if is_test(directive) {
                    let names = undefined.iter().map(|&(name, _)| name);
                    innermost.tests.push((directive, names.collect()));
                }
            }
        }
        all
    }

    fn closed(mut self, end: &Directive, tokens: &Tokens) -> Self {
        self.range.end = end.range.end;
        let holds_all_code = within(&tokens.code, &self.range).len() == tokens.code.len();
        self.guard.take_if(|_| !holds_all_code);
        self
    }
}

/// The macro of `#ifndef NAME` or `#if !defined(NAME)`, if `next` defines it.
fn guard<'a>(test: &Directive<'a>, next: Option<&Directive<'a>>) -> Option<&'a str> {
    let name = changed_macro(next.filter(|next| next.name == "define")?)?;
    let words = test.operands.iter().map(|token| token.text);
    let words = Vec::from_iter(words.filter(|word| !matches!(*word, "(" | ")")));
    match (test.name, &words[..]) {
        ("ifndef", &[tested]) | ("if", &["!", "defined", tested]) => {
            (tested == name).then_some(name)
        }
        _ => None,
    }
}

/// Tells for each conditional whether device code may depend on which branch is taken.
fn deciding(
    conditionals: &[Conditional],
    unit: &TranslationUnit,
    selection: &Selection,
    tokens: &[Tokens],
) -> Vec<bool> {
    let macros = &unit.declarations().macros;
    let code = device_tokens(selection, tokens);
    let mut tested: HashSet<&str> = HashSet::new();
    tested.extend(selection.is_mentioned("assert").then_some("NDEBUG"));
    let (mut deciding, mut matters) = (vec![false; conditionals.len()], vec![false; tokens.len()]);
    loop {
        let is_used = |name: &str| {
            tested.contains(name) || selection.is_mentioned(name) || name.starts_with("BRANCHSTAT_")
        };
        // The bytes in each file at which something that device code depends on begins.
        let (mut live, mut newly_tested) = (code.clone(), Vec::new());
        for ((file, tokens), live) in unit.files.iter().zip(tokens).zip(&mut live) {
            let includes = file.includes.iter();
            let includes = includes.filter(|it| it.file.is_some_and(|file| matters[file]));
            let includes = HashSet::<_>::from_iter(includes.map(|it| it.range.start));
            for directive in &tokens.directives {
                let words = || directive.operands.iter().map(|token| token.text);
                let is_live_include = includes.contains(&directive.range.start);
                if is_live_include && file.computed.contains(&directive.range) {
                    newly_tested.extend(macros.expand(words()));
                }
                let is_pragma =
                    directive.name == "pragma" && words().any(|it| PRAGMAS.contains(&it));
                if is_live_include || is_pragma || changed_macro(directive).is_some_and(is_used) {
                    live.push(directive.range.start);
                }
            }
            live.sort_unstable();
        }
        for (conditional, is_deciding) in conditionals.iter().zip(&mut deciding) {
            let (live, range) = (&live[conditional.file], &conditional.range);
            let next = live.get(live.partition_point(|&byte| byte < range.start));
            *is_deciding = next.is_some_and(|byte| range.contains(byte))
                && conditional.guard.is_none_or(is_used);
            for (test, _) in conditional.tests.iter().filter(|_| *is_deciding) {
                newly_tested.extend(tested_macros(test, macros));
            }
        }
        let (known, now) = (tested.len(), live.iter().map(|live| !live.is_empty()));
        let before = std::mem::replace(&mut matters, now.collect());
        tested.extend(newly_tested);
        if tested.len() == known && matters == before {
            return deciding;
        }
    }
}

/// The first byte of each token of device code, for each file.
fn device_tokens(selection: &Selection, tokens: &[Tokens]) -> Vec<Vec<usize>> {
    let starts = |file: usize, bytes| tokens[file].all_within(bytes).map(|token| token.start);
    let mut live = vec![HashSet::new(); tokens.len()];
    for item in selection.kept().filter(|item| item.parent.is_none()) {
        live[item.file].extend(starts(item.file, item.range.start..item.limit));
    }
    for member in selection.dropped().filter(|item| item.parent.is_some()) {
        for byte in starts(member.file, member.range.clone()) {
            live[member.file].remove(&byte);
        }
    }
    live.into_iter().map(Vec::from_iter).collect()
}

fn is_test(directive: &Directive) -> bool {
    let name = directive.name.trim_start_matches("el");
    matches!(name, "if" | "ifdef" | "ifndef") && !directive.operands.is_empty()
}

fn changed_macro<'a>(directive: &Directive<'a>) -> Option<&'a str> {
    let name = directive.operands.first()?.text;
    matches!(directive.name, "define" | "undef").then_some(name)
}

/// The words of a condition, without the operands of `__has_include` and the like.
pub(crate) fn tested_words<'a>(directive: &Directive<'a>) -> Vec<&'a str> {
    let tokens: &[Token] = if is_test(directive) {
        &directive.operands
    } else {
        &[]
    };
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(token) = tokens.get(at) {
        at += 1;
        if token.text.starts_with("__has_") && tokens.get(at).is_some_and(|it| it.text == "(") {
            at = after_group(tokens, at);
        } else if token.is_word() {
            words.push(token.text);
        }
    }
    words
}

/// The macros that a condition looks at, itself or through the macros that it expands.
fn tested_macros<'a>(test: &Directive<'a>, macros: &'a Macros) -> Vec<&'a str> {
    const KEYWORDS: &str =
        "and bitand bitor compl defined false not not_eq or true xor __VA_ARGS__";
    let (mut names, mut unexpanded) = (IndexSet::new(), Vec::new());
    let mut follows_defined = test.name.ends_with("def");
    for word in tested_words(test) {
        match std::mem::replace(&mut follows_defined, word == "defined") {
            true => _ = names.insert(word),
            false => unexpanded.push(word),
        }
    }
    let mut expanded = HashSet::new();
    while let Some(word) = unexpanded.pop() {
        names.insert(word);
        if expanded.insert(word) {
            unexpanded.extend(macros.named(word).iter().flat_map(|it| it.free_words()));
        }
    }
    names.retain(|name| !KEYWORDS.split(' ').any(|keyword| keyword == *name));
    names.into_iter().collect()
}
