//! Carries out commands on a back end.

mod handover;
mod overlap;
mod pool;
pub(crate) mod snapshot;
mod undo;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use branchstat_base::{Error, Result, invalid};
use branchstat_source::TranslationUnit;
use pool::Pool;
use undo::Undo;
use variables::Variables;

use crate::backend::{Backend, Build, Fill, Launches, Region, Writer};
use crate::protocol::{
    Action, Collected, Command, Contents, Id, IdMap, Launch, Placement, Reply, Span,
};

pub(crate) struct Executor<B: Backend> {
    modules: IdMap<Loaded<B::Code>>,
    buffers: IdMap<Region>,
    /// The buffers that were made outside runs, and how a new worker would place each.
    shared: IdMap<Placement>,
    pool: Pool,
    undo: Undo,
    /// Whether a run has begun alone, and has yet to end.
    is_in_run: bool,
    failures: BTreeMap<u64, Error>,
    /// Last, so that it outlives the modules.
    backend: B,
}

struct Loaded<Code> {
    build: Build<Code>,
    variables: Variables,
    /// Earlier builds, into which a variable may still point.
    earlier: Vec<Build<Code>>,
    /// The buffers in which this build's kernels may have stored the address of a variable.
    outputs: BTreeSet<Id>,
}

impl<B: Backend> Executor<B> {
    pub fn new(backend: B) -> Self {
        Self {
            modules: IdMap::default(),
            buffers: IdMap::default(),
            shared: IdMap::default(),
            pool: Pool::default(),
            undo: Undo::default(),
            is_in_run: false,
            failures: BTreeMap::new(),
            backend,
        }
    }

    fn note_outputs(&mut self, launch: &Launch, writer: Writer) {
        let outputs = launch.outputs.iter().filter_map(|id| self.buffers.get(id));
        outputs.for_each(|&output| self.backend.expect_write(output));

        let module = self.modules.get_mut(&launch.module);
        let Some(module) = module.filter(|own| own.build.interface.has_variables) else {
            return;
        };
        module.outputs.retain(|id| self.buffers.contains_key(id));
        let arguments = launch.pointers.iter().map(|&(_, id)| id);
        let of_run =
            arguments.filter(|id| writer == Writer::OneRun && !self.shared.contains_key(id));
        module.outputs.extend(
            of_run
                .chain(launch.heap)
                .chain(launch.outputs.iter().copied()),
        );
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
                Action::EndRun => continue,
                _ if self.failure_of(run).is_some() => continue,
                Action::Launch(launch) => {
                    launches.push((run, launch));
                    continue;
                }
                Action::Allocate {
                    buffer,
                    bytes,
                    contents,
                    placement,
                } => self.allocate(
                    *buffer,
                    *bytes,
                    contents,
                    run.is_none().then_some(*placement),
                ),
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
            Action::Allocate { buffer, .. } if command.run.is_none() => {
                self.perform_together(std::iter::once(command))?;
                return Ok(Reply::Allocated(self.shared[buffer]));
            }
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
            Action::EndRun => self.undo.put_back(&mut self.backend, &mut self.pool)?,
            _ if let Some(failure) = self.failure_of(command.run) => return Err(failure.clone()),
            Action::Compile {
                module,
                unit,
                kernels,
            } => return self.compile(*module, unit, kernels),
            Action::Preserve(buffer) => {
                let buffer = *find(&self.buffers, *buffer)?;
                self.undo
                    .preserve(&mut self.backend, &mut self.pool, buffer)?;
            }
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
            Action::ListWritten => {
                let written = self.backend.take_written();
                let shared = self.shared.keys().copied();
                let ids = shared.filter(|id| written.contains(&self.buffers[id].address));
                return Ok(Reply::Written(ids.collect()));
            }
            Action::Snapshot(id) => return self.snapshot(*id).map(Reply::Snapshots),
            Action::Reinstate { id, parts } => self.reinstate(*id, parts)?,
            Action::Collect(words) => {
                return Ok(Reply::Collected(Collected {
                    failures: std::mem::take(&mut self.failures).into_iter().collect(),
                    ..self.backend.collect(*words)?
                }));
            }
        }
        Ok(Reply::Done)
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
        shared: Option<Placement>,
    ) -> Result<(Region, Fill<'a>)> {
        let fill = match contents {
            Contents::Zeros | Contents::SparseZeros => Fill::Zeros,
            Contents::Bytes(bytes) => Fill::Bytes(bytes),
            Contents::CopyOf(from) => Fill::CopyOf(*find(&self.buffers, *from)?),
        };
        // Only memory that has never been used is known to hold zeros.
        let is_filled = B::ALLOCATES_ZEROS && matches!(contents, Contents::SparseZeros);
        if is_filled {
            self.pool.empty(&mut self.backend);
        }
        let region = match shared {
            None => self.pool.take(&mut self.backend, bytes)?,
            Some(wanted) => {
                let (region, placement) =
                    self.pool.take_shared(&mut self.backend, bytes, wanted)?;
                self.shared.insert(buffer, placement);
                region
            }
        };
        self.buffers.insert(buffer, region);
        let bytes = if is_filled { 0 } else { bytes };
        Ok((Region { bytes, ..region }, fill))
    }

    fn compile(&mut self, module: Id, unit: &TranslationUnit, kernels: &[String]) -> Result<Reply> {
        let build = self.backend.compile(unit, kernels)?;
        let mut variables = Variables::new(&mut self.backend, &build.variables)?;
        let mut earlier = Vec::new();
        if let Some(old) = self.modules.remove(&module) {
            let outputs = old
                .outputs
                .iter()
                .filter_map(|id| self.buffers.get(id).copied());
            variables.inherit(&mut self.backend, &old.variables, &Vec::from_iter(outputs))?;
            old.variables.free(&mut self.backend);
            earlier = old.earlier;
            earlier.push(old.build);
        }
        let interface = build.interface.clone();
        self.modules.insert(
            module,
            Loaded {
                build,
                variables,
                earlier,
                outputs: BTreeSet::new(),
            },
        );
        Ok(Reply::Compiled(interface))
    }

    fn free(&mut self, id: Id) {
        if let Some(region) = self.buffers.remove(&id) {
            let Some(placement) = self.shared.remove(&id) else {
                return self.pool.put(region);
            };
            self.undo.forget(&mut self.pool, region);
            self.pool.put_shared(region, placement);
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
        heap,
        ..
    } = { alike }.next().expect("there is a launch");
    let launches = Launches {
        kernel,
        geometry,
        words: &words,
        slots: &slots,
        order,
    };
    let Loaded {
        build, variables, ..
    } = find(modules, module)?;
    if let Some((variable, heap)) = build.heap.zip(heap) {
        let &Region { address, bytes } = find(buffers, heap)?;
        let words = [address, bytes as u64];
        backend.fill(&[(variable, Fill::Bytes(bytemuck::cast_slice(&words)))])?;
    }
    variables.with_aliases(backend, |backend| backend.launch(&build.code, &launches))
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
