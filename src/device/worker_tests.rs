//! Several CPU workers stand in for several GPUs, and `abort` for a fault that costs a worker.

use std::time::Duration;

use branchstat_device::Choice;
use polars::prelude::DataFrame;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Device, DeviceKind, Experiment, Result, Results, Source};

fn on_workers(count: usize) -> Result<Device> {
    Device::open(&vec![Choice::Cpu; count], true)
}

fn failed_runs(results: &Results) -> Result<Vec<u64>> {
    let runs = results.runs();
    let statuses = (0..).zip(runs["status"].str()?.iter());
    let failed = statuses.filter(|&(_, status)| status != Some("ok"));
    Ok(failed.map(|(run, _)| run).collect())
}

#[test]
fn workers_share_the_runs_and_agree_on_what_came_before() -> Result<()> {
    let device = on_workers(2)?;
    let module = device.load(Source::code(
        r#"#include <branchstat.cuh>
        __device__ int uses;
        __global__ void stamp(long long* time) { *time = clock64() % 1000003; }
        template <int N> __global__ void use(const long long* time, long long expected, int run) {
            if (run == 41) __builtin_abort();
            COUNT_IF("same", *time == expected && ++uses == 1);
        }"#,
    ))?;
    let time = device.zeros::<i64>(1)?;
    device.launch(&module, "stamp", 1, &time)?;
    let expected = device.read(&time)?[0];
    let results = Experiment::new("two").runs(200).run(&device, |sim| {
        let kernel = if sim.run() < 99 { "use<1>" } else { "use<2>" };
        sim.launch(&module, kernel, 1, (&time, expected, sim.run()))?;
        (sim.run() % 7 == 0)
            .then(|| sim.read(&time))
            .transpose()
            .map(drop)
    })?;
    let summary = results.summary()?;
    let cell = |name: &str| summary[name].get(0).map(|value| value.to_string());
    assert_eq!([cell("hits")?, cell("failed_runs")?], ["199", "1"]);
    Ok(())
}

const MIXER: &str = r#"#include <branchstat.cuh>
    __device__ unsigned state, *held;
    template <int N> __global__ void mix(unsigned* data, unsigned salt) {
        unsigned x = *data = *held = state = (state * 31 + *held) * 17 + *data + salt + N;
        for (unsigned i = 0; i < x % 50; i++) COUNT_IF("third", (x + i) % 3 == 0, x);
    }"#;
const NO_PROBES: &str = "__global__ void bump(unsigned* data, bool is_fatal) {
        if (is_fatal) __builtin_abort();
        ++*data;
    }";

/// Runs that do random things. Gives the results, and the runs that abort if `has_trouble`.
fn random_runs(device: &Device, seed: u64, has_trouble: bool) -> Result<(Results, Vec<u64>)> {
    let mixer = device.load(Source::code(MIXER))?;
    let plain = device.load(Source::code(NO_PROBES))?;
    let (shared, held) = (device.upload(&[5_u32])?, device.upload(&[7_u32])?);
    device.write_variable(&mixer, "held", &held)?;
    device.launch(&mixer, "mix<1>", 1, (&shared, 1))?;
    let (mut spare, mut guilty) = (Some(device.upload(&[9_u32])?), Vec::new());
    let experiment = Experiment::new("random").runs(150).seed(seed);
    let experiment = match seed % 3 {
        0 => experiment.timeout(Duration::from_secs(60)),
        _ => experiment,
    };
    let results = experiment.run(device, |sim| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(sim.seed());
        let mut own = sim.zeros::<u32>(1)?;
        let steps = random.random_range(0..6);
        let mut step = || {
            let salt: u32 = random.random();
            let data = [&shared, &own, spare.as_ref().unwrap_or(&held)][salt as usize % 3];
            match random.random_range(0..200) {
                0..3 => {
                    guilty.push(sim.run());
                    sim.launch(&plain, "bump", 1, (data, has_trouble))?;
                }
                3..5 => spare = None,
                5..9 => sim.record("rows", sim.counts()?.height() as f64),
                9..25 => sim.record("data", sim.read(data)?[0]),
                25..30 => sim.record("state", sim.read_variable::<u32>(&mixer, "state")?[0]),
                30..40 => sim.write_variable(&mixer, "state", salt)?,
                40..50 => sim.write_variable(&mixer, "held", &shared)?,
                50..60 => sim.write(data, &[salt])?,
                60..70 => own = sim.upload(&[salt])?,
                70 if salt.is_multiple_of(4) => drop(sim.upload(&vec![0_u8; 65 << 20])?),
                71..74 => sim.launch(&mixer, "mix<2>", 1, (data, salt))?,
                74..130 => sim.launch(&plain, "bump", 1, (data, false))?,
                _ => sim.launch(&mixer, "mix<1>", 1, (data, salt))?,
            }
            sim.next_step();
            Ok(())
        };
        // Some closures ignore errors.
        (0..steps).try_for_each(|_| {
            step().or_else(|e| sim.run().is_multiple_of(2).then_some(()).ok_or(e))
        })
    })?;
    guilty.dedup();
    Ok((results, guilty))
}

