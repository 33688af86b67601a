//! `--param NAME=VALUE`: another value for a notebook's first top-level `let NAME` or `const NAME`.

use std::ops::Range;

use anyhow::{Result, ensure};
use ra_ap_syntax::ast::{self, HasName, LiteralKind};
use ra_ap_syntax::{AstNode, SyntaxNode};

use super::cell::syntax::Syntax;

pub struct Parameter<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

impl Parameter<'_> {
    /// If the cell defines this name, gives it the value, and returns that as Rust.
    pub fn apply(&self, source: &mut String) -> Result<Option<String>> {
        let Some((range, default)) = initial_value(source, self.name) else {
            return Ok(None);
        };
        let code = self.typed_like(&default);
        source.replace_range(range.clone(), &code);
        let read_back = initial_value(source, self.name).map(|(range, _)| range);
        ensure!(
            read_back == Some(range.start..range.start + code.len()),
            "the value of --param {} is not a Rust expression: `{code}`",
            self.name
        );
        Ok(Some(code))
    }

    /// A literal keeps its type: `1` in place of `0.5` must not make a division an integer one.
    fn typed_like(&self, default: &ast::Expr) -> String {
        let value = self.value.trim();
        let is_integer = value.replace('_', "").parse::<i128>().is_ok();
        let is_number = value.replace('_', "").parse::<f64>().is_ok()
            && value.ends_with(|last: char| last.is_ascii_digit());
        let literal = match default {
            ast::Expr::PrefixExpr(negated) => negated.expr(),
            other => Some(other.clone()),
        };
        let Some(ast::Expr::Literal(literal)) = literal else {
            return value.to_owned();
        };
        match literal.kind() {
            LiteralKind::String(_) => format!("{:?}", self.value),
            LiteralKind::FloatNumber(old) if is_number => {
                let point = if is_integer { ".0" } else { "" };
                format!("{value}{point}{}", old.suffix().unwrap_or_default())
            }
            LiteralKind::IntNumber(old) if is_number => {
                format!("{value}{}", old.suffix().unwrap_or_default())
            }
            _ => value.to_owned(),
        }
    }
}

/// The expression that the cell's first definition of `name` gives it, and where that stands.
fn initial_value(source: &str, name: &str) -> Option<(Range<usize>, ast::Expr)> {
    let syntax = Syntax::parse(source);
    let mut definitions = syntax.top_level().filter_map(definition);
    let (_, value) = definitions.find(|(defined, _)| defined.text() == name)?;
    // An unclosed bracket runs on to the end of the cell, and is reported when the cell is run.
    let range = syntax.range(value.syntax().text_range());
    (source[range.clone()] == value.to_string()).then_some((range, value))
}

fn definition(statement: SyntaxNode) -> Option<(ast::Name, ast::Expr)> {
    if let Some(constant) = ast::Const::cast(statement.clone()) {
        return constant.name().zip(constant.body());
    }
    let binding = ast::LetStmt::cast(statement)?;
    match binding.pat()? {
        ast::Pat::IdentPat(variable) => variable.name().zip(binding.initializer()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_the_first_top_level_value_and_keeps_a_literals_type() {
        let cases = [
            (
                ":dep a\nlet n: u8 = if x { 1 } else { 2 };",
                "7",
                ":dep a\nlet n: u8 = 7;",
            ),
            (
                "{ let n = 1; } let mut n = 2usize; let n = 3;",
                "7",
                "{ let n = 1; } let mut n = 7usize; let n = 3;",
            ),
            (
                "/* é */ const n: f32 = -0.5f32;",
                "2",
                "/* é */ const n: f32 = 2.0f32;",
            ),
            ("let n = 0.5;", "1e-3", "let n = 1e-3;"),
            ("let n = \"a\";", "b \"c\"; \\", r#"let n = "b \"c\"; \\";"#),
            ("let n = [1];", "[2, 3]", "let n = [2, 3];"),
            (
                "// let n = 1;\nlet nn = \"let n = 1;\";",
                "7",
                "// let n = 1;\nlet nn = \"let n = 1;\";",
            ),
        ];
        for (before, value, after) in cases {
            let mut source = before.to_owned();
            let parameter = Parameter { name: "n", value };
            let applied = parameter.apply(&mut source).unwrap();
            assert_eq!(
                (source.as_str(), applied.is_some()),
                (after, before != after)
            );
        }
    }
}
