//! A kernel that takes a slower path on a GPU counts exactly, and its results say why.

use branchstat::prelude::*;
use branchstat::{Declined, FallbackKind};

use crate::support::*;

const PROBE: &str = r#"COUNT_IF("low", threadIdx.x < 5)"#;

/// Runs a kernel `k(int*)` whose site `low` hits in 5 of 32 threads, and gives what was stored.
fn stored_fallbacks(text: &str) -> branchstat::Result<Vec<(FallbackKind, Declined)>> {
    let (device, scratch) = (Device::gpu()?, Scratch::new());
    let module = code(
        &device,
        &format!("#define BRANCHSTAT_ALLOW_PORTABLE\n{text}"),
    )?;
    Experiment::new("fallbacks")
        .runs(3)
        .save_to(scratch.path("results"), IfExists::Replace)
        .run(&device, |sim| {
            sim.launch(&module, "k", (1, 32), &sim.zeros::<i32>(32)?)
        })?;
    let results = Results::load(scratch.path("results"))?;
    assert_eq!(tally(&results.summary()?, "low"), (15, Some(96)));

    let stored = &results.manifest().sources[0].fallbacks;
    let timing = device.time(&module, "k", (1, 32), &device.zeros::<i32>(32)?)?;
    assert_eq!(*stored, timing.fallbacks);
    for fallback in stored {
        assert_eq!(fallback.kernel, "k");
        assert_eq!(
            fallback.sites == ["low"],
            fallback.kind == FallbackKind::PortableProbe
        );
    }
    Ok(stored.iter().map(|own| (own.kind, own.reason)).collect())
}

#[test]
#[ignore = "needs a GPU"]
fn a_declined_kernel_has_its_reasons_stored() -> Outcome {
    use FallbackKind::*;
    let plain = format!("__global__ void k(int*) {{ {PROBE}; }}");
    assert_eq!(stored_fallbacks(&plain)?, []);

    let recursive = format!(
        "__device__ __noinline__ int down(int n) {{ return n ? down(n - 1) * down(n / 2) : {PROBE}; }}
        __global__ void k(int* x) {{ x[threadIdx.x] = down(x[threadIdx.x]); }}"
    );
    assert_eq!(
        stored_fallbacks(&recursive)?,
        [
            (PortableProbe, Declined::Recursion),
            (Unbatched, Declined::PortableProbe)
        ]
    );

    let with_variable =
        format!("__device__ int total; __global__ void k(int*) {{ total += {PROBE}; }}");
    assert_eq!(
        stored_fallbacks(&with_variable)?,
        [(Unbatched, Declined::Variables)]
    );

    let loading = r#"__global__ void k(const int* x) {
        int at = threadIdx.x;
        do COUNT_IF("low", at < 5, at); while ((at = x[at]));
    }"#;
    assert_eq!(
        stored_fallbacks(loading)?,
        [(NotRetraced, Declined::LoadInLoop)]
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_declined_module_has_its_reason_stored() -> Outcome {
    for (inline_ptx, reason) in [
        (
            r#"asm volatile("// branchstat is no marker")"#,
            Declined::UnreadablePtx,
        ),
        // The pass declares a register of this name too.
        (
            r#"asm volatile(".reg .b32 %packed_bits;")"#,
            Declined::OutputRejected,
        ),
    ] {
        let text = format!("__global__ void k(int* x) {{ {inline_ptx}; {PROBE}; }}");
        let kinds = [FallbackKind::PortableProbe, FallbackKind::Unbatched];
        assert_eq!(stored_fallbacks(&text)?, kinds.map(|kind| (kind, reason)));
    }
    Ok(())
}
