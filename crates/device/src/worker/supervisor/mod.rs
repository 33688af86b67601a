//! Gets one device's runs done, however many workers that takes.

mod recovery;

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::{Error, Result};
use recovery::{cause, explain};

use super::process::Worker;
use super::request::{Request, encode};
use super::setup_log::SetupLog;
use crate::DeviceInfo;
use crate::choice::Choice;
use crate::protocol::{Action, Collected, Command, OpenRun, Reply};

/// Counts are fetched early when the commands that are kept for them hold this much.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// A run that is just past its time-out is left to answer, so that it keeps its counts.
const GRACE: Duration = Duration::from_millis(250);

/// What all stations go by.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub setup_log: &'a SetupLog,
    pub timeout: Option<Duration>,
    pub open: Option<OpenRun>,
}

pub(super) struct Supervisor {
    choice: Choice,
    worker: Option<Worker>,
    /// How many commands of the history the worker has carried out.
    pub caught_up: usize,
    kept: InFlight,
    /// The run that the last command came from.
    latest: Option<u64>,
    /// Whether its first commands are no longer kept. It cannot be done again, so no other run may
    /// share the worker with it.
    is_alone: bool,
    /// Whether every run goes alone, because a loss could not be pinned on any.
    pub isolates_runs: bool,
    failures: BTreeMap<u64, Error>,
    collected: Collected,
}

/// The commands whose counts have yet to come back.
#[derive(Default)]
struct InFlight {
    /// Encoded, since thousands of small allocations would cost more than their runs.
    commands: Vec<u8>,
    /// How many bytes the worker has been sent, and how many it is known to have survived.
    sent: usize,
    survived: usize,
    slots: Range<usize>,
}

impl InFlight {
    fn claim_slot(&mut self, action: &Action) {
        if let Some(launch) = action.launch() {
            let start = (!self.slots.is_empty()).then_some(self.slots.start);
            self.slots = start.unwrap_or(launch.slot)..launch.slot + launch.slot_words;
        }
    }
}

impl Supervisor {
    pub fn open(choice: Choice) -> Result<(Self, DeviceInfo)> {
        let (worker, info) = Worker::start(choice)?;
        let supervisor = Self {
            choice: choice.settled(&info),
            worker: Some(worker),
            caught_up: 0,
            kept: InFlight::default(),
            latest: None,
            is_alone: false,
            isolates_runs: false,
            failures: BTreeMap::new(),
            collected: Collected::default(),
        };
        Ok((supervisor, info))
    }

    /// Ends the worker and forgets its runs. The next request starts another.
    pub fn dismiss(&mut self) {
        (self.worker, self.kept, self.is_alone) = (None, InFlight::default(), false);
    }

    /// Whether a launch's counts are still on the device.
    pub fn owes_counts(&self) -> bool {
        !self.kept.slots.is_empty()
    }

    /// Takes a command of a run.
    pub fn queue(&mut self, command: Command, context: Context) -> Result<()> {
        self.turn_to(command.run, context)?;
        if !self.is_pointless(&command) {
            self.kept.claim_slot(&command.action);
            encode([&command], &mut self.kept.commands);
        }
        Ok(())
    }

    /// Starts the worker on what has been queued.
    pub fn send(&mut self, context: Context) -> Result<()> {
        if self.kept.commands.len() > MAX_KEPT_BYTES {
            self.fetch_counts(context)?;
        } else if self.kept.sent < self.kept.commands.len() {
            _ = self.exchange(None, context)?;
        }
        Ok(())
    }

    /// Answers a question of the open run. The outer error means that no worker can be had.
    pub fn ask(&mut self, question: &Command, context: Context) -> Result<Result<Reply>> {
        self.turn_to(question.run, context)?;
        // A timed launch is a question, and those are not kept.
        if question.action.launch().is_some() || self.kept.commands.len() > MAX_KEPT_BYTES {
            self.fetch_counts(context)?;
        }
        loop {
            if let Some(failure) = question.run.and_then(|run| self.failures.get(&run)) {
                return Ok(Err(failure.clone()));
            }
            self.kept.claim_slot(&question.action);
            if let Some(answer) = self.exchange(Some(question), context)? {
                return Ok(answer);
            }
        }
    }

    /// Carries out a command that is of no run, while no run's commands are kept.
    pub fn perform(&mut self, command: &Command, context: Context) -> Result<Result<Reply>> {
        if !self.is_alone && !self.worker.as_mut().is_some_and(Worker::is_alive) {
            self.dismiss();
        }
        self.kept.claim_slot(&command.action);
        let first_slot = self.kept.slots.start;
        let answer = self
            .worker(context.setup_log)?
            .ask([command], first_slot, None);
        Ok(answer.unwrap_or_else(|loss| {
            let error = explain(&loss, [command], context);
            if let Some(run) = self.latest.filter(|_| self.is_alone) {
                self.fail(run, error.clone());
            }
            self.dismiss();
            Err(error)
        }))
    }

