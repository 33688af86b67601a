//! Finds the expressions in a function that deserve a probe, and the edits that add one.

use std::collections::HashSet;
use std::ops::Range;

use tree_sitter::Node;

use super::body::Body;
use super::constants::Constants;
use super::guards::Guards;
use crate::site::named::NamedProbe;
use crate::syntax::tokens::{Token, extent, outermost, spelled};
use crate::syntax::{Call, base_name, descendants_while, words};
use crate::{DeclarationIndex, Effects, SiteKind};

/// The placeholder in an edit for the probe's key.
pub(super) const KEY: &str = "@";

const NOT_PARSED: &str = "the code around it cannot be parsed without preprocessing";
const ASSERTIONS: [&str; 2] = ["assert", "__builtin_assume"];

type Insertions = Result<Vec<(usize, String)>, &'static str>;

pub(super) struct Proposal {
    pub kind: SiteKind,
    pub range: Range<usize>,
    pub text: String,
    pub is_guard: bool,
    /// What to insert at which bytes of the file, or why nothing can be.
    pub edits: Insertions,
}

pub(super) fn find(
    body: &Body,
    declarations: &DeclarationIndex,
    constants: &Constants,
) -> Vec<Proposal> {
    let finder = Finder {
        body,
        declarations,
        constants: constants.within(body),
        guards: Guards::of(body, declarations),
        effects: Effects::within(body.root(), body.parsed(), declarations),
    };
    let (mut proposals, mut understood) = (Vec::new(), HashSet::new());
    for node in descendants_while(body.root(), |node| !finder.is_left_alone(node)) {
        if finder.is_left_alone(node) {
            let tokens = body.tokens(&body.range(node));
            understood.extend(tokens.iter().map(|token| token.start));
            continue;
        }
        let is_parsed = |parent: Node| !parent.is_error();
        if matches!(node.kind(), "if" | "?" | "/" | "/=") && node.parent().is_some_and(is_parsed) {
            understood.insert(body.range(node).start);
        }
        proposals.extend(match node.kind() {
            "if_statement" => finder.branch(node),
            "conditional_expression" => finder.ternary(node),
            "binary_expression" | "assignment_expression" => finder.division(node),
            _ => Call::at(node).and_then(|call| finder.call(&call)),
        });
    }
    let parsed = body.code.first().map_or(0, |first| first.start)..body.function.range.end;
    let tokens = body.file.all_within(parsed);
    let missed = tokens.filter(|token| !understood.contains(&token.start));
    let mut seen = HashSet::new();
    proposals.extend(missed.flat_map(|token| finder.missed(token, &mut seen)));
    proposals
}

struct Finder<'a> {
    body: &'a Body<'a>,
    declarations: &'a DeclarationIndex,
    constants: Constants<'a>,
    guards: Guards<'a>,
    effects: Effects<'a>,
}

