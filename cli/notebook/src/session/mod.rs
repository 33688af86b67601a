//! Runs cells, in the same way for Jupyter and for `branchstat notebook`.
//!
//! evcxr keeps the `:dep`s and the items, has each cell built and loaded, and infers types. The
//! statements reach rustc by another way (`build/compiler.rs`), in a function of our own.

mod commands;
mod history;
mod inference;
mod items;
mod outcome;
mod printed;
mod stop;
mod streams;
mod trace;
mod variables;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use branchstat_base::notebook::Inbox;
use evcxr::{CommandContext, EvalContext, EvalOutputs};
use history::{Build, History};
pub use items::IMPL_KEY;
use outcome::redefined;
pub use stop::StopButton;
use stop::{Intervention, Watch};
pub use streams::Sink;
use streams::Streams;
use variables::Variables;

use crate::build::compiler::Handover;
use crate::build::pool::Lease;
use crate::cell::Cell;
use crate::cell::function::Request;
use crate::cell::syntax::Syntax;
use crate::failure::{Failure, Kind, Place};
use crate::runtime;

const DEFAULT_FORMAT: &str = "{:?}";

/// One evcxr context, which runs any number of notebooks in turn.
pub struct Session {
    pub context: CommandContext,
    pub variables: Variables,
    history: History,
    format: String,
    /// The statements from which the types of the newest variables have yet to be inferred.
    to_analyse: String,
    builds: usize,
    button: StopButton,
    streams: Streams,
    // This field is dropped last, so that the folder is ours until the cells' process has ended.
    lease: Lease,
}

impl Session {
    /// Takes what `environment::enter` gave. The cells' process ends with the calling thread.
    pub fn start((lease, inbox): (Lease, Inbox), button: StopButton, sink: Sink) -> Result<Self> {
        let streams = Streams::open(inbox, sink)?;
        // evcxr prefers an `evcxr.toml` in the working directory to ours.
        env::set_current_dir(&lease.folder.root)?;
        let (context, _) =
            EvalContext::with_subprocess_command(runtime::command(&streams.writers)?)
                .context("cannot start evcxr, which needs a working Rust compiler and linker")?;
        Ok(Self {
            context: CommandContext::with_eval_context(context),
            variables: Variables::default(),
            history: History::default(),
            format: DEFAULT_FORMAT.into(),
            to_analyse: String::new(),
            builds: 0,
            button,
            streams,
            lease,
        })
    }

    /// Forgets every variable, item, `:dep` and setting, and runs the next cells in `folder`.
    pub fn begin_notebook(&mut self, folder: &Path) -> Result<()> {
        env::set_current_dir(folder)?;
        self.context.reset_config();
        self.format = DEFAULT_FORMAT.into();
        // This starts a new process for the cells, which inherits the working directory.
        self.context.execute(":clear")?;
        (self.variables, self.history) = Default::default();
        Ok(())
    }

    /// Runs one cell, for at most `limit` once it is compiled. Its outputs go to the sink.
    pub fn run(
        &mut self,
        source: &str,
        number: usize,
        limit: Option<Duration>,
    ) -> Result<(), Failure> {
        self.infer_types();
        let syntax = Syntax::parse(source);
        let place = |range| Place {
            cell_number: number,
            source,
            range,
        };
        if let Some(start) = syntax.unmatched() {
            let place = place(start..source.ceil_char_boundary(start + 1));
            let cause = format!("this `{}` has no partner", place.text());
            return Err(Failure::at(Kind::CompileError, cause, Some(&place)));
        }
        let cell = self.split(&syntax);
        // `:dep`s go with the code, so that one build serves both.
        let commands = cell.commands.iter().cloned().map(place);
        let (dependencies, others): (Vec<_>, _) =
            commands.partition(|it| it.text().split_whitespace().next() == Some(":dep"));
        others
            .iter()
            .try_for_each(|command| self.obey(command, limit))?;
        if dependencies.is_empty() && cell.items.is_empty() && cell.statements.is_empty() {
            return Ok(());
        }
        self.run_code(cell, number, &dependencies, limit)
    }

