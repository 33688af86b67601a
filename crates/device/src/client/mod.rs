//! The near side of the boundary: checks requests, and keeps runs independent.

mod binding;
mod channel;
mod globals;
pub mod heap;
mod isolation;
pub(crate) mod kernel;
mod module;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use binding::Binding;
use branchstat_base::{Result, invalid};
use branchstat_source::signature::{Element, Scalar};
use branchstat_source::{Source, TranslationUnit};
use channel::Channel;
use globals::HeldPointer;
use isolation::Isolation;
use kernel::Kernel;
use module::ModuleState;

use crate::api::argument::Arg;
use crate::api::handle::{Buffer, Handle, Module, RawBuffer, Released};
use crate::api::shape::Shape;
use crate::protocol::probe_options::ProbeOptions;
use crate::protocol::{Action, Collected, CommandSink, Contents, Id, IdMap, Launch, Placement};

pub struct Client {
    pub(crate) channel: Channel,
    released: Arc<Released>,
    next_id: Id,
    pub(crate) modules: IdMap<ModuleState>,
    /// The words of counts that launches have claimed since the last collection.
    claimed_words: usize,
    /// The seed of the run in progress.
    pub seed: Option<u64>,
    /// What the probes of later launches are to note, and the order of their threads.
    pub probe_options: ProbeOptions,
    pub order: u64,
    pub(crate) isolation: Isolation,
    /// The heap of each module that has one.
    pub(crate) heaps: IdMap<Id>,
    /// Modules whose variables have been saved in this experiment.
    saved: HashSet<Id>,
    /// Modules whose variables this run may have changed.
    changed: Vec<Id>,
    /// The pointers in variables, and what they were before this run, if it has changed them.
    pub(crate) held: Vec<HeldPointer>,
    pub(crate) held_before_run: Option<Vec<HeldPointer>>,
}

/// A queued launch, and where its counts will be.
pub struct Launched {
    pub kernel: Arc<Kernel>,
    pub slot: usize,
}

impl Client {
    pub(crate) fn new(sink: Box<dyn CommandSink>) -> Self {
        Self {
            channel: Channel::new(sink),
            released: Arc::default(),
            next_id: 0,
            modules: IdMap::default(),
            claimed_words: 0,
            seed: None,
            probe_options: ProbeOptions::default(),
            order: 0,
            isolation: Isolation::default(),
            heaps: IdMap::default(),
            saved: HashSet::new(),
            changed: Vec::new(),
            held: Vec::new(),
            held_before_run: None,
        }
    }

    pub fn load(&mut self, source: &Source) -> Result<Module> {
        let unit = TranslationUnit::read(source)?;
        let name = unit.name().to_owned();
        let handle = self.new_handle();
        let module = ModuleState::load(unit, |unit: &_, kernels| {
            self.channel.compile(handle.id, unit, kernels)
        })?;
        let kernels = module.kernels.clone();
        self.modules.insert(handle.id, module);
        for kernel in kernels {
            self.heap_for(handle.id, &kernel)?;
        }
        Ok(Module { handle, name })
    }

    /// The source of each module that is still in use, in the order of loading.
    pub fn units(&mut self) -> Vec<Arc<TranslationUnit>> {
        self.free_released();
        let mut modules = Vec::from_iter(&self.modules);
        modules.sort_by_key(|&(id, _)| id);
        Vec::from_iter(modules.iter().map(|(_, module)| module.unit.clone()))
    }

    /// Looks up a kernel, compiling it if this is its first use.
    pub fn kernel(&mut self, module: &Module, name: &str) -> Result<Arc<Kernel>> {
        let id = self.own(&module.handle)?;
        let state = self
            .modules
            .get_mut(&id)
            .expect("a live handle has a module");
        state.set_probe_options(self.probe_options, |unit: &_, kernels| {
            self.channel.compile(id, unit, kernels)
        })?;
        loop {
            match state.find(name) {
                Some(kernel) => return Ok(kernel.clone()),
                None => state.add(name, |unit: &_, kernels| {
                    self.channel.compile(id, unit, kernels)
                })?,
            }
        }
    }

