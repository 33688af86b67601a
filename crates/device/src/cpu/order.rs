//! CUDA evaluates `f(next(), next())` from the left and g++ from the right. Where that could matter,
//! the operands go through a braced list, which has a fixed order.

use branchstat_source::syntax::{Call, ancestors, base_name, descendants, words};
use branchstat_source::{DeclarationIndex, Edit, Effects, edited, syntax};
use tree_sitter::Node;

const CLOSING: &str = "}.get())";

pub(super) fn from_the_left(text: &str, declarations: &DeclarationIndex) -> String {
    edited(text, edits(text, declarations, true))
}

fn edits(text: &str, declarations: &DeclarationIndex, enters_macros: bool) -> Vec<Edit> {
    let (tree, has_operators) = (syntax::parse(text), declarations.has_operators());
    let orderer = Orderer {
        root: tree.root_node(),
        text,
        declarations,
        effects: Effects::within(tree.root_node(), text, declarations),
    };
    let edits = descendants(tree.root_node()).filter_map(|node| {
        let edits = match node.kind() {
            "preproc_arg" if enters_macros => Some(orderer.in_macro(node)),
            _ if node.has_error() => None,
            "binary_expression" if has_operators => orderer.operation(node),
            "argument_list" | "parameter_list" => orderer.construction(node),
            _ => orderer.call(&Call::at(node)?),
        };
        edits.filter(|_| !orderer.names_a_probe(node))
    });
    edits.flatten().collect()
}

struct Orderer<'a> {
    root: Node<'a>,
    text: &'a str,
    declarations: &'a DeclarationIndex,
    effects: Effects<'a>,
}

