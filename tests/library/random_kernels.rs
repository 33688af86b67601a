//! Seeded random kernels hold the pass, the portable probe, a user's own program and the CPU back end to the same counts
//! and witnesses.

use std::collections::BTreeMap;

use branchstat::prelude::*;
use branchstat::{Executable, Nvcc};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const KERNELS: usize = 12;
const SITES: u32 = 9;
const WITNESSES: usize = 100;

/// With `BY_HAND`, a probe is plain atomics on a buffer. With `LISTED` it lists values.
const PRELUDE: &str = r#"
    #include <branchstat.cuh>
    // Some of these kernels have a loop in a function that is not inlined.
    #define BRANCHSTAT_ALLOW_PORTABLE
    #ifdef BY_HAND
    __device__ bool by_hand(unsigned long long* site, bool hit) {
        atomicAdd(site, hit);
        atomicAdd(site + 1, 1);
        return hit;
    }
    #define PROBE(site, condition) by_hand(hand + 2 * site, condition)
    #define EVENT() by_hand(hand, true)
    #elif LISTED
    #define PROBE(site, condition) COUNT_IF(#site, condition, s, s * -0.5)
    #define EVENT() COUNT_EVENT("0", s)
    #else
    #define PROBE(site, condition) COUNT_IF(#site, condition)
    #define EVENT() COUNT_EVENT("0")
    #endif
    #define HAND unsigned long long* hand
    __device__ unsigned draw(unsigned& s) { return (s = s * 1664525 + 1013904223) >> 16; }
"#;

struct Writer {
    random: Xoshiro256PlusPlus,
    /// The functions written so far, which later code may call.
    functions: usize,
    /// How to leave the present function.
    exit: &'static str,
}

impl Writer {
    fn program(seed: u64) -> String {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut writer = Self {
            random,
            functions: 0,
            exit: "",
        };
        let mut text = PRELUDE.to_owned();
        for (result, exit) in [
            ("unsigned", "return s;"),
            ("void", "return;"),
            ("double", "return s * 0.5;"),
            ("uint3", "return make_uint3(1, 2, s);"),
        ] {
            writer.exit = exit;
            let depth = writer.random.random_range(0..2);
            let (number, body) = (writer.functions, writer.statements(depth, false));
            text += &format!(
                "__device__ __noinline__ {result} f{number}(unsigned s, HAND) {{ {body} {exit} }}\n"
            );
            writer.functions += 1;
        }
        writer.exit = "{ out[i] = s; return; }";
        for number in 0..KERNELS {
            // Half of the kernels call nothing, and a third have barriers.
            writer.functions = number % 2 * 4;
            let barrier = if number % 3 == 0 {
                "__syncthreads();"
            } else {
                ""
            };
            let mut parts: Vec<_> = (0..2)
                .map(|_| writer.statements(number % 4, false))
                .collect();
            // Loops that fill a field: around a barrier, and around another loop.
            let (a, b) = (writer.condition(), writer.condition());
            parts.push(match number % 6 {
                0 => format!("for (int k = n * 7; k; --k) {{ s += {a}; {barrier} }}"),
                1 => format!(
                    "for (int k = n * 7; k; --k) do s += {a}; while (draw(s) % 3 == 0 && {b});"
                ),
                _ => String::new(),
            });
            text += &format!(
                "__global__ void k{number}(unsigned* out, unsigned n, unsigned s, HAND) {{
                    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
                    if (i >= n) return;
                    s += i * 2654435761u + out[i];
                    {}
                    out[i] = s;
                }}\n",
                parts.join(barrier)
            );
        }
        text
    }

    fn condition(&mut self) -> String {
        let percent = [1, 10, 50, 90, 100][self.random.random_range(0..5)];
        let test = format!("draw(s) % 100 < {percent}");
        match self.random.random_range(0..5) {
            0 => test,
            1 => format!("({} && {})", self.condition(), self.condition()),
            _ => format!("PROBE({}, {test})", self.random.random_range(1..SITES)),
        }
    }

    fn statements(&mut self, depth: usize, in_loop: bool) -> String {
        (0..self.random.random_range(1..4))
            .map(|_| self.statement(depth, in_loop))
            .collect()
    }

    fn statement(&mut self, depth: usize, in_loop: bool) -> String {
        let (condition, choice) = (
            self.condition(),
            self.random.random_range(0..if depth == 0 { 6 } else { 12 }),
        );
        let mut inner = |in_loop| self.statements(depth.saturating_sub(1), in_loop);
        match choice {
            6 | 7 => format!(
                "if ({condition}) {{ {} }} else {{ {} }}",
                inner(in_loop),
                inner(in_loop)
            ),
            8 => format!("for (int k = draw(s) % 6; k; --k) {{ {} }}", inner(true)),
            9 => format!("for (int k = 0; k < 5; ++k) {{ {} }}", inner(true)),
            // Long enough to fill a counter's field.
            10 if depth == 1 && !in_loop => {
                format!("for (int k = draw(s) % 3000; k; --k) s += {condition};")
            }
            11 => format!(
                "switch (draw(s) % 3) {{ case 0: {} case 1: {} break; }}",
                inner(in_loop),
                inner(in_loop)
            ),
            0 if in_loop => format!("if ({condition}) break;"),
            1 if in_loop => format!("if ({condition}) continue;"),
            2 => format!("if (draw(s) % 4 == 0 && {condition}) {}", self.exit),
            3 => format!("if ({condition}) EVENT();"),
            4 if self.functions > 0 => {
                let calls = [
                    "s += f0(s, hand);",
                    "f1(s++, hand);",
                    "s += unsigned(f2(s, hand));",
                    "s += f3(s, hand).z;",
                ];
                calls[self.random.random_range(0..self.functions)].to_owned()
            }
            // Memory that a second look would find changed.
            5 if self.exit.contains("out") => format!("s += out[i]; out[i] += {condition};"),
            _ => format!("s += {condition};"),
        }
    }
}

