//! The functions that are watched, and the three ways in which a program can come by one: the linker,
//! `dlsym` and `cuGetProcAddress`.

#![expect(non_snake_case, reason = "these are CUDA's names")]

use std::ffi::{CStr, c_char, c_int};

use crate::driver::{Function, NOT_FOUND, RTLD_NEXT, Status, Word, field, real_dlsym};
use crate::streams::Stream;
use crate::{channel, nvrtc, process};

/// A call that the program has made.
struct Call<'a, Real> {
    function: &'static Function,
    real: Real,
    /// Passes the call on to the driver as it is.
    forward: &'a dyn Fn() -> Status,
}

impl<Real> Call<'_, Real> {
    fn stream(&self, handle: Word) -> Stream {
        Stream::of(handle, self.function.name.to_bytes().ends_with(b"_ptsz"))
    }
}

macro_rules! word {
    ($argument:ident) => {
        Word
    };
}

macro_rules! hook {
    ($name:ident ($($argument:ident),*) |$call:ident| $body:expr) => {
        mod $name {
            use super::*;

            pub static FUNCTION: Function = Function::new(concat!(stringify!($name), "\0"));

            #[unsafe(no_mangle)]
            pub extern "C" fn $name($($argument: Word),*) -> Status {
                type Real = extern "C" fn($(word!($argument)),*) -> Status;
                let Some(address) = FUNCTION.address() else { return NOT_FOUND };
                // SAFETY: the driver's function takes as many integers and pointers as its hook.
                let real = unsafe { std::mem::transmute::<Word, Real>(address) };
                let $call = Call { function: &FUNCTION, real, forward: &|| real($($argument),*) };
                $body
            }
        }
    };
}

/// Defines a hook for each name, and the table of them all.
macro_rules! hooks {
    ($($($name:ident),+: $arguments:tt => |$call:ident| $body:expr;)*) => {
        $($(hook!($name $arguments |$call| $body);)+)*
        const HOOKS: &[(&Function, *const ())] = &[$($((&$name::FUNCTION, $name::$name as _),)+)*];
    };
}

hooks! {
    cuInit: (flags) => |call| process::init(call.function, call.forward);
    cuGetProcAddress: (name, found, version, flags) => |call| swap(found, (call.forward)());
    cuGetProcAddress_v2: (name, found, version, flags, status) => |call| swap(found, (call.forward)());

    cuLaunchKernel, cuLaunchKernel_ptsz: (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra)
        => |call| process::launch(Some(kernel), call.stream(stream), call.forward);
    cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz: (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments)
        => |call| process::launch(Some(kernel), call.stream(stream), call.forward);
    cuLaunchKernelEx, cuLaunchKernelEx_ptsz: (config, kernel, arguments, extra) => |call| match config {
        0 => (call.forward)(),
        _ => process::launch(Some(kernel), call.stream(field(config, CONFIG_STREAM)), call.forward),
    };
    cuGraphLaunch, cuGraphLaunch_ptsz: (graph, stream)
        => |call| process::launch(None, call.stream(stream), call.forward);
    cuLaunch, cuLaunchGrid, cuLaunchGridAsync, cuLaunchCooperativeKernelMultiDevice: (a, b, c, d) => |call| {
        let name = call.function.name.to_string_lossy();
        channel::unsupported(&format!("it calls {name}, which CUDA has deprecated"));
        (call.forward)()
    };

    cuGraphAddKernelNode, cuGraphAddKernelNode_v2: (node, graph, after, count, settings)
        => |call| kernel_node(settings, (call.forward)());
    cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams_v2: (node, settings)
        => |call| kernel_node(settings, (call.forward)());
    cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams_v2: (graph, node, settings)
        => |call| kernel_node(settings, (call.forward)());
    cuGraphAddNode: (node, graph, after, count, settings) => |call| any_node(settings, (call.forward)());
    cuGraphAddNode_v2: (node, graph, after, edges, count, settings) => |call| any_node(settings, (call.forward)());
    cuGraphNodeSetParams: (node, settings) => |call| any_node(settings, (call.forward)());
    cuGraphExecNodeSetParams: (graph, node, settings) => |call| any_node(settings, (call.forward)());

    cuStreamDestroy, cuStreamDestroy_v2, cuStreamBeginCapture, cuStreamBeginCapture_ptsz,
    cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz, cuStreamBeginCaptureToGraph,
    cuStreamBeginCaptureToGraph_ptsz: (stream, a, b, c, d, e)
        => |call| process::retire(call.stream(stream), call.forward);

    cuModuleLoadData: (module, image)
        => |call| nvrtc::load(image, |image| (call.real)(module, image));
    cuModuleLoadDataEx: (module, image, a, b, c)
        => |call| nvrtc::load(image, |image| (call.real)(module, image, a, b, c));
    cuLibraryLoadData: (library, image, a, b, c, d, e, f)
        => |call| nvrtc::load(image, |image| (call.real)(library, image, a, b, c, d, e, f));
    cuModuleUnload, cuLibraryUnload: (module) => |call| process::unload(call.forward);

    cuCtxDestroy, cuCtxDestroy_v2: (context) => |call| process::destroy(context, call.forward);
    cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2: (device)
        => |call| process::release(device as c_int, false, call.forward);
    cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2: (device)
        => |call| process::release(device as c_int, true, call.forward);
}

