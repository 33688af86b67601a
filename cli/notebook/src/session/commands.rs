//! The lines of a cell that begin with `:` or `!`.

use std::process::Stdio;
use std::time::Duration;

use branchstat_base::awake::Deadline;

use super::outcome::overdue;
use super::stop::Intervention;
use super::{DEFAULT_FORMAT, Session, evaluate};
use crate::environment::as_user;
use crate::failure::{Failure, Kind, Place};
use crate::outputs::{Event, Output, plain};
use crate::process::run_until;

impl Session {
    pub(super) fn obey(&mut self, command: &Place, limit: Option<Duration>) -> Result<(), Failure> {
        let failed = |(kind, cause): (Kind, String)| Failure::at(kind, cause, Some(command));
        let line = command.text().trim();
        match line.strip_prefix('!') {
            Some(script) => self.run_script(script, limit).map_err(failed),
            None => self
                .run_command(line)
                .map_err(|cause| failed((Kind::Error, cause))),
        }
    }

    fn run_command(&mut self, line: &str) -> Result<(), String> {
        let (name, argument) = line.split_once(' ').unwrap_or((line, ""));
        let shown = match name {
            ":quit" => return Err("a cell cannot end its kernel. Remove this line".into()),
            // evcxr's own list has variables that have been moved or lost.
            ":vars" => {
                let all = self.variables.with_types();
                plain(String::from_iter(
                    all.map(|(name, kind)| format!("{name}: {kind}\n")),
                ))
            }
            _ => {
                let outputs = evaluate(&mut self.context, line).map_err(|it| it.to_string())?;
                outputs.content_by_mime_type.into_iter().collect()
            }
        };
        match (name, argument.trim()) {
            (":clear", _) => (self.variables, self.history) = Default::default(),
            (":restart", _) => _ = self.variables.lose_all("was lost by `:restart`"),
            (":fmt", "") => self.format = DEFAULT_FORMAT.into(),
            (":fmt", format) => self.format = format.into(),
            _ => {}
        }
        if !shown.is_empty() {
            (self.streams.gatherer()).send(Event::Output(Output::Display(shown)));
        }
        Ok(())
    }

    fn run_script(&self, script: &str, limit: Option<Duration>) -> Result<(), (Kind, String)> {
        let deadline = limit.map(Deadline::after);
        let is_over =
            || self.streams.inbox.stop.is_set() || deadline.is_some_and(Deadline::has_passed);
        let (status, intervention) = self.watch(None).during(&self.streams, || {
            let [stdout, stderr] = self.streams.writers.each_ref().map(|it| it.try_clone());
            let mut shell = as_user("sh");
            shell.args(["-c", script]).stdin(Stdio::null());
            run_until(shell.stdout(stdout?).stderr(stderr?), is_over)
        });
        self.streams.gatherer().end_cell();
        match (status.map_err(|it| (Kind::Error, it.to_string()))?, limit) {
            _ if intervention != Intervention::None => {
                Err((Kind::Stopped, "the command was ended".into()))
            }
            (None, Some(limit)) => Err((Kind::Timeout, overdue(limit))),
            (Some(status), _) if !status.success() => {
                Err((Kind::Error, format!("the command ended with {status}")))
            }
            _ => Ok(()),
        }
    }
}
