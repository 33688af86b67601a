//! The two pieces of CUDA that macros cannot turn into C++. `cpu/rewrites.h` is their other half.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::source::syntax::{self, Call, EXTERN_SHARED, base_name, descendants};
use crate::source::{Edit, Outline};

pub(super) fn edits(text: &str, outline: &Outline) -> Vec<Edit> {
    let mut edits = bind_dynamic_shared(text);
    edits.extend(order_arguments(text, outline));
    edits
}

/// All `extern __shared__` arrays are views of one block of memory.
fn bind_dynamic_shared(text: &str) -> Vec<Edit> {
    let declarations = EXTERN_SHARED.captures_iter(text);
    let edits = declarations.map(|declaration| {
        let part = |group| declaration.get(group).map_or("", |part| part.as_str());
        let (qualifiers, element, name, rows) = (part(1), part(2), part(3), part(4));
        let mut reference = format!(
            "static thread_local {qualifiers}{element}(&{name})[]{rows} = \
             ::branchstat::cpu::DynamicShared{{}}"
        );
        let lost_lines = part(0).lines().count() - reference.lines().count();
        reference += &"\n".repeat(lost_lines);
        (declaration.get_match().range(), reference)
    });
    edits.collect()
}

/// CUDA evaluates `f(next(), next())` from the left and g++ from the right, so calls in which
/// several arguments may have side effects go through a braced list, which has a fixed order.
fn order_arguments(text: &str, outline: &Outline) -> Vec<Edit> {
    let own_functions = outline.function_names();
    let tree = syntax::parse(text);
    let mut edits = Vec::new();
    for call in descendants(tree.root_node()).filter_map(Call::at) {
        let callee = &text[call.callee.byte_range()];
        let is_list = |argument: &Node| argument.kind() == "initializer_list";
        let with_effects = call.arguments.iter();
        let with_effects = with_effects.filter(|&&a| may_have_effects(a, text, &own_functions));
        if with_effects.count() < 2
            || call.node.has_error()
            || outline.is_macro(callee)
            || call.arguments.iter().any(is_list)
            || callee.contains(['\n', '('])
            || !is_run_in_a_function(call.node)
        {
            continue;
        }
        // A null pointer constant stops being one when it is forwarded, so constants stay put.
        let mut parameters = Vec::new();
        let mut passed = Vec::new();
        for (index, argument) in call.arguments.iter().enumerate() {
            parameters.push(format!("auto&& argument{index}"));
            passed.push(match argument.kind() {
                "number_literal" | "null" | "string_literal" => {
                    text[argument.byte_range()].to_owned()
                }
                _ => format!("static_cast<decltype(argument{index})>(argument{index})"),
            });
        }
        let (parameters, passed) = (parameters.join(", "), passed.join(", "));
        let opening = format!(
            "(::branchstat::cpu::InOrder{{[&]({parameters}) -> decltype(auto) \
             {{ return {callee}({passed}); }}, "
        );
        let list = call.list.byte_range();
        edits.push((call.node.start_byte()..list.start + 1, opening));
        edits.push((list.end - 1..list.end, "}.get())".to_owned()));
    }
    edits
}

fn may_have_effects(expression: Node, text: &str, own_functions: &HashSet<&str>) -> bool {
    descendants(expression).any(|node| match Call::at(node) {
        Some(call) => {
            let name = base_name(&text[call.callee.byte_range()]);
            // A call with no arguments is there for its effects, as in `generator()`.
            call.arguments.is_empty()
                || own_functions.contains(name)
                || name.starts_with("curand")
                || name.starts_with("atomic")
        }
        None => matches!(node.kind(), "update_expression" | "assignment_expression"),
    })
}

/// Only there may a lambda stand.
fn is_run_in_a_function(call: Node) -> bool {
    let unevaluated = ["template_argument_list", "decltype", "sizeof_expression"];
    std::iter::successors(call.parent(), Node::parent)
        .take_while(|outer| !unevaluated.contains(&outer.kind()))
        .any(|outer| outer.kind() == "compound_statement")
}