/// Offsets in `CUlaunchConfig`, `CUDA_KERNEL_NODE_PARAMS` and `CUgraphNodeParams`.
const CONFIG_STREAM: usize = 32;
const NODE_KERNEL: usize = 56;
const NODE_CONTEXT: usize = 64;
const ANY_NODE_SETTINGS: usize = 16;

/// A node names a function, or else a kernel and perhaps a context.
fn kernel_node(settings: Word, status: Status) -> Status {
    match (status == 0).then(|| field(settings, 0)) {
        None => {}
        Some(0) => {
            process::add_to_graph(field(settings, NODE_KERNEL), field(settings, NODE_CONTEXT))
        }
        Some(function) => process::add_to_graph(function, 0),
    }
    status
}

fn any_node(settings: Word, status: Status) -> Status {
    match status == 0 && field::<c_int>(settings, 0) == 0 {
        true => kernel_node(settings + ANY_NODE_SETTINGS, status),
        false => status,
    }
}

/// Puts a hook in place of the function that `cuGetProcAddress` has found.
fn swap(found: Word, status: Status) -> Status {
    let is_found = |(function, _): &&(&Function, _)| function.address() == Some(field(found, 0));
    if let Some(&(_, hook)) = HOOKS.iter().filter(|_| status == 0).find(is_found) {
        // SAFETY: the driver has just written a function's address there.
        unsafe { (found as *mut *const ()).write(hook) };
    }
    status
}

/// Gives a hook in place of each function that is watched, by whatever path its library was opened.
///
/// # Safety
///
/// As for C's `dlsym`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlsym(library: Word, name: *const c_char) -> Word {
    // SAFETY: the caller's name is a C string.
    unsafe {
        if let Some(hook) = hook_for(library, name) {
            return hook;
        }
        // This must compile to a jump, since glibc searches on from the library that it returns to.
        real_dlsym()(library, name)
    }
}

#[inline(never)]
unsafe fn hook_for(library: Word, name: *const c_char) -> Option<Word> {
    // SAFETY: the name is a C string, and the library is one that `dlsym` takes.
    let (name, find) = unsafe { (CStr::from_ptr(name), || real_dlsym()(library, name)) };
    // Another preloaded library asks for the next definition, and must not be sent back here.
    (library != RTLD_NEXT).then_some(())?;
    if name.to_bytes().starts_with(b"nvrtc") {
        return nvrtc::hook_for(name, find);
    }
    let &(function, hook) = HOOKS.iter().find(|(function, _)| function.name == name)?;
    let (found, hook) = (find(), hook as Word);
    match function.address() {
        Some(real) if real == found => Some(hook),
        // A program that looks among all its libraries must not find CUDA where there is none.
        None if found == hook => Some(0),
        _ => Some(found),
    }
}

/// Python's worker processes end this way, which runs no exit handler. A failure may come from a
/// signal handler, where CUDA cannot be called.
#[unsafe(no_mangle)]
pub extern "C" fn _exit(code: c_int) -> ! {
    unsafe extern "C" {
        safe fn _Exit(code: c_int) -> !;
    }
    if code == 0 {
        process::at_exit();
    }
    _Exit(code)
}
