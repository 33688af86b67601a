//! Gives a GPU's result where C++ leaves it to the processor: wide shifts, floats that no integer
//! holds, zero divisors, a missing `return` and `long double`. `cpu/undefined.h` is the other half.
//!
//! Only the compiler knows which `>>` is a shift or which `=` converts a float. So a first compile
//! warns of each check that its sanitizer adds, and what those warnings underline is rewritten. The
//! sanitizer stays on afterwards, so an operation that could not be rewritten fails its run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::conversion;
use super::conversion::Search;
use super::preprocessed::{Preprocessed, SourcePosition, Token, partner};

/// The file that a survey seems to come from. It has a line for each token, so the line numbers in
/// a warning are those of tokens.
pub(super) const TOKENS_FILE: &str = "branchstat_tokens";
const QUOTED_TOKENS_FILE: &str = "\"branchstat_tokens\"";

/// This goes in front of the user's code in a main file.
pub(super) const WARNINGS: &str = r#"
#if !defined(__clang__)
extern "C" {
[[gnu::warning("branchstat_operator")]] void __builtin___ubsan_handle_shift_out_of_bounds(void*, void*, void*);
[[gnu::warning("branchstat_operator")]] void __builtin___ubsan_handle_divrem_overflow(void*, void*, void*);
[[gnu::warning("branchstat_conversion")]] void __builtin___ubsan_handle_float_cast_overflow(void*, void*);
[[gnu::warning("branchstat_return")]] void __builtin___ubsan_handle_missing_return(void*);
}
#endif
"#;

/// Whether some conversion was not rewritten, and may yet fail a run.
pub(super) fn checks_conversions(assembly: &str) -> bool {
    let mut calls = assembly.lines().filter(|line| !line.starts_with("\t."));
    calls.any(|line| line.starts_with('\t') && line.contains("__ubsan_handle_float_cast_overflow"))
}

/// Each kind of edit, in the order in which those of the same tokens nest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Conversion,
    /// The method of `Operands` that stands for the operator.
    Operator(&'static str),
    Assignment,
    MissingReturn,
    LongDouble,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    first: usize,
    /// Reversed, so that of two edits which start together the outer one comes first.
    last: std::cmp::Reverse<usize>,
    kind: Kind,
    /// The operator, or whichever token is the reason for the edit.
    pivot: usize,
}

impl Edit {
    fn new(kind: Kind, pivot: usize, tokens: RangeInclusive<usize>) -> Self {
        Self {
            first: *tokens.start(),
            last: std::cmp::Reverse(*tokens.end()),
            kind,
            pivot,
        }
    }
}

/// Preprocessed code, and the edits to be made to it.
pub(super) struct Rewriting<'a> {
    code: &'a Preprocessed<'a>,
    edits: BTreeSet<Edit>,
}

impl<'a> Rewriting<'a> {
    pub fn of(code: &'a Preprocessed<'a>) -> Self {
        let edits = long_doubles(&code.tokens).collect();
        Self { code, edits }
    }

    /// The text to build.
    pub fn text(&self) -> String {
        self.positioned(|_, token| token.position)
    }

    /// The text to compile for the messages that `learn` and `give_up_on_errors` read.
    pub fn survey(&self) -> String {
        self.positioned(|index, token| match token.position.is_system {
            true => token.position,
            false => SourcePosition {
                file: QUOTED_TOKENS_FILE,
                line: index as u32 + 1,
                is_system: false,
            },
        })
    }

    /// The compiler shows which lines a warning covers only if it can read them.
    pub fn tokens_file(&self) -> String {
        "_\n".repeat(self.code.tokens.len())
    }

