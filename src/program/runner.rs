//! Performs an experiment's runs by starting a program, and makes rows of its counts.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use branchstat_base::awake::Deadline;
use branchstat_base::error::listed;
use branchstat_base::invalid;
use branchstat_program::{Halt, KernelUse, Process, Transcript, Watch, WatchOptions};
use indexmap::{IndexMap, IndexSet};

use super::Executable;
use super::notes::Notes;
use super::template::RunValues;
use crate::experiment::{Plan, RowCollector, RunSource};
use crate::{Error, ErrorKind, Experiment, Result};

pub(super) struct ProgramRunner<'a> {
    executable: &'a Executable,
    timeout: Option<Duration>,
    /// Whether a build that cannot count divergent warps is refused.
    needs_details: bool,
    plan: Plan,
    collector: RowCollector,
    watch: Watch,
    /// When each file that the arguments name was last written. One that changes is an output.
    written: HashMap<String, Option<SystemTime>>,
    /// A program that waits in `next_run`.
    waiting: Option<Process>,
    gpus: IndexSet<String>,
    /// The kernels of the latest process.
    pub kernels: IndexMap<String, KernelUse>,
    notes: Notes,
}

impl<'a> ProgramRunner<'a> {
    pub fn new(
        executable: &'a Executable,
        experiment: &Experiment,
        plan: Plan,
        options: WatchOptions,
    ) -> Result<Self> {
        let files = plan.manifest.named_files.keys();
        Ok(Self {
            written: files
                .map(|file| (file.clone(), last_written(file)))
                .collect(),
            executable,
            timeout: experiment.time_limit(),
            needs_details: options.probes.divergence,
            plan,
            collector: RowCollector::default(),
            watch: Watch::new(options)?,
            waiting: None,
            gpus: IndexSet::new(),
            kernels: IndexMap::new(),
            notes: Notes::default(),
        })
    }

    /// A replay takes whatever details the build can give.
    pub fn for_replay(mut self) -> Self {
        self.needs_details = false;
        self
    }

    /// Gives the run to the program that waits for one or to a new one, and follows it through.
    fn follow_run(&mut self, values: &RunValues) -> Result<(Process, Halt)> {
        let deadline = self.timeout.map(Deadline::after);
        let mut process = match self.waiting.take() {
            Some(waiting) => waiting,
            None => {
                let command = self.executable.command(values)?;
                let mut process =
                    Process::start(command, &self.watch, self.executable.shows_output)?;
                match process.follow(&mut self.watch, deadline)? {
                    Halt::NextRun => self.set_aside(&mut process.transcript),
                    end => return Ok((process, end)),
                }
                process
            }
        };
        process.answer(values.environment());
        let halt = process.follow(&mut self.watch, deadline)?;
        Ok((process, halt))
    }

    /// Tells a waiting program that no run is left for it, and lets it end.
    fn dismiss(&mut self, mut process: Process) -> Result<()> {
        let deadline = self.timeout.map(Deadline::after);
        loop {
            process.answer([]);
            let halt = process.follow(&mut self.watch, deadline)?;
            self.set_aside(&mut process.transcript);
            match halt {
                Halt::NextRun => {}
                Halt::Ended(outcome) => return outcome,
                Halt::Timeout => {
                    let message = "the program did not end after its last run";
                    return Err(Error::new(ErrorKind::Timeout, message));
                }
            }
        }
    }

    /// Drops the counts that belong to no run, and notes how many there were.
    fn set_aside(&mut self, transcript: &mut Transcript) {
        transcript.records.clear();
        for gathered in transcript.gathered.drain(..) {
            let sites = gathered.kernel.probes.sites.iter();
            let visits = sites.map(|(_, position)| gathered.counts[2 * position + 1]);
            self.notes.visits_outside_runs += visits.sum::<u64>();
        }
    }