/// The grid, the block and the threads that pass the guard.
const SHAPES: [(u32, u32, u32); 3] = [(3, 128, 384), (5, 75, 333), (1, 1, 1)];

/// Several runs of each, so that they overlap.
fn every_kernel_and_shape() -> Experiment {
    Experiment::new("random")
        .runs(4)
        .witnesses(WITNESSES as u32)
        .sweep("k", 0..KERNELS)
        .sweep("shape", 0..SHAPES.len())
}

fn run_all(device: &Device, source: Source) -> branchstat::Result<Results> {
    let (module, unused) = (device.load(source)?, device.zeros::<u64>(0)?);
    let results = every_kernel_and_shape().run(device, |sim| {
        let (grid, block, n) = SHAPES[sim.integer::<usize>("shape")?];
        let out = sim.upload(&Vec::from_iter(0..n))?;
        let kernel = format!("k{}", sim.integer::<usize>("k")?);
        sim.launch(
            &module,
            &kernel,
            (grid, block),
            (&out, n, sim.seed(), &unused),
        )
    })?;
    assert_eq!(
        texts(&results.runs(), "status"),
        ["ok"; 4 * KERNELS * SHAPES.len()]
    );
    Ok(results)
}

/// The block, thread and value of all that each run kept at each site, in order. Where some hits may
/// have been left out, only their number is the same from one device to the next.
fn kept(results: &Results) -> BTreeMap<(u64, String), Vec<[u64; 3]>> {
    let table = results.witnesses();
    let [runs, blocks, threads] = ["run", "block", "thread"].map(|name| integers(&table, name));
    let (sites, values) = (texts(&table, "site"), reals(&table, "value"));
    let mut kept = BTreeMap::<_, Vec<_>>::new();
    for row in 0..table.height() {
        let own = kept.entry((runs[row], sites[row].to_owned())).or_default();
        own.push([blocks[row], threads[row], values[row].to_bits()]);
    }
    for ((_, site), own) in &mut kept {
        own.sort_unstable();
        if own.len() == WITNESSES * if site == "0" { 1 } else { 2 } {
            own.fill([0; 3]);
        }
    }
    kept
}

