//! Calls into NVRTC.
//!
//! cudarc binds whichever NVRTC the loader finds first. This one is opened by path, so that it can
//! be chosen to suit the driver and the card.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::{Error, ErrorKind, Result, invalid, unavailable};
use libloading::Library;

type NvrtcHandle = *mut c_void;
type Strings = *const *const c_char;

/// Calls an NVRTC function with arguments of the types given, and gives its status.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $library
            .get::<unsafe extern "C" fn($($type),*) -> c_int>($name)
            .map(|function| function($($argument),*))
            .map_err(|cause| unavailable!("NVRTC: {cause}"))?
    };
}

pub struct Nvrtc {
    /// Never unloaded: NVRTC leaves exit handlers behind.
    library: &'static Library,
    /// A bare name if the loader found it.
    pub path: PathBuf,
    pub version: (i32, i32),
    /// The cards that it compiles for, oldest first, as in 90 for compute capability 9.0.
    pub architectures: Vec<i32>,
}

/// What one compilation is given.
#[derive(Clone, Default, serde::Serialize)]
pub struct NvrtcInput {
    /// What the compiler calls the main file.
    pub name: String,
    pub main: String,
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
    /// Kernels to instantiate, as written in the source.
    pub kernels: Vec<String>,
    /// Variables to find, likewise.
    pub variables: Vec<String>,
}

pub struct NvrtcOutput {
    pub ptx: String,
    /// A virtual architecture has none.
    pub cubin: Option<Vec<u8>>,
    /// The symbol of each kernel asked for, then of each variable.
    pub symbols: Vec<String>,
    pub log: String,
}

impl Nvrtc {
    pub fn open(path: &Path) -> Result<Self> {
        let open = |path: &Path| -> Result<&'static Library> {
            // SAFETY: NVIDIA's libraries are safe to load.
            let library = unsafe { Library::new(path) };
            let library = library.map_err(|cause| Error::other(anyhow::Error::new(cause)))?;
            Ok(Box::leak(Box::new(library)))
        };
        let library = open(path)?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the types are those of nvrtc.h, and the list has the length that NVRTC gave.
        let architectures = unsafe {
            call!(library, "nvrtcVersion", &mut major => *mut c_int, &mut minor => *mut c_int);
            call!(library, "nvrtcGetNumSupportedArchs", &mut count => *mut c_int);
            let mut list = vec![0; count as usize];
            call!(library, "nvrtcGetSupportedArchs", list.as_mut_ptr() => *mut c_int);
            list
        };
        // NVRTC asks the loader for this by name, which fails off the library path unless it is
        // already loaded. If it is missing altogether, compiling says so.
        _ = open(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        Ok(Self {
            library,
            path: path.to_owned(),
            version: (major, minor),
            architectures,
        })
    }

    /// A failure has the compiler's log as its message, and the diagnostics in that log.
    pub fn compile(&self, input: &NvrtcInput) -> Result<NvrtcOutput> {
        let main = CStrings::new([input.main.as_str(), input.name.as_str()])?;
        let names = CStrings::new(input.headers.iter().map(|(name, _)| name.as_str()))?;
        let texts = CStrings::new(input.headers.iter().map(|(_, text)| text.as_str()))?;
        let mut handle = ptr::null_mut();
        // SAFETY: the types are those of nvrtc.h, and the strings outlive the handle, which is
        // destroyed once.
        unsafe {
            call!(self.library, "nvrtcCreateProgram",
                &mut handle => *mut NvrtcHandle,
                main.pointers[0] => *const c_char,
                main.pointers[1] => *const c_char,
                input.headers.len() as c_int => c_int,
                texts.pointers.as_ptr() => Strings,
                names.pointers.as_ptr() => Strings);
            let output = self.run(handle, input);
            call!(self.library, "nvrtcDestroyProgram", &mut handle => *mut NvrtcHandle);
            output
        }
    }

    /// # Safety
    ///
    /// `handle` must be newly created.
    unsafe fn run(&self, handle: NvrtcHandle, input: &NvrtcInput) -> Result<NvrtcOutput> {
        let addresses = Vec::from_iter(input.variables.iter().map(|name| format!("&{name}")));
        let names = CStrings::new(input.kernels.iter().chain(&addresses).map(String::as_str))?;
        let options = CStrings::new(input.options.iter().map(String::as_str))?;
        // SAFETY: the types are those of nvrtc.h, and each buffer has the size that NVRTC gave.
        unsafe {
            let bytes = |what: &str| -> Result<Vec<u8>> {
                let mut size = 0;
                call!(self.library, format!("nvrtcGet{what}Size"), handle => NvrtcHandle, &mut size => *mut usize);
                let mut bytes = vec![0; size];
                call!(self.library, format!("nvrtcGet{what}"), handle => NvrtcHandle, bytes.as_mut_ptr() => *mut u8);
                Ok(bytes)
            };
            let text = |what| -> Result<String> {
                let bytes = bytes(what)?;
                Ok(String::from_utf8_lossy(&bytes).replace('\0', ""))
            };

            for &name in &names.pointers {
                call!(self.library, "nvrtcAddNameExpression", handle => NvrtcHandle, name => *const c_char);
            }
            let status = call!(self.library, "nvrtcCompileProgram",
                handle => NvrtcHandle,
                input.options.len() as c_int => c_int,
                options.pointers.as_ptr() => Strings);
            let log = text("ProgramLog")?;
            if status != 0 {
                let diagnostics = Diagnostic::all(&log);
                return Err(Error::new(ErrorKind::Compile, log).with_diagnostics(diagnostics));
            }

            let mut symbols = Vec::new();
            for &name in &names.pointers {
                let mut symbol = c"".as_ptr();
                call!(self.library, "nvrtcGetLoweredName",
                    handle => NvrtcHandle, name => *const c_char, &mut symbol => *mut *const c_char);
                symbols.push(CStr::from_ptr(symbol).to_string_lossy().into_owned());
            }
            Ok(NvrtcOutput {
                ptx: text("PTX")?,
                cubin: Some(bytes("CUBIN")?).filter(|cubin| !cubin.is_empty()),
                symbols,
                log,
            })
        }
    }
}

struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let owned: Result<Vec<_>, _> = texts.into_iter().map(CString::new).collect();
        let owned =
            owned.map_err(|_| invalid!("the source holds a NUL byte; save it as UTF-8 text"))?;
        Ok(Self {
            pointers: owned.iter().map(|text| text.as_ptr()).collect(),
            _owned: owned,
        })
    }
}
