//! A run of a random, ill-conditioned kernel computes the same bits however it is carried out.

use branchstat::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Outcome, Scratch, integers, kernel_seeds};

const PROGRAMS: u64 = 2;
const KERNELS: usize = 8;
const THREADS: usize = 512;
const RUNS: u64 = 12;

const PRELUDE: &str = r#"#include <branchstat.cuh>
#include <cuda_fp16.h>
struct Frame { float3 a, b; double w; };
__device__ unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352d, x = (x ^ x >> 15) * 0x846ca68b;
  return x ^ x >> 16;
}
// Keeps a value finite and near 1, and magnifies its last bits.
template <class T> __device__ T fold(T x) { return isfinite(x) ? x * 4097 - rint(x * 4097) + T(0.75) : 1; }
__device__ __noinline__ float far(float x, float y) { return x * y - __expf(y) * x; }
__global__ void digest(const unsigned* out) {
  const unsigned bits = mix(out[blockIdx.x * blockDim.x + threadIdx.x]);
  COUNT_IF("bit_0", bits & 1); COUNT_IF("bit_1", bits & 2); COUNT_IF("bit_2", bits & 4);
}
"#;

const FLOATS: [&str; 12] = [
    "x", "y", "z", "x", "y", "s", "f.a.x", "f.a.y", "f.b.x", "f.b.z", "float(j)", "0.3f",
];
const DOUBLES: [&str; 8] = [
    "u",
    "v",
    "u",
    "w",
    "f.w",
    "double(s)",
    "double(x)",
    "double(j)",
];
/// `A`, `B` and `C` stand for operands. Most forms cancel, so that only rounding is left.
const OF_EITHER: [&str; 9] = [
    "(A * B - C * A)",
    "((A * B) * C - (C * A) * B)",
    "(A * B + C)",
    "(A - B * C + C * B)",
    "(A * B - B * C + C * A)",
    "(A / (B * B + 1) - C)",
    "(sqrt(A * A + B * B) - C)",
    "(-(A * B) + C * B)",
    "(exp(sin(A)) * B - C)",
];
const OF_FLOATS: [&str; 8] = [
    "(__expf(float(j)) * A - B)",
    "(__sinf(A) * B - __logf(j + 1.5f))",
    "(__fdividef(A, j + 3.f) - B * C)",
    "(rsqrtf(A * A + 1) * B + __cosf(blockIdx.z + 0.7f))",
    "far(A, 0.37f)",
    "float(__half(A) * __half(B) - __half(C) * __half(A))",
    "__low2float(__floats2half2_rn(A, B) * __floats2half2_rn(B, C) + __floats2half2_rn(C, s))",
    "float(u * v - w * u)",
];

struct Writer(Xoshiro256PlusPlus);

impl Writer {
    fn program(seed: u64) -> String {
        let mut writer = Self(Xoshiro256PlusPlus::seed_from_u64(seed));
        let kernels = (0..KERNELS).map(|number| writer.kernel(number));
        PRELUDE.to_owned() + &String::from_iter(kernels)
    }

