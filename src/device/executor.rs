//! Carries out commands on a back end.
//!
//! Runs are independent, so neighbouring runs go in step: the first command of each, then the
//! second. The back end can then do like commands as one.

use std::collections::BTreeMap;

use super::backend::{Backend, Build, Fill, Launches, MAX_OVERLAP, Region};
use super::command::{
    Action, Collected, Command, Contents, Host, Id, IdMap, Launch, OpenRun, Reply, Span,
};
use super::pool::Pool;
use super::snapshot::with_present_addresses;
use super::variables::Variables;
use crate::error::invalid;
use crate::source::Program;
use crate::{Error, Result};

/// Runs overlap only while their buffers together are this small, so that overlapping costs little
/// memory. Runs with larger buffers fill the device alone.
const MAX_OVERLAP_BYTES: usize = 64 << 20;

pub(super) struct Executor<B: Backend> {
    modules: IdMap<Loaded<B::Code>>,
    buffers: IdMap<Region>,
    pool: Pool,
    failures: BTreeMap<u64, Error>,
    /// Last, so that it outlives the modules.
    backend: B,
}

struct Loaded<Code> {
    build: Build<Code>,
    variables: Variables,
    /// Earlier builds, into which a variable may still point.
    earlier: Vec<Code>,
}

impl<B: Backend> Host for Executor<B> {
    fn execute(&mut self, commands: &mut Vec<Command>, _: Option<OpenRun>) -> Result<Reply> {
        self.backend.attach()?;
        let mut answer = Ok(Reply::Done);
        let (mut together, mut bytes) = (Vec::new(), 0_usize);
        for run in commands.chunk_by(|a, b| a.run.is_some() && a.run == b.run) {
            let own_bytes = bytes_if_it_can_overlap(run);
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
                None => {
                    for command in run {
                        answer = self.perform(command);
                        if let Err(error) = &answer {
                            self.fail(command.run, error.clone())?;
                        }
                    }
                }
            }
        }
        self.go_in_step(&together)?;
        answer
    }

    fn is_lost(&self) -> bool {
        self.backend.is_lost()
    }
}

/// The memory that a run allocates, unless it asks a question or uses a module's variables.
fn bytes_if_it_can_overlap(run: &[Command]) -> Option<usize> {
    run.iter()
        .try_fold(0, |sum: usize, command| match command.action {
            _ if command.run.is_none() => None,
            Action::Allocate { bytes, .. } => Some(sum.saturating_add(bytes)),
            Action::Write { .. } | Action::Launch(_) | Action::Free(_) => Some(sum),
            _ => None,
        })
}

impl<B: Backend> Executor<B> {
    pub fn new(backend: B) -> Self {
        Self {
            modules: IdMap::default(),
            buffers: IdMap::default(),
            pool: Pool::default(),
            failures: BTreeMap::new(),
            backend,
        }
    }

    fn go_in_step(&mut self, runs: &[&[Command]]) -> Result<()> {
        let steps = runs.iter().map(|run| run.len()).max().unwrap_or(0);
        (0..steps)
            .try_for_each(|step| self.perform_together(runs.iter().filter_map(|run| run.get(step))))
    }

