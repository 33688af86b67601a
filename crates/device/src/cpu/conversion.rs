//! Finds the float in a conversion to an integer, from the tokens that the compiler blames.
//!
//! Usually they are the float itself. But g++ keeps no position for a constant, nor in a template for
//! a reference or a unary operation, and then it blames the cast, assignment or call around it.

use std::ops::RangeInclusive;

use super::preprocessed::{Token, partner};

type Tokens = RangeInclusive<usize>;

/// The blame for a call may mean its result or an argument, so there may be two searches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Search {
    First,
    /// For what the first has missed.
    Second,
}

/// The expression that the compiler means by these tokens, without any parentheses around it.
pub(super) fn expression(tokens: &[Token], blamed: Tokens) -> Tokens {
    let (text, (mut first, last)) = (Text(tokens), blamed.into_inner());
    // In a template, the blame for `p[i]` ends at the opening bracket.
    let mut last = text.partner(last).max(last);
    while text.at(first) == "(" && text.partner(first) == last && first + 1 < last {
        (first, last) = (first + 1, last - 1);
    }
    first..=last
}

/// The expressions that may be the float. It does no harm to take an integer for it.
pub(super) fn operands(
    tokens: &[Token],
    pivot: usize,
    blamed: Tokens,
    search: Search,
) -> Vec<Tokens> {
    let text = Text(tokens);
    let (first, last) = blamed.into_inner();
    let is_call = text.at(pivot) == "(" && first < pivot;
    let is_whole = text.is_whole_operand(first, last);
    let mut found = match (text.at(pivot), text.at(last + 1)) {
        _ if is_call && is_whole && search == Search::First => Vec::new(),
        _ if is_call => return text.arguments(pivot),
        // The name in a declaration.
        (_, "=") if first == last => return vec![text.expression_from(last + 2)],
        (_, "(" | "{") if first == last => return text.arguments(last + 1),
        _ if first == last && !is_whole => return text.returned(first).into_iter().collect(),
        ("=", _) => vec![pivot + 1..=last],
        ("(", _) if text.partner(pivot) < last => vec![text.partner(pivot) + 1..=last],
        // A cast in the form of a call.
        (name, _) if pivot == first && name != "(" && text.at(last) == ")" => {
            let opening = text.partner(last);
            let is_cast = name == "static_cast" || opening == first + 1;
            Vec::from_iter(is_cast.then(|| opening + 1..=last - 1))
        }
        _ => Vec::new(),
    };
    found.extend(is_whole.then_some(first..=last));
    found
}

/// The operands of the casts to integers among these tokens. The blame for a constant may be far
/// wider than its cast.
pub(super) fn operands_of_casts(tokens: &[Token], blamed: Tokens) -> Vec<Tokens> {
    let text = Text(tokens);
    let inside = |opening: usize| opening + 1..=text.partner(opening) - 1;
    let operands = blamed.filter_map(|at| {
        let word = text.at(at);
        let is_integer =
            matches!(word, "char" | "short" | "int" | "long" | "unsigned") || word.ends_with("_t");
        match text.at(at + 1) {
            "<" if word == "static_cast" => {
                let opening = (at..tokens.len()).find(|&later| text.at(later) == "(");
                opening.map(inside)
            }
            "(" if is_integer => Some(inside(at + 1)),
            ")" if is_integer && text.at(text.partner(at + 1) - 1) != "sizeof" => {
                let start = at + 2 + usize::from(text.at(at + 2) == "-");
                let is_call = text.at(start + 1) == "(" && text.at(start) != "(";
                Some(at + 2..=text.partner(start + usize::from(is_call)))
            }
            _ => None,
        }
    });
    operands.filter(|operand| !operand.is_empty()).collect()
}

struct Text<'a>(&'a [Token<'a>]);

impl Text<'_> {
    fn at(&self, index: usize) -> &str {
        self.0.get(index).map_or("", |token| token.text)
    }

    fn partner(&self, index: usize) -> usize {
        partner(self.0, index)
    }

    /// Whether they are all of a cast's operand, an argument, a result or a value that is assigned.
    fn is_whole_operand(&self, first: usize, last: usize) -> bool {
        let before = |distance: usize| self.at(first.wrapping_sub(distance));
        let is_deduced = before(1) == "=" && [before(3), before(4)].contains(&"auto");
        let starts = matches!(before(1), "(" | "{" | "," | "=" | "return") && !is_deduced;
        before(1) == ")" || (starts && matches!(self.at(last + 1), ")" | "}" | "," | ";"))
    }

    fn expression_from(&self, first: usize) -> Tokens {
        let mut end = first;
        while !matches!(self.at(end), ")" | "]" | "}" | "," | ";" | "") {
            end = self.partner(end) + 1;
        }
        first..=end - 1
    }

    fn arguments(&self, opening: usize) -> Vec<Tokens> {
        let next = |argument: &Tokens| {
            (self.at(argument.end() + 1) == ",").then(|| self.expression_from(argument.end() + 2))
        };
        let all = std::iter::successors(Some(self.expression_from(opening + 1)), next);
        let may_be_float = |argument: &Tokens| {
            !argument.is_empty() && !matches!(self.at(*argument.start()), "{" | "0" | "__null")
        };
        all.filter(may_be_float).collect()
    }

    /// The result of the `return` statement that this token is in.
    fn returned(&self, index: usize) -> Option<Tokens> {
        let is_start = |&at: &usize| matches!(self.at(at), "return" | ";" | "{" | "}");
        let start = (0..index).rev().find(is_start)?;
        (self.at(start) == "return").then(|| self.expression_from(start + 1))
    }
}