    fn kernel(&mut self, number: usize) -> String {
        let trips = self.pick(&["3", "7", "n", "n / 2"]);
        let unrolling = self.pick(&["", "", "#pragma unroll 1", "#pragma unroll 2"]);
        let statements = self.0.random_range(2..7);
        let body = String::from_iter((0..statements).map(|site| self.statement(site)));
        format!(
            "__global__ void k{number}(unsigned* out, Frame f, float s, double w, int n, unsigned seed) {{
               const int i = blockIdx.x * blockDim.x + threadIdx.x;
               const float t = 1 + (mix(seed + i) >> 8) / 16777216.f;
               float x = f.a.x * t, y = f.a.y * t, z = f.a.z * t;
               double u = w * t, v = f.w * t;
               {unrolling}
               for (int j = 1; j < {trips}; ++j) {{\n{body}}}
               out[i] = mix(mix(__float_as_uint(x)) + __float_as_uint(y)) + __float_as_uint(z) +
                        mix(__double2loint(u)) + __double2loint(v);
             }}\n"
        )
    }

    fn statement(&mut self, site: usize) -> String {
        let (is_float, depth) = (self.0.random_bool(0.7), self.0.random_range(1..3));
        let target = self.pick(if is_float {
            &["x", "y", "z"]
        } else {
            &["u", "v"]
        });
        let (value, other) = (self.value(is_float, depth), self.value(is_float, 1));
        let product = format!("auto p = {target} * {}", self.value(is_float, 0));
        // A probe may come between a product and the sum that it could be fused with.
        let probe = match self.0.random_range(0..5) {
            0 => format!(r#"COUNT_IF("plain_{site}", {other} > 0)"#),
            1 => format!(r#"COUNT_IF("listed_{site}", {other} > 0, p, {target})"#),
            2 => format!(r#"if ({other} > 0) COUNT_EVENT("event_{site}", p)"#),
            3 => format!(r#"if (COUNT_IF("branch_{site}", {other} > 0)) z = fold(z * s - y * x)"#),
            _ => String::new(),
        };
        format!("{{ {product}; {probe}; {target} = fold({value} + p); }}\n")
    }

    fn value(&mut self, is_float: bool, depth: u32) -> String {
        let form = match (depth, is_float) {
            (0, true) => return self.pick(&FLOATS).to_owned(),
            (0, false) => return self.pick(&DOUBLES).to_owned(),
            (_, true) if self.0.random_bool(0.4) => self.pick(&OF_FLOATS),
            _ => self.pick(&OF_EITHER),
        };
        let operands = [("A", depth - 1), ("B", 0), ("C", 0)].into_iter();
        operands.fold(form.to_owned(), |form, (name, depth)| {
            form.replace(name, &self.value(is_float, depth))
        })
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).expect("there are choices")
    }
}

/// A run that reads its output back goes alone.
fn simulate(sim: &Sim, module: &Module, is_alone: bool) -> Outcome {
    let out = sim.zeros::<u32>(THREADS)?;
    for kernel in 0..KERNELS {
        let frame = Struct::new()
            .field("a", [0.1, 0.7, 1.3])
            .field("b", [0.3, 2.1, 3.9])
            .field("w", 0.9);
        let args = (&out, frame, 0.37, 1.1, 10, sim.seed());
        sim.launch(module, &format!("k{kernel}"), THREADS, args)?;
        sim.launch(module, "digest", THREADS, &out)?;
        sim.next_step();
    }
    is_alone.then(|| sim.read(&out)).transpose().map(drop)
}

/// The ways of carrying out the runs that gave other counts than running each alone.
fn ways_that_differ(device: &Device, source: Source) -> branchstat::Result<Vec<&'static str>> {
    let module = device.load(source)?;
    let experiment = || Experiment::new("same_bits").runs(RUNS);
    let batched = |sim: &Sim| simulate(sim, &module, false);
    let hits = |results: &Results| -> branchstat::Result<Vec<u64>> {
        let counts = results
            .counts()
            .sort(["run", "step", "kernel", "site"], Default::default())?;
        Ok(integers(&counts, "hits"))
    };
    let alone = experiment().run(device, |sim| simulate(sim, &module, true))?;
    assert!(hits(&alone)?.iter().sum::<u64>() > RUNS * THREADS as u64);

    let scratch = Scratch::new();
    for shard in 0..3 {
        let stored = experiment().save_to(scratch.path("shards"), IfExists::Resume);
        stored.shard(shard, 3).run(device, batched)?;
    }
    let mut differing = Vec::new();
    for (way, results) in [
        ("batched", experiment().run(device, batched)?),
        ("sharded", Results::load(scratch.path("shards"))?),
        (
            "with no witnesses",
            experiment().witnesses(0).run(device, batched)?,
        ),
        (
            "with divergence",
            experiment().divergence().run(device, batched)?,
        ),
    ] {
        differing.extend((hits(&results)? != hits(&alone)?).then_some(way));
    }
    let replayed = alone.replay(RUNS - 1)?.run(device, batched)?;
    differing.extend((!replayed.counts_match()).then_some("replayed"));
    Ok(differing)
}

fn check(adapt: fn(Source) -> Source, programs: u64) -> Outcome {
    let device = Device::gpu()?;
    for seed in kernel_seeds(programs) {
        let differing = ways_that_differ(&device, adapt(Source::code(Writer::program(seed))))?;
        assert!(differing.is_empty(), "seed {seed} differs {differing:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn alone_batched_sharded_and_replayed() -> Outcome {
    check(|source| source, PROGRAMS)
}

#[test]
#[ignore = "needs a GPU"]
fn with_automatic_probes() -> Outcome {
    // With their divergence counted, these may be too many probes for registers.
    let allowing = |source: Source| {
        source
            .auto(Auto::all())
            .define("BRANCHSTAT_ALLOW_PORTABLE", 1)
    };
    check(allowing, 1)
}

#[test]
fn the_cpu_too() -> Outcome {
    let source = Source::code(Writer::program(0));
    assert_eq!(ways_that_differ(&Device::cpu()?, source)?, [""; 0]);
    Ok(())
}
