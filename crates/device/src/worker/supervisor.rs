//! Gets one device's runs done, however many workers that takes.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use branchstat_base::awake::Deadline;
use branchstat_base::error::{check_stop, listed};
use branchstat_base::{Error, ErrorKind, Result};
use indexmap::IndexSet;

use super::encoding::{decode, encode};
use super::process::{Worker, WorkerExit};
use super::setup_log::SetupLog;
use crate::DeviceInfo;
use crate::choice::Choice;
use crate::protocol::{Action, Collected, Command, OpenRun, Reply};

/// Counts are fetched early when the commands that are kept for them hold this much.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// A run that is just past its time-out is left to answer, so that it keeps its counts.
const GRACE: Duration = Duration::from_millis(250);

/// What the pool tells each supervisor with every call.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub setup_log: &'a SetupLog,
    pub timeout: Option<Duration>,
    pub open: Option<OpenRun>,
}

pub(super) struct Supervisor {
    choice: Choice,
    worker: Option<Worker>,
    /// How many commands of the setup log the worker has carried out.
    pub caught_up: usize,
    kept: InFlight,
    /// The run that the last command came from.
    latest: Option<u64>,
    /// The first run whose counts have yet to come back.
    first_owed: Option<u64>,
    /// Whether the first commands of the latest run are no longer kept. That run cannot be done
    /// again, so no other may share the worker with it.
    cannot_redo: bool,
    /// Whether every run goes alone, because a lost worker could not be blamed on any.
    pub isolates_runs: bool,
    failures: BTreeMap<u64, Error>,
    collected: Collected,
}

