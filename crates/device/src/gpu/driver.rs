//! Every call into the CUDA driver.
//!
//! All work goes to one stream, so it takes effect in order. It is the default stream, on which a
//! read is one call; any other way made a solver's step 1 to 4 µs longer.

use std::cell::Cell;
use std::error::Error as _;
use std::ffi::CString;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use branchstat_base::{Error, ErrorKind, Result, unavailable};
use cudarc::driver::sys::{self, CUfunction_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};

use super::toolkit::{CUDA_MAJORS, has_card};
use crate::api::shape::{Geometry, Limits};
use crate::backend::{Fill, Region};

/// Whether a fault has ended CUDA on any device of this process.
static HAS_FAULTED: AtomicBool = AtomicBool::new(false);

pub(super) struct Driver {
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    /// The newest CUDA release that the driver supports.
    pub major: i32,
    /// The fault that ended CUDA for this process, if one has.
    lost: Cell<Option<DriverError>>,
    /// The stack of each thread, and whether a kernel that may overflow it is in flight.
    stack_bytes: Cell<usize>,
    is_stack_suspect: Cell<bool>,
}

pub(super) struct CudaModule {
    raw: sys::CUmodule,
    context: Arc<CudaContext>,
}

/// A kernel. It is valid while its module is.
pub(super) struct CudaFunction {
    raw: sys::CUfunction,
    /// The word at which each argument starts.
    starts: Vec<usize>,
    pub limits: Limits,
    pub registers: u32,
}

/// Device memory of the back end's own, which grows on demand and starts as zeros.
pub(super) struct Scratch {
    region: Option<Region>,
    context: Arc<CudaContext>,
}

// SAFETY: the driver's handles may be used from any thread that has the context bound.
unsafe impl Send for CudaModule {}
// SAFETY: as above.
unsafe impl Send for CudaFunction {}

fn is_installed() -> bool {
    // SAFETY: this only tries to load the driver's library.
    unsafe { sys::is_culib_present() }
}

/// Whether the user has a GPU, working or not, and has not hidden it.
pub(crate) fn is_present() -> bool {
    let visible = std::env::var("CUDA_VISIBLE_DEVICES");
    let is_hidden = matches!(visible.as_deref(), Ok("" | "-1" | "NoDevFiles"));
    match is_installed().then(result::init) {
        Some(Ok(())) => true,
        // A cluster's login nodes often have the driver and no card.
        Some(Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE))) => false,
        _ => !is_hidden && has_card(),
    }
}

