//! Carries out commands on a back end.

mod backup;
mod overlap;
mod pool;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use branchstat_base::{Error, Result, invalid};
use branchstat_source::TranslationUnit;
use pool::{Allocation, MemoryPool};
use variables::Variables;

use crate::backend::{Backend, Build, Fill, LaunchBatch, Region, Writer};
use crate::protocol::{
    Action, Collected, Command, Contents, Id, IdMap, Launch, Placement, Reply, Span,
};

pub(crate) struct Executor<B: Backend> {
    live: Resources<B>,
    pool: MemoryPool,
    /// A copy from before the open run of each shared buffer that it may have changed.
    preserved: IdMap<Allocation>,
    /// The modules whose variables the open run may have changed.
    changed: Vec<Id>,
    /// Whether a run has begun alone, and has yet to end.
    is_in_run: bool,
    failures: BTreeMap<u64, Error>,
    /// The first run that an interrupt has cut short. No later run goes on, but earlier ones may end.
    stopped: Option<(u64, Error)>,
    /// The back end is last, so that it outlives the modules.
    backend: B,
}

/// What the ids in commands stand for.
struct Resources<B: Backend> {
    modules: IdMap<LoadedModule<B::Code>>,
    buffers: IdMap<Allocation>,
}

struct LoadedModule<Code> {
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
            live: Resources {
                modules: IdMap::default(),
                buffers: IdMap::default(),
            },
            pool: MemoryPool::default(),
            preserved: IdMap::default(),
            changed: Vec::new(),
            is_in_run: false,
            failures: BTreeMap::new(),
            stopped: None,
            backend,
        }
    }

    fn note_outputs(&mut self, launch: &Launch, writer: Writer) {
        let Resources { modules, buffers } = &mut self.live;
        for output in launch.outputs.iter().filter_map(|id| buffers.get(id)) {
            self.backend.expect_write(output.region);
        }

        let module = modules.get_mut(&launch.module);
        let Some(module) = module.filter(|own| own.build.interface.has_variables) else {
            return;
        };
        module.outputs.retain(|id| buffers.contains_key(id));
        module.outputs.extend(&launch.outputs);
        module.outputs.extend(launch.heap);
        if writer == Writer::OneRun {
            let is_private = |id: &Id| buffers.get(id).is_some_and(|own| own.placement.is_none());
            let arguments = launch.pointers.iter().map(|&(_, id)| id);
            module.outputs.extend(arguments.filter(is_private));
        }
    }

    /// Carries out commands that are each of another run, and need no answer.
    fn perform_together<'a>(&mut self, commands: impl Iterator<Item = &'a Command>) -> Result<()> {
        let (mut fills, mut filling_runs, mut launches) = (Vec::new(), Vec::new(), Vec::new());
        for &Command { run, ref action } in commands {
            let fill = match *action {
                Action::Free(id) => {
                    self.free(id);
                    continue;
                }
                Action::EndRun => continue,
                _ if self.failure_of(run).is_some() => continue,
                Action::Launch(ref launch) => {
                    launches.push((run, launch));
                    continue;
                }
                Action::Allocate {
                    buffer,
                    bytes,
                    ref contents,
                    placement,
                } => self.allocate(buffer, bytes, contents, run.is_none().then_some(placement)),
                Action::Write { buffer, ref bytes } => {
                    self.live.buffer(buffer).map(|to| (to, Fill::Bytes(bytes)))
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
            for run in filling_runs {
                self.fail(run, error.clone())?;
            }
        }

        let kind = |&(_, launch): &(_, &Launch)| {
            (launch.module, launch.kernel, launch.geometry, launch.order)
        };
        launches.sort_by_key(kind);
        for alike in launches.chunk_by(|a, b| kind(a) == kind(b)) {
            if self.stop_of(alike[0].0).is_some() {
                continue;
            }
            let faults = self.live.launch(&mut self.backend, alike);
            let fail_all = |error: Error| (0..alike.len()).map(|at| (at, error.clone())).collect();
            for (at, error) in faults.unwrap_or_else(fail_all) {
                self.fail(alike[at].0, error)?;
            }
        }
        Ok(())
    }

    /// Saves the variables that a run is about to change, so that they can be put back at its end.
    fn protect_variables(&mut self, command: &Command) -> Result<()> {
        let id = self.live.module_changed_by(&command.action);
        let Some((id, module)) = id.and_then(|id| Some((id, self.live.modules.get_mut(&id)?)))
        else {
            return Ok(());
        };
        if command.run.is_none() {
            module.variables.is_saved = false;
        } else if !self.changed.contains(&id) {
            module.variables.save(&mut self.backend)?;
            self.changed.push(id);
        }
        Ok(())
    }

    fn perform(&mut self, command: &Command) -> Result<Reply> {
        self.protect_variables(command)?;
        let failure = self.failure_of(command.run).cloned();
        let (backend, live) = (&mut self.backend, &self.live);
        match command.action {
            Action::Allocate { buffer, .. } => {
                self.perform_together(std::iter::once(command))?;
                let placement = self.live.buffers.get(&buffer).and_then(|own| own.placement);
                return Ok(placement.map_or(Reply::Done, Reply::Allocated));
            }
            Action::Write { .. } | Action::Launch(_) | Action::Free(_) => {
                self.perform_together(std::iter::once(command))?;
            }
            Action::EndRun => {
                backend.undo_watched_writes();
                for module in self.changed.drain(..).flat_map(|id| live.modules.get(&id)) {
                    module.variables.restore(backend)?;
                }
                for (buffer, copy) in self.preserved.drain() {
                    self.pool.put(copy);
                    backend.copy(copy.region, live.buffer(buffer)?)?;
                }
            }
            _ if let Some(failure) = failure => return Err(failure),
            Action::Compile {
                module,
                ref unit,
                ref kernels,
            } => return self.compile(module, unit, kernels),
            Action::Preserve(_) if B::WATCHES_WRITES => {}
            Action::Preserve(buffer) => {
                let region = live.buffer(buffer)?;
                let copy = self.pool.take(backend, region.bytes, None)?;
                self.preserved.insert(buffer, copy);
                backend.copy(region, copy.region)?;
            }
            Action::Read(buffer) => return backend.read(live.buffer(buffer)?).map(Reply::Bytes),
            Action::WriteVariable {
                span,
                ref words,
                ref pointers,
            } => {
                let mut words = words.clone();
                live.add_addresses(&mut words, pointers)?;
                let bytes = Fill::Bytes(&bytemuck::cast_slice(&words)[..span.bytes]);
                backend.fill(&[(live.span(span)?, bytes)])?;
            }
            Action::ReadVariable(span) => return backend.read(live.span(span)?).map(Reply::Bytes),
            Action::Time(ref launch) => {
                let mut work = |backend: &mut B| {
                    let fault = live.launch(backend, &[(command.run, launch)])?.pop();
                    fault.map_or(Ok(()), |(_, error)| Err(error))
                };
                return backend.time(&mut work).map(Reply::Took);
            }
            Action::Wait => backend.wait()?,
            Action::ListWritten => {
                let written = backend.take_written();
                let buffers = live.buffers.iter();
                let buffers = buffers.filter(|(_, own)| written.contains(&own.region.address));
                return Ok(Reply::Written(buffers.map(|(&id, _)| id).collect()));
            }
            Action::BackUp(id) => return self.back_up(id).map(Reply::Backups),
            Action::Reinstate { id, ref parts } => self.reinstate(id, parts)?,
            Action::Collect(words) => {
                let failures = std::mem::take(&mut self.failures).into_iter();
                return Ok(Reply::Collected(Collected {
                    failures: failures.chain(self.stopped.clone()).collect(),
                    ..backend.collect(words)?
                }));
            }
        }
        Ok(Reply::Done)
    }

    fn failure_of(&self, run: Option<u64>) -> Option<&Error> {
        self.stop_of(run).or_else(|| self.failures.get(&run?))
    }

    fn stop_of(&self, run: Option<u64>) -> Option<&Error> {
        let (first, error) = self.stopped.as_ref()?;
        (run? >= *first).then_some(error)
    }

    /// After an interrupt, lets neither this run nor any later one go on.
    fn heed_interrupt(&mut self, run: Option<u64>) {
        if self.backend.is_interrupted() && self.stop_of(run).is_none() {
            let own = run.map(|run| (run, Error::stopped()));
            self.stopped = own.or(self.stopped.take());
        }
    }

    /// Notes a run's failure. The error comes back if there is no run to blame, or no device left.
    fn fail(&mut self, run: Option<u64>, error: Error) -> Result<()> {
        match run.filter(|_| !self.backend.is_lost()) {
            Some(_) if error.is_stop() => self.heed_interrupt(run),
            Some(run) => _ = self.failures.entry(run).or_insert(error),
            None => return Err(error),
        }
        Ok(())
    }

    /// Makes a buffer, and gives what is still to be filled.
    fn allocate<'a>(
        &mut self,
        buffer: Id,
        bytes: usize,
        contents: &'a Contents,
        placement: Option<Placement>,
    ) -> Result<(Region, Fill<'a>)> {
        let fill = match contents {
            Contents::Zeros | Contents::SparseZeros => Fill::Zeros,
            Contents::Bytes(bytes) => Fill::Bytes(bytes),
            Contents::CopyOf(from) => Fill::CopyOf(self.live.buffer(*from)?),
        };
        // Only memory that has never been used is known to hold zeros.
        let is_filled = B::ALLOCATES_ZEROS && matches!(contents, Contents::SparseZeros);
        if is_filled {
            self.pool.empty(&mut self.backend);
        }
        let allocation = self.pool.take(&mut self.backend, bytes, placement)?;
        self.live.buffers.insert(buffer, allocation);
        let (region, bytes) = (allocation.region, if is_filled { 0 } else { bytes });
        Ok((Region { bytes, ..region }, fill))
    }

    fn compile(&mut self, module: Id, unit: &TranslationUnit, kernels: &[String]) -> Result<Reply> {
        let build = self.backend.compile(unit, kernels)?;
        let interface = build.interface.clone();
        let mut new = LoadedModule {
            variables: Variables::new(&mut self.backend, &build.variables)?,
            build,
            earlier: Vec::new(),
            outputs: BTreeSet::new(),
        };
        if let Some(old) = self.live.modules.remove(&module) {
            let outputs = Vec::from_iter(old.outputs.iter().flat_map(|&id| self.live.buffer(id)));
            (new.variables).inherit(&mut self.backend, &old.variables, &outputs)?;
            old.variables.free(&mut self.backend);
            new.earlier = old.earlier;
            new.earlier.push(old.build);
        }
        self.live.modules.insert(module, new);
        Ok(Reply::Compiled(interface))
    }

    fn free(&mut self, id: Id) {
        if let Some(allocation) = self.live.buffers.remove(&id) {
            self.pool.put(allocation);
            if let Some(copy) = self.preserved.remove(&id) {
                self.pool.put(copy);
            }
        } else if let Some(module) = self.live.modules.remove(&id) {
            module.variables.free(&mut self.backend);
        }
    }
}

