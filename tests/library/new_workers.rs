//! What launches stored before an experiment is still valid after a worker has been lost.

use std::time::Duration;

use branchstat::prelude::*;

use crate::support::{Outcome, assert_no_hits, assert_refused, code, on_both, texts};

on_both!(
    stored_addresses_outlast_a_long_setup,
    buffers_of_any_size_come_back_after_others_were_freed_or_refused,
    a_write_through_const_outside_runs_is_kept,
    an_address_that_is_not_stored_again_stops_the_experiment,
);

const KERNELS: &str = r#"
    struct Shape { __device__ virtual int sides() const = 0; };
    struct Square : Shape { __device__ int sides() const override { return 4; } };
    struct Prism : Shape { int padding[9] = {}; __device__ int sides() const override { return 5; } };
    __device__ int pool[64];
    struct Links { Shape* shape; const int *in_buffer, *in_variable; unsigned long long disguised, racy; };

    __global__ void link(Links* links, int* data) {
      const int i = blockIdx.x;
      data[i] = pool[i] = i;
      Shape* shape = i % 2 ? (Shape*)new Prism : new Square;
      // The last looks like an address, and differs each time.
      links[i] = {shape, data + i, pool + i, ~(unsigned long long)(data + i), 1ull << 46 | clock64() % 9973 * 16};
    }
    __global__ void follow(const Links* links) {
      const int i = threadIdx.x;
      const Links own = links[i];
      COUNT_IF("wrong", own.shape->sides() != 4 + i % 2 || *own.in_buffer != i || *own.in_variable != i ||
                        *(int*)~own.disguised != i);
    }
    __global__ void tick(const int* count) { ++*(int*)count; }
    __global__ void link_by_chance(int** to) { *to = pool + clock64() / 1024 % 61, to[1] = pool + clock64() / 32 % 59; }
    __global__ void hang() { for (const long long start = clock64(); clock64() - start < 15'000'000'000;) {} }"#;

/// Run 3 of 8 costs the worker.
fn with_a_loss(
    device: &Device,
    module: &Module,
    simulate: impl Fn(&Sim) -> Outcome,
) -> branchstat::Result<Results> {
    let experiment = Experiment::new("loss").runs(8);
    experiment
        .timeout(Duration::from_secs(1))
        .run(device, |sim| match sim.run() {
            3 => sim.launch(module, "hang", (1, 1), ()),
            _ => simulate(sim),
        })
}

fn stored_addresses_outlast_a_long_setup(device: &Device) -> Outcome {
    let module = code(device, KERNELS)?;
    let (links, data) = (device.zeros::<u64>(5 * 64)?, device.zeros::<i32>(64)?);
    let count = device.zeros::<i32>(1)?;
    device.launch(&module, "link", (64, 1), (&links, &data))?;
    let racy = || {
        Ok::<_, Error>(Vec::from_iter(
            device.read(&links)?.chunks(5).map(|own| own[4]),
        ))
    };
    let before = racy()?;
    for ticks in [10, 9000] {
        for _ in 0..ticks {
            device.launch(&module, "tick", (1, 1), &count)?;
        }
        let follow = |sim: &Sim| sim.launch(&module, "follow", (1, 64), &links);
        let results = with_a_loss(device, &module, follow)?;
        let statuses = ["ok", "ok", "ok", "timeout", "ok", "ok", "ok", "ok"];
        assert_eq!(texts(&results.runs(), "status"), statuses);
        assert_no_hits(&results.counts());
    }
    assert_eq!((racy()?, device.read(&count)?), (before, vec![9010]));
    Ok(())
}

fn buffers_of_any_size_come_back_after_others_were_freed_or_refused(device: &Device) -> Outcome {
    let module = code(device, KERNELS)?;
    let mut kept = Vec::new();
    for (number, len) in (0..60_u8).zip([0, 1, 700_000, 4097, 3 << 20, 900_000, 5].iter().cycle()) {
        kept.push((device.upload(&vec![number; *len])?, number));
        if number % 3 == 0 {
            kept.swap_remove(usize::from(number) * 7 % kept.len());
        }
    }
    for too_many in [900 << 30, 1 << 50] {
        let refusal = device
            .zeros::<u8>(too_many)
            .expect_err("no device has that much");
        assert_eq!(refusal.kind(), branchstat::ErrorKind::Unavailable);
    }
    with_a_loss(device, &module, |_| Ok(()))?;
    kept.push((device.upload(&[60; 1000])?, 60));
    for (buffer, number) in &kept {
        assert!(device.read(buffer)? == vec![*number; buffer.len()]);
    }
    Ok(())
}

fn a_write_through_const_outside_runs_is_kept(device: &Device) -> Outcome {
    let module = code(device, KERNELS)?;
    let count = device.upload(&[5])?;
    device.launch(&module, "tick", (1, 1), &count)?;
    with_a_loss(device, &module, |_| Ok(()))?;
    assert_eq!(device.read(&count)?, [6]);
    Ok(())
}

fn an_address_that_is_not_stored_again_stops_the_experiment(device: &Device) -> Outcome {
    let module = code(device, KERNELS)?;
    let buffers = [(); 8].map(|()| device.zeros::<u64>(2).unwrap());
    for buffer in &buffers {
        device.launch(&module, "link_by_chance", (1, 1), buffer)?;
    }
    let outcome = with_a_loss(device, &module, |_| Ok(()));
    assert_refused(outcome, &["stored the address of a variable"]);
    Ok(())
}
