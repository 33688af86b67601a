//! Bad input gets an error that names the cause, and never a panic.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_compile_error_names_the_file_and_line,
    unknown_kernels,
    kernels_that_the_preprocessor_hides_or_makes,
    wrong_arguments,
    impossible_shapes,
    dynamic_shared_memory_needs_a_size,
    a_name_cannot_be_a_condition_and_an_event,
    buffers_stay_with_their_run_and_device,
    too_much_memory,
);

const SCALE: &str = "__device__ void helper() {}
    __global__ void scale(float* values, int n, unsigned seed) {}
    template <class T> __global__ void fill(T* values) {}";

fn a_compile_error_names_the_file_and_line(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("inner.cuh", "\n\n__device__ int f() { return undeclared; }");
    let main = scratch.write("outer.cu", "#include \"inner.cuh\"\n__global__ void k() {}");
    assert_refused(device.load(main), &["inner.cuh:3", "undeclared"]);
    assert_refused(
        device.load(scratch.path("absent.cu")),
        &["cannot read", "absent.cu"],
    );
    assert_refused(
        code(device, r#"__global__ void k() { COUNT_IF("", 1); }"#),
        &["1 to 128 bytes"],
    );
    Ok(())
}

fn unknown_kernels(device: &Device) -> Outcome {
    let module = code(device, SCALE)?;
    for name in ["scales", "helper", "", "scale; int x"] {
        assert_refused(
            device.launch(&module, name, 1, ()),
            &["no kernel", "`scale`, `fill<...>`"],
        );
    }
    assert_refused(device.launch(&module, "fill", 1, ()), &["template"]);
    device
        .launch(&module, "fill<float>", 1, &device.zeros::<f32>(1)?)
        .map(drop)
}

fn kernels_that_the_preprocessor_hides_or_makes(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"
        #ifdef ABSENT
        __global__ void hidden() {}
        #endif
        #define KERNEL(name) static __global__ void name##_kernel() { COUNT_EVENT(#name); }
        KERNEL(made)
        extern "C" __global__ void __launch_bounds__(64) plain() {}"#,
    )?;
    assert_eq!(
        tally(&device.launch(&module, "made_kernel", 3, ())?, "made"),
        (3, None)
    );
    assert_eq!(
        tally(&device.launch(&module, "plain", 3, ())?, "made"),
        (0, None)
    );
    assert_refused(device.launch(&module, "hidden", 1, ()), &["hidden"]);
    Ok(())
}

fn wrong_arguments(device: &Device) -> Outcome {
    let module = code(device, SCALE)?;
    let (floats, doubles) = (device.zeros::<f32>(4)?, device.zeros::<f64>(4)?);
    let launch = |args: Vec<Arg>| device.launch(&module, "scale", 1, args);
    let with = |n: Arg| launch(vec![(&floats).into(), n, 0.into()]);
    assert_refused(
        launch(vec![(&floats).into()]),
        &["scale(float* values, int n", "3 arguments, not 1"],
    );
    assert_refused(
        launch(vec![(&doubles).into(), 1.into(), 0.into()]),
        &["argument 1", "buffer of f32", "f64"],
    );
    assert_refused(
        launch(vec![1.into(), 1.into(), 0.into()]),
        &["argument 1", "got a number"],
    );
    assert_refused(with((&floats).into()), &["argument 2", "one i32"]);
    assert_refused(with(1.5.into()), &["1.5 does not fit in i32"]);
    assert_refused(with((1_u64 << 31).into()), &["2147483648 does not fit"]);

    let seeded = |change| {
        Experiment::new("seed").run(device, |sim| {
            sim.launch(&module, "scale", 1, (&floats, 1, sim.seed() ^ change))
        })
    };
    assert_refused(seeded(1), &["argument 3", "does not fit in u32"]);
    seeded(0).map(drop)
}

fn impossible_shapes(device: &Device) -> Outcome {
    let module = code(device, "__global__ void idle() {}")?;
    let launch = |shape| device.launch(&module, "idle", shape, ());
    assert_refused(launch(Shape::threads(0)), &["at least 1"]);
    assert_refused(launch(Shape::threads(-4)), &["-4"]);
    assert_refused(launch(Shape::threads(u64::MAX)), &["the grid", "limit"]);
    assert_refused(launch(Shape::grid(1, 2048)), &["2048", "1024"]);
    assert_refused(launch(Shape::grid(1, [64, 32])), &["2048 threads"]);
    assert_refused(launch(Shape::grid([1, 70_000], 1)), &["along y", "65535"]);
    assert_refused(
        launch(Shape::threads(1).shared_bytes(1 << 20)),
        &["shared memory"],
    );
    Ok(())
}

