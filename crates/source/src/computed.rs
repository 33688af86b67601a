//! Finds the headers that `#include MACRO` may name.
//!
//! A macro may have several definitions, and only the compiler knows which holds. So every header
//! that any of them leads to is read, each definition sets a tag, and the compiler chooses by the tags.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::tokens::{Token, Tokens, after_group, lex};

/// Past these limits a name is given up on, and the compiler refuses it if it gets there.
const MAX_ATTEMPTS: usize = 1000;
const MAX_EXPANSIONS: usize = 200;
const MAX_NAME_BYTES: usize = 4096;

/// Every definition of each macro. That of an option comes first, as a tag that is not set is 0.
#[derive(Default)]
pub(crate) struct Definitions<'a>(HashMap<&'a str, Vec<Definition<'a>>>);

struct Definition<'a> {
    parameters: Option<Vec<&'a str>>,
    body: Vec<&'a str>,
    /// The number of its file, and its bytes there. An option has none.
    directive: Option<(usize, Range<usize>)>,
}

/// The number of the definition that is taken for each macro.
type Choices<'a> = BTreeMap<&'a str, usize>;

/// A header's name as macros may make it.
pub(crate) struct Spelling {
    /// With its quotes or brackets.
    pub text: String,
    /// Holds for the preprocessor where they do make it.
    pub condition: String,
    /// The `#define`s that the condition tells apart: a file, its bytes, and what sets its tag.
    pub tags: Vec<(usize, Range<usize>, String)>,
}

enum Halt<'a> {
    /// No definition of this macro has been chosen yet.
    Unchosen(&'a str),
    TooLong,
}

impl<'a> Definitions<'a> {
    /// Each option is `NAME=value`.
    pub fn of(options: &'a [String], files: &[Tokens<'a>]) -> Self {
        let mut definitions = Self::default();
        for option in options {
            let mut tokens = Vec::from_iter(lex(option));
            if let Some(equals) = tokens.iter().position(|token| token.text == "=") {
                tokens.remove(equals);
            }
            definitions.add(&tokens, None);
        }
        for (number, file) in files.iter().enumerate() {
            for directive in file.directives.iter().filter(|it| it.name == "define") {
                definitions.add(&directive.operands, Some((number, directive.range.clone())));
            }
        }
        definitions
    }

    fn add(&mut self, operands: &[Token<'a>], directive: Option<(usize, Range<usize>)>) {
        let Some(name) = operands.first() else { return };
        let opens = |next: &Token| next.text == "(" && next.start == name.end();
        let takes_arguments = operands.get(1).is_some_and(opens);
        let (head, body) = operands.split_at(after_group(operands, takes_arguments.into()));
        let words = head[1..].iter().filter(|token| token.is_word());
        let all = self.0.entry(name.text).or_default();
        if directive.is_none() {
            // Of two options for one macro, the later holds.
            all.clear();
        }
        all.push(Definition {
            parameters: takes_arguments.then(|| words.map(|token| token.text).collect()),
            body: body.iter().map(|token| token.text).collect(),
            directive,
        });
    }

    /// Every name that these tokens may expand to.
    pub fn spellings(&self, tokens: &[Token]) -> Vec<Spelling> {
        let tokens = Vec::from_iter(tokens.iter().map(|token| token.text.to_owned()));
        let (mut spellings, mut untried) = (Vec::new(), vec![Choices::new()]);
        for _ in 0..MAX_ATTEMPTS {
            let Some(choices) = untried.pop() else { break };
            match self.expand(&tokens, &choices, &[], &mut 0) {
                Ok(tokens) => {
                    let name = header_name(&tokens);
                    spellings.extend(name.map(|text| self.spelling(text, &choices)));
                }
                Err(Halt::Unchosen(name)) => {
                    let with = |number| choices.clone().into_iter().chain([(name, number)]);
                    let numbers = (0..self.0[name].len()).rev();
                    untried.extend(numbers.map(|number| with(number).collect()));
                }
                Err(Halt::TooLong) => {}
            }
        }
        spellings
    }

    fn spelling(&self, text: String, choices: &Choices) -> Spelling {
        let (mut condition, mut tags) = ("1".to_owned(), Vec::new());
        for (&name, chosen) in choices {
            condition += &format!(" && defined({name})");
            if self.0[name].len() > 1 {
                let tag = format!("BRANCHSTAT_DEFINITION_OF_{name}");
                condition += &format!(" && {tag} == {chosen}");
                for (number, definition) in self.0[name].iter().enumerate() {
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
    fn expand(
        &self,
        mut tokens: &[String],
        choices: &Choices,
        open: &[&str],
        expansions: &mut usize,
    ) -> Result<Vec<String>, Halt<'a>> {
        let mut expanded = Vec::new();
        while let Some(token) = tokens.split_off_first() {
            let known = self.0.get_key_value(token.as_str());
            let Some((&name, all)) = known.filter(|(name, _)| !open.contains(name)) else {
                expanded.push(token.clone());
                continue;
            };
            let definition = &all[*choices.get(name).ok_or(Halt::Unchosen(name))?];
            let arguments = match definition.parameters {
                None => Some(Vec::new()),
                Some(_) => take_arguments(&mut tokens),
            };
            let Some(arguments) = arguments else {
                expanded.push(token.clone());
                continue;
            };
            *expansions += 1;
            if *expansions > MAX_EXPANSIONS || expanded.len() > MAX_EXPANSIONS {
                return Err(Halt::TooLong);
            }
            let body = definition
                .substitute(&arguments, |it| self.expand(it, choices, open, expansions))?;
            expanded.extend(self.expand(&body, choices, &[open, &[name]].concat(), expansions)?);
        }
        Ok(expanded)
    }
}

impl<'a> Definition<'a> {
    /// The body with these arguments in it, and with `#` and `##` applied.
    fn substitute(
        &self,
        arguments: &[&[String]],
        mut expand: impl FnMut(&[String]) -> Result<Vec<String>, Halt<'a>>,
    ) -> Result<Vec<String>, Halt<'a>> {
        let mut tokens: Vec<String> = Vec::new();
        for (at, &token) in self.body.iter().enumerate() {
            let (before, after) = (self.body[..at].last(), self.body.get(at + 1));
            let mut parameters = self.parameters.iter().flatten().zip(arguments);
            let mut own = match parameters.find(|&(&name, _)| name == token) {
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
                return Err(Halt::TooLong);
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