/// The commands whose counts have yet to come back.
#[derive(Default)]
struct InFlight {
    /// The commands are encoded, since thousands of small allocations would cost more than their runs.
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
            first_owed: None,
            cannot_redo: false,
            isolates_runs: false,
            failures: BTreeMap::new(),
            collected: Collected::default(),
        };
        Ok((supervisor, info))
    }

    /// Ends the worker and forgets its runs. The next request starts another.
    pub fn dismiss(&mut self) {
        (self.worker, self.kept, self.cannot_redo) = (None, InFlight::default(), false);
        self.first_owed = None;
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
        // A timed launch is a question, and questions are not kept for recovery.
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

    /// Carries out a command outside runs, while no run's commands are kept.
    pub fn perform(&mut self, command: &Command, context: Context) -> Result<Result<Reply>> {
        if !self.cannot_redo && !self.worker.as_mut().is_some_and(Worker::is_alive) {
            self.dismiss();
        }
        self.kept.claim_slot(&command.action);
        let first_slot = self.kept.slots.start;
        let answer = match self.worker(context.setup_log) {
            Err(error) if error.is_stop() => Err(WorkerExit::Stopped),
            worker => worker?.ask([command], first_slot, None),
        };
        Ok(answer.unwrap_or_else(|exit| {
            let error = explain(&exit, [command], context);
            if let Some(run) = self.latest.filter(|_| self.cannot_redo) {
                self.fail(run, error.clone());
            }
            self.dismiss();
            Err(error)
        }))
    }

    /// Waits for the runs so far, after which their commands need not be kept.
    pub fn fetch_counts(&mut self, context: Context) -> Result<()> {
        let slots = self.kept.slots.clone();
        // A launch outside runs has no run to be marked as stopped.
        let is_of_runs = self.latest.is_some() || slots.is_empty();
        match self.exchange(Some(&collect(&slots)), context)? {
            Some(Err(error)) if error.is_stop() && is_of_runs => {}
            Some(answer) => self.merge(answer?, slots.start),
            None => {}
        }
        self.first_owed = None;
        self.worker.take_if(|worker| worker.is_interrupted);
        self.kept.commands = take(&mut self.kept).commands;
        self.kept.commands.clear();
        self.kept.commands.shrink_to(MAX_KEPT_BYTES);
        self.cannot_redo = self.own(context.open).is_some();
        // If the last run cost the worker, the next must not spend its own time on starting a new one.
        match self.worker(context.setup_log) {
            Err(error) if error.is_stop() => self.give_up(),
            worker => _ = worker?,
        }
        Ok(())
    }

    /// Ends the worker because the user has pressed stop, and marks the first run that this costs.
    fn give_up(&mut self) {
        if let Some(run) = self.first_owed {
            self.fail(run, Error::stopped());
        }
        self.dismiss();
    }

    /// Hands over what has been fetched. An open run that has failed remains failed.
    pub fn take_collected(&mut self, open: Option<OpenRun>) -> Collected {
        let failures = Vec::from_iter(self.failures.clone());
        self.latest = self.own(open).map(|open| open.run);
        self.failures.retain(|&run, _| self.latest == Some(run));
        Collected {
            failures,
            ..take(&mut self.collected)
        }
    }

    /// The open run, if it is this supervisor's.
    fn own(&self, open: Option<OpenRun>) -> Option<OpenRun> {
        open.filter(|open| self.latest == Some(open.run))
    }

    fn turn_to(&mut self, run: Option<u64>, context: Context) -> Result<()> {
        if run != self.latest && (self.cannot_redo || self.isolates_runs) {
            self.fetch_counts(context)?;
        }
        self.latest = run;
        self.first_owed = self.first_owed.or(run);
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
            check_stop()?;
            let answer = worker.ask([command], 0, None);
            let answer = answer.unwrap_or_else(|exit| Err(cause(&exit, None)));
            answer.map_err(|error| match error.is_stop() {
                true => error,
                false => error.within("cannot give a new worker the earlier buffers"),
            })?;
        }
        self.caught_up = setup_log.commands.len();
        Ok(worker)
    }

    /// Sends what is new, with a question or without. There is no answer if the worker was lost,
    /// and the runs so far have then been recovered. After a stop they are given up instead.
    fn exchange(
        &mut self,
        question: Option<&Command>,
        context: Context,
    ) -> Result<Option<Result<Reply>>> {
        match self.exchange_or_recover(question, context) {
            Err(error) if error.is_stop() => {
                self.give_up();
                Ok(Some(Err(error)))
            }
            outcome => outcome,
        }
    }

    fn exchange_or_recover(
        &mut self,
        question: Option<&Command>,
        context: Context,
    ) -> Result<Option<Result<Reply>>> {
        self.worker(context.setup_log)?;
        let end = self.kept.commands.len();
        encode(question, &mut self.kept.commands);
        let own_time = self.own(context.open);
        let time = own_time.map_or(context.timeout, |open| open.time_left?.checked_add(GRACE));
        let worker = self.worker.as_mut().expect("it has just been started");
        let (unsent, first_slot) = (&self.kept.commands[self.kept.sent..], self.kept.slots.start);
        let deadline = time.map(Deadline::after);
        let is_cpu = self.choice == Choice::Cpu;
        let outcome = worker.exchange(unsent, first_slot, question.is_some(), deadline, is_cpu);
        self.kept.commands.truncate(end);
        match outcome {
            Ok(answer) => {
                self.kept.sent = end;
                if question.is_some() && answer.is_ok() {
                    self.kept.survived = end;
                }
                Ok(Some(answer))
            }
            Err(WorkerExit::Stopped) => Err(Error::stopped()),
            Err(exit) => self.recover(&exit, question, context).map(|()| None),
        }
    }

    /// Finds the run that cost the worker, and does the others again.
    fn recover(
        &mut self,
        exit: &WorkerExit,
        question: Option<&Command>,
        context: Context,
    ) -> Result<()> {
        self.worker = None;
        let kept = take(&mut self.kept);
        let (survived, unproven) = kept.commands.split_at(kept.survived);
        let mut commands = decode(survived);
        let survived = commands.len();
        commands.extend(decode(unproven));
        let in_flight = || commands[survived..].iter().chain(question);
        let launches = in_flight().filter(|command| command.action.launch().is_some());
        let mut suspects = IndexSet::<u64>::from_iter(launches.filter_map(|launch| launch.run));
        suspects.extend(self.latest.filter(|_| self.cannot_redo));
        let only_suspect = suspects.first().copied().filter(|_| suspects.len() == 1);
        let error = explain(exit, in_flight(), context);
        // A launch outside runs lost its counts, and there is no run to do again.
        if self.latest.is_none() && !kept.slots.is_empty() {
            return Err(error);
        }

        // Any other run is left to fault again, which names its kernel and saves its earlier counts.
        if let Some(run) =
            only_suspect.filter(|_| self.cannot_redo || matches!(exit, WorkerExit::Overdue))
        {
            self.fail(run, error.clone());
        }
        let mut is_explained = only_suspect.is_some_and(|run| self.failures.contains_key(&run));
        for run in commands.chunk_by(|a, b| a.run == b.run) {
            self.first_owed = run[0].run;
            is_explained |= self.do_again(run, context)?;
        }
        self.first_owed = None;
        self.cannot_redo = self.own(context.open).is_some();
        match (exit, only_suspect) {
            _ if is_explained => {}
            (WorkerExit::Killed | WorkerExit::Stopped, _) => {}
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
            check_stop()?;
            let worker = self.worker(context.setup_log)?;
            let deadline = time_left.map(Deadline::after);
            match worker.ask(commands, slots.start, deadline) {
                Ok(answer) => self.merge(answer?, slots.start),
                Err(exit) => {
                    self.worker = None;
                    let run = last.run.expect("only runs are kept");
                    self.fail(run, explain(&exit, part, context));
                    return Ok(true);
                }
            }
            time_left = deadline.map(Deadline::time_left);
        }
        Ok(false)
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

    /// A run's first failure is kept. A stop takes its place, since it stands for the later runs too.
    fn fail(&mut self, run: u64, error: Error) {
        if error.is_stop() || !self.failures.contains_key(&run) {
            self.failures.insert(run, error);
        }
    }
}

fn collect(slots: &Range<usize>) -> Command {
    Command {
        run: None,
        action: Action::Collect(slots.len()),
    }
}

fn cause(exit: &WorkerExit, timeout: Option<Duration>) -> Error {
    match exit {
        WorkerExit::Fault(error) => error.clone(),
        WorkerExit::Overdue => Error::overdue(timeout.unwrap_or_default()),
        WorkerExit::Stopped => Error::stopped(),
        WorkerExit::Killed => Error::new(
            ErrorKind::Fault,
            "the worker process was killed, perhaps for lack of memory",
        ),
    }
}

/// Why a worker was lost, with the kernels that may have been running.
fn explain<'a>(
    exit: &WorkerExit,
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
    let error = cause(exit, context.timeout);
    match kernels.len() {
        0 => error,
        1 => error.within(format_args!("in {}", listed(kernels))),
        _ => error.within(format_args!("in one of {}", listed(kernels))),
    }
}
