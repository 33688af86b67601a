//! Many small runs, and steps with a solver in the loop, beside the same loops in CUDA C++.

use std::process::Command;
use std::time::Instant;

use branchstat::Result;
use branchstat::prelude::*;

use crate::{column, median};

const THREADS: usize = 65_536;
/// As `repeats` in `by_hand.cu`.
const STEPS: u64 = 20_000;

pub fn run(device: &Device) -> Result<()> {
    let [by_hand, step_by_hand, last_by_hand] = in_cuda_cpp()?;
    let module = device.load("benches/kernels/small_run.cu")?;
    let folder = tempfile::tempdir()?;
    let from_rust = |runs, is_stored| {
        let mut experiment = Experiment::new("small_run").runs(runs);
        if is_stored {
            experiment = experiment.save_to(folder.path(), IfExists::Replace);
        }
        experiment.run(device, |sim| {
            let out = sim.zeros::<f32>(THREADS)?;
            sim.launch(&module, "small_run", THREADS, (&out, sim.seed()))
        })
    };

    println!(
        "{:44}{by_hand:7.2} µs a run",
        "zero, launch and copy back, in CUDA C++"
    );
    for (interface, runs) in [
        ("Rust", 10_000),
        ("Rust", 100_000),
        ("Rust", 1_000_000),
        ("TOML", 100_000),
        ("Rust, stored", 100_000),
        ("Rust, stored", 1_000_000),
    ] {
        let (each, results) = microseconds_each(runs, || match interface {
            "TOML" => ExperimentFile::read("benches/kernels/small_run.toml")?.run(device),
            _ => from_rust(runs, interface != "Rust"),
        })?;
        check(device, &module, &results, &column(&results.runs(), "seed")?)?;
        println!(
            "{:44}{each:7.2} µs a run, {:.1} times faster",
            format!("{runs} runs from {interface}"),
            by_hand / each
        );
    }

    let (each, results) = microseconds_each(STEPS, || {
        Experiment::new("solver").run(device, |sim| {
            let (next, mut seed) = (sim.zeros::<u32>(1)?, 1);
            for _ in 0..STEPS {
                sim.launch(&module, "solver_step", THREADS, (&next, seed))?;
                sim.record("seed", seed);
                seed = sim.read(&next)?[0];
                sim.next_step();
            }
            assert_eq!(f64::from(seed), last_by_hand);
            Ok(())
        })
    })?;
    let seeds = results.records()["value"].cast(&DataType::UInt64)?;
    check(
        device,
        &module,
        &results,
        &seeds.u64()?.iter().flatten().collect::<Vec<_>>(),
    )?;
    println!(
        "\n{:44}{step_by_hand:7.2} µs",
        "a solver's step in CUDA C++, uncounted"
    );
    println!(
        "{:44}{each:7.2} µs, {:.2} times as long",
        "a solver's step from Rust, counted",
        each / step_by_hand
    );
    Ok(())
}

fn microseconds_each(count: u64, work: impl Fn() -> Result<Results>) -> Result<(f64, Results)> {
    let (mut times, mut results) = (Vec::new(), work()?);
    for _ in 0..5 {
        let start = Instant::now();
        let latest = work()?;
        times.push(start.elapsed().as_secs_f64() * 1e6 / count as f64);
        assert!(latest.counts().equals(&results.counts()));
        results = latest;
    }
    Ok((median(times), results))
}

fn check(device: &Device, module: &Module, results: &Results, seeds: &[u64]) -> Result<()> {
    let mut expected = Vec::new();
    for seeds in seeds.chunks(50_000) {
        let hits = device.zeros::<u64>(seeds.len())?;
        device.launch(
            module,
            "check",
            ([THREADS / 256, seeds.len()], 256),
            (&device.upload(seeds)?, &hits),
        )?;
        expected.extend(device.read(&hits)?);
    }
    assert!(column(&results.counts(), "hits")? == expected);
    assert!(
        column(&results.counts(), "visits")?
            .iter()
            .all(|&visits| visits == THREADS as u64)
    );
    Ok(())
}

fn in_cuda_cpp() -> Result<[f64; 3]> {
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("by_hand");
    let options = [
        "-O3",
        "-std=c++17",
        "-arch=native",
        "-DBRANCHSTAT_OFF",
        "-Ikernels/include",
    ];
    let built = Command::new("nvcc")
        .args(options)
        .args(["benches/gpu/by_hand.cu", "-o"])
        .arg(&program)
        .status();
    if !built.is_ok_and(|status| status.success()) {
        return Err("the baseline needs nvcc on the PATH".into());
    }
    let output = Command::new(program).output()?;
    let numbers = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<f64> = numbers.split_whitespace().flat_map(str::parse).collect();
    numbers.try_into().map_err(|_| "the baseline failed".into())
}