impl Driver {
    pub fn open(number: usize) -> Result<Self> {
        if !is_installed() {
            return Err(unavailable!(
                "NVIDIA's driver (libcuda) is not installed. Install release 525 or later; in a \
                 container, start it with `--gpus all`"
            ));
        }
        let failed = |error: DriverError| match HAS_FAULTED.load(Relaxed) {
            true => unavailable!("a kernel has failed, which ends CUDA for this process"),
            false => unavailable!(
                "the GPU cannot be opened: {}. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; after \
                 a driver update, reboot",
                describe(error)
            ),
        };
        result::init().map_err(failed)?;
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }
            .result()
            .map_err(failed)?;
        let major = version / 1000;
        if CUDA_MAJORS.iter().all(|&supported| supported > major) {
            return Err(unavailable!(
                "NVIDIA's driver supports only CUDA {major}. Install release 525 or later"
            ));
        }
        let count = CudaContext::device_count().map_err(failed)?;
        if number >= count as usize {
            return Err(unavailable!(
                "there is no GPU {number}: they are numbered from 0, and {count} can be seen"
            ));
        }
        let context = CudaContext::new(number).map_err(failed)?;
        Ok(Self {
            stream: context.default_stream(),
            context,
            major,
            lost: Cell::new(None),
            stack_bytes: Cell::new(0),
            is_stack_suspect: Cell::new(false),
        })
    }

    pub fn name(&self) -> Result<String> {
        self.check(self.context.name())
    }

    /// The compute capability, as in 90 for 9.0.
    pub fn architecture(&self) -> Result<i32> {
        let (major, minor) = self.check(self.context.compute_capability())?;
        Ok(10 * major + minor)
    }

    pub fn attach(&self) -> Result<()> {
        let bind = || self.context.bind_to_thread();
        self.check(self.lost.get().map_or_else(bind, Err))
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    pub fn allocate(&self, bytes: usize) -> Result<Region> {
        // SAFETY: the memory is filled before it is read.
        let address = self.check(unsafe { result::malloc_sync(bytes.max(1)) });
        let address =
            address.map_err(|error| error.within(format!("a buffer of {bytes} bytes")))?;
        Ok(Region { address, bytes })
    }

    pub fn free(&self, region: Region) {
        // Errors come up again at the next call that can report them.
        _ = self.wait();
        // SAFETY: the region came from `allocate`, and no queued work is left to use it.
        _ = unsafe { result::free_sync(region.address) };
    }

    /// Reserves exactly these addresses for [`map`](Self::map), and gives the size of a page.
    pub fn reserve(&self, addresses: Range<u64>) -> Option<u64> {
        use sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM as MINIMUM;
        let (mut page, mut start, bytes) = (0, 0, (addresses.end - addresses.start) as usize);
        // SAFETY: each call writes one integer, and only a range that was just reserved is freed.
        unsafe {
            sys::cuMemGetAllocationGranularity(&mut page, &self.own_memory(), MINIMUM)
                .result()
                .ok()?;
            sys::cuMemAddressReserve(&mut start, bytes, 0, addresses.start, 0)
                .result()
                .ok()?;
            if start != addresses.start {
                _ = sys::cuMemAddressFree(start, bytes);
            }
        }
        (start == addresses.start).then_some(page as u64)
    }

    /// Puts memory at whole pages that have been reserved.
    pub fn map(&self, pages: Range<u64>) -> Result<()> {
        let (memory, bytes) = (self.own_memory(), (pages.end - pages.start) as usize);
        let access = sys::CUmemAccessDesc {
            location: memory.location,
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let mut handle = 0;
        // SAFETY: the driver refuses pages that are not reserved, or are in use. A mapping keeps
        // its memory after the handle is released.
        unsafe {
            self.check(sys::cuMemCreate(&mut handle, bytes, &memory, 0).result())?;
            let mapped = sys::cuMemMap(pages.start, bytes, 0, handle, 0).result();
            _ = sys::cuMemRelease(handle);
            self.check(mapped)?;
            let allowed = self.check(sys::cuMemSetAccess(pages.start, bytes, &access, 1).result());
            allowed.inspect_err(|_| self.unmap(pages))
        }
    }

    pub fn unmap(&self, pages: Range<u64>) {
        // Errors come up again at the next call that can report them.
        _ = self.wait();
        // SAFETY: the pages came from `map`, and no queued work is left to use them.
        _ = unsafe { sys::cuMemUnmap(pages.start, (pages.end - pages.start) as usize) };
    }

    fn own_memory(&self) -> sys::CUmemAllocationProp {
        sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: self.context.cu_device(),
            },
            win32HandleMetaData: std::ptr::null_mut(),
            // SAFETY: these are integers, and zeros ask for nothing special.
            allocFlags: unsafe { std::mem::zeroed() },
        }
    }

    /// Gives each thread at least this much stack. Every module on the card has the one setting.
    pub fn raise_stack(&self, bytes: Option<usize>) -> Result<()> {
        static SETTING: Mutex<()> = Mutex::new(());
        let (_alone, limit) = (SETTING.lock(), sys::CUlimit::CU_LIMIT_STACK_SIZE);
        let present = self.check(self.context.get_limit(limit))?;
        if let Some(bytes) = bytes.filter(|&bytes| bytes > present) {
            let refusal =
                format!("cannot give each thread {bytes} bytes of stack; lower `stack_bytes`");
            let outcome = self.check(self.context.set_limit(limit, bytes));
            outcome.map_err(|error| error.within(refusal))?;
        }
        self.stack_bytes.set(present.max(bytes.unwrap_or(0)));
        Ok(())
    }

    /// Says whether a fault could now be an overflow of the stack.
    pub fn suspect_stack(&self, is_suspect: bool) {
        self.is_stack_suspect.set(is_suspect);
    }

    pub fn fill(&self, region: Region, fill: Fill) -> Result<()> {
        let (Region { address, bytes }, stream) = (region, self.stream());
        // SAFETY: a region is live device memory of its size, as is a fill. From pageable memory,
        // the driver has taken its copy on return.
        self.check(unsafe {
            match fill {
                _ if bytes == 0 => Ok(()),
                Fill::Zeros => result::memset_d8_async(address, 0, bytes, stream),
                Fill::Bytes(from) => result::memcpy_htod_async(address, &from[..bytes], stream),
                Fill::CopyOf(from) => {
                    result::memcpy_dtod_async(address, from.address, bytes.min(from.bytes), stream)
                }
            }
        })
    }

    pub fn read(&self, region: Region) -> Result<Vec<u8>> {
        let mut bytes = vec![0; region.bytes];
        match bytes.is_empty() {
            true => self.wait()?,
            // SAFETY: as in `fill`, and the copy has ended on return.
            false => self.check(unsafe { result::memcpy_dtoh_sync(&mut bytes, region.address) })?,
        }
        Ok(bytes)
    }

    /// Records an event after the work that is queued so far.
    pub fn mark(&self) -> Result<CudaEvent> {
        let flags = sys::CUevent_flags::CU_EVENT_DEFAULT;
        self.check(self.stream.record_event(Some(flags)))
    }

    /// Waits for the queued work, and gives the time that it has taken since a mark.
    pub fn since(&self, start: &CudaEvent) -> Result<Duration> {
        let milliseconds = self.check(start.elapsed_ms(&self.mark()?))?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is ours.
        self.check(unsafe { result::stream::synchronize(self.stream()) })
    }

    /// `image` is a cubin, or PTX.
    pub fn load(&self, image: &[u8]) -> Result<CudaModule> {
        let raw = with_older_versions(image, |image| {
            let image = [image, b"\0"].concat();
            // SAFETY: a cubin is whole, as the compiler made it, and PTX ends in a NUL.
            self.check(unsafe { result::module::load_data(image.as_ptr().cast()) })
        })?;
        let context = self.context.clone();
        Ok(CudaModule { raw, context })
    }

    pub fn global(&self, module: &CudaModule, symbol: &str) -> Result<Region> {
        let name = CString::new(symbol).map_err(Error::other)?;
        // SAFETY: the module is loaded.
        let (address, bytes) =
            self.check(unsafe { result::module::get_global(module.raw, name) })?;
        Ok(Region { address, bytes })
    }

    /// Finds a kernel, and lets it use all the shared memory that the card has. `starts` has the word
    /// at which each of its arguments starts.
    pub fn function(
        &self,
        module: &CudaModule,
        symbol: &str,
        starts: Vec<usize>,
    ) -> Result<CudaFunction> {
        use CUfunction_attribute::*;
        use result::function::{get_function_attribute, set_function_attribute};
        let name = CString::new(symbol).map_err(Error::other)?;
        let most = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        let most = self.check(self.context.attribute(most))?.max(48 << 10);
        // SAFETY: the module is loaded, and the function is its own.
        unsafe {
            let function = self.check(result::module::get_function(module.raw, name))?;
            let get = |attribute| self.check(get_function_attribute(function, attribute));
            let dynamic = most - get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            self.check(set_function_attribute(
                function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                dynamic,
            ))?;
            let limits = Limits {
                block_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32,
                shared_bytes: dynamic as u32,
            };
            Ok(CudaFunction {
                raw: function,
                starts,
                limits,
                registers: get(CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32,
            })
        }
    }

    /// # Safety
    ///
    /// The function's module must be loaded, and `words` must hold an argument for each of its
    /// parameters, each padded to whole words.
    pub unsafe fn launch(
        &self,
        function: &CudaFunction,
        geometry: Geometry,
        words: &[u64],
    ) -> Result<()> {
        let (grid, block) = (geometry.grid.into(), geometry.block.into());
        let (shared, stream) = (geometry.shared_bytes, self.stream());
        let argument = |&start: &usize| words[start..].as_ptr().cast_mut().cast();
        let mut arguments = Vec::from_iter(function.starts.iter().map(argument));
        // SAFETY: left to the caller. The driver only reads the arguments.
        self.check(unsafe {
            result::launch_kernel(function.raw, grid, block, shared, stream, &mut arguments)
        })
    }

    fn stream(&self) -> sys::CUstream {
        self.stream.cu_stream()
    }

    /// The cause of an error is the driver's own, with its `CUresult`.
    fn check<T>(&self, outcome: Result<T, DriverError>) -> Result<T> {
        outcome.map_err(|error| {
            // Only an error that has ended the context is given again by every later call.
            let Err(fault) = self.context.synchronize() else {
                return unavailable!("the GPU refused: {}", describe(error)).caused_by(error);
            };
            self.lost.set(Some(fault));
            HAS_FAULTED.store(true, Relaxed);
            let (mut message, bytes) = (describe(fault), self.stack_bytes.get());
            if self.is_stack_suspect.get() {
                message += &format!(
                    ". A recursion may have overflowed its stack of {bytes} bytes; if so, raise \
                     `stack_bytes`"
                );
            }
            Error::new(ErrorKind::Fault, message).caused_by(fault)
        })
    }
}

