//! Recognises constant expressions: those whose value the source fixes for a whole launch.

use std::collections::HashSet;

use tree_sitter::Node;

use super::body::Body;
use crate::DeclarationIndex;
use crate::declarations::declarator::ItemKind;
use crate::syntax::tokens::integer;
use crate::syntax::{descendants_while, words};

const TYPE_WORDS: &str =
    "bool char double float int long short signed size_t sizeof static_cast unsigned";

#[derive(Clone)]
pub(super) struct Constants<'a> {
    declarations: &'a DeclarationIndex,
    names: HashSet<&'a str>,
    /// The function's own variables, which hide those outside it.
    variables: HashSet<&'a str>,
}

impl<'a> Constants<'a> {
    pub fn of(declarations: &'a DeclarationIndex) -> Self {
        let constants = declarations.items.iter().filter(|item| {
            let is_shared = item.parent.is_none() || item.is("static");
            let is_fixed = item.is("constexpr") || (item.is("const") && !item.is("*") && is_shared);
            item.kind() == ItemKind::Enum || (item.is_variable() && is_fixed) || item.is("typedef")
        });
        let names = constants.flat_map(|item| &item.declarator.names);
        Self {
            declarations,
            names: names.map(String::as_str).chain(["warpSize"]).collect(),
            variables: HashSet::new(),
        }
    }

    /// These constants, with one function's template parameters and local constants added.
    pub fn within(&self, body: &'a Body) -> Self {
        let mut inner = self.clone();
        let owners = std::iter::successors(Some(body.function), |item| {
            item.parent.map(|parent| &self.declarations.items[parent])
        });
        let parameters =
            owners.flat_map(|item| item.declarator.template_parameters.iter().flatten());
        inner.names.extend(parameters.map(String::as_str));
        for node in body
            .nodes()
            .filter(|node| node.kind().ends_with("declaration"))
        {
            let is_const = words(body.text(node))
                .take(3)
                .any(|word| word.starts_with("const"));
            for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
                let value = declarator.child_by_field_name("value");
                let name = words(body.text(declarator))
                    .find(|word| !matches!(*word, "const" | "__restrict__"));
                match is_const && value.is_some_and(|value| inner.has(value, body)) {
                    true => inner.names.extend(name),
                    false => inner.variables.extend(name),
                }
            }
        }
        inner
    }

    /// Whether an expression is constant.
    pub fn has(&self, expression: Node, body: &Body) -> bool {
        // Types, sizes and names with a scope are the same for every thread.
        let is_fixed = |node: Node| {
            let kinds = [
                "sizeof_expression",
                "alignof_expression",
                "type_descriptor",
                "template_argument_list",
            ];
            kinds.contains(&node.kind())
                || (node.kind() == "qualified_identifier" && !body.text(node).contains("atomic"))
        };
        descendants_while(expression, |node| !is_fixed(node)).all(|node| match node.kind() {
            "identifier" => self.has_name(body.text(node)),
            "this" | "subscript_expression" | "pointer_expression" | "lambda_expression" => false,
            _ => true,
        })
    }

    /// A clamp's bound may also be in constant memory, as `limits.high` is.
    pub fn is_bound(&self, expression: Node, body: &Body) -> bool {
        let text = body.text(expression).trim_start_matches('-');
        let name = text.split('.').next().unwrap_or(text);
        let is_plain = !text.contains(|c: char| !c.is_alphanumeric() && !"._".contains(c));
        let is_in_constant_memory =
            !self.variables.contains(name) && self.declarations.is_constant_memory(name);
        (is_plain && is_in_constant_memory) || self.has(expression, body)
    }

    pub fn has_name(&self, name: &str) -> bool {
        let macros = &self.declarations.macros;
        let is_constant = |word: &str| {
            // A name in capitals that the unit does not declare is a library's, like FLT_MAX.
            let is_library = word.len() > 2 && !word.contains(char::is_lowercase);
            let is_known = self.names.contains(word)
                || macros.has(word)
                || TYPE_WORDS.split(' ').any(|t| t == word);
            let is_word = word.starts_with(|c: char| c.is_alphabetic() || c == '_');
            !is_word
                || (!self.variables.contains(word)
                    && (is_known || (is_library && !self.is_variable(word))))
        };
        macros.expand([name]).into_iter().all(is_constant)
    }

    fn is_variable(&self, name: &str) -> bool {
        let mut items = self.declarations.items.iter();
        items.any(|item| item.is_variable() && item.declares(name))
    }

    /// The value of a number, or of a macro that is only a number, without its sign.
    pub fn magnitude(&self, expression: Node, body: &Body) -> Option<f64> {
        let literal = |text: &str| {
            let digits = text.trim_matches(['(', ')', '-', '+', ' ']);
            let is_number = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.');
            let float = || digits.trim_end_matches(char::is_alphabetic).parse().ok();
            let value = integer(digits).map(|value| value as f64).or_else(float);
            value.filter(|_| is_number)
        };
        match self.declarations.macros.named(body.text(expression)) {
            [] if body.text(expression) == "warpSize" => Some(32.0),
            [] if expression.kind() == "sizeof_expression" => Some(1.0),
            [] => literal(body.text(expression)),
            definitions => {
                let mut values = definitions.iter().map(|it| literal(&it.body.concat()));
                values.try_fold(f64::INFINITY, |least, value| Some(least.min(value?)))
            }
        }
    }
}
