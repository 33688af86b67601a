//! The handle through which a user reaches a GPU, or the CPU standing in for one.

#[cfg(test)]
mod worker_tests;

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use branchstat_base::invalid;
use branchstat_base::notice::inform;
use branchstat_device::{Choice, Client};

use crate::{Arg, Buffer, DeviceInfo, DeviceKind, Element, Error, Module, Result, Source};

/// A GPU, or the CPU standing in for one. Clones share the device.
///
/// Kernels run in a worker process, so one that faults or passes its time-out costs only its run. A
/// new worker takes over, with the modules and buffers that the last one had. The worker is this
/// executable started again, but its `main` is not called. [`in_process`](Self::in_process) does
/// without one.
///
/// ```
/// # use branchstat::prelude::*;
/// let device = Device::cpu()?;
/// let module = device.load(Source::code("__global__ void twice(int* x) { x[threadIdx.x] *= 2; }"))?;
/// let numbers = device.upload(&[1, 2, 3])?;
/// device.launch(&module, "twice", 3, &numbers)?;
/// assert_eq!(device.read(&numbers)?, [2, 4, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    info: DeviceInfo,
    /// Empty while an experiment has it.
    client: Arc<Mutex<Option<Client>>>,
}

impl Device {
    /// The GPU where there is one and otherwise the CPU, saying which on standard error.
    ///
    /// A GPU that is present but unusable is an error, not a reason to run slowly. Setting
    /// `BRANCHSTAT_DEVICE` to `cpu`, `gpu` or a list such as `gpu:0,1` overrides the choice.
    pub fn auto() -> Result<Self> {
        "auto".parse()
    }

    /// The first GPU that `CUDA_VISIBLE_DEVICES` allows. It needs NVIDIA's driver and NVRTC.
    pub fn gpu() -> Result<Self> {
        "gpu".parse()
    }

    /// All the cores of this machine. It needs a C++17 compiler: `$CXX`, or `c++`.
    pub fn cpu() -> Result<Self> {
        "cpu".parse()
    }

    /// Opens `auto`, `cpu` or `gpu` by name, or several GPUs as in `gpu:0,1`, with a worker for each.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let device = Device::in_worker("cpu")?;
    /// let module = device.load(Source::code("__global__ void wait(int run) { while (run == 1) __threadfence(); }"))?;
    /// let results = Experiment::new("hang")
    ///     .runs(3)
    ///     .timeout(std::time::Duration::from_secs(1))
    ///     .run(&device, |sim| sim.launch(&module, "wait", 1, (sim.run(),)))?;
    /// assert_eq!(results.runs()["status"].str()?.get(1), Some("timeout"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn in_worker(choice: &str) -> Result<Self> {
        let device = Self::open(&Choice::parse(choice)?, true)?;
        if choice == "auto" {
            inform(format_args!("Running on {device}"));
        }
        Ok(device)
    }

    /// Opens the CPU or the first GPU with no worker, as a debugger or a profiler may need. It saves
    /// a little time on each small run, and the host's copy of each uploaded buffer.
    /// `BRANCHSTAT_WORKER=0` opens every device so, and `BRANCHSTAT_WORKER=1` none.
    ///
    /// # Risks
    ///
    /// Nothing can end a kernel that hangs. On a GPU, one fault ends CUDA for this whole process. On
    /// the CPU, kernels are unchecked C++ in your address space: an overrun of a `__shared__`,
    /// `__device__` or local array can corrupt your program's memory. The CPU also installs handlers
    /// for `SIGSEGV`, `SIGBUS`, `SIGFPE` and `SIGILL`, which pass on the signals that are not a kernel's.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let device = Device::in_process(DeviceKind::auto()?)?;
    /// assert_eq!(device.read(&device.upload(&[1, 2])?)?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn in_process(kind: DeviceKind) -> Result<Self> {
        match kind {
            DeviceKind::Gpu => Self::open(&[Choice::Gpu(0)], false),
            DeviceKind::Cpu => Self::open(&[Choice::Cpu], false),
        }
    }

    fn open(choices: &[Choice], wants_worker: bool) -> Result<Self> {
        let (client, info) = branchstat_device::open(choices, wants_worker)?;
        let client = Arc::new(Mutex::new(Some(client)));
        Ok(Self { info, client })
    }

    /// Whether this is a GPU, for scaling work up.
    pub fn is_gpu(&self) -> bool {
        self.info.kind == DeviceKind::Gpu
    }

    /// What results record about this device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Compiles a `.cu` file, or any other [`Source`]. Compiled code is cached by content.
    pub fn load(&self, source: impl Into<Source>) -> Result<Module> {
        self.with_client(|client| client.load(&source.into()))
    }

    /// A buffer of zeros.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.with_client(|client| client.zeros(len))
    }

    /// A buffer that holds these values.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.with_client(|client| client.upload(values))
    }

    /// Replaces all of a buffer's values.
    pub fn write<T: Element>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        self.with_client(|client| client.write(buffer, values))
    }

    /// A buffer's values.
    pub fn read<T: Element>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        self.with_client(|client| client.read(buffer))
    }

    /// Sets a `__constant__` or `__device__` variable, or a part such as `"walls[2].height"`.
    ///
    /// The value is checked as a kernel's argument is, but an array may be given just its first
    /// elements. Every run of a later experiment starts with it.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let device = Device::cpu()?;
    /// let module = device.load(Source::code("
    ///     __constant__ int weights[3];
    ///     __device__ int total;
    ///     __global__ void add() { atomicAdd(&total, weights[threadIdx.x]); }"))?;
    /// device.write_variable(&module, "weights", [1, 20, 300])?;
    /// device.launch(&module, "add", 3, ())?;
    /// assert_eq!(device.read_variable::<i32>(&module, "total")?, [321]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn write_variable<'a>(
        &self,
        module: &Module,
        name: &str,
        value: impl Into<Arg<'a>>,
    ) -> Result<()> {
        self.with_client(|client| client.write_variable(module, name, &value.into()))
    }

    /// The numbers in a variable, or in a part such as `"stats.failures"`. Any can be read as `u8`.
    pub fn read_variable<T: Element>(&self, module: &Module, name: &str) -> Result<Vec<T>> {
        self.with_client(|client| client.read_variable(module, name))
    }

    pub(crate) fn with_client<T>(
        &self,
        request: impl FnOnce(&mut Client) -> Result<T>,
    ) -> Result<T> {
        request(self.slot().as_mut().ok_or_else(busy)?)
    }

    /// Takes the device for an experiment.
    pub(crate) fn lease(&self) -> Result<Lease> {
        Ok(Lease {
            client: Some(self.slot().take().ok_or_else(busy)?),
            device: self.clone(),
        })
    }

    fn slot(&self) -> MutexGuard<'_, Option<Client>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn busy() -> Error {
    invalid!(
        "the device is running an experiment. Inside a run, use `sim` in place of the device, and \
         load modules beforehand"
    )
}

/// Opens `auto`, `cpu`, `gpu`, or a list of GPUs such as `gpu:0,1`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(choice: &str) -> Result<Self> {
        Self::in_worker(choice)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Sole use of a device. It goes back clean even after a panic, so a notebook can carry on.
pub(crate) struct Lease {
    client: Option<Client>,
    device: Device,
}

impl Deref for Lease {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("held until dropped")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Client {
        self.client.as_mut().expect("held until dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end_experiment();
        *self.device.slot() = self.client.take();
    }
}
