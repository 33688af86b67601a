//! Tells conditions that only ask where a thread is, such as `i < n`, from those that ask about data.

use std::collections::HashSet;

use indexmap::IndexMap;
use tree_sitter::Node;

use super::body::Body;
use crate::DeclarationIndex;
use crate::syntax::{Call, ancestors, base_name, declared_names, descendants, words};

const POSITIONS: [&str; 5] = [
    "threadIdx",
    "blockIdx",
    "thread_rank",
    "thread_index",
    "group_index",
];
/// Functions that make an index of indices.
const ARITHMETIC: [&str; 10] = [
    "min",
    "max",
    "abs",
    "__mul24",
    "__umul24",
    "int",
    "unsigned",
    "static_cast",
    "size",
    "num_threads",
];

pub(super) struct Guards<'a> {
    body: &'a Body<'a>,
    declarations: &'a DeclarationIndex,
    /// Variables that may depend on memory or on floats.
    data: HashSet<&'a str>,
    /// Variables that depend on the thread's position.
    positions: HashSet<&'a str>,
}

impl<'a> Guards<'a> {
    pub fn of(body: &'a Body<'a>, declarations: &'a DeclarationIndex) -> Self {
        let mut guards = Self {
            body,
            declarations,
            data: HashSet::new(),
            positions: POSITIONS.into(),
        };
        let mut flows = Vec::new();
        for node in body.nodes() {
            guards.note(node, &mut flows);
        }
        // A chain of `else if` has each condition flow into all that follow it, so each is judged once.
        let mut targets: IndexMap<_, HashSet<&str>> = IndexMap::new();
        for (variable, value) in flows {
            targets.entry(value).or_default().insert(variable);
        }
        loop {
            let known = guards.data.len() + guards.positions.len();
            for (&value, variables) in &targets {
                if guards.is_data(value) {
                    guards.data.extend(variables);
                }
                if guards.is_position(value) {
                    guards.positions.extend(variables);
                }
            }
            if guards.data.len() + guards.positions.len() == known {
                return guards;
            }
        }
    }

    pub fn has(&self, condition: Node) -> bool {
        self.is_position(condition) && !self.is_data(condition)
    }

    /// Notes what flows into each variable: its values, and the conditions that it is set under.
    fn note(&mut self, node: Node<'a>, flows: &mut Vec<(&'a str, Node<'a>)>) {
        let body = self.body;
        let variable = |field| {
            let mut parts = descendants(node.child_by_field_name(field)?);
            parts
                .find(|part| part.kind() == "identifier")
                .map(|name| body.text(name))
        };
        match node.kind() {
            // A kernel's integer parameters are the same for every thread. A function's may not be.
            "parameter_declaration" if !body.function.is_kernel() => {
                self.data.extend(variable("declarator"))
            }
            "parameter_declaration" | "declaration" => {
                let spelled = self
                    .declarations
                    .macros
                    .expand(words(body.field(node, "type")));
                if spelled.contains("float") || spelled.contains("double") {
                    self.data.extend(declared_names(node, body.parsed()));
                }
            }
            "init_declarator" => {
                flows.extend(variable("declarator").zip(node.child_by_field_name("value")))
            }
            // A store through a pointer leaves the variable that holds the pointer as it was.
            "assignment_expression" if body.field(node, "left").contains(['[', '*', '>']) => {}
            "assignment_expression" | "update_expression" => {
                let Some(variable) = variable("left").or(variable("argument")) else {
                    return;
                };
                let conditions = ancestors(body.root(), node)
                    .filter_map(|outer| outer.child_by_field_name("condition"));
                let values = node.child_by_field_name("right").into_iter();
                flows.extend(values.map(|value| (variable, value)));
                flows.extend(conditions.map(|condition| (variable, condition)));
            }
            // Any code that has a variable's address may set it.
            "pointer_expression" if body.text(node).starts_with('&') => {
                self.data.extend(variable("argument"))
            }
            _ => {}
        }
    }

    fn is_position(&self, expression: Node) -> bool {
        let mentions = self
            .declarations
            .macros
            .expand(words(self.body.text(expression)));
        mentions.iter().any(|word| self.positions.contains(word))
    }

    fn is_data(&self, expression: Node) -> bool {
        descendants(expression).any(|node| {
            let text = self.body.text(node);
            match node.kind() {
                "subscript_expression" | "pointer_expression" | "->" | "^" | "ERROR" => true,
                "number_literal" => text.contains('.'),
                "identifier" => {
                    let mut expansion = self.declarations.macros.expand([text]).into_iter();
                    expansion.any(|word| {
                        word == "["
                            || self.data.contains(word)
                            || self.declarations.has_effects(word)
                    })
                }
                _ => Call::at(node).is_some_and(|call| {
                    let name = base_name(self.body.text(call.callee));
                    !ARITHMETIC.contains(&name)
                        && !POSITIONS.contains(&name)
                        && !self.declarations.macros.has(name)
                }),
            }
        })
    }
}
