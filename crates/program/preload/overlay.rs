//! Preloaded into a preprocessor, this has it read a file with probes in place of the original.
//!
//! The file keeps its name, so every route leads to the same text: `-I`, `-isystem`, `-include`, a
//! macro or a link. `#pragma once`, `__FILE__` and diagnostics are then as they are without probes.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const AT_FDCWD: c_int = -100;
const ACCESS_MODE: c_int = 3;

unsafe extern "C" {
    fn openat(folder: c_int, path: *const c_char, flags: c_int, ...) -> c_int;
}

/// The folder that this variable names mirrors the root, and has only the files that are replaced.
fn replacement(path: &CStr) -> Option<CString> {
    let real = Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize();
    let mut copy = std::env::var_os("BRANCHSTAT_OVERLAY")?;
    copy.push(real.ok()?);
    Path::new(&copy).is_file().then_some(())?;
    CString::new(copy.into_vec()).ok()
}

/// # Safety
///
/// As for C's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller's path is a C string, and so is the copy's.
    unsafe {
        let only_reads = flags & ACCESS_MODE == 0;
        let copy = only_reads
            .then(|| replacement(CStr::from_ptr(path)))
            .flatten();
        openat(
            AT_FDCWD,
            copy.as_deref().map_or(path, CStr::as_ptr),
            flags,
            mode,
        )
    }
}

/// # Safety
///
/// As for C's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the two are one function wherever CUDA runs.
    unsafe { open(path, flags, mode) }
}
