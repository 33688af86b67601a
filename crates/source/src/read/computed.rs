//! Finds the headers that `#include MACRO` may name.
//!
//! A macro may have several definitions, and only the compiler knows which holds. So every header
//! that any of them leads to is read, each definition sets a tag, and the compiler chooses by the tags.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::declarations::macros::{Macro, Macros};
use crate::syntax::tokens::{Token, after_group, arguments};

/// Past these limits the search gives up, and the compiler stops at an `#error` if it reaches the
/// directive.
const MAX_ATTEMPTS: usize = 1000;
const MAX_EXPANSIONS: usize = 200;
const MAX_NAME_BYTES: usize = 4096;

/// The number of the definition that is taken for each macro.
type Choices<'a> = BTreeMap<&'a str, usize>;

/// A header's name as macros may make it.
pub(super) struct HeaderName {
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
    pub(super) fn header_names(&self, tokens: &[Token]) -> Vec<HeaderName> {
        let (mut names, mut untried) = (Vec::new(), vec![Choices::new()]);
        for _ in 0..MAX_ATTEMPTS {
            let Some(choices) = untried.pop() else { break };
            match self.expand_with(tokens, &choices, &[], &mut 0) {
                Ok(tokens) => {
                    let name = leading_name(&tokens);
                    names.extend(name.map(|text| self.header_name(text, &choices)));
                }
                Err(Stuck::Unchosen(name)) => {
                    let with = |number| choices.clone().into_iter().chain([(name, number)]);
                    let numbers = (0..self.named(name).len()).rev();
                    untried.extend(numbers.map(|number| with(number).collect()));
                }
                Err(Stuck::TooLong) => {}
            }
        }
        names
    }

    fn header_name(&self, text: String, choices: &Choices) -> HeaderName {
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
        HeaderName {
            text,
            condition,
            tags,
        }
    }

    /// `open` are the macros that are being expanded, which do not expand again.
    fn expand_with<'a>(
        &'a self,
        mut tokens: &[Token],
        choices: &Choices,
        open: &[&str],
        expansions: &mut usize,
    ) -> Result<Vec<String>, Stuck<'a>> {
        let mut expanded = Vec::new();
        while let Some(token) = tokens.split_off_first() {
            let known = self.entry(token.text);
            let Some((name, all)) = known.filter(|(name, _)| !open.contains(name)) else {
                expanded.push(token.text.to_owned());
                continue;
            };
            let definition = &all[*choices.get(name).ok_or(Stuck::Unchosen(name))?];
            let mut given = Vec::new();
            if definition.takes_arguments {
                if tokens.first().is_none_or(|next| next.text != "(") {
                    expanded.push(token.text.to_owned());
                    continue;
                }
                let list;
                (list, tokens) = tokens.split_at(after_group(tokens, 0));
                given.extend(arguments(list));
            }
            *expansions += 1;
            if *expansions > MAX_EXPANSIONS || expanded.len() > MAX_EXPANSIONS {
                return Err(Stuck::TooLong);
            }
            let expand = |argument: &[Token]| self.expand_with(argument, choices, open, expansions);
            let body = definition.substitute(&given, expand)?;
            let body = Vec::from_iter(body.iter().map(|text| Token { text, start: 0 }));
            let open = [open, &[name]].concat();
            expanded.extend(self.expand_with(&body, choices, &open, expansions)?);
        }
        Ok(expanded)
    }
}

impl Macro {
    /// The body with these arguments in it, and with `#` and `##` applied.
    fn substitute<'a>(
        &self,
        arguments: &[&[Token]],
        mut expand: impl FnMut(&[Token]) -> Result<Vec<String>, Stuck<'a>>,
    ) -> Result<Vec<String>, Stuck<'a>> {
        let mut tokens: Vec<String> = Vec::new();
        let texts = |given: &[Token]| Vec::from_iter(given.iter().map(|it| it.text.to_owned()));
        let body = Vec::from_iter(self.body.iter().map(String::as_str));
        for (at, &token) in body.iter().enumerate() {
            let (before, after) = (body[..at].last(), body.get(at + 1));
            let mut parameters = self.parameters.iter().zip(arguments);
            let mut own = match parameters.find(|&(name, _)| name == token) {
                None if matches!(token, "#" | "##") => continue,
                None => vec![token.to_owned()],
                Some((_, given)) if before == Some(&"#") => {
                    vec![format!("\"{}\"", texts(given).concat())]
                }
                Some((_, given)) if [before, after].contains(&Some(&"##")) => texts(given),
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

/// The `"name"` or `<name>` that the tokens begin with.
fn leading_name(tokens: &[String]) -> Option<String> {
    match tokens.first()?.as_str() {
        "<" => Some(tokens[..=tokens.iter().position(|token| token == ">")?].concat()),
        first => first.starts_with('"').then(|| first.to_owned()),
    }
}