    /// Waits for the runs so far, after which their commands need not be kept.
    pub fn fetch_counts(&mut self, context: Context) -> Result<()> {
        let slots = self.kept.slots.clone();
        if let Some(answer) = self.exchange(Some(&collect(&slots)), context)? {
            self.merge(answer?, slots.start);
        }
        self.kept.commands.clear();
        self.kept.commands.shrink_to(MAX_KEPT_BYTES);
        self.kept = InFlight {
            commands: take(&mut self.kept.commands),
            ..InFlight::default()
        };
        self.is_alone = self.own(context.open).is_some();
        // If the last of them cost the worker, the next run must not spend its time on a new one.
        self.worker(context.setup_log).map(drop)
    }

    /// Hands over what has been fetched. An open run that has failed stays so.
    pub fn take_collected(&mut self, open: Option<OpenRun>) -> Collected {
        let failures = Vec::from_iter(self.failures.clone());
        self.latest = self.own(open).map(|open| open.run);
        self.failures.retain(|&run, _| self.latest == Some(run));
        Collected {
            failures,
            ..take(&mut self.collected)
        }
    }

    /// The open run, if it is this station's.
    fn own(&self, open: Option<OpenRun>) -> Option<OpenRun> {
        open.filter(|open| self.latest == Some(open.run))
    }

    fn turn_to(&mut self, run: Option<u64>, context: Context) -> Result<()> {
        if run != self.latest && (self.is_alone || self.isolates_runs) {
            self.fetch_counts(context)?;
        }
        self.latest = run;
        Ok(())
    }

    fn is_pointless(&self, command: &Command) -> bool {
        !command.action.is_tidying()
            && command
                .run
                .is_some_and(|run| self.failures.contains_key(&run))
    }

    /// The worker, started and brought up to date if need be.
    fn worker(&mut self, setup_log: &SetupLog) -> Result<&mut Worker> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => {
                self.caught_up = 0;
                none.insert(Worker::start(self.choice)?.0)
            }
        };
        let missed = Vec::from_iter(setup_log.after(self.caught_up));
        let drop_counts = (!missed.is_empty()).then(|| collect(&(0..0)));
        for command in missed.into_iter().chain(&drop_counts) {
            let answer = worker.ask([command], 0, None);
            let answer = answer.unwrap_or_else(|loss| Err(cause(&loss, None)));
            answer.map_err(|error| error.within("cannot give a new worker the earlier buffers"))?;
        }
        self.caught_up = setup_log.commands.len();
        Ok(worker)
    }

    /// Sends what is new, with a question or without. There is no answer if the worker was lost,
    /// and the runs so far have then been seen to.
    fn exchange(
        &mut self,
        question: Option<&Command>,
        context: Context,
    ) -> Result<Option<Result<Reply>>> {
        self.worker(context.setup_log)?;
        let end = self.kept.commands.len();
        encode(question, &mut self.kept.commands);
        let request = Request {
            commands: &self.kept.commands[self.kept.sent..],
            first_slot: self.kept.slots.start,
            wants_answer: question.is_some(),
        };
        let own_time = self.own(context.open);
        let time = own_time.map_or(context.timeout, |open| open.time_left?.checked_add(GRACE));
        let worker = self.worker.as_mut().expect("it has just been started");
        let outcome = worker.exchange(&request, time.map(Deadline::after));
        self.kept.commands.truncate(end);
        match outcome {
            Ok(answer) => {
                self.kept.sent = end;
                if question.is_some() && answer.is_ok() {
                    self.kept.survived = end;
                }
                Ok(Some(answer))
            }
            Err(loss) => self.recover(&loss, question, context).map(|()| None),
        }
    }

    fn merge(&mut self, reply: Reply, first_slot: usize) {
        let Reply::Collected(mut part) = reply else {
            unreachable!("collecting gave {reply:?}");
        };
        for (run, error) in part.failures.drain(..) {
            self.fail(run, error);
        }
        self.collected.add(part, first_slot);
    }

    fn fail(&mut self, run: u64, error: Error) {
        self.failures.entry(run).or_insert(error);
    }
}

fn collect(slots: &Range<usize>) -> Command {
    Command {
        run: None,
        action: Action::Collect(slots.len()),
    }
}
