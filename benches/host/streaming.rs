//! Streaming runs to a folder and summarising them: the time and the peak memory of whole processes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use branchstat::Result;
use branchstat::prelude::*;

/// Has this benchmark do one experiment from Rust, in a process of its own: `RUNS` or `RUNS FOLDER`.
const JOB: &str = "BRANCHSTAT_BENCH_JOB";
const POINTS: u64 = 4;
const HOST_SITES: u64 = 8;

pub fn run() -> Result<()> {
    let (scratch, own) = (tempfile::tempdir()?, std::env::current_exe()?);
    // Cargo puts a benchmark in `deps`, one folder below the command.
    let command = || Command::new(own.with_file_name("../branchstat"));
    let source = Path::new("kernels/quadratic.cu").canonicalize()?;
    let text = std::fs::read_to_string("kernels/quadratic.toml")?
        .replace("\"quadratic.cu\"", &format!("{source:?}"))
        .replace("16384", "32");
    let file = scratch.path().join("small.toml");
    std::fs::write(&file, text)?;
    ExperimentFile::read(&file)?.run(&Device::cpu()?)?;

    println!(
        "{:<52}{:>9}{:>7}{:>9}",
        "streaming", "seconds", "CPU", "peak MB"
    );
    for runs in [1_000_000, 10_000_000] {
        let out = scratch.path().join("out");
        let run = |options: &[&str]| {
            let mut run = command();
            run.arg("run")
                .arg(&file)
                .arg("--out")
                .arg(&out)
                .args(options);
            run.args(["--device", "cpu", "--runs", &(runs / POINTS).to_string()]);
            run
        };
        let from_rust = |job: String| {
            let mut child = Command::new(&own);
            child.env(JOB, job);
            child
        };
        let summarise = |what: &str| {
            measure(runs, what, command().arg("summary").arg(&out))?;
            Ok::<_, Error>(std::fs::remove_dir_all(&out)?)
        };
        measure(runs, "`run`, 2 sites", &mut run(&[]))?;
        summarise("their summary")?;
        measure(
            runs,
            "`run`, the first of 2 shards",
            &mut run(&["--shard", "0/2"]),
        )?;
        measure(runs, "`run`, the rest", &mut run(&[]))?;
        summarise("their summary")?;
        if runs == 1_000_000 {
            measure(
                runs,
                "from Rust, 10 sites, in memory",
                &mut from_rust(runs.to_string()),
            )?;
        }
        let job = format!("{runs} {}", out.display());
        measure(runs, "from Rust, 10 sites", &mut from_rust(job))?;
        summarise("their summary")?;
    }
    Ok(())
}

/// Does the experiment that this process was started for, if it was.
pub fn job() -> Option<Result<()>> {
    let job = std::env::var(JOB).ok()?;
    let (runs, folder) = job.split_once(' ').unwrap_or((&job, ""));
    Some(from_rust(runs.parse().ok()?, folder))
}

fn from_rust(runs: u64, folder: &str) -> Result<()> {
    let device = Device::cpu()?;
    let module = device.load("kernels/quadratic.cu")?;
    let mut experiment = Experiment::new("small")
        .runs(runs / POINTS)
        .sweep("b_max", [0.5, 1.0, 2.0, 4.0]);
    if !folder.is_empty() {
        experiment = experiment.save_to(folder, IfExists::Refuse);
    }
    let names = Vec::from_iter((0..HOST_SITES).map(|site| format!("host_{site}")));
    let results = experiment.run(&device, |sim| {
        for (name, shift) in names.iter().zip(0..) {
            sim.add_counts(name, sim.seed() >> shift & 7, 100)?;
        }
        sim.launch(&module, "solve", 32, (32, sim.param("b_max")?, sim.seed()))
    })?;
    assert_eq!(results.count_rows(), runs * (2 + HOST_SITES));
    Ok(())
}

fn measure(runs: u64, what: &str, command: &mut Command) -> Result<()> {
    let began = Instant::now();
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?
        .id();
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, and the call writes nothing but it and `status`.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    if status != 0 {
        return Err(format!("{command:?} failed").into());
    }
    let cpu =
        [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + 1e-6 * it.tv_usec as f64);
    println!(
        "{:<52}{:>9.2}{:>7.2}{:>9.0}",
        format!("{runs} runs: {what}"),
        began.elapsed().as_secs_f64(),
        cpu[0] + cpu[1],
        usage.ru_maxrss as f64 * 1024e-6
    );
    Ok(())
}
