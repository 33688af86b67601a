//! Stands for a device, with a worker process behind it, or one for each of several GPUs.

use std::time::{Duration, Instant};

use branchstat_base::error::check_stop;
use branchstat_base::notebook::Kernel;
use branchstat_base::{Error, Result};
use indexmap::IndexSet;

use super::setup_log::SetupLog;
use super::supervisor::{Context, Supervisor};
use crate::DeviceInfo;
use crate::choice::{Choice, Opened};
use crate::protocol::{Action, Collected, Command, CommandSink, Id, OpenRun, Placement, Reply};

/// In a notebook, launches' writes are read back if they are this small, in this part of the time.
const MAX_SAVED_BYTES: usize = 64 << 20;
const SAVING_PART: u32 = 10;

pub(crate) struct WorkerPool {
    /// The first also carries out the commands outside runs. The others follow it by the setup log.
    supervisors: Vec<Supervisor>,
    setup_log: SetupLog,
    timeout: Option<Duration>,
    /// The latest run, and its supervisor.
    latest: (Option<u64>, usize),
    /// Whether any run has been dealt since the last collection outside one.
    has_runs: bool,
    /// What is to be freed once no run could need it again.
    released: Vec<Id>,
    /// Why no worker could be had. Runs were dropped, so it stands until they are collected.
    broken: Option<Error>,
    /// Until when saving the writes of launches again would take too much of the time.
    next_saving: Instant,
}

impl WorkerPool {
    pub fn open(choices: &[Choice]) -> Result<Opened> {
        let opened = in_parallel(choices.iter().copied(), Supervisor::open)?;
        let (supervisors, infos): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        let names = IndexSet::<_>::from_iter(infos.iter().map(|info| info.name.as_str()));
        let names = names.into_iter().map(|name| {
            match infos.iter().filter(|info| info.name == name).count() {
                1 => name.to_owned(),
                count => format!("{count} × {name}"),
            }
        });
        let info = DeviceInfo {
            name: Vec::from_iter(names).join(" and "),
            ..infos[0].clone()
        };
        let pool = Self {
            supervisors,
            setup_log: SetupLog::default(),
            timeout: None,
            latest: (None, 0),
            has_runs: false,
            released: Vec::new(),
            broken: None,
            next_saving: Instant::now(),
        };
        Ok((Box::new(pool), info))
    }

    fn split(&mut self, open: Option<OpenRun>) -> (&mut [Supervisor], Context<'_>) {
        let context = Context {
            setup_log: &self.setup_log,
            timeout: self.timeout,
            open,
        };
        (&mut self.supervisors, context)
    }

    /// Here and below, the outer error means that no worker can be had.
    fn carry_out(
        &mut self,
        commands: &mut Vec<Command>,
        open: Option<OpenRun>,
    ) -> Result<Result<Reply>> {
        let is_of_runs = |it: &Command| it.run.is_some() || matches!(it.action, Action::Wait);
        if !self.has_runs && (open.is_some() || commands.iter().any(is_of_runs)) {
            // This is set first, so that an error is remembered for the runs that it drops.
            self.has_runs = true;
            self.read_back()?;
        }
        let question = commands.pop_if(|command| command.wants_answer());
        self.distribute(commands, open)?;
        let Some(question) = question else {
            let (supervisors, context) = self.split(open);
            supervisors.iter_mut().try_for_each(|s| s.send(context))?;
            return Ok(Ok(Reply::Done));
        };
        if question.run.is_some() {
            let supervisor = self.supervisor_for(question.run, true);
            let (supervisors, context) = self.split(open);
            return supervisors[supervisor].ask(&question, context);
        }
        match question.action {
            Action::Collect(words) => self.collect(words, open).map(Ok),
            Action::Wait => self.fetch_counts(open).map(|()| Ok(Reply::Done)),
            // A run may ask for a kernel that is not yet built.
            _ if self.has_runs => {
                self.fetch_counts(open)?;
                let answer = self.perform(question.action, open)?;
                self.fetch_counts(open).map(|()| answer)
            }
            action => {
                self.free_released()?;
                if matches!(action, Action::Time(_) | Action::Compile { .. }) {
                    self.save_before_long_work()?;
                }
                let answer = self.perform(action, None)?;
                Ok(answer.map_err(|error| {
                    match error.is_stop() && self.setup_log.has_unread_launches() {
                        true => error.with_hint(
                            "The latest launches before it will be done again to restore the \
                             buffers. A kernel that races may then write other values.",
                        ),
                        false => error,
                    }
                }))
            }
        }
    }

    /// Reads back what launches have written, if that is cheap and a stop could cost the worker.
    /// Doing them again would take their time, and a race may then end otherwise.
    fn save_before_long_work(&mut self) -> Result<()> {
        if Kernel::of_process().is_some()
            && Instant::now() >= self.next_saving
            && self.setup_log.has_unread_launches()
            && self.setup_log.bytes_to_read_back() <= MAX_SAVED_BYTES
        {
            let began = Instant::now();
            self.read_back()?;
            self.next_saving = began + began.elapsed() * SAVING_PART;
        }
        Ok(())
    }