    /// Enters what the latest run has counted and recorded.
    fn enter(&mut self, run: u32, transcript: &mut Transcript) -> Result<()> {
        self.gpus.extend(transcript.gpus.iter().cloned());
        self.kernels.clone_from(&transcript.kernels);
        // Each process and each GPU has its own sequence of steps.
        transcript.gathered.sort_by_key(|gathered| gathered.step);
        transcript.records.sort_by_key(|record| record.0);
        for gathered in transcript.gathered.drain(..) {
            self.collector.add_gathered(run, &gathered)?;
        }
        for (step, name, value) in transcript.records.drain(..) {
            self.collector.add_record(run, step, &name, value);
        }
        let rows = &self.collector.rows;
        self.notes.add_run(
            rows.runs[run as usize].point,
            rows.counts_from(run as usize),
            transcript,
        );
        Ok(())
    }

    /// Refuses a run that ended well, but did not give what was asked for.
    fn check(&self, transcript: &Transcript) -> Result<()> {
        transcript.check_watched()?;
        if self.needs_details && self.watch.lacks_details() {
            return Err(invalid!(
                "divergence is counted only in a build by `branchstat nvcc --detailed`"
            ));
        }
        match &self.executable.step_kernel {
            Some(name) if !transcript.has_step_kernel => Err(invalid!(
                "the program launched no kernel `{name}`. Its kernels: {}",
                listed(transcript.kernels.keys())
            )),
            _ => Ok(()),
        }
    }

    /// Enters what the program has said of itself so far.
    fn describe(&mut self) {
        let named_files = &mut self.plan.manifest.named_files;
        named_files.retain(|name, _| self.written.get(name) == Some(&last_written(name)));
        let joined = |names: IndexSet<&str>| Vec::from_iter(names).join(", ");
        let (compilers, options) = self.watch.compilers();
        if let Some(device) = &mut self.plan.manifest.device {
            device.compiler = joined(compilers);
            device.compiler_options = options.into_iter().map(str::to_owned).collect();
            if !self.gpus.is_empty() {
                device.name = joined(self.gpus.iter().map(String::as_str).collect());
            }
        }
    }
}

impl RunSource for ProgramRunner<'_> {
    fn parts_mut(&mut self) -> (&mut Plan, &mut RowCollector) {
        (&mut self.plan, &mut self.collector)
    }

    fn perform(&mut self, run: u32, seed: u64) -> Result<()> {
        let id = self.collector.rows.runs[run as usize].id as u32;
        let (mut process, halt) = self.follow_run(&RunValues::of(&self.plan, id, seed)?)?;
        let is_sound = process.transcript.problem.is_none();
        self.enter(run, &mut process.transcript)?;
        self.describe();
        let checked = self.check(&process.transcript);
        let outcome = match halt {
            Halt::Ended(outcome) => outcome,
            Halt::Timeout => Err(Error::overdue(self.timeout.unwrap_or_default())),
            // A started program cannot be given other arguments, nor use CUDA after a fault.
            Halt::NextRun if self.executable.varies(&self.plan) || !is_sound => {
                self.dismiss(process)
            }
            Halt::NextRun => {
                self.waiting = Some(process);
                Ok(())
            }
        };
        outcome.and(checked)
    }

    fn collect(&mut self) -> Result<Option<(u64, Error)>> {
        Ok(None)
    }

    fn finish(&mut self) {
        // A program's own checks often follow its last run, so a failure counts against that run.
        if let Some(Err(error)) = self.waiting.take().map(|waiting| self.dismiss(waiting))
            && !error.is_stop()
        {
            match self.collector.rows.runs.len().checked_sub(1) {
                Some(last) => self.collector.fail_with(last, &error),
                // The last run was stored when the precision was checked.
                None => self
                    .plan
                    .manifest
                    .notes
                    .push(format!("After the last run, {error}.")),
            }
        }
        self.describe();
        let manifest = &mut self.plan.manifest;
        let is_shard = manifest.shards > Some(1);
        manifest.notes.extend(self.notes.words(is_shard));
        manifest.divergence &= !self.watch.lacks_details();
    }
}

fn last_written(file: &str) -> Option<SystemTime> {
    std::fs::metadata(file).ok()?.modified().ok()
}