impl Scratch {
    pub fn new(driver: &Driver) -> Self {
        Self {
            region: None,
            context: driver.context.clone(),
        }
    }

    /// The first bytes of this memory. If it must grow for that, what it held is lost.
    pub fn first(&mut self, driver: &Driver, bytes: usize) -> Result<Region> {
        let region = match self.region {
            Some(region) if region.bytes >= bytes => region,
            _ => {
                let region = driver.allocate(bytes.next_power_of_two().max(1 << 20))?;
                *self = Self {
                    region: Some(region),
                    context: self.context.clone(),
                };
                driver.fill(region, Fill::Zeros)?;
                region
            }
        };
        Ok(Region { bytes, ..region })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(region) = self.region {
            _ = self.context.synchronize();
            // SAFETY: it is freed once, after the work that uses it has ended.
            _ = unsafe { result::free_sync(region.address) };
        }
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        _ = self.context.synchronize();
        // SAFETY: it is unloaded once, after its kernels have ended.
        _ = unsafe { result::module::unload(self.raw) };
    }
}

fn describe(error: DriverError) -> String {
    let text = error.error_string().unwrap_or(c"an error");
    format!("{} ({:?})", text.to_string_lossy(), error.0)
}

/// Loads an image. A driver rejects PTX from a later minor release of NVRTC by its `.version` line
/// alone, though the instructions are seldom newer, so each older version is then tried in turn.
fn with_older_versions<T>(image: &[u8], load: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    let older = || {
        let (before, rest) = str::from_utf8(image).ok()?.split_once("\n.version ")?;
        let (version, after) = rest.split_once('\n')?;
        let (major, minor) = version.split_once('.')?;
        let minor = minor.parse::<u32>().ok()?.checked_sub(1)?;
        Some(format!("{before}\n.version {major}.{minor}\n{after}"))
    };
    load(image).or_else(|error| {
        let cause = error.source().and_then(|cause| cause.downcast_ref());
        let too_new = DriverError(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        match (cause == Some(&too_new)).then(older).flatten() {
            Some(older) => with_older_versions(older.as_bytes(), load),
            None => Err(error),
        }
    })
}

#[cfg(test)]
mod tests {
    use CUresult::{CUDA_ERROR_INVALID_PTX, CUDA_ERROR_UNSUPPORTED_PTX_VERSION};

    use super::*;

    #[test]
    fn only_ptx_that_is_too_new_is_tried_with_older_versions() {
        let module = |version| format!("//\n\n.version {version}\n.target sm_90\n");
        for (written, refusal, tries, loads) in [
            ("8.5", CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 1, true),
            ("8.8", CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 4, true),
            ("9.1", CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 2, false),
            ("8.8", CUDA_ERROR_INVALID_PTX, 1, false),
        ] {
            let tried = Cell::new(0);
            let outcome = with_older_versions(module(written).as_bytes(), |image| {
                tried.set(tried.get() + 1);
                match image == module("8.5").as_bytes() {
                    true => Ok(()),
                    false => Err(unavailable!("refused").caused_by(DriverError(refusal))),
                }
            });
            assert_eq!((tried.get(), outcome.is_ok()), (tries, loads), "{written}");
        }
    }
}
