//! Every kernel of the project goes through each NVRTC that is installed. No GPU is needed.

use std::collections::HashSet;
use std::io::Write;
use std::process::Command;

use branchstat_source::Source;

use super::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// The project's only kernels that have the portable probe anywhere.
const DECLINED: &[(&str, &str, Declined)] = &[("counting.cu", "recursion", Declined::Recursion)];
const TEMPLATE_INSTANCES: [(&str, &str); 4] = [
    ("nist_fit.cu", "fit<Rat43>"),
    ("counting.cu", "sieve::mark<int, 5>"),
    ("threads.cu", "tree_sum<double>"),
    ("threads.cu", "accumulate_by<3>"),
];

/// A compiler for the oldest card and for the newest that each CUDA release supports.
pub(crate) fn compilers() -> Vec<Compiler> {
    let mut compilers = Vec::new();
    for major in CUDA_MAJORS {
        let toolkit = Toolkit::find();
        let mut libraries = toolkit.nvrtc_libraries(major);
        let Some((nvrtc, path)) = libraries.find_map(|path| Some((Nvrtc::open(&path).ok()?, path)))
        else {
            skip(&format!(
                "compiling with NVRTC {major}: it is not installed"
            ));
            continue;
        };
        let ends = [
            nvrtc.architectures.iter().min(),
            nvrtc.architectures.iter().max(),
        ];
        compilers.extend(ends.map(|card| Compiler::open(&path, *card.unwrap()).unwrap()));
    }
    compilers
}

fn cuda_files(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let files = entries.map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|own| own == "cu"))
}

#[test]
fn every_kernel_compiles_for_the_oldest_card_and_the_newest() {
    let folders = [
        "kernels",
        "kernels/classic",
        "kernels/include/branchstat",
        "tests/kernels",
        "benches/kernels",
    ];
    let files = Vec::from_iter(folders.into_iter().flat_map(cuda_files));
    assert!(files.len() > 8);

    for compiler in compilers() {
        for file in &files {
            let mut unit =
                TranslationUnit::read(&Source::file(file).define("BRANCHSTAT_WITNESSES", 8))
                    .unwrap();
            unit.variables = unit.declarations().variables();
            let mut kernels = unit.declarations().plain_kernels();
            let instances = TEMPLATE_INSTANCES
                .iter()
                .filter(|(name, _)| file.ends_with(name));
            kernels.extend(instances.map(|(_, kernel)| kernel.to_string()));

            let context = format!(
                "{file:?} for sm_{} by {}",
                compiler.target,
                compiler.version()
            );
            let compile = |kind| compiler.compile(&unit, &kernels, kind).expect(&context);
            assert!(
                compile(ImageKind::MachineCode(None))
                    .code
                    .starts_with(b"\x7fELF"),
                "{context}"
            );
            let (ptx, countings) = lower(&compile(ImageKind::MarkedPtx), &compiler);
            for (kernel, counting) in kernels.iter().zip(countings) {
                let listed = DECLINED
                    .iter()
                    .filter(|own| file.ends_with(own.0) && own.1 == kernel);
                let found = counting.declines.portable.iter().map(|&(_, reason)| reason);
                assert_eq!(
                    HashSet::<_>::from_iter(found),
                    listed.map(|own| own.2).collect(),
                    "`{kernel}` of {context}"
                );
            }
            assert!(!ptx.contains("// branchstat"), "{context}");
            assemble(&ptx, &compiler, &context);
        }
    }
}

fn lower(image: &Image, compiler: &Compiler) -> (String, Vec<ptx::Counting>) {
    let lowered = compiler.lower(image, true, &[]).unwrap().unwrap();
    (lowered.ptx, lowered.kernels)
}

/// Has `ptxas` check what the driver would be given. That of CUDA 13 lacks the older cards, but
/// takes their PTX.
pub(crate) fn ptxas_accepts(ptx: &[u8], compiler: &Compiler) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ptx).unwrap();
    let architecture = format!("-arch=sm_{}", compiler.target.max(75));
    let mut ptxas = Command::new("ptxas");
    ptxas.args([&architecture, "-O0", "-o", "/dev/null"]);
    match ptxas.arg(file.path()).output() {
        Ok(output) if output.status.success() => {}
        Ok(output) => return Err(String::from_utf8_lossy(&output.stderr).into()),
        Err(_) => skip("assembling the pass's output: there is no ptxas"),
    }
    Ok(())
}

fn assemble(ptx: &str, compiler: &Compiler, context: &str) {
    ptxas_accepts(ptx.as_bytes(), compiler).expect(context);
}