impl Finder<'_> {
    /// Whether a node does not run with the kernel, or has its text used, as in `assert`.
    fn is_left_alone(&self, node: Node) -> bool {
        let text = self.body.text(node);
        match node.kind() {
            "alignof_expression"
            | "array_declarator"
            | "decltype"
            | "enumerator_list"
            | "gnu_asm_expression"
            | "parameter_list"
            | "sizeof_expression"
            | "static_assert_declaration"
            | "template_argument_list" => true,
            "declaration" => words(text)
                .take(3)
                .any(|word| matches!(word, "constexpr" | "static")),
            "condition_clause" => node
                .prev_sibling()
                .is_some_and(|before| before.kind() == "constexpr"),
            "call_expression" => {
                let name = self.body.field(node, "function");
                let expansion = self.declarations.macros.expand([name]);
                let mut uses_text = NamedProbe::MACROS.iter().chain(&ASSERTIONS);
                uses_text.any(|name| expansion.contains(name))
            }
            _ => false,
        }
    }

    fn is_constant(&self, expression: Node) -> bool {
        self.constants.has(expression, self.body)
    }

    fn proposal(&self, kind: SiteKind, node: Node, edits: Insertions) -> Proposal {
        Proposal {
            kind,
            range: self.body.range(node),
            text: self.body.spelled(node),
            is_guard: false,
            edits,
        }
    }

    /// Makes these bytes the last argument of a macro.
    fn wrap(&self, range: Range<usize>, opening: String) -> Insertions {
        match self.body.can_wrap(&range) {
            true => Ok(vec![
                (range.start, format!(" {opening}")),
                (range.end, ")".to_owned()),
            ]),
            false => Err("a preprocessor directive divides it"),
        }
    }

    /// `None` for a condition that is settled when compiling, or that has a probe of its own.
    fn condition(&self, kind: SiteKind, condition: Node, edits: Insertions) -> Option<Proposal> {
        let callee = Call::at(condition).map(|call| self.body.text(call.callee));
        let is_counted = callee.is_some_and(|name| name == "COUNT_IF");
        (!is_counted && !self.is_constant(condition)).then(|| Proposal {
            is_guard: self.guards.has(condition),
            ..self.proposal(kind, condition, edits)
        })
    }

    fn branch(&self, node: Node) -> Option<Proposal> {
        let clause = node
            .child_by_field_name("condition")
            .filter(|&c| !self.is_left_alone(c))?;
        let value = clause.child_by_field_name("value").unwrap_or(clause);
        let tokens = self.body.tokens(&self.body.range(clause));
        let inner = tokens
            .get(1..tokens.len().saturating_sub(1))
            .unwrap_or_default();
        let after_initialiser = outermost(inner).filter(|(_, t)| t.text == ";").last();
        let tested = &inner[after_initialiser.map_or(0, |(at, _)| at + 1)..];
        let edits = match tokens {
            _ if value.kind() == "declaration" => Err("its condition declares a variable"),
            [Token { text: "(", .. }, _, .., Token { text: ")", .. }] => {
                self.wrap(extent(tested), format!("BRANCHSTAT_IF({KEY}, "))
            }
            _ => Err(NOT_PARSED),
        };
        let proposal = self.condition(SiteKind::If, value, edits)?;
        Some(Proposal {
            text: format!("if ({})", spelled(tested)),
            ..proposal
        })
    }

    fn ternary(&self, node: Node) -> Option<Proposal> {
        let condition = node.child_by_field_name("condition")?;
        let range = self.body.range(condition);
        let before = self.body.token_before(range.start);
        let is_assigned = before.ends_with('=') && !matches!(before, "==" | "!=");
        let is_whole = is_assigned
            || "( [ { } ) , ; : ? return else do"
                .split(' ')
                .any(|t| t == before);
        let mut parts = outermost(self.body.tokens(&range));
        let edits =
            if parts.any(|(_, token)| self.declarations.macros.any(token.text, |m| m.is_loose)) {
                Err("a macro in its condition lacks parentheses")
            } else if condition.has_error() || !is_whole {
                Err(NOT_PARSED)
            } else if node.child_by_field_name("consequence").is_none() {
                Err("its condition is also its value")
            } else {
                self.wrap(range, format!("BRANCHSTAT_TERNARY({KEY}, "))
            };
        let proposal = self.condition(SiteKind::Ternary, condition, edits)?;
        Some(Proposal {
            text: format!("{} ?", proposal.text),
            ..proposal
        })
    }

    /// A division is probed at its operator alone, so the compiler decides what the operands are,
    /// macros and all.
    fn division(&self, node: Node) -> Option<Proposal> {
        let part = |name| node.child_by_field_name(name);
        let (left, operator, right) = (part("left")?, part("operator")?, part("right")?);
        let probe = match operator.kind() {
            "/" | "%" => "BRANCHSTAT_DIVIDED",
            "/=" | "%=" => "BRANCHSTAT_DIVIDED_IN_PLACE",
            _ => return None,
        };
        let is_safe = match self.constants.magnitude(right, self.body) {
            Some(divisor) => divisor >= 1.0,
            None => operator.kind().starts_with('%') && self.is_constant(right),
        };
        if is_safe || self.is_constant(node) {
            return None;
        }
        let edits = match self.effects.may_be_in(right) && self.effects.may_be_in(left) {
            true => Err("a probe could change the order of its side effects"),
            false => Ok(vec![(
                self.body.range(operator).start,
                format!(" % {probe}({KEY}) "),
            )]),
        };
        Some(self.proposal(SiteKind::Nonfinite, node, edits))
    }

    fn call(&self, call: &Call) -> Option<Proposal> {
        let written = self.body.text(call.callee);
        if call.callee.kind() == "field_expression"
            || call.arguments.iter().all(|&a| self.is_constant(a))
        {
            return None;
        }
        // A macro may be another name for a function, as in `#define SQRT sqrtf`.
        let name = match self.declarations.macros.named(written) {
            [] => base_name(written),
            [alias, ..] if !alias.takes_arguments && alias.body.len() == 1 => &alias.body[0],
            _ => return None,
        };
        if can_be_nonfinite(name) {
            let is_discarded = call.node.parent()?.kind() == "expression_statement";
            let edits = self.wrap(
                self.body.range(call.callee),
                format!("BRANCHSTAT_NONFINITE({KEY}, "),
            );
            return (!is_discarded).then(|| self.proposal(SiteKind::Nonfinite, call.node, edits));
        }
        let bound = |bound: Node| {
            self.constants
                .is_bound(bound, self.body)
                .then(|| self.body.spelled(bound))
        };
        let (value, probe) = match (clamp_side(name), &call.arguments[..]) {
            (Some(side), &[a, b]) => {
                let (value, bound) = bound(b)
                    .map(|bound| (a, bound))
                    .or(bound(a).map(|bound| (b, bound)))?;
                (value, format!("BRANCHSTAT_{side}({KEY}, ({bound}), "))
            }
            (_, &[value, low, high]) if name == "clamp" => (
                value,
                format!(
                    "BRANCHSTAT_BETWEEN({KEY}, ({}), ({}), ",
                    bound(low)?,
                    bound(high)?
                ),
            ),
            (_, &[value]) if name == "__saturatef" => {
                (value, format!("BRANCHSTAT_BETWEEN({KEY}, 0, 1, "))
            }
            _ => return None,
        };
        let edits = match call.node.has_error() {
            true => Err(NOT_PARSED),
            false => self.wrap(self.body.range(value), probe),
        };
        Some(self.proposal(SiteKind::Clamp, call.node, edits))
    }

    /// Lists a token as unprobed if it holds code that the tree does not show. A macro is listed
    /// once for each function.
    fn missed<'t>(&self, token: &Token<'t>, seen: &mut HashSet<&'t str>) -> Vec<Proposal> {
        let macros = &self.declarations.macros;
        let (words, reason) = match macros.has(token.text) {
            true if macros.any(token.text, |m| m.body.len() < 2)
                || self.constants.has_name(token.text) =>
            {
                return Vec::new();
            }
            true if !seen.insert(token.text) => return Vec::new(),
            true => (macros.expand([token.text]), "it is inside a macro"),
            false if can_be_nonfinite(token.text) => return Vec::new(),
            false => (HashSet::from([token.text]), NOT_PARSED),
        };
        let kinds = SiteKind::AUTOMATIC.into_iter().filter(|kind| match kind {
            SiteKind::If => words.contains("if"),
            SiteKind::Ternary => words.contains("?"),
            SiteKind::Clamp => {
                words.len() > 1 && words.iter().any(|word| clamp_side(word).is_some())
            }
            SiteKind::Nonfinite => words
                .iter()
                .any(|it| matches!(*it, "/" | "/=") || can_be_nonfinite(it)),
            SiteKind::Named | SiteKind::Event => false,
        });
        let proposal = |kind: SiteKind| Proposal {
            kind,
            range: token.start..token.end(),
            text: format!("{} ({})", token.text, kind.name()),
            is_guard: false,
            edits: Err(reason),
        };
        kinds.map(proposal).collect()
    }
}

