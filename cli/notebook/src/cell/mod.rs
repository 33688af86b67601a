//! A code cell, and how it becomes a function that keeps its variables whatever happens.

pub mod function;
pub mod item;
pub mod syntax;

use std::collections::BTreeSet;
use std::ops::Range;

use ra_ap_syntax::ast::{self, BinaryOp, HasName};
use ra_ap_syntax::{AstNode, SyntaxNode};
use serde::{Deserialize, Serialize};

use item::Item;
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub range: Range<usize>,
    pub declares: Vec<Declared>,
    /// The variables on the left of an `=` in it.
    pub assigns: Vec<String>,
    /// The macro that it calls, and the names that it passes, which the macro may declare.
    pub macro_call: Option<(String, Vec<String>)>,
    /// Where the last value needs a `&`, so that showing `(a, b)` moves neither.
    pub borrowed_at: Vec<usize>,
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
            if let Some(item) = Item::of(node, syntax) {
                items.push(item);
                continue;
            }
            let is_value = index + 1 == nodes.len() && has_value(node);
            if !is_value {
                // Whatever the parser passed over is left for rustc to judge.
                range.end = syntax.code_end_before(nodes.get(index + 1)).max(range.end);
            }
            let value = ast::Expr::cast(node.clone()).filter(|_| is_value);
            let places = value.iter().flat_map(listed_places);
            statements.push(Statement {
                range,
                declares: declared_by(node),
                assigns: node.descendants().filter_map(assigned).collect(),
                macro_call: macro_call(node),
                borrowed_at: places
                    .map(|it| syntax.range(it.syntax().text_range()).start)
                    .collect(),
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

    /// Takes the names that are passed to any of these macros for new variables.
    pub fn declare_by(&mut self, declares: impl Fn(&str) -> bool) {
        for statement in &mut self.statements {
            let calls = statement
                .macro_call
                .iter()
                .filter(|(name, _)| declares(name));
            let names = calls.flat_map(|(_, names)| names.iter().cloned());
            statement.declares.extend(names.map(|name| Declared {
                name,
                is_mutable: true,
            }));
        }
    }

    /// Every word of the statements. A variable that they use is among these, even in a format string.
    pub fn words(&self) -> BTreeSet<&str> {
        let texts = self.statements.iter().map(|it| self.text(&it.range));
        texts.flat_map(words).collect()
    }
}

/// The parts of a range, once it is cut at these offsets.
pub fn cut_at<'a>(
    range: &Range<usize>,
    cuts: &'a [usize],
) -> impl Iterator<Item = Range<usize>> + use<'a> {
    let starts = [range.start].into_iter().chain(cuts.iter().copied());
    starts
        .zip(cuts.iter().copied().chain([range.end]))
        .map(|(start, end)| start..end)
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

/// The variables, fields and elements that a tuple or an array lists.
fn listed_places(expression: &ast::Expr) -> Vec<ast::Expr> {
    use ast::Expr::{ArrayExpr, FieldExpr, IndexExpr, PathExpr, TupleExpr};
    let is_place = |it: &ast::Expr| matches!(it, PathExpr(_) | FieldExpr(_) | IndexExpr(_));
    match expression {
        TupleExpr(tuple) => {
            let within = |it| {
                if is_place(&it) {
                    vec![it]
                } else {
                    listed_places(&it)
                }
            };
            tuple.fields().flat_map(within).collect()
        }
        ArrayExpr(array)
            if array.semicolon_token().is_none() && array.exprs().all(|it| is_place(&it)) =>
        {
            array.exprs().collect()
        }
        _ => Vec::new(),
    }
}

/// The macro that a statement calls, and the arguments that are a single name.
fn macro_call(node: &SyntaxNode) -> Option<(String, Vec<String>)> {
    let call = node
        .first_child()
        .and_then(ast::MacroExpr::cast)?
        .macro_call()?;
    let arguments = call.token_tree()?.to_string();
    let arguments = arguments
        .get(1..arguments.len() - 1)?
        .split([',', ';', '='])
        .map(str::trim);
    let is_name = |it: &&str| words(it).eq([*it]) && it.starts_with(char::is_alphabetic);
    Some((
        call.path()?.to_string(),
        arguments.filter(is_name).map(Into::into).collect(),
    ))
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
        assert_eq!(cell.text(&cell.items[0].range).trim(), "fn f() {}");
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
