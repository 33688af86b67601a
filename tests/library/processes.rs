//! Which process a kernel runs in, and what a worker leaves alone.
//!
//! Some tests change a whole process, so each of those runs in a copy of this executable.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use branchstat::ErrorKind;
use branchstat::prelude::*;

use crate::support::{Outcome, Scratch, code};

/// Tells a test that it is in the process that it started.
const INNER: &str = "BRANCHSTAT_TEST_INNER";

fn is_inner() -> bool {
    std::env::var_os(INNER).is_some()
}

/// Runs the calling test again in a process of its own, and asserts that it passes there.
fn run_inner(executable: &Path, variables: &[(&str, &str)]) -> Outcome {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(executable);
    command.args([&test, "--exact"]).env(INNER, "1");
    let output = command.envs(variables.iter().copied()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{output:?}");
    Ok(())
}

/// On the CPU a kernel can call the C library.
fn is_in_this_process(device: &Device) -> branchstat::Result<bool> {
    let module = code(
        device,
        r#"extern "C" __device__ int getpid() noexcept;
        __global__ void tell(unsigned* id) { *id = getpid(); }"#,
    )?;
    let id = device.zeros::<u32>(1)?;
    device.launch(&module, "tell", 1, &id)?;
    Ok(device.read(&id)? == [std::process::id()])
}

#[test]
fn only_in_process_runs_kernels_here() -> Outcome {
    assert!(!is_in_this_process(&Device::cpu()?)?);
    assert!(!is_in_this_process(&"cpu".parse()?)?);
    assert!(is_in_this_process(&Device::in_process(DeviceKind::Cpu)?)?);
    Ok(())
}

#[test]
fn the_environment_overrides_the_constructor() -> Outcome {
    if !is_inner() {
        let own = std::env::current_exe()?;
        run_inner(&own, &[("BRANCHSTAT_WORKER", "0")])?;
        return run_inner(&own, &[("BRANCHSTAT_WORKER", "1")]);
    }
    let is_off = std::env::var("BRANCHSTAT_WORKER").unwrap() == "0";
    for device in [Device::cpu()?, Device::in_process(DeviceKind::Cpu)?] {
        assert_eq!(is_in_this_process(&device)?, is_off);
    }
    Ok(())
}

#[test]
fn a_deleted_executable_still_replaces_its_workers() -> Outcome {
    let own = std::env::current_exe()?;
    if !is_inner() {
        let folder = tempfile::tempdir_in(own.parent().unwrap())?;
        let link = folder.path().join("doomed");
        std::fs::hard_link(own, &link)?;
        return run_inner(&link, &[("BRANCHSTAT_DEVICE", "cpu")]);
    }
    assert!(own.ends_with("doomed"));
    std::fs::remove_file(own)?;
    let device = Device::auto()?;
    let module = code(&device, "__global__ void die() { __builtin_abort(); }")?;
    let kept = device.upload(&[7])?;
    let error = device.launch(&module, "die", 1, ()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert_eq!(device.read(&kept)?, [7]);
    Ok(())
}

/// The compiler is a script that starts this executable, with all that a worker passes on.
#[test]
fn a_child_of_a_worker_runs_its_own_main() -> Outcome {
    if is_inner() {
        return Device::cpu().map(drop);
    }
    let (own, scratch) = (std::env::current_exe()?, Scratch::new());
    let listing = scratch.path("listing");
    let script = scratch.write(
        "cxx",
        format!("{own:?} --list > {listing:?}; exec c++ \"$@\""),
    );
    run_inner(&own, &[("CXX", &format!("sh {}", script.display()))])?;
    assert!(std::fs::read_to_string(listing)?.contains("a_child_of_a_worker"));
    Ok(())
}

#[test]
fn with_no_worker_the_program_keeps_its_signals_and_kernels_theirs() -> Outcome {
    static RECEIVED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn receive(_: c_int) {
        RECEIVED.fetch_add(1, SeqCst);
    }
    if !is_inner() {
        return run_inner(&std::env::current_exe()?, &[]);
    }
    // SAFETY: the handler only adds to an atomic.
    unsafe { libc::signal(libc::SIGSEGV, (receive as *const c_void).addr()) };
    let device = Device::in_process(DeviceKind::Cpu)?;
    let module = code(&device, "__global__ void put(int* at) { *at = 1; }")?;
    for round in 1..=2 {
        let error = device.launch(&module, "put", 1, (Arg::NULL,)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Fault);
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGSEGV) };
        assert_eq!(RECEIVED.load(SeqCst), round);
    }
    Ok(())
}
