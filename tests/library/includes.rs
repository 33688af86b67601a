//! What goes into a compile: headers that are missing or named by macros, and line ends.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_missing_header_in_quotes_is_an_error_whatever_its_name,
    a_header_that_is_left_out_decides_no_condition,
    a_header_is_left_out_where_nothing_depends_on_it,
    only_the_kernel_that_depends_on_a_missing_header_is_refused,
    a_header_that_a_macro_names_is_read_and_its_edits_are_seen,
    has_include_finds_the_users_headers,
    a_macro_may_have_a_name_that_our_headers_use,
    line_ends_and_byte_order_marks_change_nothing,
    a_probe_is_withdrawn_only_from_the_file_that_fails,
    an_error_is_shown_ahead_of_warnings,
);

const STRICT: &str = "__global__ void k(int* out) {
#ifdef STRICT
    *out = 1;
#endif
}";

fn result_of(device: &Device, source: impl Into<Source>) -> branchstat::Result<i32> {
    let out = device.zeros(1)?;
    device.launch(&device.load(source)?, "k", 1, &out)?;
    Ok(device.read(&out)?[0])
}

fn a_missing_header_in_quotes_is_an_error_whatever_its_name(device: &Device) -> Outcome {
    for name in [
        "device_config.h",
        "curand_config.h",
        "cuda/config.h",
        "config",
    ] {
        let source = Source::code(format!("#include \"{name}\"\n{STRICT}"));
        assert_refused(device.load(source), &["code.cu:1", name, "include_dir"]);
    }
    Ok(())
}

fn a_header_that_is_left_out_decides_no_condition(device: &Device) -> Outcome {
    let kernel = "\n__global__ void k(int* out) { *out = N; }";
    let choice = format!("\n#define N 1\n#else\n#define N 2\n#endif{kernel}");
    // Each has a header, the code that follows it, and the line and macro of the condition.
    let cases = [
        ("<device_config.h>", STRICT.to_owned(), 3, "STRICT"),
        // The C library has a header of this name too.
        ("\"error.h\"", STRICT.to_owned(), 3, "STRICT"),
        (
            "<a/Config>",
            format!("#ifndef N\n#define N 1\n#endif{kernel}"),
            2,
            "N",
        ),
        (
            "<a.h>",
            format!("#if 0\n#elif _LEVEL \\\n > 1{choice}"),
            3,
            "_LEVEL",
        ),
        (
            "<a.h>",
            format!("#define MODE CUDA_MODE\n#if MODE{choice}"),
            3,
            "CUDA_MODE",
        ),
        (
            "<a.h>",
            format!("#ifdef A\n#define STRICT\n#endif\n{STRICT}"),
            2,
            "A",
        ),
        (
            "<mpi.h>",
            format!("#if MPI_VERSION >= 3{choice}"),
            2,
            "MPI_VERSION",
        ),
    ];
    for (header, code, line, name) in cases {
        let source = Source::code(format!("#include {header}\n{code}"));
        let (line, name) = (format!("code.cu:{line}:"), format!("`{name}`"));
        let header = &header[1..header.len() - 1];
        assert_refused(device.load(source), &[&line, &name, header, "include_dir"]);
    }

    let scratch = Scratch::new();
    scratch.write("inc/device_config.h", "#define STRICT");
    let source = Source::code(format!("#include <device_config.h>\n{STRICT}"));
    assert_eq!(result_of(device, source.clone().define("STRICT", 1))?, 1);
    assert_eq!(
        result_of(device, source.include_dir(scratch.path("inc")))?,
        1
    );
    Ok(())
}

fn a_header_is_left_out_where_nothing_depends_on_it(device: &Device) -> Outcome {
    let known = format!(
        "#include \"cuda_runtime.h\"\n#include <mpi.h>\n#include \"stdio.h\"\n#include <vector>;
        #ifdef _WIN32\n#include <conio.h>\n#endif\n{STRICT}\n#include <later.h>"
    );
    assert_eq!(result_of(device, Source::code(known))?, 0);

    let scratch = Scratch::new();
    let guarded = "#ifndef TWO_H\n#define TWO_H\n__device__ int two() { return 2; }\n#endif";
    scratch.write("two.h", guarded);
    let unknown = r#"
        #include <Eigen/Dense>
        #include "two.h"
        #undef STRICT
        #ifndef ROUNDS
        #define ROUNDS 3
        #endif
        #define AT_LEAST(x, y) ((x) >= (y))
        #define WIDE 1
        struct Box {
            int size;
        #ifdef VERBOSE
            void print() {}
        #endif
        };
        __global__ void k(int* out) {
        #if defined(__CUDA_ARCH__) && !defined(_MSC_VER) && AT_LEAST(WIDE, 1)
            *out = Box{two()}.size;
        #endif
        #ifdef STRICT
            *out = 0;
        #endif
        }
        int main() {
        #ifdef VERBOSE
            return ROUNDS;
        #endif
        }"#;
    assert_eq!(result_of(device, scratch.write("k.cu", unknown))?, 2);
    Ok(())
}

fn only_the_kernel_that_depends_on_a_missing_header_is_refused(device: &Device) -> Outcome {
    let text = format!("#include <a.h>\n{STRICT}\n__global__ void other() {{}}");
    let module = device.load(Source::code(text))?;
    device.launch(&module, "other", 1, ())?;
    assert_refused(device.launch(&module, "k", 1, (Arg::NULL,)), &["`STRICT`"]);
    Ok(())
}