impl<B: Backend> Drop for Executor<B> {
    fn drop(&mut self) {
        // A lost device has nothing left to free, and its errors have been reported.
        _ = self.backend.attach();
        let ids = self.live.buffers.keys().chain(self.live.modules.keys());
        for id in ids.copied().collect::<Vec<_>>() {
            self.free(id);
        }
        self.pool.empty(&mut self.backend);
    }
}

impl<B: Backend> Resources<B> {
    fn buffer(&self, id: Id) -> Result<Region> {
        Ok(self.buffers.get(&id).ok_or_else(missing)?.region)
    }

    fn module(&self, id: Id) -> Result<&LoadedModule<B::Code>> {
        self.modules.get(&id).ok_or_else(missing)
    }

    /// The module whose variables an action may change.
    fn module_changed_by(&self, action: &Action) -> Option<Id> {
        match *action {
            Action::WriteVariable { span, .. } => Some(span.module),
            Action::Reinstate { id, .. } => Some(id),
            _ => {
                let id = action.launch()?.module;
                let interface = &self.modules.get(&id)?.build.interface;
                interface.has_variables.then_some(id)
            }
        }
    }

    fn span(&self, span: Span) -> Result<Region> {
        let whole = self.module(span.module)?.build.named[span.variable];
        assert!(span.offset + span.bytes <= whole.bytes);
        Ok(Region {
            address: whole.address + span.offset as u64,
            bytes: span.bytes,
        })
    }