fn skip(what: &str) {
    assert!(
        std::env::var_os("BRANCHSTAT_REQUIRE_NVRTC").is_none(),
        "cannot go without {what}"
    );
    // Written directly, since the test harness hides `eprintln!` for tests that pass.
    std::io::stderr()
        .write_all(format!("SKIPPED {what}\n").as_bytes())
        .unwrap();
}

#[test]
fn the_pass_counts_only_what_it_cannot_derive() {
    // Each kernel, with the counters that it should flush and the probes left to the portable probe.
    let cases = [
        ("if (A) x[1] = 0; B;", 2, 0),
        ("if (threadIdx.x >= n) return; A; B;", 3, 0),
        ("while (x[n--]) { if (A) x[1] = 0; B; }", 3, 0),
        ("if (n) COUNT_EVENT(\"event\");", 1, 0),
        ("x[1] = straight(x); x[2] = straight(x);", 2, 0),
        ("x[1] = looping(x, n); A;", 1, 1),
        ("x[1] = mixed(x, n);", 0, 2),
    ];
    let prelude = r#"
        #include <branchstat.cuh>
        #define A COUNT_IF("a", x[0] > 1)
        #define B COUNT_IF("b", x[0] > 2)
        __device__ __noinline__ int straight(int* x) { return A; }
        __device__ __noinline__ int looping(int* x, int n) { while (x[n--]) B; return n; }
        __device__ __noinline__ int mixed(int* x, int n) { while (straight(x + n--)) B; return n; }"#;
    for compiler in compilers() {
        for (body, flushed, portable) in cases {
            let source = Source::code(format!(
                "{prelude}\n__global__ void k(int* x, int n) {{ {body} }}"
            ));
            let image = compiler.compile(
                &TranslationUnit::read(&source).unwrap(),
                &["k".into()],
                ImageKind::MarkedPtx,
            );
            let (_, countings) = lower(&image.unwrap(), &compiler);
            let counting = &countings[0];
            assert_eq!(
                (counting.flushed, counting.declines.portable.len()),
                (flushed, portable),
                "{body}"
            );
            assert_eq!(counting.batched.is_some(), portable == 0, "{body}");
            let mut reasons = counting.declines.portable.iter();
            assert!(reasons.all(|own| own.1 == Declined::LoopInCall), "{body}");
        }
    }
}

/// A kernel `k` of `float* x` and `int n`, compiled to keep witnesses.
fn with_witnesses(compiler: &Compiler, body: &str) -> Image {
    let source = Source::code(format!(
        r#"#include <branchstat.cuh>
        #define A(value) COUNT_IF("a", (value) > 1, value, n, 0.5)
        __device__ __noinline__ float pure(float v, int n) {{ return v * v - A(v); }}
        __device__ __noinline__ float loading(float* x, int n) {{ return A(x[n]); }}
        __global__ void k(float* x, int n) {{ float v = x[threadIdx.x]; {body} x[threadIdx.x] = v; }}"#
    ));
    let unit = TranslationUnit::read(&source.define("BRANCHSTAT_WITNESSES", 8)).unwrap();
    compiler
        .compile(&unit, &["k".into()], ImageKind::MarkedPtx)
        .unwrap()
}

