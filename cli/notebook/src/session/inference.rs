//! The types of new variables, which later cells must spell out to take them from the store.

use std::collections::BTreeMap;

use super::history::Build;
use super::{Session, evaluate};
use crate::cell::syntax::Syntax;
use crate::cell::{Cell, Declared};

impl Session {
    /// The statements that decide the types of the stored variables. One that did not run still
    /// counts, as a `push` does for an empty `Vec`, unless it would declare such a variable again.
    pub(super) fn statements_behind(
        &self,
        build: &Build,
        kept: &BTreeMap<usize, String>,
    ) -> String {
        let declarations = kept.keys().map(|&it| build.draft.bindings[it].declared_by);
        let latest = declarations.max().flatten();
        let statements = build.cell.statements.iter().enumerate();
        let relevant = statements.take_while(|(index, statement)| {
            let mut names = statement.declares.iter().map(|it| &it.name);
            Some(*index) <= latest || !names.any(|name| self.variables.names().any(|it| it == name))
        });
        let texts = relevant.map(|(_, statement)| {
            // evcxr sees only a `let` that is written out.
            let hidden = statement
                .macro_call
                .iter()
                .flat_map(|_| &statement.declares);
            let shown = hidden.map(|Declared { name, .. }| format!("let {name} = {name};\n"));
            format!(
                "{};\n{}",
                build.cell.text(&statement.range),
                String::from_iter(shown)
            )
        });
        texts.collect()
    }

    /// Has rust-analyzer name the types of the newest variables. That can wait until the cell's
    /// result has been shown.
    pub fn infer_types(&mut self) {
        let mut code = format!("();\n{}", std::mem::take(&mut self.to_analyse));
        let mut doubtful = Cell::of(&Syntax::parse(&code)).statements;
        while !self.variables.untyped().is_empty() {
            let Err(error) = evaluate(&mut self.context, &code) else {
                for (name, type_name) in self.context.variables_and_types() {
                    self.variables.set_type(name, type_name);
                }
                break;
            };
            // evcxr gives up at the first variable that it cannot type, and names it only in words.
            let (message, mut culprit) = (error.to_string(), None);
            for statement in &mut doubtful {
                let is_named = |it: &mut Declared| message.contains(&format!("`{}`", it.name));
                culprit = statement
                    .declares
                    .extract_if(.., is_named)
                    .last()
                    .or(culprit);
            }
            let Some(culprit) = culprit else { break };
            if self.variables.untyped().contains(&culprit.name) {
                self.variables.guess_type(&culprit.name);
            }
            code += &format!("let {}: () = ();\n", culprit.name);
        }
        for name in self.variables.untyped() {
            self.variables.guess_type(&name);
        }
    }
}
