//! The near side of the boundary: checks requests, and keeps runs independent.

mod binding;
mod channel;
pub(crate) mod counted;
mod globals;
mod isolation;
pub(crate) mod kernel;
pub(crate) mod module;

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
use module::{ModuleState, ProbeOptions};

use crate::api::argument::Arg;
use crate::api::handle::{Buffer, Handle, Module, RawBuffer, Released};
use crate::api::shape::Shape;
use crate::protocol::{Action, Collected, CommandSink, Contents, Id, IdMap, Launch, Placement};

pub struct Client {
    channel: Channel,
    /// How many devices share the runs.
    pub devices: usize,
    released: Arc<Released>,
    next_id: Id,
    modules: IdMap<ModuleState>,
    /// The words of counts that launches have claimed since the last collection.
    claimed_words: usize,
    /// The seed of the run in progress.
    pub seed: Option<u64>,
    /// What the probes of later launches are to note, and the order of their threads.
    pub probe_options: ProbeOptions,
    pub order: u64,
    isolation: Isolation,
    /// The pointers in variables, and what they were before this run, if it has changed them.
    held: Vec<HeldPointer>,
    held_before_run: Option<Vec<HeldPointer>>,
}

/// A queued launch, and where its counts will be.
pub struct QueuedLaunch {
    pub kernel: Arc<Kernel>,
    pub slot: usize,
}

impl Client {
    pub(crate) fn new(sink: Box<dyn CommandSink>, devices: usize) -> Self {
        Self {
            channel: Channel::new(sink),
            devices,
            released: Arc::default(),
            next_id: 0,
            modules: IdMap::default(),
            claimed_words: 0,
            seed: None,
            probe_options: ProbeOptions::default(),
            order: 0,
            isolation: Isolation::default(),
            held: Vec::new(),
            held_before_run: None,
        }
    }

    pub fn load(&mut self, source: &Source) -> Result<Module> {
        let unit = TranslationUnit::read(source)?;
        let name = unit.name().to_owned();
        let handle = self.new_handle();
        let module = ModuleState::load(handle.id, unit, &mut self.channel)?;
        let kernels = module.kernels.clone();
        self.modules.insert(handle.id, module);
        let module = Module { handle, name };
        for kernel in kernels {
            self.heap_for(&module, &kernel)?;
        }
        Ok(module)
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
        let options = self.probe_options;
        let (state, channel) = self.state_of(module)?;
        state.kernel(name, options, channel)
    }

    fn state_of(&mut self, module: &Module) -> Result<(&mut ModuleState, &mut Channel)> {
        let state = self.modules.get_mut(&self.own(&module.handle)?);
        Ok((state.expect("a handle has a module"), &mut self.channel))
    }

    /// The module's heap, if this kernel needs it. It is made, empty, on first use.
    ///
    /// CUDA's own heap cannot be put back after a run, nor resized once it has been used. So both back
    /// ends use the allocator in `branchstat/heap.cuh`, and the heap is a shared buffer like any other.
    fn heap_for(&mut self, module: &Module, kernel: &Kernel) -> Result<Option<Id>> {
        let Some(bytes) = kernel.prototype.heap_bytes else {
            return Ok(None);
        };
        let buffer = self.new_id();
        let (state, channel) = self.state_of(module)?;
        if state.heap.is_some() {
            return Ok(state.heap);
        }
        let made = channel.ask_off_the_clock(Action::Allocate {
            buffer,
            // This mirrors `Heap` in `branchstat/heap.cuh`.
            bytes: 16 + bytes.div_ceil(2048) * (2048 + 16),
            contents: Contents::SparseZeros,
            placement: Placement::Anywhere,
        });
        made.map_err(|error| error.within("cannot make the heap; lower `heap_bytes`"))?;
        state.heap = Some(buffer);
        self.isolation.pin_for_good(buffer);
        Ok(Some(buffer))
    }

