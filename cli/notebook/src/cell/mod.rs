//! A code cell, and how it becomes a function that keeps its variables whatever happens.

pub mod function;
pub mod syntax;

use std::collections::BTreeSet;
use std::ops::Range;

use ra_ap_syntax::ast::{self, BinaryOp, HasName};
use ra_ap_syntax::{AstNode, SyntaxNode};
use serde::{Deserialize, Serialize};

use syntax::Syntax;

/// A cell, split into its parts. Every range is of bytes in `source`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    pub source: String,
    /// The lines that begin with `:` or `!`.
    pub commands: Vec<Range<usize>>,
    pub items: Vec<Item>,
    pub statements: Vec<Statement>,
}

/// What outlasts the cell as code: a function, type, `use` or the like.
#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub range: Range<usize>,
    pub kind: ItemKind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ItemKind {
    /// An item on which the layout of a value can depend. `shape` is its code, less comments and derives.
    Type { name: String, shape: String },
    /// A function, static or macro.
    Named,
    /// `members` is `None` for the `impl` of a trait.
    Impl {
        header: String,
        members: Option<Vec<String>>,
    },
    /// An import or an attribute of the crate.
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub range: Range<usize>,
    pub declares: Vec<Declared>,
    /// The variables on the left of an `=` in it.
    pub assigns: Vec<String>,
    /// The name of the macro, if the statement is a call of one.
    pub calls_macro: Option<String>,
    /// Whether it is the last expression, which the cell shows.
    pub is_value: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Declared {
    pub name: String,
    pub is_mutable: bool,
}

impl Cell {
    pub fn of(syntax: &Syntax) -> Self {
        let (mut items, mut statements) = (Vec::new(), Vec::new());
        let nodes = Vec::from_iter(syntax.top_level());
        for (index, node) in nodes.iter().enumerate() {
            let mut range = syntax.range(node.text_range());
            if let Some(kind) = item_kind(node) {
                items.push(Item { range, kind });
                continue;
            }
            let is_value = index + 1 == nodes.len() && has_value(node);
            if !is_value {
                // Whatever the parser passed over is left for rustc to judge.
                range.end = syntax.code_end_before(nodes.get(index + 1)).max(range.end);
            }
            let call = node.first_child().and_then(ast::MacroExpr::cast);
            statements.push(Statement {
                range,
                declares: declared_by(node),
                assigns: node.descendants().filter_map(assigned).collect(),
                calls_macro: call.and_then(|call| Some(call.macro_call()?.path()?.to_string())),
                is_value,
            });
        }
        Self {
            source: syntax.source.to_owned(),
            commands: syntax.commands.clone(),
            items,
            statements,
        }
    }

    pub fn text(&self, range: &Range<usize>) -> &str {
        &self.source[range.clone()]
    }

    /// Every word of the statements. A variable that they use is among these, even in a format string.
    pub fn words(&self) -> BTreeSet<&str> {
        let texts = self.statements.iter().map(|it| self.text(&it.range));
        texts.flat_map(words).collect()
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_alphanumeric() && c != '_');
    text.split(is_gap).filter(|word| !word.is_empty())
}

fn has_value(node: &SyntaxNode) -> bool {
    let is_loop = ast::ForExpr::can_cast(node.kind()) || ast::WhileExpr::can_cast(node.kind());
    ast::Expr::can_cast(node.kind()) && !is_loop
}

fn declared_by(node: &SyntaxNode) -> Vec<Declared> {
    let Some(statement) = ast::LetStmt::cast(node.clone()) else {
        return Vec::new();
    };
    let patterns = statement.pat().into_iter();
    let variables = patterns.flat_map(|all| all.syntax().descendants());
    let declared = variables.filter_map(ast::IdentPat::cast).filter_map(|it| {
        let name = it.name()?.to_string();
        // The parser cannot tell `None` or a constant from a variable.
        let is_constant = statement.let_else().is_some() && name.starts_with(char::is_uppercase);
        let is_mutable = it.mut_token().is_some();
        (!is_constant).then_some(Declared { name, is_mutable })
    });
    declared.collect()
}

fn assigned(node: SyntaxNode) -> Option<String> {
    let binary = ast::BinExpr::cast(node)?;
    let is_assignment = binary.op_kind()? == BinaryOp::Assignment { op: None };
    is_assignment.then_some(binary.lhs()?.to_string())
}

fn item_kind(node: &SyntaxNode) -> Option<ItemKind> {
    if ast::Attr::can_cast(node.kind()) {
        return Some(ItemKind::Other);
    } else if ast::Expr::can_cast(node.kind()) {
        return None;
    }
    let name = node.children().find_map(ast::Name::cast);
    Some(match (ast::Item::cast(node.clone())?, name) {
        (ast::Item::Impl(block), _) => {
            let members = block.assoc_item_list().into_iter();
            let members = members.flat_map(|list| list.syntax().children());
            let names = members.filter_map(|member| member.children().find_map(ast::Name::cast));
            let types = [block.trait_(), block.self_ty()].into_iter().flatten();
            ItemKind::Impl {
                header: types.map(|it| shape(it.syntax())).collect(),
                members: (block.trait_().is_none())
                    .then(|| names.map(|it| it.to_string()).collect()),
            }
        }
        (ast::Item::Fn(_) | ast::Item::Static(_) | ast::Item::MacroRules(_), _) => ItemKind::Named,
        (_, Some(name)) => ItemKind::Type {
            name: name.to_string(),
            shape: shape(node),
        },
        (_, None) => ItemKind::Other,
    })
}

fn shape(node: &SyntaxNode) -> String {
    let is_derive = |node: SyntaxNode| {
        ast::Attr::cast(node).is_some_and(|attribute| attribute.to_string().starts_with("#[derive"))
    };
    let tokens = node
        .descendants_with_tokens()
        .filter_map(|it| it.into_token());
    let code = tokens.filter(|it| !it.kind().is_trivia() && !it.parent_ancestors().any(is_derive));
    code.map(|token| format!("{token} ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_split_into_commands_items_and_statements() {
        let source =
            "// é\n!ls\nfn f() {}\nlet (a, mut b) = (1, \"\n:x\"); // c\n:dep late\nb = a;\nb // d";
        let cell = Cell::of(&Syntax::parse(source));
        let commands = Vec::from_iter(cell.commands.iter().map(|range| cell.text(range)));
        assert_eq!(commands, ["!ls", ":dep late"]);
        assert_eq!(cell.text(&cell.items[0].range), "fn f() {}");
        let [declaration, assignment, value] = &cell.statements[..] else {
            panic!("there are three statements");
        };
        assert_eq!(
            cell.text(&declaration.range),
            "let (a, mut b) = (1, \"\n:x\");"
        );
        let declared = declaration
            .declares
            .iter()
            .map(|it| (&*it.name, it.is_mutable));
        assert_eq!(Vec::from_iter(declared), [("a", false), ("b", true)]);
        assert_eq!(assignment.assigns, ["b"]);
        assert!(value.is_value && cell.text(&value.range) == "b");
    }
}
