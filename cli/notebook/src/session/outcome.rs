//! What a cell's end means for the variables, and how to tell the user.

use std::time::Duration;

use branchstat_base::error::listed;

use super::Session;
use super::history::Build;
use super::stop::Intervention;
use super::trace::{Ending, Trace};
use crate::failure::{Failure, Kind, Place};

impl Session {
    pub(super) fn not_built(
        &self,
        build: &Build,
        error: &evcxr::Error,
        dependencies: &[Place],
        outdated: &[String],
    ) -> Failure {
        let why_missing = |name: &str| match outdated.iter().any(|it| it == name) {
            true => Some(format!("`{name}` {}", redefined(build.number))),
            false => self.variables.why_gone(name),
        };
        if let Some(failure) = self.history.compile_errors(build, why_missing) {
            return failure;
        }
        let evcxr::Error::CompilationErrors(errors) = error else {
            return Failure::new(Kind::CompileError, error, dependencies.first());
        };
        // These are of a `:dep` line, or of the source of a dependency.
        let span = errors
            .iter()
            .find_map(|it| it.primary_spanned_message()?.span);
        let place = span.and_then(|span| dependencies.get(span.start_line - 1));
        let texts = errors.iter().map(|error| match error.rendered() {
            rendered if rendered.is_empty() => error.message(),
            rendered => rendered,
        });
        Failure::at(Kind::CompileError, Vec::from_iter(texts).join("\n"), place)
    }

    pub(super) fn after_crash(
        &mut self,
        build: &Build,
        trace: &Trace,
        intervention: Intervention,
        status: &str,
    ) -> Failure {
        let (kind, cause) = match intervention {
            Intervention::Killed => (
                Kind::Stopped,
                "the second stop ended the cells' process".into(),
            ),
            Intervention::TimedOut(limit) => (Kind::Timeout, overdue(limit)),
            _ => (Kind::Crash, format!("the cells' process crashed. {status}")),
        };
        let place = trace.statement.and_then(|index| build.statement(index));
        let mut failure = Failure::at(kind, cause, place.as_ref());
        let cause = format!("was lost when the process ended in cell [{}]", build.number);
        let lost = self.variables.lose_all(&cause);
        failure.add(format_args!(
            "The variables that were lost: {}. The functions, types and `:dep`s of earlier cells are kept.",
            listed(lost)
        ));
        failure
    }

    pub(super) fn after_run(
        &mut self,
        build: &Build,
        trace: Trace,
        intervention: Intervention,
    ) -> Result<(), Failure> {
        let begun = trace.statement.map_or(0, |index| index + 1);
        let moved = match trace.has_taken {
            true => self.variables.update(build, &trace.kept, begun),
            false => Vec::new(),
        };
        self.to_analyse = self.statements_behind(build, &trace.kept);

        let (kind, cause, location) = match trace.ending {
            None if intervention == Intervention::None => return Ok(()),
            None => {
                let cause = "the cell still came to its end. Those after it were not run";
                return Err(Failure::new(Kind::Stopped, cause, None));
            }
            Some(Ending::Error(cause, at)) if intervention == Intervention::Asked => {
                (Kind::Stopped, cause, at)
            }
            Some(Ending::Error(cause, at)) => (Kind::Error, cause, at),
            Some(Ending::Panic(cause, at)) => (Kind::Panic, cause, at),
            Some(Ending::Stopped) => {
                let cause =
                    "this statement and those after it were not run. Every variable is kept";
                return Err(Failure::at(
                    Kind::Stopped,
                    cause,
                    build.statement(begun).as_ref(),
                ));
            }
            Some(Ending::Mistyped(name)) => {
                let cause = "no longer has the type that was inferred for it. Make it again, and write its type";
                self.variables.lose(&name, cause);
                return Err(Failure::new(
                    Kind::Error,
                    format_args!("`{name}` {cause}"),
                    None,
                ));
            }
        };
        let statement = trace.statement.and_then(|index| build.statement(index));
        let exact = location
            .as_ref()
            .and_then(|at| self.history.locate(build, at));
        let is_within = |outer: &Place| {
            (exact.as_ref()).is_none_or(|it| {
                std::ptr::eq(it.source, outer.source) && outer.range.contains(&it.range.start)
            })
        };
        let mut failure = Failure::at(kind, cause, exact.as_ref().or(statement.as_ref()));
        if let Some(caller) = statement.filter(|statement| !is_within(statement)) {
            failure.add(format_args!(
                "called from {caller}:\n{}",
                caller.excerpt("")
            ));
        }
        if !moved.is_empty() {
            failure.add(format_args!(
                "The cell had moved {}. The other variables are kept.",
                listed(moved)
            ));
        }
        Err(failure)
    }
}

pub(super) fn overdue(limit: Duration) -> String {
    format!("it was still running after the --cell-timeout of {limit:?}")
}

pub(super) fn redefined(cell: usize) -> String {
    format!("is lost, since cell [{cell}] changes its type. Make it again")
}
