//! The sizes of the stack and of the heap.

use branchstat::prelude::*;

use crate::support::{Outcome, Scratch, assert_refused, on_both, tally};

on_both!(
    a_recursion_gets_the_stack_that_is_asked_for,
    malloc_fails_when_the_heap_is_full,
);

const WALK: &str = r#"#include <branchstat.cuh>
    #define BRANCHSTAT_ALLOW_PORTABLE
    __device__ unsigned mix(unsigned x) { return (x ^ x >> 16) * 0x7feb352d; }
    __device__ __noinline__ unsigned walk(unsigned x, int depth) {
      return COUNT_IF("leaf", depth == 0) ? x : mix(walk(mix(x), depth - 1)) + x;
    }
    __global__ void start(unsigned* out, int depth) { out[threadIdx.x] = walk(threadIdx.x, depth); }
"#;

const TAKE: &str = r#"#include <branchstat.cuh>
    __global__ void take() { void* volatile block = malloc(1008); COUNT_IF("full", !block); }
"#;

/// Each stack is tried in a worker of its own, since a GPU's never shrinks.
fn a_recursion_gets_the_stack_that_is_asked_for(device: &Device) -> Outcome {
    let walk = |source: Source, depth: u64| {
        let device = Device::in_worker(if device.is_gpu() { "gpu" } else { "cpu" })?;
        let (module, out) = (device.load(source)?, device.zeros::<u32>(64)?);
        let counts = device.launch(&module, "start", (1, 64), (&out, depth))?;
        assert_eq!(tally(&counts, "leaf"), (64, Some(64 * (depth + 1))));
        Ok(())
    };
    let host = "int main() { cudaDeviceSetLimit(cudaLimitStackSize, 16384); }";
    walk(Source::code(WALK.to_owned() + host), 500)?;
    walk(Source::code(WALK).stack_bytes(32 << 10), 1000)?;
    assert_refused(walk(Source::code(WALK), 1 << 30), &["`stack_bytes`"]);
    assert_refused(
        walk(Source::code(WALK).stack_bytes(1 << 20), 1),
        &["at most 524288"],
    );
    Ok(())
}

/// A block takes 1 KiB with its header.
fn malloc_fails_when_the_heap_is_full(device: &Device) -> Outcome {
    let with_host = |size: &str| {
        let call = format!("cudaDeviceSetLimit(cudaLimitMallocHeapSize, {size})");
        Source::code(format!(
            "{TAKE}#define MIB (1 << 20)\nvoid prepare(int n) {{ {call}; }}"
        ))
    };
    for (source, kibibytes) in [
        (Source::code(TAKE), 8192),
        (Source::code(TAKE).heap_bytes(64 << 10), 64),
        (with_host("(size_t)2 * MIB + 0x800ul"), 2050),
        (with_host("n").heap_bytes(1 << 20), 1024),
    ] {
        let counts = device.launch(&device.load(source)?, "take", 10_240, ())?;
        assert_eq!(tally(&counts, "full"), (10_240 - kibibytes, Some(10_240)));
    }
    assert_refused(
        device.load(with_host("n * MIB")),
        &["code.cu:4", "`heap_bytes`"],
    );
    Ok(())
}

#[test]
fn a_file_sets_both_and_resuming_notices_a_change() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    scratch.write("take.cu", TAKE);
    let run = |settings: &str| {
        let launch = "[[launch]]\nkernel = 'take'\nthreads = 256\nargs = []";
        let text = format!("source = 'take.cu'\nruns = 2\n{settings}\n{launch}");
        let mut file = ExperimentFile::read(scratch.write("take.toml", text))?;
        file.experiment = file
            .experiment
            .save_to(scratch.path("out"), IfExists::Resume);
        file.run(&device)
    };
    let results = run("heap_bytes = 65536\nstack_bytes = 4096")?;
    assert_eq!(tally(&results.summary()?, "full"), (2 * 192, Some(512)));
    assert_eq!(results.manifest().sources[0].stack_bytes, Some(4096));
    assert_refused(
        run("heap_bytes = 32768\nstack_bytes = 4096"),
        &["`heap_bytes`"],
    );
    assert_refused(run("heap_bytes = 65536"), &["`stack_bytes`"]);
    Ok(())
}

#[test]
fn a_runaway_recursion_whose_warps_are_followed_fails_at_once() -> Outcome {
    let device = Device::cpu()?;
    let text = "__device__ __noinline__ int down(int n) { volatile int a[4]; a[0] = n; return n ? down(n - 1) + a[0] : 0; }
        __global__ void k(int* out, int n) { *out = down(n); }";
    let module = device.load(Source::code(text).stack_bytes(16 << 10))?;
    let launch = |depth| device.launch(&module, "k", (1, 1), (&device.zeros::<i32>(1)?, depth));
    launch(500)?;
    assert_refused(launch(1_000_000), &["2,048 calls deep"]);
    Ok(())
}
