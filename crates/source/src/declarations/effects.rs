//! Finds the expressions that may have side effects, for which the order of evaluation matters.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::DeclarationIndex;
use crate::syntax::{Call, base_name, declared_names, descendants};

pub struct Effects<'a> {
    text: &'a str,
    declarations: &'a DeclarationIndex,
    /// Calling one of these, such as a generator, runs code that its name does not show.
    variables: HashSet<&'a str>,
}

impl<'a> Effects<'a> {
    /// For expressions under `root`, which is the tree of `text`.
    pub fn within(root: Node, text: &'a str, declarations: &'a DeclarationIndex) -> Self {
        let nodes = descendants(root).filter(|node| node.kind().ends_with("declaration"));
        let names = nodes.flat_map(|node| declared_names(node, text));
        Self {
            text,
            declarations,
            variables: names
                .filter(|name| !declarations.has_function(name))
                .collect(),
        }
    }

    pub fn may_be_in(&self, expression: Node) -> bool {
        let declarations = self.declarations;
        let spelled = |node: Node| &self.text[node.byte_range()];
        descendants(expression).any(|node| match node.kind() {
            "update_expression" | "assignment_expression" => true,
            "identifier" => {
                declarations.macros.has(spelled(node)) && declarations.has_effects(spelled(node))
            }
            _ => Call::at(node).is_some_and(|call| {
                let name = base_name(spelled(call.callee));
                // Such as `clock()`.
                let is_unknown = call.arguments.is_empty() && !declarations.has_function(name);
                let is_hidden = is_unknown || self.variables.contains(name);
                declarations.has_effects(name) || (call.callee.kind() == "identifier" && is_hidden)
            }),
        })
    }
}