    /// Each command is of another run, and needs no answer.
    fn perform_together<'a>(&mut self, commands: impl Iterator<Item = &'a Command>) -> Result<()> {
        let (mut fills, mut filling_runs, mut launches) = (Vec::new(), Vec::new(), Vec::new());
        for &Command { run, ref action } in commands {
            let fill = match action {
                Action::Free(id) => {
                    self.free(*id);
                    continue;
                }
                _ if self.failure_of(run).is_some() => continue,
                Action::Launch(launch) => {
                    launches.push((run, launch));
                    continue;
                }
                Action::Allocate {
                    buffer,
                    bytes,
                    contents,
                } => self.allocate(*buffer, *bytes, contents),
                Action::Write { buffer, bytes } => {
                    find(&self.buffers, *buffer).map(|&to| (to, Fill::Bytes(bytes)))
                }
                _ => unreachable!("{action:?} is performed alone"),
            };
            match fill {
                Ok(fill) => {
                    fills.push(fill);
                    filling_runs.push(run);
                }
                Err(error) => self.fail(run, error)?,
            }
        }
        if let Err(error) = self.backend.fill(&fills) {
            filling_runs
                .into_iter()
                .try_for_each(|run| self.fail(run, error.clone()))?;
        }

        let kind = |&(_, launch): &(_, &Launch)| {
            (launch.module, launch.kernel, launch.geometry, launch.order)
        };
        launches.sort_by_key(kind);
        for alike in launches.chunk_by(|a, b| kind(a) == kind(b)) {
            let alike_launches = alike.iter().map(|&(_, launch)| launch);
            let faults = launch(
                &mut self.backend,
                &self.modules,
                &self.buffers,
                alike_launches,
            );
            let faults = faults
                .unwrap_or_else(|error| (0..alike.len()).map(|at| (at, error.clone())).collect());
            faults
                .into_iter()
                .try_for_each(|(at, error)| self.fail(alike[at].0, error))?;
        }
        Ok(())
    }

    fn perform(&mut self, command: &Command) -> Result<Reply> {
        match &command.action {
            Action::Allocate { .. }
            | Action::Write { .. }
            | Action::Launch(_)
            | Action::Free(_) => {
                self.perform_together(std::iter::once(command))?;
            }
            Action::SaveVariables(module) => find(&self.modules, *module)?
                .variables
                .save(&mut self.backend)?,
            Action::RestoreVariables(module) => find(&self.modules, *module)?
                .variables
                .restore(&mut self.backend)?,
            _ if let Some(failure) = self.failure_of(command.run) => return Err(failure.clone()),
            Action::Compile {
                module,
                program,
                kernels,
            } => return self.compile(*module, program, kernels),
            Action::Read(buffer) => {
                return self
                    .backend
                    .read(*find(&self.buffers, *buffer)?)
                    .map(Reply::Bytes);
            }
            Action::WriteVariable {
                span,
                words,
                pointers,
            } => {
                let mut words = words.clone();
                add_addresses(&mut words, pointers, &self.buffers)?;
                let bytes = Fill::Bytes(&bytemuck::cast_slice(&words)[..span.bytes]);
                self.backend.fill(&[(self.region_of(*span)?, bytes)])?;
            }
            Action::ReadVariable(span) => {
                return self.backend.read(self.region_of(*span)?).map(Reply::Bytes);
            }
            Action::Time(timed) => {
                let mut work = |backend: &mut B| {
                    let fault = launch(
                        backend,
                        &self.modules,
                        &self.buffers,
                        std::iter::once(timed),
                    )?
                    .pop();
                    fault.map_or(Ok(()), |(_, error)| Err(error))
                };
                return self.backend.time(&mut work).map(Reply::Took);
            }
            Action::Wait => self.backend.wait()?,
            Action::Snapshot(id) => {
                let mut parts = self
                    .regions_of(*id)?
                    .into_iter()
                    .map(|r| self.backend.read(r));
                // A buffer is one part, and may be too large to copy lightly.
                let mut bytes = parts.next().transpose()?.unwrap_or_default();
                for part in parts {
                    bytes.extend(part?);
                }
                return Ok(Reply::Bytes(bytes));
            }
            Action::Reinstate { id, bytes } => {
                let mut rest = bytes.as_slice();
                for region in self.regions_of(*id)? {
                    let earlier = rest
                        .split_off(..region.bytes)
                        .ok_or("a module has changed")?;
                    let merged = with_present_addresses(earlier, &self.backend.read(region)?);
                    self.backend.fill(&[(region, Fill::Bytes(&merged))])?;
                }
            }
            Action::Collect(words) => {
                return Ok(Reply::Collected(Collected {
                    failures: std::mem::take(&mut self.failures).into_iter().collect(),
                    ..self.backend.collect(*words)?
                }));
            }
        }
        Ok(Reply::Done)
    }

    /// A buffer, or the variables of a module.
    fn regions_of(&self, id: Id) -> Result<Vec<Region>> {
        match self.modules.get(&id) {
            Some(module) => Ok(module.variables.regions()),
            None => Ok(vec![*find(&self.buffers, id)?]),
        }
    }

    fn region_of(&self, span: Span) -> Result<Region> {
        let whole = find(&self.modules, span.module)?.build.named[span.variable];
        assert!(
            span.offset + span.bytes <= whole.bytes,
            "{span:?} was checked"
        );
        Ok(Region {
            address: whole.address + span.offset as u64,
            bytes: span.bytes,
        })
    }

    fn failure_of(&self, run: Option<u64>) -> Option<&Error> {
        self.failures.get(&run?)
    }

    /// Notes a run's failure. The error comes back if there is no run to blame, or no device left.
    fn fail(&mut self, run: Option<u64>, error: Error) -> Result<()> {
        match run.filter(|_| !self.backend.is_lost()) {
            Some(run) => _ = self.failures.entry(run).or_insert(error),
            None => return Err(error),
        }
        Ok(())
    }

    fn allocate<'a>(
        &mut self,
        buffer: Id,
        bytes: usize,
        contents: &'a Contents,
    ) -> Result<(Region, Fill<'a>)> {
        let fill = match contents {
            Contents::Zeros => Fill::Zeros,
            Contents::Bytes(bytes) => Fill::Bytes(bytes),
            Contents::CopyOf(from) => Fill::CopyOf(*find(&self.buffers, *from)?),
        };
        let region = self.pool.take(&mut self.backend, bytes)?;
        self.buffers.insert(buffer, region);
        Ok((region, fill))
    }

    fn compile(&mut self, module: Id, program: &Program, kernels: &[String]) -> Result<Reply> {
        let build = self.backend.compile(program, kernels)?;
        let variables = Variables::new(&mut self.backend, &build.variables)?;
        let mut earlier = Vec::new();
        if let Some(old) = self.modules.remove(&module) {
            variables.inherit(&mut self.backend, &old.variables)?;
            old.variables.free(&mut self.backend);
            earlier = old.earlier;
            earlier.push(old.build.code);
        }
        let interface = build.interface.clone();
        self.modules.insert(
            module,
            Loaded {
                build,
                variables,
                earlier,
            },
        );
        Ok(Reply::Compiled(interface))
    }

    fn free(&mut self, id: Id) {
        if let Some(region) = self.buffers.remove(&id) {
            self.pool.put(region);
        } else if let Some(module) = self.modules.remove(&id) {
            module.variables.free(&mut self.backend);
        }
    }
}