/// Functions that can make a NaN or an infinity of finite numbers. Each also with `f` after it, and
/// with `__` in front.
const PARTIAL_FUNCTIONS: &str = "acos acosh asin atanh cosh erfcinv erfcx erfinv exp exp10 exp2 \
    expm1 fdivide fmod hypot ldexp lgamma log log10 log1p log2 logb normcdfinv pow rcbrt remainder \
    rhypot rsqrt scalbn sinh sqrt tgamma";
/// Intrinsics that can do the same, each with a rounding mode after it.
const PARTIAL_INTRINSICS: &str = "__ddiv __drcp __dsqrt __fdiv __frcp __frsqrt __fsqrt";

fn can_be_nonfinite(function: &str) -> bool {
    let bare = function.trim_start_matches('_');
    let is_function = |name| matches!(bare.strip_prefix(name), Some("" | "f"));
    let is_intrinsic = |name| function.rsplit_once('_').is_some_and(|(it, _)| it == name);
    PARTIAL_FUNCTIONS.split(' ').any(is_function) || PARTIAL_INTRINSICS.split(' ').any(is_intrinsic)
}

/// For a `min` or a `max`, the end of the name of the macro that probes it.
fn clamp_side(function: &str) -> Option<&'static str> {
    match function {
        "max" | "fmax" | "fmaxf" | "umax" | "llmax" | "ullmax" => Some("AT_LEAST"),
        "min" | "fmin" | "fminf" | "umin" | "llmin" | "ullmin" => Some("AT_MOST"),
        _ => None,
    }
}