    fn run_code(
        &mut self,
        cell: Cell,
        number: usize,
        dependencies: &[Place],
        limit: Option<Duration>,
    ) -> Result<(), Failure> {
        // Rust would take a value of the old type for one of the new.
        let changed = self.history.types_changed_by(&cell);
        let outdated = self.variables.made_of(&changed);
        let mut request = self.request(cell, false);
        (request.earlier).retain(|(variable, _)| !outdated.contains(&variable.name));
        let commands = String::from_iter(dependencies.iter().map(|it| format!("{}\n", it.text())));
        let code = commands + &self.code_for_evcxr(&request.cell);

        let handover = Handover::of(&self.lease.folder);
        let ((result, draft), intervention) = self.watch(limit).during(&self.streams, || {
            handover.during(&request, || evaluate(&mut self.context, &code))
        });
        let trace = self.streams.gatherer().end_cell();
        let build = Build {
            number,
            cell: request.cell,
            file: request.file,
            draft,
            changed,
        };
        for binding in build.draft.bindings.iter().filter(|it| it.is_unnamable) {
            self.variables.lose_for_type(&binding.variable.name);
        }
        match result {
            Ok(_) => {}
            Err(evcxr::Error::SubprocessTerminated(status)) => {
                return Err(self.after_crash(&build, &trace, intervention, &status));
            }
            Err(_) if intervention != Intervention::None => {
                return Err(Failure::new(
                    Kind::Stopped,
                    "while compiling. Every variable is kept",
                    None,
                ));
            }
            Err(error) => return Err(self.not_built(&build, &error, dependencies, &outdated)),
        }
        for name in &outdated {
            self.variables.lose(name, &redefined(number));
        }
        let outcome = self.after_run(&build, trace, intervention);
        self.history.0.push(build);
        outcome
    }

    fn split(&self, syntax: &Syntax) -> Cell {
        let mut cell = Cell::of(syntax);
        let items = cell.clone();
        cell.declare_by(|name| self.history.is_declaring_macro(&items, name));
        cell
    }

    fn watch(&self, limit: Option<Duration>) -> Watch {
        Watch {
            button: self.button.clone(),
            process: self.context.process_handle(),
            limit,
            variables: self.variables.names().count(),
        }
    }

    fn request(&mut self, cell: Cell, is_trial: bool) -> Request {
        self.builds += 1;
        Request {
            earlier: self.variables.mentioned_by(&cell),
            renamed: (self.history).renamed_statics(&self.history.types_changed_by(&cell)),
            cell,
            file: format!("cell-{}.rs", self.builds),
            format: self.format.clone(),
            is_trial,
        }
    }

    /// The cell's items. The empty statement has evcxr build even if there are none.
    fn code_for_evcxr(&self, cell: &Cell) -> String {
        self.history.items_of(cell) + "();"
    }

    /// Compiles some code as if it were the next cell, and runs and keeps nothing of it.
    pub fn try_compiling(&mut self, source: &str) -> Build {
        let request = self.request(Cell::of(&Syntax::parse(source)), true);
        let code = self.code_for_evcxr(&request.cell);
        let handover = Handover::of(&self.lease.folder);
        let (_, draft) = handover.during(&request, || evaluate(&mut self.context, &code));
        Build {
            number: 0,
            cell: request.cell,
            file: request.file,
            draft,
            changed: Default::default(),
        }
    }
}

/// A panic in evcxr or rust-analyzer must not cost the kernel.
fn evaluate(context: &mut CommandContext, code: &str) -> Result<EvalOutputs, evcxr::Error> {
    let outcome = catch_unwind(AssertUnwindSafe(|| context.execute(code)));
    outcome.unwrap_or_else(|_| Err("evcxr panicked on this cell".into()))
}
