//! Every call into the CUDA driver, each safe to make.
//!
//! All work goes to one stream, so it takes effect in order.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

use super::install::{CUDA_MAJORS, has_card};
use crate::device::backend::Region;
use crate::device::shape::{Geometry, Limits};
use crate::{Error, ErrorKind, Result};

pub(super) struct Driver {
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    /// The newest CUDA release that the driver supports.
    pub major: i32,
    /// The fault that ended CUDA for this process, if one has.
    lost: Cell<Option<DriverError>>,
}

pub(super) struct CudaModule {
    raw: sys::CUmodule,
    context: Arc<CudaContext>,
}

/// A kernel. It is valid while its module is.
#[derive(Clone, Copy)]
pub(super) struct Function(sys::CUfunction);

// SAFETY: the driver's handles may be used from any thread that has the context bound.
unsafe impl Send for CudaModule {}
// SAFETY: as above.
unsafe impl Send for Function {}

fn is_installed() -> bool {
    // SAFETY: this only tries to load the driver's library.
    unsafe { sys::is_culib_present() }
}

/// Whether the user has a GPU, working or not, and has not hidden it.
pub(in crate::device) fn is_present() -> bool {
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
    pub fn open() -> Result<Self> {
        let unavailable = |message: String| Error::new(ErrorKind::Unavailable, message);
        if !is_installed() {
            return Err(unavailable(
                "NVIDIA's driver (libcuda) is not installed. Install release 525 or later; in a \
                 container, start it with `--gpus all`"
                    .to_owned(),
            ));
        }
        let failed = |error: DriverError| match ends_cuda(error) {
            true => fault(error),
            false => unavailable(format!(
                "the GPU cannot be opened: {}. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; after \
                 a driver update, reboot",
                describe(error)
            )),
        };
        result::init().map_err(failed)?;
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }
            .result()
            .map_err(failed)?;
        let major = version / 1000;
        if CUDA_MAJORS.iter().all(|&supported| supported > major) {
            return Err(unavailable(format!(
                "NVIDIA's driver supports only CUDA {major}. Install release 525 or later"
            )));
        }
        let context = CudaContext::new(0).map_err(failed)?;
        Ok(Self {
            stream: context.new_stream().map_err(failed)?,
            context,
            major,
            lost: Cell::new(None),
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
        self.check(
            self.lost
                .get()
                .map_or_else(|| self.context.bind_to_thread(), Err),
        )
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

    pub fn zero(&self, region: Region) -> Result<()> {
        // SAFETY: a region is live device memory of its size.
        self.check(unsafe {
            result::memset_d8_async(region.address, 0, region.bytes, self.stream())
        })
    }

    pub fn write(&self, region: Region, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), region.bytes);
        // SAFETY: as in `zero`. From pageable memory, the driver has taken its copy on return.
        self.check(unsafe { result::memcpy_htod_async(region.address, bytes, self.stream()) })
    }

    pub fn read(&self, region: Region) -> Result<Vec<u8>> {
        let mut bytes = vec![0; region.bytes];
        // SAFETY: as in `zero`, and the copy has ended before `bytes` is used.
        self.check(unsafe {
            result::memcpy_dtoh_async(&mut bytes, region.address, self.stream())
        })?;
        self.wait()?;
        Ok(bytes)
    }

    pub fn copy(&self, from: Region, to: Region) -> Result<()> {
        assert_eq!(from.bytes, to.bytes);
        // SAFETY: as in `zero`.
        self.check(unsafe {
            result::memcpy_dtod_async(to.address, from.address, to.bytes, self.stream())
        })
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is ours.
        self.check(unsafe { result::stream::synchronize(self.stream()) })
    }

    /// `image` is a cubin, or PTX that ends in a NUL.
    pub fn load(&self, image: &[u8]) -> Result<CudaModule> {
        Ok(CudaModule {
            // SAFETY: the image is whole, as the compiler made it.
            raw: self.check(unsafe { result::module::load_data(image.as_ptr().cast()) })?,
            context: self.context.clone(),
        })
    }

    pub fn global(&self, module: &CudaModule, symbol: &str) -> Result<Region> {
        let name = CString::new(symbol).map_err(Error::other)?;
        // SAFETY: the module is loaded.
        let (address, bytes) =
            self.check(unsafe { result::module::get_global(module.raw, name) })?;
        Ok(Region { address, bytes })
    }

    /// Finds a kernel, and lets it use all the shared memory that the card has.
    pub fn function(&self, module: &CudaModule, symbol: &str) -> Result<(Function, Limits)> {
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
            Ok((Function(function), limits))
        }
    }

    /// # Safety
    ///
    /// The function's module must be loaded, and `arguments` must point to a value for each of its
    /// parameters.
    pub unsafe fn launch(
        &self,
        function: Function,
        geometry: Geometry,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz]) = (geometry.grid, geometry.block);
        let (arguments, no_extras) = (arguments.as_ptr().cast_mut().cast(), std::ptr::null_mut());
        let (shared, stream) = (geometry.shared_bytes, self.stream());
        // SAFETY: left to the caller. The driver only reads the arguments.
        let status = unsafe {
            sys::cuLaunchKernel(
                function.0, gx, gy, gz, bx, by, bz, shared, stream, arguments, no_extras,
            )
        };
        self.check(status.result())
    }

    fn stream(&self) -> sys::CUstream {
        self.stream.cu_stream()
    }

    fn check<T>(&self, outcome: Result<T, DriverError>) -> Result<T> {
        outcome.map_err(|error| {
            if ends_cuda(error) {
                self.lost.set(Some(error));
                return fault(error);
            }
            Error::new(
                ErrorKind::Unavailable,
                format!("the GPU refused: {}", describe(error)),
            )
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        _ = self.context.synchronize();
        // SAFETY: it is unloaded once, after its kernels have ended.
        _ = unsafe { result::module::unload(self.raw) };
    }
}

/// After these, every call in the process fails.
fn ends_cuda(error: DriverError) -> bool {
    matches!(error.0 as u32, 214 | 700 | 702 | 710 | 714..=719)
}

fn fault(error: DriverError) -> Error {
    let message = format!(
        "a kernel failed on the GPU: {}. CUDA cannot be used again until this process restarts",
        describe(error)
    );
    Error::new(ErrorKind::Fault, message)
}

fn describe(error: DriverError) -> String {
    let text = error.error_string().unwrap_or(c"an error");
    format!("{} ({:?})", text.to_string_lossy(), error.0)
}
