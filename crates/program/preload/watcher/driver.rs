//! Calls into the real driver, past the hooks.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::channel;
use crate::protocol::Verb;

/// An argument, a handle or an address. Every argument that is watched fits in one.
pub type Word = usize;
pub type Status = c_int;
pub type Outcome<T = ()> = Result<T, Failure>;

pub const NOT_FOUND: Status = 500;
pub const RTLD_NEXT: Word = Word::MAX;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const CAPTURE_MODE_RELAXED: c_int = 2;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> Word;
    fn dlvsym(library: Word, name: *const c_char, version: *const c_char) -> *const c_void;
}

/// C's own `dlsym`, which only a versioned lookup can find from here.
pub fn real_dlsym() -> unsafe extern "C" fn(Word, *const c_char) -> Word {
    static REAL: OnceLock<unsafe extern "C" fn(Word, *const c_char) -> Word> = OnceLock::new();
    *REAL.get_or_init(|| {
        let versions = [c"GLIBC_2.34", c"GLIBC_2.17", c"GLIBC_2.2.5"];
        // SAFETY: the names are C strings, and the function has this type in each version.
        unsafe {
            let find = |version: &CStr| dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr());
            let found = versions.into_iter().map(find).find(|it| !it.is_null());
            std::mem::transmute(found.expect("glibc has dlsym"))
        }
    })
}

/// A function of a library that the program has loaded.
pub fn function_in(library: &CStr, name: &CStr) -> Option<Word> {
    // SAFETY: both names are C strings, and nothing new is loaded.
    unsafe {
        let library = Some(dlopen(library.as_ptr(), RTLD_LAZY_NOLOAD)).filter(|&it| it != 0)?;
        Some(real_dlsym()(library, name.as_ptr())).filter(|&it| it != 0)
    }
}

/// One of the driver's functions, which an older driver may lack.
pub struct Function {
    pub name: &'static CStr,
    address: OnceLock<Word>,
}

impl Function {
    pub const fn new(name_and_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_nul.as_bytes()) else {
            panic!("a name ends in one NUL")
        };
        let address = OnceLock::new();
        Self { name, address }
    }

    pub fn address(&self) -> Option<Word> {
        let find = || function_in(c"libcuda.so.1", self.name);
        let known = self.address.get().copied();
        known.or_else(|| find().inspect(|&found| _ = self.address.set(found)))
    }

    pub fn outcome(&'static self, status: Status) -> Outcome {
        let call = self.name;
        (status == 0).then_some(()).ok_or(Failure { call, status })
    }
}

/// Stands for a type that is inferred.
macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}
pub(crate) use inferred;

/// Calls the function at an address. The arguments must have the types of its C declaration.
macro_rules! call_at {
    ($address:expr $(, $argument:expr)*) => {{
        let address: $crate::driver::Word = $address;
        let function: extern "C" fn($($crate::driver::inferred!($argument)),*) -> $crate::driver::Status =
            // SAFETY: each use follows cuda.h or nvrtc.h, and passes places that outlive the call.
            unsafe { std::mem::transmute(address) };
        function($($argument),*)
    }};
}
pub(crate) use call_at;

/// Calls the driver, as in `cu!(cuCtxGetCurrent(&mut context))`.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        use $crate::driver::{Function, NOT_FOUND};
        static FUNCTION: Function = Function::new(concat!(stringify!($name), "\0"));
        FUNCTION.outcome(match FUNCTION.address() {
            Some(address) => $crate::driver::call_at!(address $(, $argument)*),
            None => NOT_FOUND,
        })
    }};
}
pub(crate) use cu;

/// Calls a function of the driver that puts its result in its first argument.
macro_rules! get {
    ($type:ty, $name:ident($($argument:expr),*)) => {{
        let mut result = <$type>::default();
        $crate::driver::cu!($name(&raw mut result $(, $argument)*)).map(|()| result)
    }};
}
pub(crate) use get;

pub struct Failure {
    pub call: &'static CStr,
    pub status: Status,
}

impl Failure {
    pub fn report(self) {
        let (call, status) = (self.call.to_bytes(), self.status);
        channel::tell(
            Verb::Failure,
            &[&call, &status.to_string(), &describe(status)],
        );
    }
}

pub fn describe(status: Status) -> Vec<u8> {
    let mut text: Word = 0;
    _ = cu!(cuGetErrorString(status, &raw mut text));
    bytes_at(text)
}

/// A copy of the C string at an address that CUDA or its caller gave, which may be null.
pub fn bytes_at(address: Word) -> Vec<u8> {
    // SAFETY: CUDA's interfaces promise a C string there.
    let text = (address != 0).then(|| unsafe { CStr::from_ptr(address as *const c_char) });
    text.unwrap_or_default().to_bytes().to_vec()
}

/// A field of a struct or an element of an array that was passed to CUDA.
pub fn field<T: Copy>(address: Word, offset: usize) -> T {
    // SAFETY: each use follows a layout in CUDA's headers, of an argument that is not null.
    unsafe { ((address + offset) as *const T).read_unaligned() }
}

/// Works in a context, and without disturbing any graph that the program is capturing.
pub fn within<T>(context: Word, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let mut mode = CAPTURE_MODE_RELAXED;
    cu!(cuCtxPushCurrent_v2(context))?;
    _ = cu!(cuThreadExchangeStreamCaptureMode(&raw mut mode));
    let outcome = work();
    _ = cu!(cuThreadExchangeStreamCaptureMode(&raw mut mode));
    _ = get!(Word, cuCtxPopCurrent_v2());
    outcome
}
