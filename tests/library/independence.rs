//! No run sees what another wrote, however the kernel came by the address.

use branchstat::prelude::*;

use crate::support::{
    Outcome, assert_no_hits, assert_refused, code, integers, on_both, tally, texts,
};

on_both!(
    a_write_through_a_const_pointer_is_discarded,
    a_write_through_a_stored_address_is_discarded,
    a_stored_address_and_its_buffer_stay_one,
    the_address_of_a_variable_outlasts_its_build_or_is_refused,
    a_variable_is_reset_whatever_its_name,
    each_run_has_the_whole_heap,
    objects_from_before_the_experiment_are_put_back,
    the_heap_gives_out_no_byte_twice,
);

/// Enough for several batches.
const RUNS: u64 = 200;

/// Runs a closure in a worker and in this process. Its probes hit when something is wrong.
fn on_each(device: &Device, test: impl Fn(&Device) -> Outcome) -> Outcome {
    test(device)?;
    test(&Device::in_process(device.info().kind)?)
}

#[track_caller]
fn assert_clean(
    device: &Device,
    simulate: impl FnMut(&Sim) -> Outcome,
) -> branchstat::Result<Results> {
    let results = Experiment::new("clean").runs(RUNS).run(device, simulate)?;
    assert_eq!(texts(&results.runs(), "status"), ["ok"; RUNS as usize]);
    assert_no_hits(&results.counts());
    Ok(results)
}

fn a_write_through_a_const_pointer_is_discarded(device: &Device) -> Outcome {
    on_each(device, |device| {
        let module = code(
            device,
            r#"struct View { int n; const int* at; };
            __constant__ View fixed;
            __device__ const int* held;
            // Only some runs write, and two of their writes would cancel.
            __device__ __noinline__ void flip(const int* at, int run) {
              COUNT_IF("dirty", *(volatile const int*)at != 5, run);
              if (run % 7 > 4) atomicXor((int*)at, 2), COUNT_IF("lost", *(volatile const int*)at != 7);
            }
            __global__ void plain(const int* at, int run) { flip(at, run); }
            __global__ void in_struct(View view, int run) { flip(view.at + view.n, run); }
            __global__ void by_constant(int run) { flip(fixed.at, run); }
            __global__ void by_variable(int run) { flip(held, run); }"#,
        )?;
        let data = [(); 4].map(|()| device.upload(&[5]).unwrap());
        let view = |buffer| Struct::new().field("n", 0).field("at", buffer);
        device.write_variable(&module, "fixed", view(&data[2]))?;
        device.write_variable(&module, "held", &data[3])?;
        for kernel in ["plain", "in_struct", "by_constant", "by_variable"] {
            let results = assert_clean(device, |sim| match kernel {
                "plain" => sim.launch(&module, kernel, (1, 1), (&data[0], sim.run())),
                "in_struct" => sim.launch(&module, kernel, (1, 1), (view(&data[1]), sim.run())),
                _ => sim.launch(&module, kernel, (1, 1), (sim.run(),)),
            })?;
            assert_eq!(tally(&results.summary()?, "dirty"), (0, Some(RUNS)));
        }
        // With no variable in the module, these runs are batched.
        let batched = code(
            device,
            r#"__global__ void flip(const int* at, int run) {
              COUNT_IF("dirty", *at != 5);
              if (run % 70 > 67) atomicXor((int*)at, 2);
            }"#,
        )?;
        let results = assert_clean(device, |sim| {
            sim.launch(&batched, "flip", (1, 1), (&data[0], sim.run()))
        })?;
        assert_eq!(integers(&results.counts(), "visits"), [1; RUNS as usize]);
        data.iter()
            .try_for_each(|own| device.read(own).map(|now| assert_eq!(now, [5])))
    })
}

const LINKED: &str = r#"
    __global__ void link(unsigned long long* table, const int* data) { *table = (unsigned long long)data; }
    __global__ void bump(const unsigned long long* table, int from) { COUNT_IF("stored", (*(int*)*table)++ != from); }
    __global__ void add(int* data, int from) { COUNT_IF("direct", (*data)++ != from); }"#;

fn a_write_through_a_stored_address_is_discarded(device: &Device) -> Outcome {
    on_each(device, |device| {
        let module = code(device, LINKED)?;
        let (table, data) = (device.zeros::<u64>(1)?, device.upload(&[42])?);
        device.launch(&module, "link", (1, 1), (&table, &data))?;
        assert_clean(device, |sim| {
            sim.launch(&module, "bump", (1, 1), (&table, 42))
        })?;
        assert_eq!(device.read(&data)?, [42]);
        Ok(())
    })
}

fn a_stored_address_and_its_buffer_stay_one(device: &Device) -> Outcome {
    let module = code(device, LINKED)?;
    for is_linked_before in [false, true] {
        let (table, data) = (device.zeros::<u64>(1)?, device.upload(&[42])?);
        if is_linked_before {
            device.launch(&module, "link", (1, 1), (&table, &data))?;
        }
        assert_clean(device, |sim| {
            if !is_linked_before {
                sim.launch(&module, "link", (1, 1), (&table, &data))?;
            }
            sim.launch(&module, "add", (1, 1), (&data, 42))?;
            sim.launch(&module, "bump", (1, 1), (&table, 43))?;
            sim.write(&data, &[7])?;
            sim.launch(&module, "bump", (1, 1), (&table, 7))?;
            sim.launch(&module, "add", (1, 1), (&data, 8))
        })?;
        assert_eq!(device.read(&data)?, [42]);
    }
    Ok(())
}