    pub fn zeros<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.allocate(T::SCALAR, len, None).map(Buffer::new)
    }

    pub fn upload<T: Element>(&mut self, values: &[T]) -> Result<Buffer<T>> {
        let bytes = bytemuck::cast_slice(values).to_vec();
        self.allocate(T::SCALAR, values.len(), Some(bytes))
            .map(Buffer::new)
    }

    /// A new buffer that holds `contents`, or else zeros.
    pub fn allocate(
        &mut self,
        element: Scalar,
        len: usize,
        contents: Option<Vec<u8>>,
    ) -> Result<RawBuffer> {
        self.allocate_with(
            element,
            len,
            contents.map_or(Contents::Zeros, Contents::Bytes),
        )
    }

    fn allocate_with(
        &mut self,
        element: Scalar,
        len: usize,
        contents: Contents,
    ) -> Result<RawBuffer> {
        let bytes = len.checked_mul(element.bytes());
        let bytes = bytes.ok_or_else(|| invalid!("a buffer of {len} {element} is too large"))?;
        let handle = self.new_handle();
        if handle.is_local {
            self.isolation.private.insert(handle.id, handle.id);
        }
        self.channel.send(Action::Allocate {
            buffer: handle.id,
            bytes,
            contents,
            placement: Placement::Anywhere,
        })?;
        Ok(RawBuffer {
            handle,
            element,
            len,
        })
    }

    /// A new buffer with the same contents.
    pub fn duplicate(&mut self, buffer: &RawBuffer) -> Result<RawBuffer> {
        let contents = Contents::CopyOf(self.resolve(buffer)?);
        self.allocate_with(buffer.element, buffer.len, contents)
    }

    pub fn write<T: Element>(&mut self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        if values.len() != buffer.len() {
            return Err(invalid!(
                "cannot write {} values to {buffer:?}",
                values.len()
            ));
        }
        self.before_write(&buffer.raw)?;
        self.channel.send(Action::Write {
            buffer: self.resolve(&buffer.raw)?,
            bytes: bytemuck::cast_slice(values).to_vec(),
        })
    }

    pub fn read<T: Element>(&mut self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.read_bytes(&buffer.raw)?))
    }

    pub fn read_bytes(&mut self, buffer: &RawBuffer) -> Result<Vec<u8>> {
        self.channel.read(self.resolve(buffer)?)
    }

    pub fn launch(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<Launched> {
        let (launch, launched) = self.prepare(module, name, shape, args)?;
        self.channel.send(Action::Launch(launch)).map(|()| launched)
    }

    /// Launches, waits, and tells how long the device took.
    pub fn time(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<(Launched, Duration)> {
        let (launch, launched) = self.prepare(module, name, shape, args)?;
        Ok((launched, self.channel.time(launch)?))
    }

    fn prepare(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<(Launch, Launched)> {
        let kernel = self.kernel(module, name)?;
        let refused = |cause| invalid!("cannot launch `{}`: {cause}", kernel.declaration);
        let geometry = shape.check(kernel.prototype.limits).map_err(refused)?;
        if kernel.uses_dynamic_shared && geometry.shared_bytes == 0 {
            let cause = "it uses `extern __shared__` memory, so give its size as `shared_bytes`";
            return Err(refused(cause.to_owned()));
        }
        let Binding {
            words, pointers, ..
        } = kernel.bind(args, self.seed).map_err(refused)?;
        let module = module.handle.id;
        self.check_held_pointers(module)?;
        let heap = self.heap_for(module, &kernel)?;
        let outputs = self.isolate(module, &kernel.prototype.access, &pointers)?;
        // Only now, so that a buffer passed as both input and output is one buffer.
        let pointers = pointers.iter();
        let pointers = pointers.map(|pointer| Ok((pointer.word, self.resolve(pointer.buffer)?)));
        let pointers = pointers.collect::<Result<_>>()?;

        if self.modules[&module].has_variables {
            self.protect_variables(module);
        }
        let slot = self.claimed_words;
        self.claimed_words += kernel.slot_words;
        let launch = Launch {
            module,
            kernel: kernel.number,
            geometry,
            words,
            pointers,
            outputs,
            heap,
            slot,
            slot_words: kernel.slot_words,
            order: self.order,
        };
        Ok((launch, Launched { kernel, slot }))
    }

    /// Waits for the launches so far, and gives their counts.
    pub fn collect(&mut self) -> Result<Collected> {
        self.channel
            .collect(std::mem::take(&mut self.claimed_words))
    }

    /// The time that each run of this experiment may take, in its closure and on the device.
    pub fn set_timeout(&mut self, limit: Option<Duration>) {
        self.channel.set_timeout(limit);
    }

    /// Whether a fault has ended CUDA, with no worker to replace.
    pub fn is_lost(&self) -> bool {
        self.channel.is_lost()
    }

    /// The fewest runs between collections that keep every device busy.
    pub fn width(&self) -> usize {
        self.channel.width()
    }

    pub fn begin_run(&mut self, run: u64, seed: u64) {
        self.channel.begin_run(run);
        self.seed = Some(seed);
    }

    /// Discards everything that the run wrote.
    pub fn end_run(&mut self) {
        for module in self.changed.drain(..) {
            self.channel.post(Action::RestoreVariables(module));
        }
        if let Some(held) = self.held_before_run.take() {
            self.held = held;
        }
        self.free_released();
        for buffer in self.isolation.end_run() {
            self.channel.post(Action::Free(buffer));
        }
        if self.channel.run.is_some() {
            self.channel.post(Action::EndRun);
        }
        self.seed = None;
        self.channel.end_run();
    }

    /// Leaves nothing of an experiment behind, however it ended.
    pub fn end_experiment(&mut self) {
        self.end_run();
        self.saved.clear();
        self.order = 0;
        // An error here has been reported by the experiment, or will be by the next request.
        _ = self.collect();
        self.set_timeout(None);
    }

    pub(crate) fn protect_variables(&mut self, module: Id) {
        if self.channel.run.is_some() && !self.changed.contains(&module) {
            if self.saved.insert(module) {
                self.channel.post(Action::SaveVariables(module));
            }
            self.changed.push(module);
        }
    }

    pub(crate) fn resolve(&self, buffer: &RawBuffer) -> Result<Id> {
        let id = self.own(&buffer.handle)?;
        match self.isolation.private.get(&id) {
            Some(&private) => Ok(private),
            None if buffer.handle.is_local => Err(invalid!(
                "this buffer was made by a run that has ended. Runs are independent: read it \
                 before the run ends, or make it on the device before the experiment"
            )),
            None => Ok(id),
        }
    }

    pub(crate) fn own(&self, handle: &Handle) -> Result<Id> {
        match Arc::ptr_eq(&handle.released, &self.released) {
            true => Ok(handle.id),
            false => Err(invalid!(
                "this buffer or module belongs to another `Device`; make it again on this one"
            )),
        }
    }

    fn new_handle(&mut self) -> Handle {
        self.free_released();
        Handle {
            id: self.new_id(),
            is_local: self.channel.run.is_some(),
            released: self.released.clone(),
        }
    }

    pub(crate) fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    pub(crate) fn free_released(&mut self) {
        while let Some((id, is_local)) = self.released.pop() {
            let held = self.held_before_run.iter_mut().flatten();
            for pointer in held.chain(&mut self.held) {
                pointer.is_dangling |= pointer.buffer == id;
            }
            if let Some(private) = self.isolation.private.remove(&id) {
                self.channel.post(Action::Free(private));
            }
            if !is_local {
                self.modules.remove(&id);
                self.changed.retain(|&module| module != id);
                for shared in [Some(id), self.heaps.remove(&id)].into_iter().flatten() {
                    self.isolation.forget(shared);
                    self.channel.free_shared(shared);
                }
            }
        }
    }
}