/// `alike` are one or more launches of one kernel in one shape.
fn launch<'a, B: Backend>(
    backend: &mut B,
    modules: &IdMap<Loaded<B::Code>>,
    buffers: &IdMap<Region>,
    alike: impl Iterator<Item = &'a Launch> + Clone,
) -> Result<Vec<(usize, Error)>> {
    let (mut words, mut slots) = (Vec::new(), Vec::new());
    for launch in alike.clone() {
        let start = words.len();
        words.extend(&launch.words);
        add_addresses(&mut words[start..], &launch.pointers, buffers)?;
        slots.push(launch.slot);
    }
    let &Launch {
        module,
        kernel,
        geometry,
        order,
        ..
    } = { alike }.next().expect("there is a launch");
    let launches = Launches {
        kernel,
        geometry,
        words: &words,
        slots: &slots,
        order,
    };
    backend.launch(&find(modules, module)?.build.code, &launches)
}

fn add_addresses(
    words: &mut [u64],
    pointers: &[(usize, Id)],
    buffers: &IdMap<Region>,
) -> Result<()> {
    for &(word, buffer) in pointers {
        words[word] += find(buffers, buffer)?.address;
    }
    Ok(())
}

impl<B: Backend> Drop for Executor<B> {
    fn drop(&mut self) {
        // A lost device has nothing left to free, and its errors have been reported.
        _ = self.backend.attach();
        let ids = self.buffers.keys().chain(self.modules.keys());
        for id in ids.copied().collect::<Vec<_>>() {
            self.free(id);
        }
        self.pool.empty(&mut self.backend);
    }
}

fn find<T>(table: &IdMap<T>, id: Id) -> Result<&T> {
    let missing = || invalid!("a buffer or module is gone, because making it failed");
    table.get(&id).ok_or_else(missing)
}
