//! Measuring probes, and what making them cheap must not change.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_measurement_compares_outputs_and_leaves_buffers_alone,
    probes_never_cost_a_kernel_its_block_size,
    overlapping_runs_see_only_their_own_data,
);

fn a_measurement_compares_outputs_and_leaves_buffers_alone(device: &Device) -> Outcome {
    let source = Source::code(
        r#"#include <branchstat.cuh>
        __global__ void pure(int* x) { *x += COUNT_IF("positive", *x > 0); }
        __global__ void impure(int* x) { COUNT_IF("positive", *x > 0, ++*x); }"#,
    );
    let x = device.upload(&[5])?;
    let pure = device.measure(source.clone(), "pure", 1, &x)?;
    let impure = device.measure(source, "impure", 1, &x)?;
    assert!(pure.outputs_identical && !impure.outputs_identical && impure.repeatable);
    assert_eq!(tally(&pure.with.counts, "positive"), (1, Some(1)));
    assert_eq!(pure.without.counts.height(), 0);
    assert_eq!(pure.with.registers.is_some(), device.is_gpu());
    assert_eq!(device.read(&x)?, [5]);
    Ok(())
}

/// 40 values and 90 counters are more than the 64 registers that a block of 1024 may have.
fn probes_never_cost_a_kernel_its_block_size(device: &Device) -> Outcome {
    let probes: String = (0..90)
        .map(|k| format!("COUNT_IF(\"{k}\", v[{}] % 91 == {k});", k % 40))
        .collect();
    let source = format!(
        r#"#include <branchstat.cuh>
        __global__ void hungry(unsigned* x, int laps) {{
            unsigned v[40];
            _Pragma("unroll") for (int k = 0; k < 40; ++k) v[k] = x[threadIdx.x] + k * threadIdx.x;
            _Pragma("unroll 1") for (int lap = 0; lap < laps; ++lap) {{
                _Pragma("unroll") for (int k = 0; k < 40; ++k) v[k] = v[k] * v[(k + 7) % 40] + lap;
                {probes}
            }}
            _Pragma("unroll") for (int k = 0; k < 40; ++k) x[threadIdx.x] ^= v[k];
        }}"#
    );
    let x = device.zeros::<u32>(1024)?;
    let cost = device.measure(Source::code(source), "hungry", (1, 1024), (&x, 3))?;
    assert!(cost.outputs_identical && cost.with.portable_sites.is_empty());
    assert_eq!(integers(&cost.with.counts, "visits"), [3 * 1024; 90]);
    Ok(())
}

fn overlapping_runs_see_only_their_own_data(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"
        __global__ void check(const char* own, char* zeros, int* shared, int n, float3 run) {
            for (int i = threadIdx.x; i < n; i += blockDim.x) {
                COUNT_IF("wrong upload", own[i] != (int(run.z) + i) % 100);
                COUNT_IF("dirty", blockIdx.y == 0 && zeros[i]++ != 0);
            }
            COUNT_IF("wrong shape", blockIdx.z != 0 || gridDim.z != 1 || gridDim.y != 2);
            if (threadIdx.x == 0 && blockIdx.y == 1) COUNT_IF("wrong copy", (*shared)++ != 7);
        }"#,
    )?;
    let shared = device.upload(&[7])?;
    let results = Experiment::new("overlap")
        .runs(500)
        .sweep("block", [20, 64])
        .run(device, |sim| {
            let (run, n) = (sim.run(), sim.run() % 70);
            let own = sim.upload(&Vec::from_iter((0..n).map(|i| ((run + i) % 100) as i8)))?;
            let (zeros, shape) = (
                sim.zeros::<i8>(n as usize)?,
                ([1, 2], sim.integer::<u32>("block")?),
            );
            sim.launch(
                &module,
                "check",
                shape,
                (&own, &zeros, &shared, n, [0, 0, run]),
            )
        })?;
    assert_no_hits(&results.counts());
    let uploads = results
        .counts()
        .lazy()
        .filter(col("site").eq(lit("wrong upload")))
        .collect()?;
    assert!(
        integers(&uploads, "visits")
            .into_iter()
            .eq((0..1000).map(|run| run % 70 * 2))
    );
    Ok(())
}
