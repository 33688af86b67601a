//! What is kept for the whole process, and what each watched call does to it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, Once, RwLock};

use crate::context::Context;
use crate::driver::{Failure, Function, Outcome, Status, Word, cu, describe, get, within};
use crate::kernel::Kernel;
use crate::protocol::Verb;
use crate::streams::Stream;
use crate::{channel, timing};

type Forward<'a> = &'a dyn Fn() -> Status;

/// The contexts that have probed kernels, by handle.
static CONTEXTS: RwLock<BTreeMap<Word, Arc<Mutex<Context>>>> = RwLock::new(BTreeMap::new());
/// The kernels that have been used, by the handles of their context and their own.
static KERNELS: RwLock<BTreeMap<(Word, Word), Arc<Kernel>>> = RwLock::new(BTreeMap::new());
static STEP: AtomicU32 = AtomicU32::new(0);
/// Whether the kernel that begins each step has been launched in this run.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// Whether any probed module shares slots, which a graph may then do too.
static SHARES_SLOTS: AtomicBool = AtomicBool::new(false);
/// The process for which the exit handler waits, or 0. A forked child has its parent's, and no CUDA.
static EXIT_AWAITED: AtomicU32 = AtomicU32::new(0);

const CAPTURED_STEP: &str = "a step began while a stream was being captured. Mark steps between the launches of a graph, with `next_step`";

pub fn init(function: &'static Function, forward: Forward) -> Status {
    let status = forward();
    function.outcome(status).unwrap_or_else(Failure::report);
    status
}

/// A launch of a kernel, or else of a graph.
pub fn launch(handle: Option<Word>, stream: Stream, forward: Forward) -> Status {
    let identify = || {
        let mut context: Word = 0;
        cu!(cuStreamGetCtx(stream.handle, &raw mut context))?;
        let kernel = handle.map(|handle| kernel(context, handle)).transpose()?;
        Ok((context, kernel))
    };
    let (status, symbol) = match identify() {
        Ok((context, kernel)) => (
            launch_in(context, handle, kernel.as_deref(), stream, forward),
            kernel,
        ),
        // If the arguments are at fault, the driver says so to the program.
        Err(failure) => match forward() {
            0 => (0, {
                Failure::report(failure);
                None
            }),
            status => (status, None),
        },
    };
    if status != 0 {
        let symbol = symbol.as_ref().map_or(&[][..], |kernel| &kernel.symbol);
        channel::tell(Verb::RefusedLaunch, &[&symbol, &describe(status)]);
    }
    status
}

fn launch_in(
    context: Word,
    handle: Option<Word>,
    kernel: Option<&Kernel>,
    stream: Stream,
    forward: Forward,
) -> Status {
    let begins_step = kernel.is_some_and(|own| own.begins_step);
    if stream.is_capturing() {
        if begins_step {
            channel::unsupported(CAPTURED_STEP);
        }
        return forward();
    }
    if begins_step && HAS_BEGUN.swap(true, Relaxed) {
        next_step();
    }
    let forward = || timing::timed(kernel.map_or(&[], |own| &own.symbol), stream, forward);
    let may_count = kernel.is_none_or(|own| own.link.is_some());
    let Some(context) = may_count.then(|| find(context)).flatten() else {
        return forward();
    };
    await_exit();
    let shares_slots = kernel.map_or(SHARES_SLOTS.load(Relaxed), |own| own.shares_slots);
    // Each launch of a graph stands apart from a kernel's, though not from another graph's.
    let sharer = shares_slots.then_some(handle.unwrap_or(0));
    // The lock is held through the launch, so that no gather comes between.
    let mut context = context.lock().unwrap();
    context
        .before_launch(stream, sharer, step())
        .unwrap_or_else(Failure::report);
    forward()
}

/// A kernel has been put in a graph with no launch. A context of 0 is the current one.
pub fn add_to_graph(handle: Word, context: Word) {
    let context = match context {
        0 => get!(Word, cuCtxGetCurrent()),
        given => Ok(given),
    };
    match context.and_then(|context| kernel(context, handle)) {
        Ok(kernel) if kernel.begins_step => channel::unsupported(CAPTURED_STEP),
        Ok(_) => {}
        Err(failure) => failure.report(),
    }
}

