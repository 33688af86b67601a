//! What this machine has of the things that the GPU back end needs.

use branchstat_base::{Error, Result, unavailable};

use super::compiler::Compiler;
use super::driver::{Driver, is_present};
use super::nvrtc::NvrtcInput;
use super::toolkit::{CUDA_MAJORS, has_card};

/// With no card to suit, NVRTC is looked for as if for one that every release supports.
const ANY_CARD: i32 = 80;

/// Each thing that the GPU back end needs: what was found in words, or an error with the fix.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuSetup {
    /// Whether there is a GPU, working or not, that `Device::auto` would take.
    pub is_present: bool,
    /// NVIDIA's driver.
    pub driver: Result<String>,
    /// The first card that `CUDA_VISIBLE_DEVICES` allows.
    pub card: Result<String>,
    /// The NVRTC that suits both.
    pub nvrtc: Result<String>,
    /// The headers of cuRAND and libcu++, which only some kernels need.
    pub headers: Result<String>,
}

impl GpuSetup {
    /// Looks for each of them, and writes nothing.
    pub fn find() -> Self {
        let driver = Driver::open(0);
        let driver = driver.as_ref().map_err(Error::clone);
        let major = driver.as_ref().map_or(CUDA_MAJORS[0], |own| own.major);
        let architecture = driver.clone().and_then(Driver::architecture);
        let compiler = Compiler::find(major, architecture.unwrap_or(ANY_CARD));
        let compiler = compiler.as_ref();
        Self {
            is_present: is_present(),
            card: driver.clone().map_or_else(|_| Err(no_card()), card),
            driver: driver.map(|driver| format!("supports CUDA {}", driver.major)),
            nvrtc: compiler.map_err(Error::clone).and_then(tried),
            headers: compiler
                .map_err(|_| unavailable!("they are looked for beside NVRTC"))
                .and_then(headers),
        }
    }
}

fn card(driver: &Driver) -> Result<String> {
    let (name, architecture) = (driver.name()?, driver.architecture()?);
    let (major, minor) = (architecture / 10, architecture % 10);
    Ok(format!("{name}, compute capability {major}.{minor}"))
}

fn no_card() -> Error {
    match has_card() {
        true => unavailable!("an NVIDIA card is plugged in, but the driver does not offer it"),
        false => unavailable!("no NVIDIA card is plugged in. Without one, kernels run on the CPU"),
    }
}

/// Only compiling shows that an installation is whole.
fn tried(compiler: &Compiler) -> Result<String> {
    let found = format!("{}, {}", compiler.version(), compiler.nvrtc.path.display());
    let input = NvrtcInput {
        main: "__global__ void nothing() {}".to_owned(),
        options: vec![format!("-arch=compute_{}", compiler.target)],
        ..NvrtcInput::default()
    };
    match compiler.nvrtc.compile(&input) {
        Ok(_) => Ok(found),
        Err(log) => Err(unavailable!(
            "{found} cannot compile: {}. Install it again",
            log.to_string().trim()
        )),
    }
}

fn headers(compiler: &Compiler) -> Result<String> {
    let folders = &compiler.include_folders;
    let has = |header| folders.iter().any(|folder| folder.join(header).is_file());
    if has("curand_kernel.h") && has("cuda/std/version") {
        return Ok("cuRAND and libcu++".to_owned());
    }
    let suffix = match compiler.nvrtc.version {
        (12, _) => "-cu12",
        _ => "",
    };
    Err(unavailable!(
        "kernels that use cuRAND or the C++ library need CUDA's headers beside NVRTC. The toolkit \
         has them, as do `pip install nvidia-curand{suffix} nvidia-cuda-cccl{suffix}` and `conda \
         install -c conda-forge libcurand-dev cuda-cccl`"
    ))
}

#[cfg(test)]
mod tests {
    use branchstat_base::ErrorKind;

    use super::*;

    /// No release from 12 on compiles for Kepler, so whatever is installed here is turned down.
    #[test]
    fn without_nvrtc_the_error_names_the_package_that_suits_the_card() {
        let error = Compiler::find(13, 35).err().expect("nothing suits sm_35");
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        for phrase in ["found no NVRTC", "CUDA_HOME", "nvidia-cuda-nvrtc-cu12`"] {
            assert!(error.to_string().contains(phrase), "{error}");
        }
    }
}
