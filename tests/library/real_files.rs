//! Files as people have them: with host code, libraries, and features that a back end lacks.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    cooperative_groups,
    threads_that_talk_through_volatile_memory,
    operands_are_evaluated_from_the_left,
    host_code_of_every_shape_is_left_out,
    a_file_included_within_a_kernel_is_part_of_it,
    the_standard_library,
    an_error_says_what_was_left_out,
    what_no_back_end_has_is_refused_by_name_and_line,
);

fn cooperative_groups(device: &Device) -> Outcome {
    assert_no_hits(&device.launch(&kernels(device, "groups")?, "groups", (3, 64), ())?);
    Ok(())
}

fn threads_that_talk_through_volatile_memory(device: &Device) -> Outcome {
    let (module, flag) = (kernels(device, "groups")?, device.zeros::<i32>(1)?);
    assert_no_hits(&device.launch(&module, "lockstep", (2, 32), ())?);
    assert_no_hits(&device.launch(&module, "wait_for_the_last", (1, 64), &flag)?);
    Ok(())
}

fn operands_are_evaluated_from_the_left(device: &Device) -> Outcome {
    assert_no_hits(&device.launch(&kernels(device, "order")?, "order", 1, ())?);
    Ok(())
}

fn result_of(device: &Device, source: impl Into<Source>) -> branchstat::Result<i32> {
    let out = device.zeros(1)?;
    device.launch(&device.load(source)?, "k", 1, &out)?;
    Ok(device.read(&out)?[0])
}

