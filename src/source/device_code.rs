//! A program without its host code, which NVRTC rejects and the CPU back end has no runtime for.
//!
//! What the kernels lead to stays. The rest becomes blank, so that lines keep their numbers, and
//! directives stay wherever they are.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexSet;

use super::declarator::Shape;
use super::includes::{self, Fate};
use super::items::Item;
use super::program::SourceFile;
use super::selection::Selection;
use super::syntax::words;
use super::tokens::{Lines, Token, Tokens, lex, within};
use super::{Edit, Outline, Program};
use crate::error::listed;
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct DeviceCode {
    /// The name and text of each file, as [`Program::snapshots`] gives them.
    pub files: Vec<(String, String)>,
    /// Every name that a field of one of its structs may have.
    pub fields: IndexSet<String>,
    /// Headers to include in front of it, in place of a host library's.
    implied: IndexSet<&'static str>,
    /// The headers from outside the program that it keeps.
    libraries: Vec<String>,
    /// Headers that were not found and may not be the host's alone.
    missing: IndexSet<String>,
    /// The first of those that is included whatever the macros.
    surely_missing: Option<String>,
    from_std: HashSet<String>,
    host_functions: Vec<String>,
    /// Each texture reference that it may use, and how to refuse that.
    references: Vec<(String, String)>,
}

