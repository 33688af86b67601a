//! Files as people have them: with host code, libraries, and features that a back end lacks.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    cooperative_groups,
    threads_that_talk_through_volatile_memory,
    operands_are_evaluated_from_the_left,
    host_code_of_every_shape_is_left_out,
    a_file_included_within_a_kernel_is_part_of_it,
    loading_again_picks_up_edits_and_leaves_the_old_module,
    a_host_header_need_not_balance_before_preprocessing,
    only_the_users_of_a_macros_struct_need_its_shared_memory,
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

fn a_host_header_need_not_balance_before_preprocessing(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let header =
        "extern \"C\" {\ntypedef int Count;\n#ifdef A\nstruct S {\n#endif\n#ifdef B\nstruct S {\n#endif
        int x;\n#if defined(A) || defined(B)\n};\n#endif\n}\n#define SIX 6";
    scratch.write("host.h", header);
    let text = "#include \"host.h\"\n__global__ void k(Count* out) { *out = SIX; }";
    assert_eq!(result_of(device, scratch.write("main.cu", text))?, 6);
    Ok(())
}

fn only_the_users_of_a_macros_struct_need_its_shared_memory(device: &Device) -> Outcome {
    let text = "template <class T> struct View;
        #define VIEW(T) template <> struct View<T> { \\
            __device__ T& operator[](int at) { extern __shared__ T room[]; return room[at]; } };
        VIEW(int)
        __global__ void sharing(int* out) { *out = View<int>()[0] = 1; }
        __global__ void k(int* out) { *out = 4; }";
    assert_eq!(result_of(device, Source::code(text))?, 4);
    let launched = device.launch(&code(device, text)?, "sharing", 1, (Arg::NULL,));
    assert_refused(launched, &["shared_bytes"]);
    Ok(())
}

fn loading_again_picks_up_edits_and_leaves_the_old_module(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    // Neither the size of a file nor its time tells of these edits.
    let write = |name, text: String| {
        let path = scratch.write(name, text);
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        path
    };
    let main = |ones| {
        let kernel = format!("__global__ void k(int* out) {{ *out = TENS + {ones}; }}");
        write("main.cu", format!("#include \"outer.h\"\n{kernel}"))
    };
    let inner = |tens| write("far/inner.h", format!("#define TENS {tens}"));
    scratch.write("outer.h", "#include <inner.h>");
    inner(10);
    let source = Source::file(main(1)).include_dir(scratch.path("far"));
    let first = device.load(source.clone())?;
    main(2);
    assert_eq!(result_of(device, source.clone())?, 12);
    inner(30);
    assert_eq!(result_of(device, source)?, 32);

    let out = device.zeros::<i32>(1)?;
    device.launch(&first, "k", 1, &out)?;
    assert_eq!(device.read(&out)?, [11]);
    Ok(())
}

#[test]
fn source_beyond_the_limits_is_refused() -> Outcome {
    let (device, scratch) = (Device::cpu()?, Scratch::new());
    let huge = std::fs::File::create(scratch.path("huge.h")).unwrap();
    huge.set_len(1 << 30).unwrap();
    let main = scratch.write("main.cu", "#include \"huge.h\"");
    for path in [main, scratch.path("huge.h")] {
        assert_refused(device.load(path), &["huge.h", "limit of 16 MiB"]);
    }

    for depth in 0..=100 {
        scratch.write(
            &format!("{depth}.h"),
            format!("#include \"{}.h\"", depth + 1),
        );
    }
    scratch.write("101.h", "__global__ void k(int* out) { *out = 1; }");
    assert_eq!(result_of(&device, scratch.path("1.h"))?, 1);
    let too_deep = device.load(scratch.path("0.h"));
    assert_refused(too_deep, &["100.h:1", "limit of 100"]);

    let nested = format!("\nint x = {}1{};", "(".repeat(100_000), ")".repeat(100_000));
    let too_deep = device.load(Source::code(nested));
    assert_refused(too_deep, &["code.cu:2", "brackets", "limit of 256"]);

    // With no guards, each level doubles the work.
    let twice = scratch.write("twice.h", "#include \"twice.h\"\n".repeat(2));
    assert_refused(device.load(twice), &["twice.h:1", "nested"]);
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

    let unused = "texture<int, 1> table;
        __global__ void k(int* out) {
        #if USE_TEXTURE
            *out = tex1Dfetch(table, 0);
        #endif
            *out += 2;
        }";
    assert_eq!(result_of(device, Source::code(unused))?, 2);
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
