//! Performs an experiment's runs by starting a program, and makes rows of its counts.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use branchstat_base::awake::Deadline;
use branchstat_base::format::counted;
use branchstat_stats::Tally;
use indexmap::{IndexMap, IndexSet};

use super::Executable;
use super::process::{Halt, Process};
use super::template::RunValues;
use super::transcript::Transcript;
use crate::experiment::{Plan, RowCollector, RunSource};
use crate::program::site_table::Catalogue;
use crate::results::tables::rows::{CountRow, intern};
use crate::{Error, ErrorKind, Result};

/// The `kernel` of every count. Kernels that share a probe share its counter, and may run at once.
const PROGRAM: &str = "(program)";

pub(super) struct ProgramRunner<'a> {
    executable: &'a Executable,
    timeout: Option<Duration>,
    plan: Plan,
    collector: RowCollector,
    catalogue: Catalogue,
    /// How many of the catalogue's tables have been entered as sources.
    described: usize,
    /// When each file that the arguments name was last written. One that changes is an output.
    written: HashMap<String, Option<SystemTime>>,
    /// A program that waits in `next_run`.
    waiting: Option<Process>,
    gpus: IndexSet<String>,
    notes: Notes,
}

impl<'a> ProgramRunner<'a> {
    pub fn new(executable: &'a Executable, timeout: Option<Duration>, plan: Plan) -> Self {
        let files = plan.manifest.named_files.keys();
        Self {
            written: files
                .map(|file| (file.clone(), last_written(file)))
                .collect(),
            executable,
            timeout,
            plan,
            collector: RowCollector::default(),
            catalogue: Catalogue::default(),
            described: 0,
            waiting: None,
            gpus: IndexSet::new(),
            notes: Notes::default(),
        }
    }

    /// Gives the run to the program that waits for one or to a new one, and follows it through.
    fn follow_run(&mut self, values: &RunValues) -> Result<(Process, Halt)> {
        let deadline = self.timeout.map(Deadline::after);
        let mut process = match self.waiting.take() {
            Some(waiting) => waiting,
            None => {
                let command = self.executable.command(values)?;
                let mut process = Process::start(command, self.executable.shows_output)?;
                match process.follow(&mut self.catalogue, deadline)? {
                    Halt::NextRun => self.set_aside(&mut process.transcript),
                    end => return Ok((process, end)),
                }
                process
            }
        };
        process.answer(values.environment())?;
        let halt = process.follow(&mut self.catalogue, deadline)?;
        Ok((process, halt))
    }

    /// Tells a waiting program that no run is left for it, and lets it end.
    fn dismiss(&mut self, mut process: Process) -> Result<()> {
        let deadline = self.timeout.map(Deadline::after);
        loop {
            process.answer([])?;
            let halt = process.follow(&mut self.catalogue, deadline)?;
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
        let steps = transcript.take_steps().into_values();
        let tallies = steps.flat_map(HashMap::into_values);
        self.notes.visits_outside_runs += tallies.map(|tally| tally.visits).sum::<u64>();
    }

    /// Enters a row for every site in every step of the latest run, zeros included.
    fn enter(&mut self, transcript: &mut Transcript, is_whole: bool) -> Result<()> {
        self.gpus.extend(transcript.device.take());
        let mut steps = transcript.take_steps();
        if steps.is_empty() && is_whole {
            steps.insert(0, HashMap::new());
        } else if steps.is_empty() {
            return Ok(());
        }

        let mut sites = Vec::new();
        for (probe, symbol) in transcript.symbols.iter().enumerate() {
            sites.push((self.catalogue.site(symbol)?.clone(), probe));
        }
        sites.sort_by_cached_key(|(site, _)| {
            let line = site.location.as_ref().map(|at| (at.file.clone(), at.line));
            (line.is_none(), line)
        });
        let rows = &mut self.collector.rows;
        let mut probes_of_site = IndexMap::<_, Vec<_>>::new();
        for (site, probe) in sites {
            let site = rows.site(&site)?;
            probes_of_site.entry(site).or_default().push(probe);
        }

        let (run, kernel) = (rows.runs.len() - 1, intern(&mut rows.kernels, PROGRAM));
        let first_row = rows.counts.len();
        for (step, tallies) in steps {
            for (&site, probes) in &probes_of_site {
                let mut tally = Tally::default();
                let own = probes.iter().filter_map(|probe| tallies.get(probe));
                own.for_each(|&more| tally += more);
                rows.counts.push(CountRow {
                    run: run as _,
                    step,
                    kernel,
                    site,
                    tally,
                });
            }
        }
        self.notes
            .add_run(rows.runs[run].point, &rows.counts[first_row..]);
        Ok(())
    }

    /// Enters what the program has said of itself so far.
    fn describe(&mut self) {
        let named_files = &mut self.plan.manifest.named_files;
        named_files.retain(|name, _| self.written.get(name) == Some(&last_written(name)));
        let (units, sources) = (&self.catalogue.tables, &mut self.collector.sources);
        for unit in units[std::mem::replace(&mut self.described, units.len())..].values() {
            unit.compiled().add_to(sources);
        }
        let joined = |names: IndexSet<&str>| Vec::from_iter(names).join(", ");
        let options: IndexSet<_> = units.values().flat_map(|unit| &unit.options).collect();
        if let Some(device) = &mut self.plan.manifest.device {
            device.compiler = joined(units.values().map(|unit| unit.compiler.as_str()).collect());
            device.compiler_options = options.into_iter().cloned().collect();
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
        let is_whole = is_sound && matches!(halt, Halt::NextRun | Halt::Ended(Ok(())));
        self.enter(&mut process.transcript, is_whole)?;
        self.describe();
        match halt {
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
        }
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
        let has_sites = !self.collector.rows.sites.is_empty();
        let is_shard = manifest.shards > Some(1);
        manifest.notes.extend(self.notes.words(has_sites, is_shard));
    }
}

fn last_written(file: &str) -> Option<SystemTime> {
    std::fs::metadata(file).ok()?.modified().ok()
}

/// What a reader of a program's results should know.
#[derive(Default)]
struct Notes {
    visits_outside_runs: u64,
    /// A hash of the counts at each point, for as long as every repeat gives the same.
    counts_at: HashMap<u32, u64>,
    hasher: RandomState,
    has_repeats: bool,
    have_differed: bool,
}

impl Notes {
    fn add_run(&mut self, point: u32, counts: &[CountRow]) {
        if self.have_differed || counts.is_empty() {
            return;
        }
        let tallies = counts.iter().map(|row| (row.tally.hits, row.tally.visits));
        let hash = self.hasher.hash_one(Vec::from_iter(tallies));
        if let Some(earlier) = self.counts_at.insert(point, hash) {
            (self.has_repeats, self.have_differed) = (true, earlier != hash);
        }
    }

    /// The notes as sentences. One shard's runs are too few to say that all runs are alike.
    fn words(&self, has_sites: bool, is_shard: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if !has_sites {
            notes.push("Automatic probes found nothing to count in the chosen code.".to_owned());
        }
        if self.has_repeats && !self.have_differed && !is_shard {
            notes.push(
                "The runs at each point all gave the same counts. If they should differ, pass \
                 `{seed}` in an argument, or read BRANCHSTAT_SEED."
                    .to_owned(),
            );
        }
        if self.visits_outside_runs > 0 {
            notes.push(format!(
                "Left out: {} before a process's first `next_run` or after its last run.",
                counted(self.visits_outside_runs, "visit")
            ));
        }
        notes
    }
}