fn the_address_of_a_variable_outlasts_its_build_or_is_refused(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__device__ int total;
        __global__ void link(int** table) { *table = &total; }
        template <int Step> __global__ void add(int* const* table, int from) {
          COUNT_IF("wrong", **table != from);
          if (Step) **table += Step;
        }"#,
    )?;
    let table = device.zeros::<u64>(1)?;
    device.launch(&module, "link", (1, 1), &table)?;
    assert_clean(device, |sim| {
        sim.write_variable(&module, "total", sim.run())?;
        sim.launch(&module, "add<0>", (1, 1), (&table, sim.run()))
    })?;
    let add = |sim: &Sim| sim.launch(&module, "add<1>", (1, 1), (&table, 0));
    let outcome = Experiment::new("add").runs(RUNS).run(device, add);
    assert_refused(outcome, &["changed the variable `total`"]);
    Ok(())
}

fn a_variable_is_reset_whatever_its_name(device: &Device) -> Outcome {
    let variables = [
        "branchstat_calls",
        "branchstat::calls",
        "mrg32k3aMine",
        "precalc_xorwow_",
    ];
    for variable in variables {
        let module = code(
            device,
            &format!(
                r#"__device__ int branchstat_calls, mrg32k3aMine, precalc_xorwow_;
                namespace branchstat {{ __device__ int calls; }}
                __global__ void call() {{ COUNT_IF("dirty", {variable}++ != 0); }}"#
            ),
        )?;
        assert_clean(device, |sim| sim.launch(&module, "call", (1, 1), ()))?;
    }
    Ok(())
}

fn each_run_has_the_whole_heap(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"struct Cell { unsigned neighbours[500]; };
        __global__ void take(unsigned long long* out, bool leaks) {
          Cell* cell = new Cell;
          COUNT_IF("no_memory", cell == nullptr);
          out[blockIdx.x * blockDim.x + threadIdx.x] = (unsigned long long)cell;
          __syncthreads();
          if (!leaks) delete cell;
        }"#,
    )?;
    // Each run takes 6 MB of the 8 that there are.
    let out = device.zeros::<u64>(3072)?;
    for leaks in [false, true] {
        assert_clean(device, |sim| {
            sim.launch(&module, "take", 3072, (&out, leaks))
        })?;
    }
    Ok(())
}

fn objects_from_before_the_experiment_are_put_back(device: &Device) -> Outcome {
    on_each(device, |device| {
        let module = code(
            device,
            r#"struct Shape { __device__ virtual int next() = 0; __device__ virtual ~Shape() {} };
            struct Square : Shape { int side = 3; __device__ int next() override { return side++; } };
            __global__ void make(Shape** shapes) { shapes[threadIdx.x] = new Square; }
            __global__ void use(Shape* const* shapes) {
              COUNT_IF("dirty", shapes[threadIdx.x]->next() != 3);
              delete shapes[threadIdx.x];
            }"#,
        )?;
        let shapes = device.zeros::<u64>(32)?;
        device.launch(&module, "make", (1, 32), &shapes)?;
        let simulate = |sim: &Sim| sim.launch(&module, "use", (1, 32), &shapes);
        let results = assert_clean(device, simulate)?;
        assert!(results.replay(5)?.run(device, simulate)?.counts_match());
        Ok(())
    })
}

/// The threads take several times the heap in all, so most blocks are freed ones.
fn the_heap_gives_out_no_byte_twice(device: &Device) -> Outcome {
    let source = Source::code(
        r#"#include <branchstat.cuh>
        struct alignas(128) Wide { int value; };
        __global__ void churn(unsigned seed) {
          const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
          for (unsigned x = seed + id, round = 0; round < 20; ++round) {
            const int words = 1 + (x = x * 1664525 + 1013904223) / 65536 % 400;
            volatile unsigned* block = (unsigned*)malloc(4 * words);
            Wide* wide = new Wide;
            if (COUNT_IF("no_memory", !block || !wide)) return;
            COUNT_IF("misaligned", size_t(block) % 16 + size_t(wide) % 128);
            for (int at = 0; at < words; ++at) block[at] = id;
            __syncthreads();
            for (int at = 0; at < words; ++at) COUNT_IF("shared", block[at] != id);
            free((void*)block), delete wide;
          }
        }
        __global__ void take_most() {
          void* volatile block = malloc(4000 << 10);
          COUNT_IF("in_pieces", !block);
        }"#,
    );
    let module = device.load(source.heap_bytes(4 << 20))?;
    let results = Experiment::new("churn").runs(3).run(device, |sim| {
        sim.launch(&module, "churn", 1024, (sim.seed(),))?;
        sim.launch(&module, "take_most", (1, 1), ())
    })?;
    assert_eq!(texts(&results.runs(), "status"), ["ok"; 3]);
    assert_no_hits(&results.counts());
    Ok(())
}