#[test]
fn the_cpu_counts_as_plain_atomics_do() -> Outcome {
    let (device, source) = (Device::cpu()?, Source::code(Writer::program(0)));
    let (probed, by_hand) = (
        device.load(source.clone())?,
        device.load(source.define("BY_HAND", 1))?,
    );
    for kernel in (0..KERNELS).map(|number| format!("k{number}")) {
        let out = || device.zeros::<u32>(333);
        let hand = device.zeros::<u64>(2 * SITES as usize)?;
        let counts = device.launch(&probed, &kernel, (5, 75), (&out()?, 333, 1, &hand))?;
        device.launch(&by_hand, &kernel, (5, 75), (&out()?, 333, 1, &hand))?;
        for (site, pair) in device.read(&hand)?.chunks(2).enumerate() {
            assert_eq!(
                tally(&counts, &site.to_string()),
                (pair[0], (site > 0).then_some(pair[1]))
            );
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_pass_and_the_portable_probe_count_as_the_cpu_does() -> Outcome {
    compare_with_the_cpu(2, false)
}

#[test]
#[ignore = "needs a GPU"]
fn the_pass_and_the_portable_probe_keep_what_the_cpu_does() -> Outcome {
    compare_with_the_cpu(1, true)
}

#[test]
#[ignore = "needs a GPU"]
fn a_users_own_program_counts_and_keeps_what_the_library_does() -> Outcome {
    let (scratch, seed) = (Scratch::new(), kernel_seeds(1).start);
    let (text, program) = (Writer::program(seed), scratch.path("random"));
    let expected = run_all(&Device::cpu()?, Source::code(&text).define("LISTED", 1))?;
    let kernels = String::from_iter((0..KERNELS).map(|number| format!("k{number}, ")));
    let shapes = format!("{SHAPES:?}")
        .replace(['(', '['], "{")
        .replace([')', ']'], "}");
    let file = scratch.write(
        "random.cu",
        text + &HOST.replace("KERNELS", &kernels).replace("SHAPES", &shapes),
    );
    for options in ["-O3", "-rdc=true -lineinfo"] {
        let paths = [&file, &program].map(|path| path.to_str().unwrap());
        let arguments = ["-arch=native", "-DLISTED", paths[0], "-o", paths[1]];
        assert!(
            Nvcc::find()?
                .run(options.split(' ').chain(arguments))?
                .success()
        );
        let found = Executable::new(&program).run(&every_kernel_and_shape())?;
        // The library also has rows for the sites that a kernel cannot reach.
        let visited = |results: &Results| {
            let counts = results
                .counts()
                .lazy()
                .filter(col("hits").gt(0).or(col("visits").gt(0)));
            counts.sort(["run", "site"], Default::default()).collect()
        };
        assert!(
            visited(&found)?.equals_missing(&visited(&expected)?),
            "{options}, seed {seed}"
        );
        assert!(
            kept(&found) == kept(&expected),
            "witnesses, {options}, seed {seed}"
        );
    }
    Ok(())
}

/// Does in a program what [`run_all`] does.
const HOST: &str = r#"
    #include <branchstat/marks.h>
    #include <cstdlib>
    unsigned long long given(const char* name) { return std::strtoull(std::getenv(name), nullptr, 10); }
    int main() {
        const decltype(&k0) kernels[] = {KERNELS};
        const unsigned shapes[][3] = SHAPES;
        unsigned start[1000], *out;
        for (unsigned i = 0; i < 1000; ++i) start[i] = i;
        cudaMalloc(&out, sizeof start);
        while (branchstat::next_run()) {
            const unsigned* shape = shapes[given("BRANCHSTAT_PARAM_shape")];
            cudaMemcpy(out, start, sizeof start, cudaMemcpyHostToDevice);
            kernels[given("BRANCHSTAT_PARAM_k")]<<<shape[0], shape[1]>>>(out, shape[2], given("BRANCHSTAT_SEED32"), nullptr);
        }
    }
"#;

fn compare_with_the_cpu(programs: u64, is_listed: bool) -> Outcome {
    let gpu = Device::gpu()?;
    let program = |seed| Source::code(Writer::program(seed)).define("LISTED", u8::from(is_listed));
    for seed in kernel_seeds(programs) {
        let expected = run_all(&Device::cpu()?, program(seed))?;
        let whole = kept(&expected).into_values().filter(|own| own[0] != [0; 3]);
        assert_eq!(whole.count() > 50, is_listed);

        let portable = program(seed).define("BRANCHSTAT_PORTABLE", 1);
        for (way, source) in [("pass", program(seed)), ("portable", portable)] {
            let found = run_all(&gpu, source)?;
            assert!(
                found.counts().equals_missing(&expected.counts()),
                "{way}, seed {seed}"
            );
            assert!(
                kept(&found) == kept(&expected),
                "witnesses, {way}, seed {seed}"
            );
        }
    }

    // The comparison means little if the pass has given up.
    let (module, out) = (gpu.load(program(0))?, gpu.zeros::<u32>(1)?);
    let timing = gpu.time(&module, "k2", 1, (&out, 1, 1, &gpu.zeros::<u64>(0)?))?;
    assert!(timing.portable_sites.is_empty());
    Ok(())
}
