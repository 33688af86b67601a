//! Makes a kernel's illegal address or division by zero a fault of its launch, not the end of the process.
//!
//! A write to a shared buffer raises the same signal, and the [watch](super::watch) may let it go on.
//! In a worker, the parent ends a kernel in the same way when the user presses stop.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::scheduler::BlockJob;
use super::watch::WriteWatch;

const SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
/// The signal by which a worker's parent interrupts it. It is ignored unless there is a handler.
pub(crate) const INTERRUPT: c_int = libc::SIGURG;
const HANDLER_STACK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) enum Crash {
    Address(u64),
    Division,
    Instruction,
    Interrupt,
}

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

static EARLIER_HANDLERS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    static RUNNING: Cell<Option<(*mut BlockJob, *const WriteWatch)>> = const { Cell::new(None) };
    static CAUGHT: Cell<Option<Crash>> = const { Cell::new(None) };
    static HAS_HANDLER_STACK: () = give_handler_a_stack();
}

/// Calls `run`, which a crash ends early through the job's `abandon`.
pub(super) fn caught_in(
    job: *mut BlockJob,
    watch: &WriteWatch,
    run: impl FnOnce(),
) -> Option<Crash> {
    EARLIER_HANDLERS.get_or_init(|| SIGNALS.map(install));
    HAS_HANDLER_STACK.with(|()| {});
    RUNNING.set(Some((job, watch)));
    run();
    RUNNING.set(None);
    CAUGHT.take()
}

/// Lets [`INTERRUPT`] end the kernels that are running. One may be holding a lock of the C library,
/// so only a worker can afford this: it is killed afterwards, whether it answers or not.
pub(crate) fn accept_interrupts() {
    // SAFETY: zeros are a valid action, and the handler has the type that the flags say.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = interrupt as *const () as usize;
        action.sa_flags = libc::SA_RESTART | libc::SA_NODEFER;
        libc::sigaction(INTERRUPT, &action, null_mut());
    }
}

pub(super) fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}

extern "C" fn interrupt(signal: c_int) {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
    // SAFETY: a running job outlives its kernel. The handler has the stack that it interrupted, and
    // abandons it only if it is the kernel's.
    unsafe {
        if let Some((job, _)) = RUNNING.get()
            && (*job).has_stack_at((&raw const signal).addr())
            && let Some(abandon) = (*job).abandon
        {
            CAUGHT.set(Some(Crash::Interrupt));
            abandon(job);
        }
    }
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the handler has the type that the flags say.
    unsafe {
        let (mut action, mut earlier): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        // The handler does not return, so the signal must not be blocked while it runs.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        libc::sigaction(signal, &action, &mut earlier);
        earlier
    }
}

/// Runaway recursion leaves the handler no stack. Rust may have given the thread one, but too small for the watch.
fn give_handler_a_stack() {
    // SAFETY: zeros are a valid record, and the new stack is never freed.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        if stack.ss_flags & libc::SS_DISABLE != 0 || stack.ss_size < HANDLER_STACK_BYTES {
            stack.ss_sp = vec![0_u8; HANDLER_STACK_BYTES].leak().as_mut_ptr().cast();
            (stack.ss_size, stack.ss_flags) = (HANDLER_STACK_BYTES, 0);
            libc::sigaltstack(&stack, null_mut());
        }
    }
}

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid record, and a running job and its watch outlive the kernel.
    // Only the kernel's own stack is abandoned. An earlier handler has the type that its flags say.
    unsafe {
        let is_from_processor = (*info).si_code > 0;
        if let Some((job, watch)) = RUNNING.get().filter(|_| is_from_processor)
            && let Some(abandon) = (*job).abandon
        {
            if signal == libc::SIGSEGV && (*watch).admits_write((*info).si_addr().addr()) {
                return;
            }
            CAUGHT.set(Some(match signal {
                libc::SIGFPE => Crash::Division,
                libc::SIGILL => Crash::Instruction,
                _ => Crash::Address((*info).si_addr() as u64),
            }));
            abandon(job);
        }
        // The signal is the host program's. One such as a JVM goes on, so this handler must stay.
        let position = SIGNALS.iter().position(|&known| known == signal);
        let Some(earlier) = EARLIER_HANDLERS.get().and_then(|all| all.get(position?)) else {
            return;
        };
        let handler = earlier.sa_sigaction;
        let is_once = earlier.sa_flags & libc::SA_RESETHAND != 0;
        if is_once || [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) {
            // An instruction fails again on return, and then gets the earlier action.
            libc::sigaction(signal, earlier, null_mut());
            if !is_from_processor {
                libc::raise(signal);
            }
        } else if earlier.sa_flags & libc::SA_SIGINFO != 0 {
            transmute::<usize, Handler>(handler)(signal, info, context);
        } else {
            transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
        }
    }
}
