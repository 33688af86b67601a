//! After the loss of a worker: which run is to blame, and the counts of the others.

use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result};
use indexmap::IndexSet;

use super::{Context, Supervisor, collect};
use crate::protocol::Command;
use crate::worker::process::WorkerExit;
use crate::worker::request::decode;

impl Supervisor {
    /// Finds the run that cost the worker, and does the others again.
    pub(super) fn recover(
        &mut self,
        loss: &WorkerExit,
        question: Option<&Command>,
        context: Context,
    ) -> Result<()> {
        self.worker = None;
        let kept = std::mem::take(&mut self.kept);
        let (survived, unproven) = kept.commands.split_at(kept.survived);
        let mut commands = decode(survived);
        let survived = commands.len();
        commands.extend(decode(unproven));
        let in_flight = || commands[survived..].iter().chain(question);
        let launches = in_flight().filter(|command| command.action.launch().is_some());
        let mut suspects = IndexSet::<u64>::from_iter(launches.filter_map(|launch| launch.run));
        suspects.extend(self.latest.filter(|_| self.is_alone));
        let only_suspect = suspects.first().copied().filter(|_| suspects.len() == 1);
        let error = explain(loss, in_flight(), context);
        // The counts were those of a launch outside any run.
        if self.latest.is_none() && !kept.slots.is_empty() {
            return Err(error);
        }

        // A fault is otherwise had again, which names its kernel and saves the counts before it.
        if let Some(run) =
            only_suspect.filter(|_| self.is_alone || matches!(loss, WorkerExit::Overdue))
        {
            self.fail(run, error.clone());
        }
        let mut is_explained = only_suspect.is_some_and(|run| self.failures.contains_key(&run));
        for run in commands.chunk_by(|a, b| a.run == b.run) {
            is_explained |= self.do_again(run, context)?;
        }
        self.is_alone = self.own(context.open).is_some();
        match (loss, only_suspect) {
            _ if is_explained => {}
            (WorkerExit::Killed, _) => {}
            (WorkerExit::Fault(_), Some(run)) => self.fail(run, error),
            (WorkerExit::Fault(_), None) => {
                self.isolates_runs = true;
                self.collected.notes.push(format!(
                    "One of {} runs failed, but none did when each was done again alone, so none \
                     is marked. The cause was {error}.",
                    suspects.len()
                ));
            }
            (WorkerExit::Overdue, _) => self.isolates_runs = true,
        }
        Ok(())
    }

    /// Does a run one launch at a time, and tells whether that cost a worker.
    fn do_again(&mut self, run: &[Command], context: Context) -> Result<bool> {
        let mut time_left = context.timeout;
        for part in run.split_inclusive(|command| command.action.launch().is_some()) {
            let last = &part[part.len() - 1];
            let launch = last.action.launch();
            let slots = launch.map_or(0..0, |launch| launch.slot..launch.slot + launch.slot_words);
            let question = collect(&slots);
            let commands = part.iter().filter(|command| !self.is_pointless(command));
            let commands = Vec::from_iter(commands.chain([&question]));
            let worker = self.worker(context.setup_log)?;
            let deadline = time_left.map(Deadline::after);
            match worker.ask(commands, slots.start, deadline) {
                Ok(answer) => self.merge(answer?, slots.start),
                Err(loss) => {
                    self.worker = None;
                    let run = last.run.expect("only runs are kept");
                    self.fail(run, explain(&loss, part, context));
                    return Ok(true);
                }
            }
            time_left = deadline.map(Deadline::time_left);
        }
        Ok(false)
    }
}

pub(super) fn cause(loss: &WorkerExit, timeout: Option<Duration>) -> Error {
    match loss {
        WorkerExit::Fault(error) => error.clone(),
        WorkerExit::Overdue => Error::overdue(timeout.unwrap_or_default()),
        WorkerExit::Killed => Error::new(
            ErrorKind::Fault,
            "the worker process was killed, perhaps for lack of memory",
        ),
    }
}

/// The cause of a loss, with the kernels that may have been running.
pub(super) fn explain<'a>(
    loss: &WorkerExit,
    in_flight: impl IntoIterator<Item = &'a Command>,
    context: Context,
) -> Error {
    let launches = in_flight.into_iter().filter_map(|c| c.action.launch());
    let kernels: IndexSet<_> = launches
        .filter_map(|launch| {
            context
                .setup_log
                .kernels_of(launch.module)?
                .get(launch.kernel)
        })
        .collect();
    let error = cause(loss, context.timeout);
    match kernels.len() {
        0 => error,
        1 => error.within(format_args!("in {}", listed(kernels))),
        _ => error.within(format_args!("in one of {}", listed(kernels))),
    }
}
