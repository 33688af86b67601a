//! The macros that a program defines, in any branch of its conditionals.

use std::collections::{HashMap, HashSet};

use crate::tokens::{Token, after_group, is_balanced, lex, outermost};

#[derive(Debug, Default)]
pub struct Macros(HashMap<String, Vec<Macro>>);

#[derive(Debug)]
pub struct Macro {
    pub takes_arguments: bool,
    parameters: Vec<String>,
    pub body: Vec<String>,
    /// It ends a declaration, or opens or closes a scope, so no semicolon need follow it.
    pub is_complete: bool,
    pub is_balanced: bool,
    /// It has an operator that binds less tightly than a condition, outside any brackets.
    pub is_loose: bool,
    /// It evaluates each argument once and in order, so a call to it may be treated as any other.
    pub is_like_function: bool,
}

impl Macro {
    /// The words of its body, other than its parameters.
    pub fn free_words(&self) -> impl Iterator<Item = &str> {
        let is_word = |text: &&str| Token { text, start: 0 }.is_word();
        let free = self.body.iter().filter(|it| !self.parameters.contains(it));
        free.map(String::as_str).filter(is_word)
    }
}

impl Macros {
    /// Takes what follows `#define`.
    pub fn define(&mut self, operands: &[Token]) {
        let Some(name) = operands.first() else { return };
        let opens = |next: &Token| next.text == "(" && next.start == name.end();
        let takes_arguments = operands.get(1).is_some_and(opens);
        let body = &operands[after_group(operands, takes_arguments.into())..];
        let last = outermost(body)
            .filter(|(_, token)| token.text != "(")
            .last();
        let ends = |(_, last): (_, &Token)| {
            matches!(last.text, ";" | "{" | "}") || self.any(last.text, |m| m.is_complete)
        };
        let parameters = operands[1..operands.len() - body.len()].iter();
        let parameters: Vec<_> = parameters.filter(|t| t.is_word()).map(|t| t.text).collect();
        let uses = body
            .iter()
            .map(|t| t.text)
            .filter(|t| parameters.contains(t));
        let is_special = |t: &Token| {
            matches!(
                t.text,
                "?" | "&&" | "||" | "#" | "##" | ";" | "{" | "__VA_ARGS__"
            )
        };
        let definition = Macro {
            is_like_function: uses.eq(parameters.iter().copied()) && !body.iter().any(is_special),
            takes_arguments,
            parameters: parameters.iter().map(|&name| name.to_owned()).collect(),
            body: body.iter().map(|token| token.text.to_owned()).collect(),
            is_complete: last.is_some_and(ends),
            is_balanced: is_balanced(body),
            is_loose: outermost(body).any(|(_, token)| matches!(token.text, "?" | "," | "=" | ";")),
        };
        self.0
            .entry(name.text.to_owned())
            .or_default()
            .push(definition);
    }

    /// Takes `NAME=value`.
    pub fn define_as_option(&mut self, option: &str) {
        self.define(&lex(&option.replacen('=', " ", 1)).collect::<Vec<_>>());
    }

    pub fn named(&self, name: &str) -> &[Macro] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether some definition of `name` passes the test.
    pub fn any(&self, name: &str, test: impl Fn(&Macro) -> bool) -> bool {
        self.named(name).iter().any(test)
    }

    /// These tokens, and every token that they may expand to.
    pub fn expand<'a>(&'a self, tokens: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
        let (mut seen, mut unvisited) = (HashSet::new(), Vec::from_iter(tokens));
        while let Some(token) = unvisited.pop() {
            if seen.insert(token) {
                let bodies = self.named(token).iter().flat_map(|m| &m.body);
                unvisited.extend(bodies.map(String::as_str));
            }
        }
        seen
    }
}
