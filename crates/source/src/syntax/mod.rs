//! The syntax of CUDA source that has not been preprocessed: tokens, names and tree-sitter's trees.
//!
//! Real files often parse with errors, so no user of a tree may require a clean one.

pub(crate) mod brackets;
pub(crate) mod tokens;

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, Parser, Tree};

pub fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_cuda::LANGUAGE.into())
        .expect("the grammar matches the tree-sitter version");
    parser
        .parse(text, None)
        .expect("parsing has a language and no time limit")
}

/// `root` and everything under it, parents first.
pub fn descendants(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    descendants_while(root, |_| true)
}

/// Like [`descendants`], but with nothing under a node that fails the test.
pub(crate) fn descendants_while<'tree>(
    root: Node<'tree>,
    mut may_enter: impl FnMut(Node<'tree>) -> bool,
) -> impl Iterator<Item = Node<'tree>> {
    let mut cursor = Some(root.walk());
    std::iter::from_fn(move || {
        let walker = cursor.as_mut()?;
        let node = walker.node();
        if !may_enter(node) || !walker.goto_first_child() {
            while !walker.goto_next_sibling() {
                if !walker.goto_parent() {
                    cursor = None;
                    break;
                }
            }
        }
        Some(node)
    })
}

/// The nodes above `node`, innermost first. One walk from `root` finds them all, whereas each call
/// of `Node::parent` would start there again.
pub fn ancestors<'tree>(root: Node<'tree>, node: Node<'tree>) -> impl Iterator<Item = Node<'tree>> {
    let inwards = std::iter::successors(Some(root), |outer| outer.child_with_descendant(node));
    let above: Vec<_> = inwards.take_while(|&outer| outer != node).collect();
    above.into_iter().rev()
}

/// The names that a declaration of variables or of a parameter declares.
pub fn declared_names<'text>(node: Node, text: &'text str) -> Vec<&'text str> {
    let mut cursor = node.walk();
    let names = node
        .children_by_field_name("declarator", &mut cursor)
        .filter_map(|declarator| {
            descendants(declarator)
                .find(|part| matches!(part.kind(), "identifier" | "field_identifier"))
        });
    names.map(|name| &text[name.byte_range()]).collect()
}

/// A call expression, taken apart.
pub struct Call<'tree> {
    pub node: Node<'tree>,
    pub callee: Node<'tree>,
    /// The arguments with their parentheses.
    pub list: Node<'tree>,
    pub arguments: Vec<Node<'tree>>,
}

impl<'tree> Call<'tree> {
    pub fn at(node: Node<'tree>) -> Option<Self> {
        if node.kind() != "call_expression" {
            return None;
        }
        let list = node.child_by_field_name("arguments")?;
        let mut cursor = list.walk();
        let children = list.named_children(&mut cursor);
        Some(Self {
            node,
            callee: node.child_by_field_name("function")?,
            list,
            arguments: children.filter(|child| !child.is_extra()).collect(),
        })
    }
}

/// The last name in something like `geo::shade<float, 5>` or `state.next`.
pub fn base_name(name: &str) -> &str {
    let untemplated = name.split('<').next().unwrap_or(name);
    words(untemplated).next_back().unwrap_or(name)
}

pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// Matches `extern __shared__ T name[]`. Its groups are any qualifier before `__shared__`, the
/// type, the name, and any further dimensions.
pub static EXTERN_SHARED: LazyLock<Regex> = LazyLock::new(|| {
    let qualifiers = r"((?:(?:volatile|const|__device__|__align__\([^;]*?\))\s+)*)";
    let pattern = format!(
        r"\b(?:extern\s+{qualifiers}__shared__|__shared__\s+extern)\b([^;\[=]*?)(\w+)\s*\[\s*\]((?:\s*\[[^\]]*\])*)"
    );
    Regex::new(&pattern).expect("a valid pattern")
});