#[test]
fn lost_workers_change_nothing_for_the_other_runs() -> Result<()> {
    for seed in 0..4 {
        let (clean, _) = random_runs(&Device::in_process(DeviceKind::Cpu)?, seed, false)?;
        let (troubled, guilty) = random_runs(&on_workers(1 + seed as usize % 2)?, seed, true)?;
        assert_eq!(failed_runs(&troubled)?, guilty, "seed {seed}");
        assert_eq!(
            troubled.manifest().notes,
            clean.manifest().notes,
            "seed {seed}"
        );
        let of_others = |table: DataFrame| -> Result<DataFrame> {
            let runs = table["run"].u64()?.iter().flatten();
            Ok(table.filter(&runs.map(|run| !guilty.contains(&run)).collect())?)
        };
        for table in [Results::counts, Results::records, Results::witnesses] {
            let expected = of_others(table(&clean))?;
            assert!(expected.height() > 0);
            assert_eq!(of_others(table(&troubled))?, expected, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn a_launch_with_no_probes_may_lie_before_the_first_counts_of_a_worker() -> Result<()> {
    let device = on_workers(2)?;
    let (mixer, plain) = (
        device.load(Source::code(MIXER))?,
        device.load(Source::code(NO_PROBES))?,
    );
    let data = device.zeros::<u32>(1)?;
    device.write_variable(&mixer, "held", &data)?;
    let results = Experiment::new("gaps")
        .runs(60)
        .run(&device, |sim| match sim.run() % 4 {
            0 => sim.launch(&plain, "bump", 1, (&data, false)),
            _ => sim
                .launch(&mixer, "mix<1>", 1, (&data, 1))
                .and_then(|()| sim.read(&data).map(drop)),
        })?;
    assert_eq!(
        (failed_runs(&results)?, &results.manifest().notes),
        (vec![], &vec![])
    );
    Ok(())
}

/// Each new worker does this launch again, which takes longer than a run may.
#[test]
fn the_run_after_a_fault_is_not_charged_for_the_new_worker() -> Result<()> {
    let device = on_workers(1)?;
    let module = device.load(Source::code(
        "__global__ void nap() { for (long long start = clock64(); clock64() - start < 7e8;) {} }
        __global__ void step(int* out, int run) { if (run == 1) __builtin_abort(); }",
    ))?;
    device.launch(&module, "nap", 1, ())?;
    let out = device.zeros::<i32>(1)?;
    let experiment = Experiment::new("next")
        .runs(3)
        .timeout(Duration::from_millis(600));
    let results = experiment.run(&device, |sim| {
        sim.launch(&module, "step", 1, (&out, sim.run()))?;
        (sim.run() == 2)
            .then(|| sim.read(&out))
            .transpose()
            .map(drop)
    })?;
    assert_eq!(failed_runs(&results)?, [1]);
    Ok(())
}

#[test]
fn objects_made_with_new_outlive_a_worker() -> Result<()> {
    let device = on_workers(1)?;
    let module = device.load(Source::code(
        "__device__ int* objects[64];
        __global__ void make() { objects[blockIdx.x] = new int(blockIdx.x); }
        __global__ void use(int run) { if (*objects[threadIdx.x] != threadIdx.x || run == 1) __builtin_abort(); }",
    ))?;
    device.launch(&module, "make", (64, 1), ())?;
    let results = Experiment::new("new")
        .runs(4)
        .run(&device, |sim| sim.launch(&module, "use", 64, (sim.run(),)))?;
    assert_eq!(failed_runs(&results)?, [1]);
    Ok(())
}

#[test]
fn a_buffer_written_through_a_stored_address_survives_a_long_setup() -> Result<()> {
    let device = on_workers(1)?;
    let module = device.load(Source::code(
        "__device__ int* target;
        __global__ void aim(int* at) { target = at; }
        __global__ void add(bool is_fatal) { if (is_fatal) __builtin_abort(); ++*target; }",
    ))?;
    let sum = device.zeros::<i32>(1)?;
    device.launch(&module, "aim", 1, &sum)?;
    for _ in 0..3 {
        device.launch(&module, "add", 1, (false,))?;
        drop(device.upload(&vec![0_u8; 65 << 20])?);
    }
    assert!(device.launch(&module, "add", 1, (true,)).is_err());
    assert_eq!(device.read(&sum)?, [3]);
    Ok(())
}