    /// Adds an edit for each operation that the warnings of a survey point to.
    pub fn learn(&mut self, log: &str, search: Search) {
        let tokens = &self.code.tokens;
        let bit_fields = bit_fields(tokens);
        // A bit field promotes by its width, which a function's parameter would lose.
        let is_bit_field = |end: usize| {
            let mut operand = tokens[..=end].iter().rev().map(|token| token.text);
            operand
                .find(|&text| text != ")")
                .is_some_and(|name| bit_fields.contains(name))
        };
        for (finding, pivot, range) in findings(log, tokens.len()) {
            let range = conversion::expression(tokens, range);
            let (first, last) = (*range.start(), *range.end());
            let is_conversion = finding == Finding::Conversion;
            if is_conversion {
                let edit = |operand| Edit::new(Kind::Conversion, pivot, operand);
                if search == Search::Second {
                    self.edits.remove(&edit(range.clone()));
                    let casts = conversion::operands_of_casts(tokens, range.clone());
                    self.edits.extend(casts.into_iter().map(edit));
                }
                let operands = conversion::operands(tokens, pivot, range, search);
                self.edits.extend(operands.into_iter().map(edit));
            }
            if finding == Finding::Overflow {
                self.edits
                    .insert(Edit::new(Kind::Conversion, pivot, first..=last));
            }
            if finding == Finding::MissingReturn {
                let end = end_of_function(tokens, pivot);
                let edit = end.map(|end| Edit::new(Kind::MissingReturn, end, end..=end));
                self.edits.extend(edit);
            }
            let is_operator = finding == Finding::Operator;
            let kind = match tokens[pivot].text {
                _ if pivot <= first || last <= pivot => continue,
                "<<" if is_operator => Kind::Operator("shifted_left"),
                ">>" if is_operator => Kind::Operator("shifted_right"),
                "/" if is_operator => Kind::Operator("quotient"),
                "%" if is_operator => Kind::Operator("remainder"),
                "<<=" | ">>=" | "/=" | "%=" | "+=" | "-=" | "*="
                    if is_operator || is_conversion =>
                {
                    Kind::Assignment
                }
                _ => continue,
            };
            // With a literal count or divisor, nvcc drops the operation and leaves any value.
            let is_literal = pivot + 1 == last && tokens[last].text.starts_with(char::is_numeric);
            let has_bit_field = is_bit_field(pivot - 1) || is_bit_field(last);
            if !(has_bit_field || is_operator && is_literal) {
                self.edits.insert(Edit::new(kind, pivot, first..=last));
            }
        }
    }

    /// Drops the edits that may have caused a survey's errors, and tells whether there were any.
    pub fn give_up_on_errors(&mut self, log: &str) -> bool {
        let blamed: BTreeSet<_> = findings(log, self.code.tokens.len())
            .filter(|(finding, ..)| *finding == Finding::Error)
            .map(|(_, token, _)| token)
            .collect();
        let before = self.edits.len();
        // An error may be reported at the token that follows its cause.
        self.edits.retain(|edit| {
            let mut within = blamed.range(edit.first..=edit.last.0 + 1);
            within.next().is_none() && !blamed.contains(&edit.pivot)
        });
        // Failing that, the likeliest kind goes, and then all that the sanitizer stands behind.
        if self.edits.len() == before {
            self.edits.retain(|edit| edit.kind != Kind::Conversion);
        }
        if self.edits.len() == before {
            self.edits.retain(|edit| edit.kind == Kind::LongDouble);
        }
        self.edits.len() < before
    }

    fn positioned(&self, position: impl Fn(usize, &Token<'a>) -> SourcePosition<'a>) -> String {
        #[derive(Default)]
        struct Spelling<'a> {
            before: String,
            instead: Option<&'a str>,
            after: String,
        }
        let mut spellings = HashMap::<usize, Spelling>::new();
        for edit in &self.edits {
            let (pivot, last) = (edit.pivot, edit.last.0);
            let mut wrap = |last, opening: &str, closing: &str| {
                let before = &mut spellings.entry(edit.first).or_default().before;
                *before += &format!("::branchstat::cpu::{opening}");
                let after = &mut spellings.entry(last).or_default().after;
                after.insert_str(0, closing);
            };
            match edit.kind {
                Kind::Conversion => wrap(last, "converted((", "))"),
                Kind::Assignment => wrap(pivot - 1, "in_place(", ")"),
                Kind::Operator(method) => {
                    wrap(last, "Operands{", &format!("}}.{method}()"));
                    spellings.entry(pivot).or_default().instead = Some(",");
                }
                Kind::MissingReturn => {
                    let ending = "return ::branchstat::cpu::MissingResult{}; }";
                    spellings.entry(pivot).or_default().instead = Some(ending);
                }
                Kind::LongDouble => {
                    let shortened = match self.code.tokens[pivot].text {
                        "long" => "",
                        literal => literal.trim_end_matches(['l', 'L']),
                    };
                    spellings.entry(pivot).or_default().instead = Some(shortened);
                }
            }
        }
        self.code.text(|index, token| {
            let edit = spellings.remove(&index).unwrap_or_default();
            let spelling = edit.before + edit.instead.unwrap_or(token.text) + &edit.after;
            (spelling, position(index, token))
        })
    }
}