#[test]
fn a_kernel_is_retraced_if_registers_can_hold_what_it_loads() {
    let cases = [
        ("v += A(v); __syncthreads(); v += A(x[n]);", None),
        ("while (n--) { v = sinf(v) + A(v); x[n] = v; }", None),
        ("while (n--) v = pure(v, n);", None),
        ("while (n--) v += A(x[n]);", Some(Declined::LoadInLoop)),
        ("while (n--) v += A(clock());", Some(Declined::LoadInLoop)),
        (
            "A(v + x[1] + x[2] + x[3] + x[4] + x[5] + x[6]);",
            Some(Declined::TooManyLoads),
        ),
        (
            "if (A(v)) return; __syncthreads(); A(x[n]);",
            Some(Declined::ReturnBeforeBarrier),
        ),
        ("v = loading(x, n);", Some(Declined::CaptureInCall)),
        (r#"COUNT_IF("a", n); A(v);"#, Some(Declined::SharedLine)),
        (
            r#"asm volatile(".reg.u32 t;"); A(v);"#,
            Some(Declined::UnusualInstruction),
        ),
        (
            r#"asm volatile(".reg .v2 .u32 t;"); A(v);"#,
            Some(Declined::UnusualInstruction),
        ),
        ("for (int k = 0; k < n; ++k) v += A(__expf(k));", None),
        ("for (int k = 0; k < n; ++k) v += A(__expf(k * v));", None),
        (
            "for (int k = 0; k < n; ++k) A(__expf(k % 3 ? v : 1));",
            None,
        ),
    ];
    for compiler in compilers() {
        for (body, reason) in cases {
            let (ptx, countings) = lower(&with_witnesses(&compiler, body), &compiler);
            assert_eq!(ptx.contains("%is_wanted"), reason.is_none(), "{body}");
            assert_eq!(countings[0].declines.retracing, reason, "{body}");
            assert!(countings[0].witness_words > 0, "{body}");
            assemble(&ptx, &compiler, body);
        }
    }
}

/// The tests of `crates/ptx` need no NVRTC, because they read this output of it.
#[test]
fn the_stored_inputs_of_the_pass_are_what_nvrtc_makes() {
    let Some(compiler) = compilers()
        .into_iter()
        .rfind(|own| own.nvrtc.version == (12, 0))
    else {
        return skip("checking the pass's stored inputs: NVRTC 12.0 is not installed");
    };
    let mut stale = Vec::new();
    for file in cuda_files("crates/ptx/src/tests") {
        let source = Source::file(&file).define("BRANCHSTAT_WITNESSES", 8);
        let unit = TranslationUnit::read(&source).unwrap();
        let image = compiler
            .compile(&unit, &["k".into()], ImageKind::MarkedPtx)
            .unwrap();
        // The headers leave many constants behind, which no code names.
        let is_clutter = |line: &str| {
            let marks = ["_INTERNAL_", "signature", "capacity"];
            line.starts_with(".global") && marks.iter().any(|mark| line.contains(mark))
        };
        let lines = image.text().split_inclusive('\n');
        let text = String::from_iter(lines.filter(|line| !is_clutter(line)));
        if !std::fs::read_to_string(file.with_extension("ptx")).is_ok_and(|old| old == text) {
            let new = file.with_extension("ptx.new");
            std::fs::write(&new, text).unwrap();
            stale.push(new);
        }
    }
    assert!(stale.is_empty(), "rename these to .ptx: {stale:?}");
}

#[test]
fn an_image_lists_its_probes_and_the_variables_that_can_change() {
    let source = Source::code(
        r#"
        #include <branchstat.cuh>
        #include <curand_kernel.h>
        __device__ int changed, unused;
        __constant__ int fixed[2];
        __global__ void kernel(const float* x, short n) {
            curandState state;
            curand_init(n, n, 0, &state);
            changed += COUNT_IF("site", sinf(*x) < curand(&state) + fixed[n]);
            printf("text");
        }"#,
    );
    for compiler in compilers() {
        let image = compiler
            .compile(
                &TranslationUnit::read(&source).unwrap(),
                &["kernel".into()],
                ImageKind::MarkedPtx,
            )
            .unwrap();
        assert_eq!(image.globals.mutable, ["changed"]);
        assert_eq!(image.globals.probes.len(), 1);
        assert_eq!(
            image.globals.probes[0].id[2..5],
            [9, 4, u64::from_le_bytes(*b"site\0\0\0\0")]
        );
        let parameters = image.kernels[0].1.iter().map(Layout::to_string);
        assert!(parameters.eq(["a buffer of f32", "one i16"]));
    }
}

#[test]
fn an_image_describes_structs_and_the_variables_asked_for() {
    let mut unit =
        TranslationUnit::read(&Source::file(format!("{ROOT}/tests/kernels/structs.cu"))).unwrap();
    unit.variables = ["weights", "tuning::gain", "primes"]
        .map(String::from)
        .into();
    for compiler in compilers() {
        let image = compiler.compile(&unit, &["advance".into()], ImageKind::MarkedPtx);
        let image = image.unwrap();
        let (offset, spacing) = image.kernels[0].1[0].part(".grid.spacing").unwrap();
        assert_eq!((offset, spacing.to_string().as_str()), (32, "one f64"));
        for (symbol, _) in &image.named {
            assert!(image.text().contains(symbol), "{symbol}");
        }
        let is_const = image.named.iter().map(|(_, declared)| declared.is_const);
        assert!(is_const.eq([false, false, true]));
    }
}

#[test]
fn the_compiler_and_ptxas_are_left_no_choice_of_rounding() {
    let source = Source::code(
        r#"#include <branchstat.cuh>
        #include <cuda_fp16.h>
        __global__ void k(float* x, double* y, __half2* h, int n) {
            for (int j = 0; j < n; ++j) {
                const float p = x[0] * x[j];
                COUNT_IF("bare", p > 0);
                if (COUNT_IF("listed", x[1] > 0, p, j)) COUNT_EVENT("event", x[2]);
                x[j] = p - x[3] * __expf(j), y[j] = y[0] * y[1] - y[2] * y[j];
                h[j] = h[0] * h[1] - h[j];
            }
        }"#,
    );
    let details: [&[&str]; 3] = [
        &[],
        &["WITNESSES"],
        &["WITNESSES", "EVERY_SITE", "DIVERGENCE"],
    ];
    let open = regex::Regex::new(r"\b(add|sub|mul)(\.ftz)?\.b?f\d").unwrap();
    for compiler in compilers().iter().filter(|own| own.target >= 75) {
        let bodies = details.map(|macros| {
            let mut unit =
                TranslationUnit::read(&source.clone().auto(branchstat_source::Auto::all()))
                    .unwrap();
            let defines = macros.iter().map(|name| format!("BRANCHSTAT_{name}=1"));
            unit.defines.extend(defines);
            let image = compiler.compile(&unit, &["k".into()], ImageKind::MarkedPtx);
            let image = image.unwrap();
            let (ptx, _) = lower(&image, compiler);
            assemble(&ptx, compiler, &format!("{macros:?}"));
            assert!(open.is_match(image.text()) && !open.is_match(&ptx));
            assert!(ptx.contains("fma.rn.f16x2") && ptx.contains("%hidden"));
            let code = image
                .text()
                .lines()
                .skip_while(|line| !line.contains(".entry"));
            String::from_iter(code.filter(|line| !line.contains("// branchstat capture")))
        });
        assert!(bodies.iter().all(|body| *body == bodies[0]));
    }
}

#[test]
fn the_pass_finds_what_a_kernel_does_with_its_pointers() {
    // Each body, with the words that it writes through, those that it stores, and whether it
    // writes through another address. `in` is word 0, `out` 1, `table` 2, and `view.at` 4.
    let cases: [(&str, &[usize], &[usize], bool); 10] = [
        (
            "for (int i = 0; i < n; ++i) out[in[i]] += view.at[i];",
            &[1],
            &[],
            false,
        ),
        (
            "COUNT_IF(\"a\", n, in); COUNT_EVENT(\"b\", *in); printf(\"%d\", n);",
            &[],
            &[],
            false,
        ),
        ("atomicAdd((int*)in + n, 1);", &[0], &[], false),
        ("*(int*)(n ? view.at : out) = 1;", &[1, 4], &[], false),
        ("copy(out, in), copy(out + 1, view.at);", &[1], &[], false),
        ("*(int*)next(in) = 1;", &[0], &[], false),
        ("*table = (int*)in;", &[2], &[0], false),
        ("*out = **table;", &[1], &[], false),
        ("**table = 1;", &[], &[], true),
        ("(*table)[view.at - in] = 1;", &[0, 4], &[], true),
    ];
    let mut source = String::from(
        "#include <branchstat.cuh>
        struct View { int n; const int* at; };
        __device__ __noinline__ void copy(int* to, const int* from) { *to = *from; }
        __device__ __noinline__ const int* next(const int* at) { return at + *at; }
        __global__ void allocate(int** table) { delete *table; *table = new int; }\n",
    );
    let mut kernels = Vec::from_iter((0..cases.len()).map(|number| format!("k{number}")));
    for (name, (body, ..)) in kernels.iter().zip(cases) {
        let parameters = "const int* in, int* out, int** table, View view, int n";
        source += &format!("__global__ void {name}({parameters}) {{ {body} }}\n");
    }
    kernels.push("allocate".to_owned());
    let unit = TranslationUnit::read(&Source::code(source)).unwrap();
    for compiler in compilers() {
        let image = compiler.compile(&unit, &kernels, ImageKind::MarkedPtx);
        let (ptx, countings) = lower(&image.unwrap(), &compiler);
        assemble(&ptx, &compiler, "with the allocator");
        for (counting, (body, written, stored, is_wild)) in countings.iter().zip(cases) {
            let access = &counting.needs.access;
            let found = (
                &access.written[..],
                &access.stored[..],
                access.writes_through_stored,
            );
            assert_eq!(found, (written, stored, is_wild), "{body}");
            assert!(!counting.needs.uses_heap, "{body}");
        }
        let needs = &countings[cases.len()].needs;
        assert!(needs.uses_heap && needs.access.writes_through_stored);
    }
}

#[test]
fn only_a_real_cluster_keeps_a_kernel_from_being_batched() {
    let source = Source::code(
        r#"__global__ void cluster_sizes(int* x) {
            __shared__ int sizes[32];
            sizes[threadIdx.x] = *x, __syncthreads(), x[threadIdx.x] = sizes[*x];
        }
        __global__ void ranks(int* x) { asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(*x)); }"#,
    );
    let kernels = ["cluster_sizes", "ranks"].map(String::from);
    for compiler in compilers() {
        let image = compiler.compile(
            &TranslationUnit::read(&source).unwrap(),
            &kernels,
            ImageKind::MarkedPtx,
        );
        let (_, countings) = lower(&image.unwrap(), &compiler);
        assert!(
            countings
                .iter()
                .map(|own| own.batched.is_some())
                .eq([true, false])
        );
    }
}
