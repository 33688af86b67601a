//! Decides which runs go together.
//!
//! Runs are independent, so neighbouring runs go in step: the first command of each, then the
//! second. The back end can then do like commands as one.

use branchstat_base::Result;

use super::Executor;
use crate::backend::{Backend, MAX_OVERLAP, Writer};
use crate::protocol::{Action, Command, CommandSink, OpenRun, Reply};

/// Runs overlap only while their buffers together are this small, so that overlapping costs little
/// memory. Runs with larger buffers fill the device alone.
const MAX_OVERLAP_BYTES: usize = 64 << 20;

impl<B: Backend> CommandSink for Executor<B> {
    fn execute(&mut self, commands: &mut Vec<Command>, _: Option<OpenRun>) -> Result<Reply> {
        self.backend.attach()?;
        let mut answer = Ok(Reply::Done);
        let (mut together, mut bytes) = (Vec::new(), 0_usize);
        for run in commands.chunk_by(|a, b| a.run.is_some() && a.run == b.run) {
            let own_bytes = self.bytes_if_it_can_overlap(run);
            let fits = own_bytes.is_some_and(|own| bytes.saturating_add(own) <= MAX_OVERLAP_BYTES);
            if !fits || together.len() == MAX_OVERLAP {
                self.go_in_step(&together)?;
                together.clear();
                bytes = 0;
            }
            answer = Ok(Reply::Done);
            match own_bytes {
                Some(own) => {
                    together.push(run);
                    bytes = bytes.saturating_add(own);
                }
                None => answer = self.go_alone(run)?,
            }
        }
        self.go_in_step(&together)?;
        answer
    }

    fn is_lost(&self) -> bool {
        self.backend.is_lost()
    }
}

impl<B: Backend> Executor<B> {
    /// The memory that a run allocates, if all of the run is here, it asks no question, and it writes
    /// to no variable or shared buffer.
    fn bytes_if_it_can_overlap(&self, run: &[Command]) -> Option<usize> {
        if self.is_in_run || !matches!(run.last()?.action, Action::EndRun) {
            return None;
        }
        let add = |sum: usize, Command { action, .. }: &Command| match *action {
            Action::Allocate { bytes, .. } => Some(sum.saturating_add(bytes)),
            Action::Launch(_) if self.live.module_changed_by(action).is_none() => Some(sum),
            Action::Write { .. } | Action::Free(_) | Action::EndRun => Some(sum),
            _ => None,
        };
        run.iter().try_fold(0, add)
    }

    fn go_in_step(&mut self, runs: &[&[Command]]) -> Result<()> {
        if runs.len() < 2 {
            return runs.iter().try_for_each(|run| self.go_alone(run).map(drop));
        }
        self.heed_interrupt(runs[0][0].run);
        self.backend.set_writer(Writer::ManyRuns);
        for step in 0..runs.iter().map(|run| run.len()).max().unwrap_or(0) {
            self.perform_together(runs.iter().filter_map(|run| run.get(step)))?;
        }
        if !self.backend.take_refusal() {
            return Ok(());
        }
        // Some of the runs that failed only need the device to themselves.
        for run in runs {
            let failure = run[0].run.and_then(|id| self.failures.remove(&id));
            if failure.is_some() {
                let launches = run.iter().filter_map(|command| command.action.launch());
                launches.for_each(|launch| self.backend.discard(launch));
                _ = self.go_alone(run)?;
            }
        }
        Ok(())
    }

    /// Carries out commands of one run, or of none, and answers the last.
    fn go_alone(&mut self, commands: &[Command]) -> Result<Result<Reply>> {
        let mut answer = Ok(Reply::Done);
        let writer = commands[0].run.map_or(Writer::Setup, |_| Writer::OneRun);
        self.backend.set_writer(writer);
        for command in commands {
            if writer == Writer::OneRun && !matches!(command.action, Action::Wait) {
                self.is_in_run = !matches!(command.action, Action::EndRun);
            }
            if let Some(launch) = command.action.launch() {
                self.heed_interrupt(command.run);
                self.note_outputs(launch, writer);
            }
            answer = self.perform(command);
            if let Err(error) = &answer {
                self.fail(command.run, error.clone())?;
            }
        }
        Ok(answer)
    }
}