    pub fn zeros<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        let raw = self.allocate(T::SCALAR, len, Contents::Zeros)?;
        Ok(Buffer::new(raw))
    }

    pub fn upload<T: Element>(&mut self, values: &[T]) -> Result<Buffer<T>> {
        let contents = Contents::Bytes(bytemuck::cast_slice(values).to_vec());
        let raw = self.allocate(T::SCALAR, values.len(), contents)?;
        Ok(Buffer::new(raw))
    }

    pub fn allocate(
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
        self.allocate(buffer.element, buffer.len, contents)
    }

    pub fn write<T: Element>(&mut self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        let len = values.len();
        if len != buffer.len() {
            return Err(invalid!("cannot write {len} values to {buffer:?}"));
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
        self.channel
            .ask_for_bytes(Action::Read(self.resolve(buffer)?))
    }

    pub fn launch(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<QueuedLaunch> {
        let (launch, queued) = self.prepare(module, name, shape, args)?;
        self.channel.send(Action::Launch(launch)).map(|()| queued)
    }

    /// Launches, waits, and tells how long the device took.
    pub fn time(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<(QueuedLaunch, Duration)> {
        let (launch, queued) = self.prepare(module, name, shape, args)?;
        Ok((queued, self.channel.time(launch)?))
    }

    fn prepare(
        &mut self,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<(Launch, QueuedLaunch)> {
        let kernel = self.kernel(module, name)?;
        let refused = |cause| invalid!("cannot launch `{}`: {cause}", kernel.declaration);
        let geometry = shape.check(kernel.prototype.limits).map_err(refused)?;
        if kernel.uses_dynamic_shared && geometry.shared_bytes == 0 {
            let cause = "it uses `extern __shared__` memory, so give its size as `shared_bytes`";
            return Err(refused(cause.to_owned()));
        }
        let binding = Binding::of_arguments(&kernel.prototype.parameters, args, self.seed)
            .map_err(refused)?;
        let heap = self.heap_for(module, &kernel)?;
        let module = module.handle.id;
        self.check_held_pointers(module)?;
        let outputs = self.isolate(module, &kernel.prototype.access, &binding.pointers)?;
        // Ids are resolved only now, so that a buffer passed as both input and output is one buffer.
        let pointers = binding.pointers.iter();
        let pointers = pointers.map(|pointer| Ok((pointer.word, self.resolve(pointer.buffer)?)));
        let pointers = pointers.collect::<Result<_>>()?;

        let slot = self.claimed_words;
        self.claimed_words += kernel.slot_words;
        let launch = Launch {
            module,
            kernel: kernel.number,
            geometry,
            words: binding.words,
            pointers,
            outputs,
            heap,
            slot,
            slot_words: kernel.slot_words,
            order: self.order,
        };
        Ok((launch, QueuedLaunch { kernel, slot }))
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

    /// All the time that this device has spent on compiling.
    pub fn time_compiling(&self) -> Duration {
        self.channel.compiling
    }

    /// Whether a fault has ended CUDA, with no worker to replace.
    pub fn is_lost(&self) -> bool {
        self.channel.is_lost()
    }

    pub fn begin_run(&mut self, run: u64, seed: u64) {
        self.channel.begin_run(run);
        self.seed = Some(seed);
    }

    /// Discards everything that the run wrote.
    pub fn end_run(&mut self) {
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
        self.order = 0;
        // An error here has been reported by the experiment, or will be by the next request.
        _ = self.collect();
        self.set_timeout(None);
    }

    fn resolve(&self, buffer: &RawBuffer) -> Result<Id> {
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

    fn own(&self, handle: &Handle) -> Result<Id> {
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

    fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    fn free_released(&mut self) {
        while let Some((id, is_local)) = self.released.pop() {
            let held = self.held_before_run.iter_mut().flatten();
            for pointer in held.chain(&mut self.held) {
                pointer.is_dangling |= pointer.buffer == id;
            }
            if let Some(private) = self.isolation.private.remove(&id) {
                self.channel.post(Action::Free(private));
            }
            if !is_local {
                let heap = self.modules.remove(&id).and_then(|module| module.heap);
                for shared in [Some(id), heap].into_iter().flatten() {
                    self.isolation.forget(shared);
                    self.channel.free_shared(shared);
                }
            }
        }
    }
}
