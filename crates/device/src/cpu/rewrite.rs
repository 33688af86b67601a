//! The pieces of CUDA that macros cannot turn into C++. `cpu/rewrites.h` is their other half.

use std::ops::Range;
use std::sync::LazyLock;

use branchstat_source::syntax::{EXTERN_SHARED, ancestors, declared_names, descendants, words};
use branchstat_source::{DeclarationIndex, Edit, edited, syntax};
use regex::Regex;
use tree_sitter::Node;

use super::{order, ptx};

/// One file of device code, as the host compiler needs it.
pub(super) fn for_host_compiler(text: &str, declarations: &DeclarationIndex) -> String {
    let text = edited(text, [ptx::as_calls(text), align_anywhere(text)].concat());
    let text = order::from_the_left(&text, declarations);
    let mut edits = bind_dynamic_shared(&text);
    edits.extend(honour_volatile(&text));
    edited(&text, edits)
}

/// nvcc takes `alignas` after another specifier, where g++ takes only its own attribute.
fn align_anywhere(text: &str) -> Vec<Edit> {
    static LATE: LazyLock<Regex> = LazyLock::new(|| {
        let specifiers = "__shared__|__device__|__constant__|static|extern";
        Regex::new(&format!(r"\b(?:{specifiers})\s+(alignas)\b")).expect("a valid pattern")
    });
    let keywords = LATE.captures_iter(text).filter_map(|found| found.get(1));
    let edits = keywords.map(|keyword| (keyword.range(), "BRANCHSTAT_ALIGNAS".to_owned()));
    edits.collect()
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

/// Threads talk through `volatile` memory with no barrier, trusting a warp to move in step and other
/// warps to go on. Here they take turns, so such code must say when.
fn honour_volatile(text: &str) -> Vec<Edit> {
    if !text.contains("volatile") && !text.contains("atomic") {
        return Vec::new();
    }
    let tree = syntax::parse(text);
    let spelled = |node: Node| &text[node.byte_range()];
    let mut volatiles: Vec<(&str, Range<usize>)> = Vec::new();
    let mut edits = Vec::new();
    let mut wrap = |node: Node, opening: &str, closing: &str| {
        let Range { start, end } = node.byte_range();
        edits.extend([
            (start..start, opening.to_owned()),
            (end..end, closing.to_owned()),
        ]);
    };
    for node in descendants(tree.root_node()) {
        let part = |name| node.child_by_field_name(name);
        let is_volatile = |word: &str| {
            let mut known = volatiles.iter();
            word == "volatile"
                || known.any(|(name, scope)| *name == word && scope.contains(&node.start_byte()))
        };
        match node.kind() {
            "declaration" | "parameter_declaration" | "field_declaration" => {
                let before_value = spelled(node).split('=').next().unwrap_or_default();
                if words(before_value).any(|word| word == "volatile") {
                    let function = ancestors(tree.root_node(), node)
                        .find(|outer| outer.kind() == "function_definition");
                    let scope = function.map_or(0..text.len(), |function| function.byte_range());
                    volatiles.extend(
                        declared_names(node, text)
                            .into_iter()
                            .map(|name| (name, scope.clone())),
                    );
                }
            }
            "while_statement" | "do_statement" | "for_statement" => {
                let Some(condition) = part("condition").filter(|c| !c.has_error()) else {
                    continue;
                };
                let is_polled = |word: &str| is_volatile(word) || word.starts_with("atomic");
                if words(spelled(condition)).any(is_polled) {
                    wrap(condition, "(BRANCHSTAT_STILL_WAITS(", "))");
                }
            }
            "assignment_expression" => {
                let Some((left, right)) = part("left").zip(part("right")) else {
                    continue;
                };
                let is_statement = node
                    .parent()
                    .is_some_and(|p| p.kind() == "expression_statement");
                let is_store = left.kind() == "subscript_expression"
                    && words(spelled(left)).take(1).any(is_volatile);
                if is_statement
                    && is_store
                    && !node.has_error()
                    && right.kind() != "initializer_list"
                {
                    wrap(right, "::branchstat::cpu::in_step(", "), __activemask()");
                }
            }
            _ => {}
        }
    }
    edits
}
