//! The macros that a unit defines, in any branch of its conditionals.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::syntax::tokens::{Token, Tokens, after_group, is_balanced, lex, outermost};

#[derive(Debug, Default)]
pub struct Macros(HashMap<String, Vec<Macro>>);

#[derive(Debug)]
pub struct Macro {
    pub(crate) takes_arguments: bool,
    pub(crate) parameters: Vec<String>,
    pub(crate) body: Vec<String>,
    /// The file and the bytes of the `#define`. A `-D` option has none.
    pub(crate) directive: Option<(usize, Range<usize>)>,
    /// The macro ends a declaration, or opens or closes a scope, so no semicolon need follow it.
    pub(crate) is_complete: bool,
    pub(crate) is_balanced: bool,
    /// The body has an operator that binds less tightly than a condition, outside any brackets.
    pub(crate) is_loose: bool,
    /// The macro evaluates each argument once and in order, as a function would.
    pub is_like_function: bool,
}

impl Macro {
    /// The words of the macro's body, other than its parameters.
    pub(crate) fn free_words(&self) -> impl Iterator<Item = &str> {
        let is_word = |text: &&str| Token { text, start: 0 }.is_word();
        let free = self.body.iter().filter(|it| !self.parameters.contains(it));
        free.map(String::as_str).filter(is_word)
    }
}

impl Macros {
    /// Each option is `NAME=value`.
    pub(crate) fn of(options: &[String], files: &[Tokens]) -> Self {
        let mut macros = Self::default();
        for option in options {
            macros.define(&Vec::from_iter(lex(&option.replacen('=', " ", 1))), None);
        }
        // Headers come first, since a macro is judged by the macros that it uses.
        for (number, file) in files.iter().enumerate().rev() {
            for directive in file.directives_named("define") {
                macros.define(&directive.operands, Some((number, directive.range.clone())));
            }
        }
        macros
    }

    fn define(&mut self, operands: &[Token], directive: Option<(usize, Range<usize>)>) {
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
            directive,
            parameters: parameters.iter().map(|&name| name.to_owned()).collect(),
            body: body.iter().map(|token| token.text.to_owned()).collect(),
            is_complete: last.is_some_and(ends),
            is_balanced: is_balanced(body),
            is_loose: outermost(body).any(|(_, token)| matches!(token.text, "?" | "," | "=" | ";")),
        };
        let all = self.0.entry(name.text.to_owned()).or_default();
        if definition.directive.is_none() {
            // Of two options for one macro, the later holds.
            all.clear();
        }
        all.push(definition);
    }

    /// A macro's name as this table holds it, and its definitions.
    pub(crate) fn entry(&self, name: &str) -> Option<(&str, &[Macro])> {
        let (name, definitions) = self.0.get_key_value(name)?;
        Some((name, definitions))
    }

    /// Every definition of a macro. That of a `-D` option comes first.
    pub(crate) fn named(&self, name: &str) -> &[Macro] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether some definition of `name` passes the test.
    pub fn any(&self, name: &str, test: impl Fn(&Macro) -> bool) -> bool {
        self.named(name).iter().any(test)
    }

    /// Whether a macro may turn its argument at this position into a string, with `#`. Any argument
    /// may, if the macro uses another that has a `#`.
    pub(crate) fn may_stringify(&self, name: &str, position: usize) -> bool {
        self.any(name, |definition| {
            let parameter = definition.parameters.get(position);
            let is_it = |word| parameter.is_none_or(|parameter| parameter == word);
            let mut pairs = definition.body.windows(2);
            pairs.any(|pair| pair[0] == "#" && is_it(&pair[1]))
                || self.expand(definition.free_words()).contains("#")
        })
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