/// What a survey's log says of some tokens. All but the last two are the marks of [`WARNINGS`].
#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Operator,
    Conversion,
    MissingReturn,
    /// A constant is out of its type's range.
    Overflow,
    Error,
}

/// Each finding of a survey, the token that it points to, and those that the excerpt under it shows.
/// A `Diagnostic` would not do, since it drops the excerpt.
fn findings(
    log: &str,
    tokens: usize,
) -> impl Iterator<Item = (Finding, usize, RangeInclusive<usize>)> {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            format!(r"(?m)^{TOKENS_FILE}:(\d+)(?::\d+)?: +(.*)\n((?:[ \d.+]+(?:\|.*)?\n)*)");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let token_at = move |line: &str| {
        let index = line.trim().parse::<usize>().ok()?.checked_sub(1)?;
        Some(index).filter(|&index| index < tokens)
    };
    MESSAGE.captures_iter(log).filter_map(move |found| {
        let (_, [line, message, excerpt]) = found.extract();
        let finding = match message {
            _ if message.contains("branchstat_operator") => Finding::Operator,
            _ if message.contains("branchstat_conversion") => Finding::Conversion,
            _ if message.contains("branchstat_return") => Finding::MissingReturn,
            _ if message.ends_with("[-Woverflow]") => Finding::Overflow,
            _ if message.starts_with("note") || message.starts_with("warning") => return None,
            _ => Finding::Error,
        };
        let pivot = token_at(line)?;
        let margins = excerpt.lines().filter_map(|line| line.split_once('|'));
        let shown = margins.filter_map(|(margin, _)| token_at(margin));
        let (first, last) = shown.fold((pivot, pivot), |(a, b), at| (a.min(at), b.max(at)));
        Some((finding, pivot, first..=last))
    })
}

/// The closing brace of the function that has its name here.
fn end_of_function(tokens: &[Token], name: usize) -> Option<usize> {
    let outermost = std::iter::successors(Some(name), |&at| Some(partner(tokens, at).max(at) + 1));
    let mut outermost = outermost.take_while(|&at| at < tokens.len());
    let body = outermost.find(|&at| tokens[at].text == "{")?;
    Some(partner(tokens, body))
}

/// The names that are declared as in `unsigned flags : 3;`.
fn bit_fields<'a>(tokens: &[Token<'a>]) -> HashSet<&'a str> {
    let declarations = tokens.windows(5).filter_map(|five| {
        let [before, name, colon, _, end] = [0, 1, 2, 3, 4].map(|at| five[at].text);
        let follows_type = before == "," || before.ends_with(char::is_alphanumeric);
        (colon == ":" && follows_type && matches!(end, ";" | "," | "=")).then_some(name)
    });
    declarations.collect()
}

/// A GPU computes `long double` as `double`. The edit of a type covers its whole declaration, so
/// that an overload which would then be a second one for `double` stays as it is.
fn long_doubles<'a>(tokens: &'a [Token]) -> impl Iterator<Item = Edit> + 'a {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?i:0x[\w'.]*p|[\d']*[.e])[\w'+-]*(?i:l)$").expect("a valid pattern")
    });
    let is_double_next = |others: &mut dyn Iterator<Item = &Token>| {
        let mut words = others.map(|token| token.text);
        words.find(|word| !matches!(*word, "const" | "volatile")) == Some("double")
    };
    let has_double = move |at: usize| {
        is_double_next(&mut tokens[at + 1..].iter())
            || is_double_next(&mut tokens[..at].iter().rev())
    };
    let is_boundary = |token: &Token| matches!(token.text, ";" | "{" | "}");
    let of_user = tokens.iter().enumerate();
    let of_user = of_user.filter(|(_, token)| !token.position.is_system);
    of_user.filter_map(move |(at, token)| {
        let range = if token.text == "long" && has_double(at) {
            let first = tokens[..at].iter().rposition(is_boundary);
            let rest = tokens[at..].iter().position(is_boundary);
            first.map_or(0, |end| end + 1)..=at + rest.unwrap_or(0)
        } else if !token.text.starts_with(char::is_alphabetic) && LITERAL.is_match(token.text) {
            at..=at
        } else {
            return None;
        };
        Some(Edit::new(Kind::LongDouble, at, range))
    })
}