fn a_header_that_a_macro_names_is_read_and_its_edits_are_seen(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("src/model_a.h", "#define N 1");
    scratch.write("src/model_b.h", "#define N 2");
    let text = "#define QUOTE(x) #x
        #define NAME(x) QUOTE(model_##x.h)
        #define HEADER_OF(x) NAME(x)
        #ifdef B
        #define MODEL b
        #else
        #define MODEL a
        #endif
        #ifndef HEADER
        #define HEADER HEADER_OF(MODEL)
        #endif
        #include HEADER
        __global__ void k(int* out) { *out = N * 100 + __LINE__; }";
    let source = Source::file(scratch.write("src/k.cu", text));
    assert_eq!(result_of(device, source.clone())?, 113);
    assert_eq!(result_of(device, source.clone().define("B", 1))?, 213);
    for value in [3, 4] {
        let path = scratch.write("far/n.h", format!("#define N {value}"));
        let source = source.clone().define("HEADER", format!("{path:?}"));
        assert_eq!(result_of(device, source)?, value * 100 + 13);
    }
    let unnamed = device.load(Source::code("\n#include HEADER"));
    assert_refused(unnamed, &["code.cu:2", "cannot tell which header"]);
    Ok(())
}

fn a_macro_may_have_a_name_that_our_headers_use(device: &Device) -> Outcome {
    let source = Source::code("__global__ void k(int* out) { if (N) *out = N + T / B; }");
    let source = source.define("N", 100).define("T", 20).define("B", 2);
    assert_eq!(result_of(device, source.auto(Auto::all()))?, 110);
    Ok(())
}

fn has_include_finds_the_users_headers(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let text = format!("#if __has_include(\"local.h\")\n#include \"local.h\"\n#endif\n{STRICT}");
    let main = scratch.write("k.cu", text);
    assert_eq!(result_of(device, &main)?, 0);
    scratch.write("local.h", "#define STRICT");
    assert_eq!(result_of(device, &main)?, 1);
    Ok(())
}

fn line_ends_and_byte_order_marks_change_nothing(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let header = "// A comment.\n#define BELOW(x) \\\n  ((x) < 5)\n";
    let main = "#include <branchstat.cuh>\n#include \"h.cuh\"\n// A comment.
        __global__ void k() {\n if (BELOW(threadIdx.x) &&\n true) COUNT_EVENT(\"low\");\n}\n";
    let mut first = None;
    for (runs, (mark, end)) in (1..).zip([("", "\r\n"), ("", "\n"), ("\u{feff}", "\r")]) {
        let write =
            |name, text: &str| scratch.write(name, mark.to_owned() + &text.replace('\n', end));
        write("h.cuh", header);
        let module = device.load(Source::file(write("k.cu", main)).auto(Auto::all()))?;
        let results = Experiment::new("ends")
            .runs(runs)
            .save_to(scratch.path("results"), IfExists::Resume)
            .run(device, |sim| sim.launch(&module, "k", (1, 32), ()))?;
        assert_eq!(tally(&results.summary()?, "low").0, 5 * runs);
        let sites = results.sites();
        assert_eq!(*first.get_or_insert(sites.clone()), sites);
    }
    let marked = Source::code(format!("\u{feff}#define STRICT\r{STRICT}"));
    assert_eq!(result_of(device, marked)?, 1);
    Ok(())
}

fn a_probe_is_withdrawn_only_from_the_file_that_fails(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let sound = "__device__ int sound(int x) {\n  if (x > 1) return 1;\n  return 0;\n}";
    scratch.write("math.cuh", sound);
    let awkward = "struct Bits { unsigned low : 5; };
        __device__ int awkward(int x) { Bits bits = {20}; bits.low /= x; return bits.low; }";
    scratch.write("mymath.cuh", awkward);
    let main = "#include \"math.cuh\"\n#include \"mymath.cuh\"
        __global__ void k(int* out) { *out = sound(2) + awkward(2); }";
    let module = device.load(Source::file(scratch.write("k.cu", main)).auto(Auto::all()))?;
    let results = Experiment::new("blame").runs(1).run(device, |sim| {
        sim.launch(&module, "k", 1, &sim.zeros::<i32>(1)?)
    })?;
    assert_eq!(texts(&results.sites(), "file"), ["math.cuh"]);
    assert_eq!(texts(&results.unprobed()?.table(), "file"), ["mymath.cuh"]);
    Ok(())
}

fn an_error_is_shown_ahead_of_warnings(device: &Device) -> Outcome {
    let redefinitions: String = (0..50).map(|n| format!("#define A {n}\n")).collect();
    let text = redefinitions + "__global__ void k(float* out) { out[0] = missing; }";
    let error = device
        .load(Source::code(text))
        .expect_err("it is undeclared");
    let first = error.to_string().lines().nth(1).map(str::to_owned).unwrap();
    assert!(first.starts_with("code.cu:51: error:") && first.contains("missing"));
    Ok(())
}

#[test]
fn results_record_a_header_that_is_absent_or_only_asked_about() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let text = "#include <branchstat.cuh>\n#include <overloads.h>\n\
        __global__ void k() {\n#if __has_include(\"local.h\")\nCOUNT_EVENT(\"local\");\n#endif\n}";
    let main = scratch.write("k.cu", text);
    let run = |runs| {
        let module = device.load(&main)?;
        let experiment = Experiment::new("k")
            .runs(runs)
            .save_to(scratch.path("out"), IfExists::Resume);
        experiment.run(&device, |sim| sim.launch(&module, "k", 1, ()))
    };
    assert!(
        run(1)?
            .to_string()
            .contains("Compiled without `overloads.h`")
    );
    scratch.write("local.h", "");
    assert_refused(run(2), &["local.h"]);
    Ok(())
}
