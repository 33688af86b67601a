//! Finds the headers that `#include MACRO` may name.
//!
//! A macro may have several definitions, and only the compiler knows which holds. So every header
//! that any of them leads to is read, each definition sets a tag, and the compiler chooses by the tags.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::declarations::macros::{Macro, Macros};
use crate::syntax::tokens::Token;

/// Past these limits the search gives up, and the compiler stops at an `#error` if it reaches the
/// directive.
const MAX_ATTEMPTS: usize = 1000;
const MAX_EXPANSIONS: usize = 200;
const MAX_NAME_BYTES: usize = 4096;

/// The number of the definition that is taken for each macro.
type Choices<'a> = BTreeMap<&'a str, usize>;

/// A header's name as macros may make it.
pub(super) struct Spelling {
    /// With its quotes or brackets.
    pub text: String,
    /// An `#if` condition that holds where the macros do make this name.
    pub condition: String,
    /// Each `#define` that the condition tells apart: its file, its bytes, and the lines that set
    /// its tag.
    pub tags: Vec<(usize, Range<usize>, String)>,
}

/// Why an expansion cannot go on.
enum Stuck<'a> {
    /// No definition of this macro has been chosen yet.
    Unchosen(&'a str),
    TooLong,
}

impl Macros {
    /// Every name that these tokens may expand to.
    pub(super) fn spellings(&self, tokens: &[Token]) -> Vec<Spelling> {
        let tokens = Vec::from_iter(tokens.iter().map(|token| token.text.to_owned()));
        let (mut spellings, mut untried) = (Vec::new(), vec![Choices::new()]);
        for _ in 0..MAX_ATTEMPTS {
            let Some(choices) = untried.pop() else { break };
            match self.expand_with(&tokens, &choices, &[], &mut 0) {
                Ok(tokens) => {
                    let name = header_name(&tokens);
                    spellings.extend(name.map(|text| self.spelling(text, &choices)));
                }
                Err(Stuck::Unchosen(name)) => {
                    let with = |number| choices.clone().into_iter().chain([(name, number)]);
                    let numbers = (0..self.named(name).len()).rev();
                    untried.extend(numbers.map(|number| with(number).collect()));
                }
                Err(Stuck::TooLong) => {}
            }
        }
        spellings
    }

    fn spelling(&self, text: String, choices: &Choices) -> Spelling {
        let (mut condition, mut tags) = ("1".to_owned(), Vec::new());
        for (&name, chosen) in choices {
            condition += &format!(" && defined({name})");
            if self.named(name).len() > 1 {
                let tag = format!("BRANCHSTAT_DEFINITION_OF_{name}");
                condition += &format!(" && {tag} == {chosen}");
                for (number, definition) in self.named(name).iter().enumerate() {
                    let setting = format!("#undef {tag}\n#define {tag} {number}");
                    let directive = definition.directive.clone();
                    tags.extend(directive.map(|(file, range)| (file, range, setting)));
                }
            }
        }
        Spelling {
            text,
            condition,
            tags,
        }
    }

    /// `open` are the macros that are being expanded, which do not expand again.
    fn expand_with<'a>(
        &'a self,
        mut tokens: &[String],
        choices: &Choices,
        open: &[&str],
        expansions: &mut usize,
    ) -> Result<Vec<String>, Stuck<'a>> {
        let mut expanded = Vec::new();
        while let Some(token) = tokens.split_off_first() {
            let known = self.entry(token);
            let Some((name, all)) = known.filter(|(name, _)| !open.contains(name)) else {
                expanded.push(token.clone());
                continue;
            };
            let definition = &all[*choices.get(name).ok_or(Stuck::Unchosen(name))?];
            let arguments = match definition.takes_arguments {
                false => Some(Vec::new()),
                true => take_arguments(&mut tokens),
            };
            let Some(arguments) = arguments else {
                expanded.push(token.clone());
                continue;
            };
            *expansions += 1;
            if *expansions > MAX_EXPANSIONS || expanded.len() > MAX_EXPANSIONS {
                return Err(Stuck::TooLong);
            }
            let body = definition.substitute(&arguments, |it| {
                self.expand_with(it, choices, open, expansions)
            })?;
            expanded.extend(self.expand_with(
                &body,
                choices,
                &[open, &[name]].concat(),
                expansions,
            )?);
        }
        Ok(expanded)
    }
}

impl Macro {
    /// The body with these arguments in it, and with `#` and `##` applied.
    fn substitute<'a>(
        &self,
        arguments: &[&[String]],
        mut expand: impl FnMut(&[String]) -> Result<Vec<String>, Stuck<'a>>,
    ) -> Result<Vec<String>, Stuck<'a>> {
        let mut tokens: Vec<String> = Vec::new();
        let body = Vec::from_iter(self.body.iter().map(String::as_str));
        for (at, &token) in body.iter().enumerate() {
            let (before, after) = (body[..at].last(), body.get(at + 1));
            let mut parameters = self.parameters.iter().zip(arguments);
            let mut own = match parameters.find(|&(name, _)| name == token) {
                None if matches!(token, "#" | "##") => continue,
                None => vec![token.to_owned()],
                Some((_, given)) if before == Some(&"#") => vec![format!("\"{}\"", given.concat())],
                Some((_, given)) if [before, after].contains(&Some(&"##")) => given.to_vec(),
                Some((_, given)) => expand(given)?,
            };
            if let (Some(&"##"), Some(last), false) = (before, tokens.last_mut(), own.is_empty()) {
                *last += &own.remove(0);
            }
            tokens.extend(own);
            if tokens.iter().map(String::len).sum::<usize>() > MAX_NAME_BYTES {
                return Err(Stuck::TooLong);
            }
        }
        Ok(tokens)
    }
}

/// Takes a leading `(a, b)` off the tokens.
fn take_arguments<'t>(tokens: &mut &'t [String]) -> Option<Vec<&'t [String]>> {
    let (all, mut arguments, mut start, mut depth) = (*tokens, Vec::new(), 1, 0);
    for (at, token) in all.iter().enumerate() {
        depth += i32::from(token == "(") - i32::from(token == ")");
        if at == 0 && depth != 1 {
            return None;
        } else if depth == 0 || (depth == 1 && token == ",") {
            arguments.push(&all[std::mem::replace(&mut start, at + 1)..at]);
        }
        if depth == 0 {
            *tokens = &all[start..];
            return Some(arguments);
        }
    }
    None
}

/// The `"name"` or `<name>` that the tokens begin with.
fn header_name(tokens: &[String]) -> Option<String> {
    match tokens.first()?.as_str() {
        "<" => Some(tokens[..=tokens.iter().position(|token| token == ">")?].concat()),
        first => first.starts_with('"').then(|| first.to_owned()),
    }
}