impl DeviceCode {
    /// Refuses what neither back end has.
    pub fn of(program: &Program, outline: &Outline, kernels: &[String]) -> Result<Self> {
        let selection = Selection::of(program, outline, kernels);
        refuse_launches(program, &selection)?;
        let mut code = Self::default();
        code.files = program.snapshots(|number, file| code.edits(number, file, &selection));

        let members = selection.kept().filter(|item| item.parent.is_some());
        let fields = members.filter(|item| item.is_variable() || item.shape() == Shape::Record);
        code.fields = fields
            .flat_map(|item| item.declarator.names.clone())
            .collect();
        let host_functions = selection
            .mentions
            .iter()
            .filter(|name| outline.is_host_function(name));
        code.host_functions = host_functions.map(|&name| name.to_owned()).collect();

        code.references = texture_references(program, &selection);

        let is_undeclared = |name: &str| !outline.items.iter().any(|item| item.name() == name);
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

    fn edits(&mut self, number: usize, file: &SourceFile, selection: &Selection) -> Vec<Edit> {
        let tokens = Tokens::of(&file.text);
        let dropped: Vec<_> = selection
            .dropped()
            .filter(|item| item.file == number)
            .collect();
        let mut edits: Vec<_> = dropped
            .iter()
            .flat_map(|item| blank(item, &file.text, &tokens))
            .collect();
        let kept = selection.kept().filter(|item| item.file == number);
        edits.extend(kept.filter_map(|item| as_constant_expression(item, &tokens)));

        for include in &file.includes {
            let is_for_host = dropped
                .iter()
                .any(|item| item.range.contains(&include.range.start));
            self.implied
                .extend(includes::implied(include, &selection.mentions));
            match includes::fate(include, &selection.mentions) {
                Fate::Local if !is_for_host => continue,
                Fate::Library if !is_for_host => {
                    // In brackets, it is not looked for in whatever the working folder is.
                    edits.push((include.name_range.clone(), format!("<{}>", include.name)));
                    self.libraries.push(include.name.clone());
                    continue;
                }
                Fate::Missing => {
                    self.missing.insert(include.name.clone());
                    if !include.is_optional {
                        self.surely_missing
                            .get_or_insert_with(|| include.name.clone());
                    }
                }
                _ => {}
            }
            edits.push(blanked(&file.text, include.range.clone()));
        }
        edits
    }

    /// The lines of a main file that bring it in.
    pub fn inclusion(&self) -> String {
        let main = Program::snapshot_name(0);
        let headers = self.implied.iter().copied().chain([main.as_str()]);
        headers.map(|name| format!("#include <{name}>\n")).collect()
    }

    /// Whether it includes a library's header whose name starts so.
    pub fn includes(&self, start: &str) -> bool {
        let kept = self.libraries.iter().map(String::as_str);
        kept.chain(self.implied.iter().copied())
            .any(|name| name.starts_with(start))
    }

    /// Whether it says `std::name`, or says `name` where only a `using namespace std` explains that.
    pub fn takes_from_std(&self, name: &str) -> bool {
        self.from_std.contains(name)
    }

    /// Says so if a header that was left out might have changed which code is compiled.
    pub fn doubt(&self, program: &Program, outline: &Outline) -> Option<String> {
        let header = self.surely_missing.as_ref()?;
        let directives = program
            .files
            .iter()
            .flat_map(|file| Tokens::of(&file.text).directives);
        let conditions = directives.filter(|d| d.name.starts_with("if") || d.name == "elif");
        let tested = conditions
            .flat_map(|condition| condition.operands)
            .filter(Token::is_word);
        let is_open = |name: &&str| {
            let is_predefined = ["_", "CUDA", "WIN", "defined"]
                .iter()
                .any(|start| name.starts_with(start));
            !is_predefined && !outline.is_macro(name)
        };
        let open: IndexSet<_> = tested.map(|token| token.text).filter(is_open).collect();
        (!open.is_empty()).then(|| {
            format!(
                "{}: <{header}> was not found and was left out, and these macros count as undefined: \
                 {}. If it defines one, add its folder with `include_dir` or `include_dirs`",
                program.name(),
                listed(open)
            )
        })
    }

    /// Adds what a compiler's complaints may be due to.
    pub fn with_hints(&self, error: Error) -> Error {
        let (log, mut hints) = (error.to_string(), String::new());
        let complaints = log.lines().filter(|line| line.contains("error"));
        let named: HashSet<_> = complaints.flat_map(words).collect();
        // Only the compiler knows whether the use of one is in an `#if` that is taken.
        let mut references = self.references.iter();
        if let Some((_, refusal)) = references.find(|(name, _)| named.contains(name.as_str())) {
            return Error::new(ErrorKind::Compile, refusal.clone());
        }
        for function in self
            .host_functions
            .iter()
            .filter(|name| named.contains(name.as_str()))
        {
            hints +=
                &format!("\n`{function}` is host code; mark it `__device__` if kernels call it");
        }
        if !self.missing.is_empty() {
            hints += &format!(
                "\nThese headers were not found, and were left out: {}. If kernels need one, add \
                 its folder with `include_dir` or `include_dirs`",
                listed(&self.missing)
            );
        }
        Error::new(error.kind(), log + &hints)
    }
}

/// Names the line of `word` in an item.
fn refusal(program: &Program, item: &Item, word: &str, what: &str) -> String {
    let file = &program.files[item.file];
    let found = lex(&file.text[item.range.clone()]).find(|token| token.text == word);
    let line = Lines::of(&file.text).at(item.range.start + found.map_or(0, |token| token.start));
    format!("{}:{line}: each back end lacks {what}", file.name)
}

fn texture_references(program: &Program, selection: &Selection) -> Vec<(String, String)> {
    let is_reference = |item: &&Item| {
        item.is_variable() && item.is("<") && (item.is("texture") || item.is("surface"))
    };
    let references = selection.dropped().filter(is_reference);
    let names = references.flat_map(|item| item.declarator.names.iter().map(move |n| (item, n)));
    let used = names.filter(|(_, name)| selection.mentions.contains(name.as_str()));
    let refusals = used.map(|(item, name)| {
        let what =
            format!("texture references (`{name}`), which CUDA 12 removed; pass a pointer instead");
        (name.clone(), refusal(program, item, name, &what))
    });
    refusals.collect()
}

fn refuse_launches(program: &Program, selection: &Selection) -> Result<()> {
    let launches = |item: &&Item| item.is_function() && item.mentions.contains("<<<");
    selection.kept().find(launches).map_or(Ok(()), |launcher| {
        let what = "device-side launches (<<<); count this program with `branchstat nvcc`";
        let message = refusal(program, launcher, "<<<", what);
        Err(Error::new(ErrorKind::Compile, message))
    })
}

/// nvcc lets device code use the host's `const float`, even one that is made of another.
fn as_constant_expression(item: &Item, tokens: &Tokens) -> Option<Edit> {
    let is_real =
        (item.is("float") || item.is("double")) && !item.is("*") && item.mentions.contains("=");
    if !is_real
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

/// Unqualified, only a template with arguments is taken to be the library's, as in `array<int, 2>`.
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
    let took_a_brace = item.shape() == Shape::Record && text[item.range.clone()].ends_with('}');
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