    /// Gives each supervisor an equal share of neighbouring runs.
    fn distribute(&mut self, commands: &mut Vec<Command>, open: Option<OpenRun>) -> Result<()> {
        let share = match self.supervisors.len() {
            1 => usize::MAX,
            supervisors => commands
                .chunk_by(|a, b| a.run == b.run)
                .count()
                .div_ceil(supervisors),
        };
        let mut begun = 0;
        for command in commands.drain(..) {
            match (command.run, &command.action) {
                (None, &Action::Free(id)) => self.released.push(id),
                (None, other) => unreachable!("{other:?} is sent at once"),
                (run, _) => {
                    let is_new = run != self.latest.0;
                    let supervisor = self.supervisor_for(run, is_new && begun % share == 0);
                    begun += usize::from(is_new);
                    let (supervisors, context) = self.split(open);
                    supervisors[supervisor].queue(command, context)?;
                }
            }
        }
        Ok(())
    }

    fn supervisor_for(&mut self, run: Option<u64>, may_move_on: bool) -> usize {
        if may_move_on && run != self.latest.0 {
            self.latest.1 = (self.latest.1 + 1) % self.supervisors.len();
        }
        self.latest.0 = run;
        self.latest.1
    }

    fn fetch_counts(&mut self, open: Option<OpenRun>) -> Result<()> {
        let (supervisors, context) = self.split(open);
        in_parallel(supervisors.iter_mut(), |supervisor| {
            supervisor.fetch_counts(context)
        })
        .map(drop)
    }

    fn collect(&mut self, words: usize, open: Option<OpenRun>) -> Result<Reply> {
        self.fetch_counts(open)?;
        let mut all = Collected::default();
        for supervisor in &mut self.supervisors {
            all.add(supervisor.take_collected(open), 0);
        }
        all.counts.resize(words, 0);
        if open.is_none() {
            (self.has_runs, self.latest.0) = (false, None);
            // Tidying can wait, and a stop must not cost the counts that have come back.
            match check_stop().and_then(|()| self.free_released()) {
                Err(error) if error.is_stop() => {}
                outcome => outcome?,
            }
        }
        Ok(Reply::Collected(all))
    }

    /// Has the first supervisor carry out an action outside runs, and logs it if it worked.
    fn perform(&mut self, action: Action, open: Option<OpenRun>) -> Result<Result<Reply>> {
        // Even a launch that fails may have written something.
        if let Some(launch) = action.launch() {
            self.setup_log.expose_to(launch);
        }
        let mut command = Command { run: None, action };
        set_placement(&mut command.action, Placement::Lasting);
        let (supervisors, context) = self.split(open);
        let answer = supervisors[0].perform(&command, context)?;
        if let Ok(Reply::Allocated(placement)) = answer {
            set_placement(&mut command.action, placement);
        }
        if answer.is_ok() {
            self.note(command.action);
        }
        Ok(answer)
    }

    fn note(&mut self, action: Action) {
        self.setup_log.add(action);
        self.supervisors[0].caught_up = self.setup_log.commands.len();
    }

    /// Frees what was released, and shortens the setup log if need be. No run may be under way.
    fn free_released(&mut self) -> Result<()> {
        while let Some(&id) = self.released.last() {
            self.perform(Action::Free(id), None)??;
            self.released.pop();
        }
        if self.setup_log.is_too_long() && !self.supervisors[0].owes_counts() {
            self.read_back()?;
            self.fetch_counts(None)?;
            self.setup_log.shorten();
            for supervisor in &mut self.supervisors {
                supervisor.caught_up = self.setup_log.commands.len();
            }
        }
        Ok(())
    }

    /// Adds what kernels have written to the setup log. No run may be under way.
    fn read_back(&mut self) -> Result<()> {
        if self.setup_log.is_read_back() {
            return Ok(());
        }
        if let Reply::Written(ids) = self.perform(Action::ListWritten, None)?? {
            self.setup_log.changed.extend(ids);
        }
        while let Some(id) = self.setup_log.changed.pop_first() {
            let answer = check_stop().and_then(|()| self.perform(Action::BackUp(id), None)?);
            let answer = answer.inspect_err(|_| _ = self.setup_log.changed.insert(id))?;
            let Reply::Backups(parts) = answer else {
                unreachable!("backing up gave {answer:?}");
            };
            self.note(Action::Reinstate { id, parts });
        }
        self.setup_log.mark_read_back();
        Ok(())
    }
}

impl CommandSink for WorkerPool {
    fn execute(&mut self, commands: &mut Vec<Command>, open: Option<OpenRun>) -> Result<Reply> {
        let last = commands.last().map(|command| &command.action);
        let ends_runs = open.is_none() && matches!(last, Some(Action::Collect(_)));
        let outcome = match self.broken.take() {
            Some(error) => Err(error),
            None => self.carry_out(commands, open),
        };
        outcome.unwrap_or_else(|error| {
            for supervisor in &mut self.supervisors {
                supervisor.dismiss();
                supervisor.take_collected(None);
            }
            self.has_runs &= !ends_runs;
            self.broken = self.has_runs.then(|| error.clone());
            Err(error)
        })
    }

    fn enforce_timeout(&mut self, limit: Option<Duration>) -> bool {
        self.timeout = limit;
        self.supervisors
            .iter_mut()
            .for_each(|s| s.isolates_runs = false);
        true
    }
}

fn set_placement(action: &mut Action, chosen: Placement) {
    if let Action::Allocate { placement, .. } = action {
        *placement = chosen;
    }
}

/// Each supervisor waits on its own clock, and recovers without holding up the others.
fn in_parallel<I: Send, O: Send>(
    mut items: impl Iterator<Item = I>,
    work: impl Fn(I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    std::thread::scope(|scope| {
        let first = items.next();
        let others = Vec::from_iter(items.map(|item| scope.spawn(|| work(item))));
        let others = others
            .into_iter()
            .map(|other| other.join().expect("no supervisor panics"));
        first.map(&work).into_iter().chain(others).collect()
    })
}