/// Looks a kernel up, and links its module the first time.
fn kernel(context: Word, handle: Word) -> Outcome<Arc<Kernel>> {
    if let Some(known) = KERNELS.read().unwrap().get(&(context, handle)) {
        return Ok(known.clone());
    }
    let kernel = within(context, || {
        let kernel = Kernel::of(handle)?;
        if let Some(link) = kernel.link {
            find_or_add(context)?.lock().unwrap().link(link)?;
        } else if *timing::IS_WANTED {
            // A context's first work is slow, and must fall outside the timing with or without probes.
            find_or_add(context)?.lock().unwrap().await_setup()?;
        }
        Ok(Arc::new(kernel))
    })?;
    SHARES_SLOTS.fetch_or(kernel.shares_slots, Relaxed);
    KERNELS
        .write()
        .unwrap()
        .insert((context, handle), kernel.clone());
    Ok(kernel)
}

fn find(context: Word) -> Option<Arc<Mutex<Context>>> {
    CONTEXTS.read().unwrap().get(&context).cloned()
}

fn find_or_add(context: Word) -> Outcome<Arc<Mutex<Context>>> {
    static FIRST: Once = Once::new();
    FIRST.call_once(channel::end_with_exec);
    let mut contexts = CONTEXTS.write().unwrap();
    if let Some(known) = contexts.get(&context) {
        return Ok(known.clone());
    }
    let added = Arc::new(Mutex::new(Context::new(context)?));
    contexts.insert(context, added.clone());
    Ok(added)
}

fn for_each_context(work: impl Fn(Word, &mut Context) -> Outcome) {
    for (&handle, context) in CONTEXTS.read().unwrap().iter() {
        work(handle, &mut context.lock().unwrap()).unwrap_or_else(Failure::report);
    }
}

pub fn step() -> u32 {
    STEP.load(Relaxed)
}

pub fn next_step() {
    let ended = STEP.fetch_add(1, Relaxed);
    for_each_context(|_, context| {
        if context.streams.are_capturing() {
            channel::unsupported(CAPTURED_STEP);
            return Ok(());
        }
        context.end_step(ended)
    });
}

pub fn end_run() {
    finish_where(|_| true);
    STEP.store(0, Relaxed);
    HAS_BEGUN.store(false, Relaxed);
}

fn finish_where(is_chosen: impl Fn(Word) -> bool) {
    timing::report();
    for_each_context(|handle, context| match is_chosen(handle) {
        true => context.finish(step(), true),
        false => Ok(()),
    });
}

/// Registered at a launch, the handler comes after CUDA's own and so runs before them. A launch from a
/// later handler registers it again.
pub fn await_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    if EXIT_AWAITED.load(Relaxed) == 0 && EXIT_AWAITED.swap(std::process::id(), Relaxed) == 0 {
        atexit(at_exit);
    }
}

pub extern "C" fn at_exit() {
    if EXIT_AWAITED
        .compare_exchange(std::process::id(), 0, Relaxed, Relaxed)
        .is_ok()
    {
        finish_where(|_| true);
    }
}

/// A stream is about to be destroyed or captured.
pub fn retire(stream: Stream, forward: Forward) -> Status {
    if EXIT_AWAITED.load(Relaxed) != 0 {
        for_each_context(|handle, context| match context.streams.has(stream) {
            true => within(handle, || context.streams.retire(stream)),
            false => Ok(()),
        });
    }
    forward()
}

/// A module is about to go, with its counts. Its handles may come to mean other kernels.
pub fn unload(forward: Forward) -> Status {
    if is_ours() {
        for_each_context(|_, context| context.finish(step(), false));
    }
    KERNELS.write().unwrap().clear();
    forward()
}

pub fn destroy(context: Word, forward: Forward) -> Status {
    if is_ours() {
        finish_where(|own| own == context);
    }
    let status = forward();
    forget(context);
    status
}

/// A device's primary context is released, which destroys it only for its last user, or is reset.
pub fn release(device: c_int, is_reset: bool, forward: Forward) -> Status {
    let is_active = || {
        let (mut flags, mut is_active) = (0_u32, 0 as c_int);
        _ = cu!(cuDevicePrimaryCtxGetState(
            device,
            &raw mut flags,
            &raw mut is_active
        ));
        is_active != 0
    };
    let retained = is_active().then(|| get!(Word, cuDevicePrimaryCtxRetain(device)).ok());
    let Some(context) = retained.flatten() else {
        return forward();
    };
    _ = cu!(cuDevicePrimaryCtxRelease_v2(device));
    if is_ours() {
        finish_where(|own| own == context);
    }
    let status = forward();
    if is_reset || !is_active() {
        forget(context);
    }
    status
}

/// Whether this process, and not a parent that forked it, has launches that are still to be finished.
fn is_ours() -> bool {
    EXIT_AWAITED.load(Relaxed) == std::process::id()
}

fn forget(context: Word) {
    CONTEXTS.write().unwrap().remove(&context);
    KERNELS.write().unwrap().clear();
}