    fn add_addresses(&self, words: &mut [u64], pointers: &[(usize, Id)]) -> Result<()> {
        for &(word, buffer) in pointers {
            words[word] += self.buffer(buffer)?.address;
        }
        Ok(())
    }

    /// `alike` are one or more launches of one kernel in one shape, each with its run.
    fn launch(
        &self,
        backend: &mut B,
        alike: &[(Option<u64>, &Launch)],
    ) -> Result<Vec<(usize, Error)>> {
        let (mut words, mut slots, first) = (Vec::new(), Vec::new(), alike[0].1);
        for (_, launch) in alike {
            let start = words.len();
            words.extend(&launch.words);
            self.add_addresses(&mut words[start..], &launch.pointers)?;
            slots.push(launch.slot);
        }
        let batch = LaunchBatch {
            kernel: first.kernel,
            geometry: first.geometry,
            words: &words,
            slots: &slots,
            order: first.order,
        };
        let module = self.module(first.module)?;
        if let Some((variable, heap)) = module.build.heap.zip(first.heap) {
            let Region { address, bytes } = self.buffer(heap)?;
            let words = [address, bytes as u64];
            backend.fill(&[(variable, Fill::Bytes(bytemuck::cast_slice(&words)))])?;
        }
        let launch = |backend: &mut B| backend.launch(&module.build.code, &batch);
        module.variables.with_aliases(backend, launch)
    }
}

fn missing() -> Error {
    invalid!("a buffer or module is gone, because making it failed")
}
