//! The CPU back end: kernels, many runs, and loading.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use branchstat::Result;
use branchstat::prelude::*;

const REPEATS: usize = 9;
const CLASSIC: &str = "benches/kernels/classic.cu";

pub fn run() -> Result<()> {
    let device = Device::in_worker("cpu")?;
    println!("On {device}\n");
    against_openmp(&device)?;
    reduction(&device)?;
    many_runs(&device)?;
    loading()
}

fn median(mut seconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut times: Vec<_> = (0..REPEATS).map(|_| seconds()).collect::<Result<_>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[REPEATS / 2])
}

fn wall<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64())
}

fn totals(counts: &DataFrame) -> Result<[u64; 2]> {
    Ok([counts["hits"].u64()?.sum(), counts["visits"].u64()?.sum()].map(Option::unwrap_or_default))
}

fn against_openmp(device: &Device) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (timed, checked) = (folder.path().join("timed"), folder.path().join("checked"));
    compile(&timed, &["-fopenmp", &format!("-DREPEATS={REPEATS}")])?;
    compile(&checked, &["-DCHECK", "-DREPEATS=1", "-ffp-contract=off"])?;
    let module = device.load(CLASSIC)?;

    println!(
        "{:22}{:>12}{:>12}{:>7}",
        "no barrier", "counted, ms", "OpenMP, ms", "ratio"
    );
    for (kernel, threads, cut) in [
        ("stream1", 1 << 25, 4295_u32),
        ("stream1", 1 << 25, 1 << 31),
        ("stream8", 1 << 25, 4295),
        ("stream8", 1 << 25, 1 << 31),
        ("kepler", 1 << 20, 0),
        ("heston", 1 << 14, 0),
    ] {
        let numbers = |program: &Path| -> Result<Vec<f64>> {
            let output = Command::new(program)
                .args([kernel, &threads.to_string(), &cut.to_string()])
                .output()?;
            Ok(String::from_utf8_lossy(&output.stdout)
                .split_whitespace()
                .flat_map(str::parse)
                .collect())
        };
        let (baseline, expected) = (numbers(&timed)?[0], numbers(&checked)?);
        let (input, output) = (device.zeros::<u32>(threads)?, device.zeros::<u32>(threads)?);
        let unused = device.zeros::<u64>(0)?;
        device.launch(&module, "fill", threads, (&input, threads))?;
        let counted = median(|| {
            let timing = device.time(
                &module,
                kernel,
                threads,
                (&input, &output, threads, cut, &unused),
            )?;
            assert_eq!(
                totals(&timing.counts)?.map(|total| total as f64)[..],
                expected,
                "{kernel}"
            );
            Ok(timing.duration.as_secs_f64())
        })?;
        let name = format!("{kernel}, rate {:.0e}", expected[0] / expected[1]);
        println!(
            "{name:22}{:12.2}{:12.2}{:7.2}",
            counted * 1e3,
            baseline * 1e3,
            counted / baseline
        );
    }
    Ok(())
}

fn compile(program: &Path, options: &[&str]) -> Result<()> {
    let mut compiler = Command::new("c++");
    compiler.args([
        "-std=c++17",
        "-O3",
        "-march=native",
        "-Ikernels/include",
        "benches/host/openmp.cpp",
    ]);
    match compiler
        .args(options)
        .arg("-o")
        .arg(program)
        .status()?
        .success()
    {
        true => Ok(()),
        false => Err("the OpenMP baseline does not compile".into()),
    }
}

fn reduction(device: &Device) -> Result<()> {
    const BLOCKS: usize = 4096;
    let values = Vec::from_iter((0..BLOCKS as u32 * 256).map(|i| i.wrapping_mul(0x9e37_79b9)));
    let exact = values
        .chunks(256)
        .map(|block| block.iter().map(|&value| u64::from(value)).sum::<u64>());
    let carries: u64 = exact.clone().map(|sum| sum >> 32).sum();

    let module = device.load("benches/kernels/reduction.cu")?;
    let (input, sums) = (device.upload(&values)?, device.zeros::<u32>(BLOCKS)?);
    let seconds = median(|| {
        let timing = device.time(&module, "tree_sum", (BLOCKS, 256), (&input, &sums))?;
        assert_eq!(totals(&timing.counts)?, [carries, BLOCKS as u64 * 255]);
        Ok(timing.duration.as_secs_f64())
    })?;
    assert!(
        device
            .read(&sums)?
            .into_iter()
            .eq(exact.map(|sum| sum as u32))
    );
    println!(
        "\ntree reduction of {} values: {:.1} ms\n",
        values.len(),
        seconds * 1e3
    );
    Ok(())
}

/// With so few threads, this is the library's own cost for each run.
fn many_runs(device: &Device) -> Result<()> {
    let module = device.load("benches/kernels/small_run.cu")?;
    let mut earlier = None;
    for runs in [10_000, 100_000, 1_000_000] {
        let seconds = median(|| {
            wall(|| {
                let results = Experiment::new("runs").runs(runs).run(device, |sim| {
                    sim.launch(
                        &module,
                        "small_run",
                        32,
                        (&sim.zeros::<f32>(32)?, sim.seed()),
                    )
                })?;
                assert_eq!(totals(&results.counts())?[1], 32 * runs);
                Ok(())
            })
        })?;
        let growth = earlier
            .replace(seconds)
            .map(|earlier| format!(", {:.1} times the above", seconds / earlier));
        println!(
            "{runs:9} runs of 32 threads: {:7.1} ms{}",
            seconds * 1e3,
            growth.unwrap_or_default()
        );
    }
    Ok(())
}

fn loading() -> Result<()> {
    let device = Device::in_worker("cpu")?;
    println!(
        "\nopening the device: {:.1} ms",
        median(|| wall(|| Device::in_worker("cpu")))? * 1e3
    );
    for file in [
        "benches/kernels/small_run.cu",
        "kernels/heston.cu",
        "tests/kernels/maths.cu",
    ] {
        let unseen = Source::file(file).define("UNSEEN", std::process::id());
        let (first, cached) = (
            wall(|| device.load(unseen.clone()))?,
            median(|| wall(|| device.load(unseen.clone())))?,
        );
        println!(
            "loading {file}: {:.0} ms, then {:.1} ms",
            first * 1e3,
            cached * 1e3
        );
    }
    println!();
    Ok(())
}