fn dynamic_shared_memory_needs_a_size(device: &Device) -> Outcome {
    let (module, values) = (kernels(device, "threads")?, device.zeros::<i32>(1)?);
    assert_refused(
        device.launch(&module, "reverse", 1, (&values, 1)),
        &["extern __shared__", "shared_bytes"],
    );
    assert_refused(
        device.launch(&module, "tree_sum<int>", 1, (&values, &values)),
        &["shared_bytes"],
    );
    Ok(())
}

fn a_name_cannot_be_a_condition_and_an_event(device: &Device) -> Outcome {
    let both = "__global__ void k() { COUNT_IF(\"x\", 1);\n COUNT_EVENT(\"x\"); }";
    assert_refused(
        code(device, both),
        &["`x`", "condition (code.cu:2)", "event (code.cu:3)"],
    );
    let module = code(device, r#"__global__ void k() { COUNT_IF("x", 1); }"#)?;
    let across = Experiment::new("both").run(device, |sim| {
        sim.add_events("x", 1)?;
        sim.launch(&module, "k", 1, ())
    });
    assert_refused(across, &["`x`", "in host code"]);
    Ok(())
}

fn buffers_stay_with_their_run_and_device(device: &Device) -> Outcome {
    let mut kept = None;
    let results = Experiment::new("leak").runs(2).run(device, |sim| {
        sim.read(kept.get_or_insert(sim.zeros::<u8>(1)?)).map(drop)
    })?;
    assert!(texts(&results.runs(), "message")[0].contains("run that has ended"));
    assert_refused(
        device.read(&Device::cpu()?.zeros::<u8>(1)?),
        &["another `Device`"],
    );
    assert_refused(
        Experiment::new("busy").run(device, |_| device.zeros::<u8>(1).map(drop)),
        &["use `sim`"],
    );
    Ok(())
}

fn too_much_memory(device: &Device) -> Outcome {
    assert_refused(device.zeros::<f64>(usize::MAX), &["too large"]);
    assert_refused(device.zeros::<u8>(1 << 50), &["memory"]);
    let results = Experiment::new("greedy").runs(3).run(device, |sim| {
        sim.zeros::<u8>(if sim.run() == 1 { 1 << 50 } else { 0 })
            .map(drop)
    })?;
    assert_eq!(texts(&results.runs(), "status"), ["ok", "error", "ok"]);
    Ok(())
}

#[test]
fn bad_experiments() -> Outcome {
    let device = Device::cpu()?;
    let run = |experiment: Experiment| experiment.run(&device, |sim| sim.param("x").map(drop));
    let new = || Experiment::new("bad");
    assert_refused(run(new().sweep("y", [1, 2])), &["no parameter `x`", "`y`"]);
    assert_refused(run(new().sweep("Hits", [1])), &["`Hits`", "column"]);
    assert_refused(
        run(new().samples(df!("rate" => [1.0])?)),
        &["`rate`", "column"],
    );
    assert_refused(
        run(new().samples(df!("x" => [Some(1.0), None])?)),
        &["sample 1 of `x`"],
    );
    assert_refused(run(new().param("x", 1).sweep("x", [2])), &["twice"]);
    assert_refused(run(new().sweep("x", [1, 1])), &["repeats a value"]);
    assert_refused(run(new().sweep("x", [0.0; 0])), &["no values"]);
    assert_refused(run(new().param("x", "text")), &["not a number"]);
    assert_refused(run(new().runs(0)), &["nothing to run"]);
    assert_refused(run(new().runs(u64::MAX)), &["limit"]);
    assert_refused(
        new()
            .runs(1_000_000)
            .run(&device, |_| Err("no luck".into())),
        &["every run", "no luck"],
    );
    Ok(())
}

#[test]
fn the_cpu_refuses_what_it_lacks_by_name() -> Outcome {
    let device = Device::cpu()?;
    let refused = |text, what| {
        assert_refused(
            code(&device, text),
            &["code.cu:2", "CPU back end lacks", what],
        )
    };
    refused(r#"__global__ void k() { asm("exit;"); }"#, "PTX");
    refused(r#"__global__ void k() { __asm__("nop"); }"#, "PTX");
    refused(
        r#"__global__ void k(int* x) { asm("mov.u32 %0, %%smid;" : "=r"(*x)); }"#,
        "PTX",
    );
    refused(
        "__global__ void k(float* x) { *x = tex2D<float>(0, 0, 0); }",
        "tex2D",
    );
    refused(
        "#include <cuda_fp8.h>\n__global__ void k(__nv_fp8_e4m3* x) {}",
        "cuda_fp8.h",
    );
    Ok(())
}

#[test]
fn the_cpu_reports_a_warp_that_cannot_meet() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        "__global__ void k(int n) { if (threadIdx.x < n) __syncwarp(); __syncthreads(); }",
    )?;
    assert_refused(device.launch(&module, "k", 32, (16,)), &["never reach it"]);
    device.launch(&module, "k", 32, (32,)).map(drop)
}