impl Orderer<'_> {
    /// A constructor's arguments only need braces in place of their parentheses.
    fn construction(&self, list: Node) -> Option<Vec<Edit>> {
        // Without knowing what is a type, a parser takes `Ray ray(next(s), next(s))` for a prototype.
        let has_effects = |argument: &Node| match list.kind() {
            "parameter_list" => {
                let spelled = self.spelled(*argument);
                let is_call = spelled.ends_with(')') && !spelled.contains("(*");
                is_call
                    && words(spelled)
                        .take(1)
                        .any(|name| self.declarations.has_effects(name) || spelled.ends_with("()"))
            }
            _ => self.has_effects(*argument),
        };
        if list.named_child_count() < 2 {
            return None;
        }
        let is_construction = match list.parent()?.kind() {
            "new_expression" => list.prev_sibling()?.kind() != "new",
            "field_initializer" => true,
            "init_declarator" | "function_declarator" => is_run_in_a_function(self.root, list),
            _ => false,
        };
        let is_wanted = is_construction
            && list
                .named_children(&mut list.walk())
                .filter(has_effects)
                .count()
                > 1;
        let (start, end) = (list.start_byte(), list.end_byte());
        is_wanted.then(|| {
            vec![
                (start..start + 1, "{".to_owned()),
                (end - 1..end, "}".to_owned()),
            ]
        })
    }

    fn spelled(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    fn names_in(&self, node: Node) -> Vec<&str> {
        let names = descendants(node).filter(|part| part.kind() == "identifier");
        names.map(|name| self.spelled(name)).collect()
    }

    fn has_effects(&self, node: Node) -> bool {
        self.effects.may_be_in(node)
    }

    /// A macro's body is only text to the parser, so it is parsed again as that of a function.
    fn in_macro(&self, body: Node) -> Vec<Edit> {
        const OPENING: &str = "void f() {";
        let spelled = self.spelled(body);
        if !spelled.contains(',') || !words(spelled).any(|word| self.declarations.has_effects(word))
        {
            return Vec::new();
        }
        let text = &format!("{OPENING}{}\n;}}", spelled.replace("\\\n", " \n"));
        let moved = |byte: usize| body.start_byte() + byte - OPENING.len();
        let edits = edits(text, self.declarations, false).into_iter();
        edits
            .map(|(range, new)| (moved(range.start)..moved(range.end), new))
            .collect()
    }

    fn call(&self, call: &Call) -> Option<Vec<Edit>> {
        let arguments = Some(&call.arguments).filter(|arguments| arguments.len() > 1)?;
        let with_effects: Vec<_> = arguments.iter().filter(|&&a| self.has_effects(a)).collect();
        // Such as the first argument of `f(state.last, next(state))`.
        let is_affected = |argument: &Node| {
            let own = self.names_in(*argument);
            let shares =
                |&&other: &&Node| self.names_in(other).iter().any(|name| own.contains(name));
            !with_effects.contains(&argument) && with_effects.iter().any(shares)
        };
        let callee = self.spelled(call.callee);
        let is_probed = callee.starts_with("BRANCHSTAT_NONFINITE(");
        let is_macro = self.declarations.is_macro(callee)
            && !self.declarations.macros.any(callee, |m| m.is_like_function);
        let is_list = |argument: &Node| {
            matches!(
                argument.kind(),
                "initializer_list" | "parameter_pack_expansion"
            )
        };
        if (with_effects.len() < 2 && !arguments.iter().any(is_affected))
            || (!is_probed && (is_macro || callee.contains('(')))
            || callee.contains('\n')
            || arguments.iter().any(is_list)
            || !is_run_in_a_function(self.root, call.node)
        {
            return None;
        }

        // A null pointer constant stops being one when it is forwarded, so constants stay put.
        let passed = arguments
            .iter()
            .enumerate()
            .map(|(index, &argument)| match argument.kind() {
                "number_literal" | "null" | "string_literal" => self.spelled(argument).to_owned(),
                _ => forwarded(index),
            });
        let called = format!("{callee}({})", passed.collect::<Vec<_>>().join(", "));
        let list = call.list.byte_range();
        // What lies between these two may end a line, so it stays.
        let mut edits = vec![
            (call.callee.byte_range(), opening(arguments.len(), &called)),
            (list.start..list.start + 1, String::new()),
        ];
        if !self.declarations.may_take_references(base_name(callee)) {
            for range in arguments
                .iter()
                .filter(|&a| is_affected(a))
                .map(Node::byte_range)
            {
                edits.push((
                    range.start..range.start,
                    "::branchstat::cpu::as_it_is_now(".to_owned(),
                ));
                edits.push((range.end..range.end, ")".to_owned()));
            }
        }
        edits.push((list.end - 1..list.end, CLOSING.to_owned()));
        Some(edits)
    }

    /// Whether a macro makes a probe's name of this code's text.
    fn names_a_probe(&self, node: Node) -> bool {
        ancestors(self.root, node)
            .filter_map(Call::at)
            .any(|outer| {
                let expansion = self
                    .declarations
                    .macros
                    .expand([self.spelled(outer.callee)]);
                expansion.contains("#") && expansion.iter().any(|word| word.starts_with("COUNT_"))
            })
    }

    /// An overloaded operator is a call too.
    fn operation(&self, node: Node) -> Option<Vec<Edit>> {
        let part = |name| node.child_by_field_name(name);
        let (left, operator, right) = (part("left")?, part("operator")?, part("right")?);
        let is_unordered = matches!(operator.kind(), "+" | "-" | "*" | "/" | "^" | "&" | "|");
        if !is_unordered
            || !self.has_effects(right)
            || !self.has_effects(left)
            || !is_run_in_a_function(self.root, node)
        {
            return None;
        }
        let applied = format!("{} {} {}", forwarded(0), operator.kind(), forwarded(1));
        let (start, end) = (node.start_byte(), node.end_byte());
        Some(vec![
            (start..start, opening(2, &applied)),
            (operator.byte_range(), ",".to_owned()),
            (end..end, CLOSING.to_owned()),
        ])
    }
}

fn opening(operands: usize, result: &str) -> String {
    let parameters: Vec<_> = (0..operands)
        .map(|index| format!("auto&& argument{index}"))
        .collect();
    let parameters = parameters.join(", ");
    format!(
        "(::branchstat::cpu::InOrder{{[&]({parameters}) -> decltype(auto) {{ return {result}; }}, "
    )
}

fn forwarded(index: usize) -> String {
    format!("static_cast<decltype(argument{index})>(argument{index})")
}

/// Only there may a lambda stand.
fn is_run_in_a_function(root: Node, node: Node) -> bool {
    let unevaluated = ["template_argument_list", "decltype", "sizeof_expression"];
    ancestors(root, node)
        .take_while(|outer| !unevaluated.contains(&outer.kind()))
        .any(|outer| outer.kind() == "compound_statement")
}
