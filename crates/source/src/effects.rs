//! Tells the expressions that may change something, for which the order of evaluation matters.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::DeclarationIndex;
use crate::syntax::{Call, base_name, declared_names, descendants};

pub struct Effects<'a> {
    text: &'a str,
    outline: &'a DeclarationIndex,
    /// Calling one of these, such as a generator, runs code that its name does not show.
    variables: HashSet<&'a str>,
}

impl<'a> Effects<'a> {
    /// For expressions under `root`, which is the tree of `text`.
    pub fn within(root: Node, text: &'a str, outline: &'a DeclarationIndex) -> Self {
        let declarations = descendants(root).filter(|node| node.kind().ends_with("declaration"));
        let names = declarations.flat_map(|node| declared_names(node, text));
        Self {
            text,
            outline,
            variables: names.filter(|name| !outline.has_function(name)).collect(),
        }
    }

    pub fn may_be_in(&self, expression: Node) -> bool {
        let (outline, spelled) = (self.outline, |node: Node| &self.text[node.byte_range()]);
        descendants(expression).any(|node| match node.kind() {
            "update_expression" | "assignment_expression" => true,
            "identifier" => outline.macros.has(spelled(node)) && outline.has_effects(spelled(node)),
            _ => Call::at(node).is_some_and(|call| {
                let name = base_name(spelled(call.callee));
                // Such as `clock()`.
                let is_unknown = call.arguments.is_empty() && !outline.has_function(name);
                let is_hidden = is_unknown || self.variables.contains(name);
                outline.has_effects(name) || (call.callee.kind() == "identifier" && is_hidden)
            }),
        })
    }
}