fn host_code_of_every_shape_is_left_out(device: &Device) -> Outcome {
    let text = r##"
        #include <map>
        #include <thrust/device_vector.h>
        #include "cublas_v2.h"
        #define KERNEL(name) __global__ void name(int* out)
        #define CONSTANT(name, value) __device__ int get_##name() { return value; }
        #define GET(name) get_##name()
        #define OPEN namespace inner {
        #define CLOSE }
        std::map<int, int> table = {{1, 2}}, *other;
        const char* text = R"x(} " { )x";
        const float half_of = 0.5f, quarter = half_of * half_of;
        typedef struct { int size; } Shape;
        enum { kOne = 1, kTwo };
        OPEN CONSTANT(ten, 10) CLOSE
        extern "C" {
        #ifdef WIDE
        void host(long size) {
        #else
        void host(int size) {
        #endif
        #define DEFINED_IN_HOST_CODE 100
            thrust::device_vector<int> values(size);  // }
        }
        }
        #if 0
        It's not even code {
        #endif
        class Timer {
         public:
          Timer() : started{clock()}, name("}") {}
          ~Timer();
         private:
          long started;
          std::string name;
        };
        Timer::~Timer() { std::cout << '}'; }
        template <class T = std::vector<int>> auto size(T t) -> decltype(t.size()) { return 0; }
        KERNEL(k) { *out = Shape{kTwo}.size + inner::GET(ten) + DEFINED_IN_HOST_CODE / quarter; }
        int main() { k<<<1, 1>>>(nullptr); }"##;
    assert_eq!(result_of(device, Source::code(text))?, 412);
    Ok(())
}

fn a_file_included_within_a_kernel_is_part_of_it(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    scratch.write(
        "parts/body.inc",
        "int sum = 0;\nif (*out == 0) sum = 5;\n*out = sum + TERM;",
    );
    let main = scratch.write(
        "main.cu",
        "__global__ void k(int* out) {\n#include <body.inc>\n}",
    );
    let source = Source::file(main).include_dir(scratch.path("parts"));
    let (module, out) = (
        device.load(source.define("TERM", 2).auto(Auto::all()))?,
        device.zeros::<i32>(1)?,
    );
    let counts = device.launch(&module, "k", 1, &out)?;
    assert_eq!(device.read(&out)?, [7]);
    assert_eq!(
        tally(&counts, "parts/body.inc:k: if (*out == 0)"),
        (1, Some(1))
    );
    Ok(())
}

fn the_standard_library(device: &Device) -> Outcome {
    let text = "#include <algorithm>
        #include <array>
        #include <cstdint>
        #include <limits>
        #include <type_traits>
        __global__ void k(int* out) {
            const std::array<std::int64_t, 2> pair = {3, std::numeric_limits<short>::max()};
            *out = std::min(pair[0], pair[1]) + std::is_same_v<int, std::int32_t>;
        }";
    assert_eq!(result_of(device, Source::code(text))?, 4);
    Ok(())
}

fn an_error_says_what_was_left_out(device: &Device) -> Outcome {
    let unmarked = "int f() { return 1; }\n__global__ void k(int* out) { *out = f(); }";
    assert_refused(code(device, unmarked), &["code.cu:3", "`f` is host code"]);
    let missing = "#include <mesh.h>\n__global__ void k(Mesh* mesh) {}";
    assert_refused(
        code(device, missing),
        &["code.cu:3", "`mesh.h`", "include_dir"],
    );
    assert_refused(
        code(device, "#include \"mesh.h\""),
        &["code.cu:2", "mesh.h"],
    );
    Ok(())
}

fn what_no_back_end_has_is_refused_by_name_and_line(device: &Device) -> Outcome {
    let text = "texture<float, 1> table;
        __global__ void old(float* out) { *out = tex1Dfetch(table, 0); }
        __global__ void k(int* out) { *out = 3; }
        __global__ void parent(int* out) { k<<<1, 1>>>(out); }";
    assert_eq!(result_of(device, Source::code(text))?, 3);
    let module = device.load(Source::code(text))?;
    let refusal = |kernel| device.launch(&module, kernel, 1, (Arg::NULL,));
    assert_refused(
        refusal("old"),
        &["code.cu:1", "texture references (`table`)"],
    );
    assert_refused(refusal("parent"), &["code.cu:4", "device-side launches"]);
    Ok(())
}

#[test]
fn the_cpu_refuses_a_grid_barrier() -> Outcome {
    let device = Device::cpu()?;
    for barrier in ["grid.sync()", "sync(grid)"] {
        let text = format!(
            "#include <cooperative_groups.h>
            __global__ void k() {{ auto grid = cooperative_groups::this_grid(); {barrier}; }}"
        );
        assert_refused(code(&device, &text), &["code.cu:3", "lacks grid barriers"]);
    }
    Ok(())
}

#[test]
fn the_cpu_gives_up_on_a_block_that_waits_for_ever() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        "__global__ void k(volatile int* x) {\n while (*x == 0) {} }",
    )?;
    let launched = device.launch(&module, "k", 1, &device.zeros::<i32>(1)?);
    assert_refused(launched, &["code.cu:3", "has waited"]);
    Ok(())
}

#[test]
fn an_experiment_file_gives_structs_and_variables() -> Outcome {
    let scratch = Scratch::new();
    scratch.write(
        "k.cu",
        "struct Range { const int* values; int* unused; };
        __constant__ int low, high[2];
        __global__ void k(Range range) {
            if (range.values[threadIdx.x] > low && range.values[threadIdx.x] < high[1]) return;
        }",
    );
    let file = scratch.write(
        "k.toml",
        r#"source = "k.cu"
        runs = 2
        auto = { kinds = ["if"] }
        params = { least = 1, most = [3, 5] }
        buffers = { values = { type = "i32", values = [1, 2, 3, 4] } }
        variables = { low = "least", high = [0, "most"] }
        launch = [{ kernel = "k", threads = 4, args = [{ values = "values", unused = "null" }] }]"#,
    );
    let summary = ExperimentFile::read(file)?
        .run(&Device::cpu()?)?
        .summary()?;
    assert_eq!(integers(&summary, "hits"), [2, 6]);
    Ok(())
}
