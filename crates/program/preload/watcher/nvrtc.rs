//! Kernels that the program compiles at run time.
//!
//! The program gets from NVRTC what it asked for, so nothing with probes reaches its caches. `exec`
//! is told each source and the hash of each output, and has its own build loaded in place of that.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, OnceLock};

use crate::channel;
use crate::driver::{RTLD_NEXT, Status, Word, bytes_at, call_at, field, function_in, real_dlsym};
use crate::protocol::Verb;

const INTERNAL_ERROR: Status = 11;

/// A process may hold one NVRTC that it was linked with, and another that it opened.
const LINKED: usize = 0;
const OPENED: usize = 1;
static PATHS: [OnceLock<CString>; 2] = [const { OnceLock::new() }; 2];
/// The programs that have been created and not yet compiled, by handle.
static PROGRAMS: Mutex<BTreeMap<Word, Program>> = Mutex::new(BTreeMap::new());

/// Its lists are as in [`Verb::Compiled`].
struct Program {
    name: Vec<u8>,
    source: Vec<u8>,
    expressions: Vec<u8>,
    header_names: Vec<u8>,
    headers: Vec<u8>,
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcCreateProgram(
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> Status {
    create::<LINKED>(a, b, c, d, e, f)
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcAddNameExpression(program: Word, expression: Word) -> Status {
    add_expression::<LINKED>(program, expression)
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcCompileProgram(program: Word, count: Word, options: Word) -> Status {
    compile::<LINKED>(program, count, options)
}

/// What `dlsym` is to give for a name. `find` gives what it would have.
pub fn hook_for(name: &CStr, find: impl Fn() -> Word) -> Option<Word> {
    let hook = match name.to_bytes() {
        b"nvrtcCreateProgram" => create::<OPENED> as *const (),
        b"nvrtcAddNameExpression" => add_expression::<OPENED> as _,
        b"nvrtcCompileProgram" => compile::<OPENED> as _,
        _ => return None,
    };
    let found = Some(find()).filter(|&it| it != 0)?;
    let path = library_of(found)?;
    if Some(&path) == library_of(hook as Word).as_ref() {
        return Some(real(LINKED, name).map_or(0, |_| found));
    }
    Some(if *PATHS[OPENED].get_or_init(|| path.clone()) == path {
        hook as Word
    } else {
        found
    })
}

fn real(which: usize, name: &CStr) -> Option<Word> {
    if which == LINKED && PATHS[LINKED].get().is_none() {
        // SAFETY: the name is a C string.
        let next = Some(unsafe { real_dlsym()(RTLD_NEXT, name.as_ptr()) }).filter(|&it| it != 0);
        // What a plug-in was linked with is not among the libraries that all can see.
        let mut known = [c"libnvrtc.so.13", c"libnvrtc.so.12", c"libnvrtc.so.11.2"].into_iter();
        let found = next.or_else(|| known.find_map(|library| function_in(library, name)));
        _ = PATHS[LINKED].set(library_of(found?)?);
    }
    function_in(PATHS[which].get()?, name)
}

fn library_of(function: Word) -> Option<CString> {
    unsafe extern "C" {
        safe fn dladdr(address: Word, info: &mut [Word; 4]) -> c_int;
    }
    let mut info = [0; 4];
    (dladdr(function, &mut info) != 0).then(|| CString::new(bytes_at(info[0])).ok())?
}

macro_rules! nvrtc {
    ($which:expr, $name:expr $(, $argument:expr)*) => {
        real($which, $name).map_or(INTERNAL_ERROR, |address| call_at!(address $(, $argument)*))
    };
}

extern "C" fn create<const WHICH: usize>(
    out: Word,
    source: Word,
    name: Word,
    count: Word,
    headers: Word,
    names: Word,
) -> Status {
    let status = nvrtc!(
        WHICH,
        c"nvrtcCreateProgram",
        out,
        source,
        name,
        count,
        headers,
        names
    );
    if status == 0 {
        let program = Program {
            name: bytes_at(name),
            source: bytes_at(source),
            expressions: Vec::new(),
            header_names: list(names, count),
            headers: list(headers, count),
        };
        PROGRAMS.lock().unwrap().insert(field(out, 0), program);
    }
    status
}

extern "C" fn add_expression<const WHICH: usize>(handle: Word, expression: Word) -> Status {
    if let Some(program) = PROGRAMS.lock().unwrap().get_mut(&handle) {
        program
            .expressions
            .extend(bytes_at(expression).into_iter().chain([0]));
    }
    nvrtc!(WHICH, c"nvrtcAddNameExpression", handle, expression)
}

extern "C" fn compile<const WHICH: usize>(handle: Word, count: Word, options: Word) -> Status {
    let status = nvrtc!(WHICH, c"nvrtcCompileProgram", handle, count, options);
    let program = PROGRAMS.lock().unwrap().remove(&handle);
    let Some((program, path)) = program.zip(PATHS[WHICH].get()).filter(|_| status == 0) else {
        return status;
    };
    let outputs = [
        (c"nvrtcGetPTXSize", c"nvrtcGetPTX"),
        (c"nvrtcGetCUBINSize", c"nvrtcGetCUBIN"),
    ];
    let hashes = outputs.into_iter().filter_map(|(size_of, get)| {
        let mut size = 0_usize;
        _ = nvrtc!(WHICH, size_of, handle, &raw mut size);
        let mut image = vec![0_u8; size + 1];
        (size > 0 && nvrtc!(WHICH, get, handle, image.as_mut_ptr()) == 0).then_some(())?;
        Some(hash(image.as_ptr() as Word)? + "\0")
    });
    let hashes = String::from_iter(hashes);
    let Program {
        name,
        source,
        expressions,
        header_names,
        headers,
    } = &program;
    let options = list(options, count);
    channel::tell(
        Verb::Compiled,
        &[
            &path.to_bytes(),
            name,
            source,
            &options,
            expressions,
            header_names,
            headers,
            &hashes,
        ],
    );
    status
}

/// Loads a module, or what `exec` has built from the same source.
pub fn load(image: Word, load: impl Fn(Word) -> Status) -> Status {
    let hash = (image != 0).then(|| hash(image)).flatten();
    let reply = hash.map(|hash| channel::ask(Verb::Load, &[&hash]));
    let Some(mut ptx) = reply.and_then(|mut fields| fields.pop()) else {
        return load(image);
    };
    ptx.push(0);
    // A library may keep the address, and read it later.
    load(ptx.leak().as_ptr() as Word)
}

fn list(strings: Word, count: Word) -> Vec<u8> {
    let each =
        (0..count as c_int as usize).map(|at| bytes_at(field(strings, at * size_of::<Word>())));
    each.flat_map(|text| text.into_iter().chain([0])).collect()
}

/// The hash of PTX or of a cubin. NVRTC makes nothing else that can be loaded.
fn hash(image: Word) -> Option<String> {
    let mut hash = DefaultHasher::new();
    match field::<u8>(image, 0) {
        // No length is given, but a cubin's table of sections follows their contents.
        0x7f => {
            let end = field::<Word>(image, 0x28) + 64 * usize::from(field::<u16>(image, 0x3c));
            // SAFETY: those bytes are within any ELF file.
            hash.write(unsafe { std::slice::from_raw_parts(image as *const u8, end) });
        }
        b'/' => hash.write(&bytes_at(image)),
        _ => return None,
    }
    Some(hash.finish().to_string())
}
