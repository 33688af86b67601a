//! Kernels that fault or hang, and the workers that absorb them.

use std::time::Duration;

use branchstat::ErrorKind;
use branchstat::prelude::*;

use crate::support::{Outcome, assert_refused, code, integers, kernels, on_both, texts};

on_both!(
    planted_faults_and_overlong_runs_cost_only_themselves,
    a_new_worker_has_what_the_last_one_had,
    a_fault_outside_any_run_leaves_the_device_usable,
    a_long_setup_is_shortened_and_still_restores,
    a_solver_that_fails_keeps_the_counts_before_it,
    an_experiment_whose_first_runs_all_fault_stops,
);

const THREADS: usize = 64;
const BAD_ADDRESS: i32 = 1;
const FAILED_ASSERT: i32 = 2;
const OVERLONG: i32 = 3;

struct Bench {
    device: Device,
    module: Module,
    weights: Buffer<u32>,
}

impl Bench {
    fn on(device: Device) -> branchstat::Result<Self> {
        Ok(Self {
            module: kernels(&device, "faults")?,
            weights: device.upload(&Vec::from_iter(0..THREADS as u32))?,
            device,
        })
    }

    fn draw(&self, sim: &Sim, trouble: i32) -> branchstat::Result<Buffer<u32>> {
        let out = sim.zeros::<u32>(THREADS)?;
        let args = (&self.weights, &out, sim.seed(), trouble);
        sim.launch(&self.module, "draw", THREADS, args)?;
        Ok(out)
    }

    /// A failed assertion would not cost a CPU's worker, but a time-out does.
    fn lose_worker(&self) -> Outcome {
        let experiment = Experiment::new("lost").timeout(Duration::from_millis(200));
        let outcome = experiment.run(&self.device, |sim| self.draw(sim, OVERLONG).map(drop));
        assert_refused(outcome, &["longer than the limit"]);
        Ok(())
    }
}

fn failed_runs(results: &Results) -> Vec<(u64, String, String)> {
    let runs = results.runs().lazy().filter(col("status").neq(lit("ok")));
    let runs = runs.collect().unwrap();
    let rows = integers(&runs, "run").into_iter();
    let rows = rows
        .zip(texts(&runs, "status"))
        .zip(texts(&runs, "message"));
    rows.map(|((run, status), message)| (run, status.into(), message.into()))
        .collect()
}

fn counts_where(results: &Results, is_wanted: impl Fn(u64) -> bool) -> DataFrame {
    let counts = results.counts();
    let wanted = integers(&counts, "run").into_iter().map(is_wanted);
    counts.filter(&wanted.collect()).unwrap()
}

fn planted(run: u64) -> i32 {
    match run {
        1234 | 7777 => OVERLONG,
        _ if run % 1000 == 499 => BAD_ADDRESS,
        _ if run % 1000 == 500 => FAILED_ASSERT,
        _ => 0,
    }
}

fn check_planted(bench: &Bench, runs: u64) -> Outcome {
    let experiment = Experiment::new("planted")
        .runs(runs)
        .timeout(Duration::from_secs(2));
    let run = |trouble: fn(u64) -> i32| {
        experiment.run(&bench.device, |sim| {
            let out = bench.draw(sim, trouble(sim.run()))?;
            sim.launch(&bench.module, "tally", THREADS, &out)
        })
    };
    let (troubled, clean) = (run(planted)?, run(|_| 0)?);

    let failed = failed_runs(&troubled);
    let expected = Vec::from_iter((0..runs).filter(|&run| planted(run) != 0));
    assert_eq!(Vec::from_iter(failed.iter().map(|row| row.0)), expected);
    for (run, status, message) in failed {
        let is_overlong = planted(run) == OVERLONG;
        assert_eq!(status, if is_overlong { "timeout" } else { "fault" });
        assert!(message.contains("`draw`"), "{message}");
        let quotes_assertion = message.contains("trouble != failed_assert");
        assert_eq!(quotes_assertion, planted(run) == FAILED_ASSERT, "{message}");
    }
    let others = |results| counts_where(results, |run| planted(run) == 0);
    assert_eq!(
        others(&troubled).height(),
        6 * (runs as usize - expected.len())
    );
    assert_eq!(others(&troubled), others(&clean));
    assert!(integers(&others(&clean), "hits").iter().sum::<u64>() > runs);
    assert_eq!(troubled.runs()["seed"], clean.runs()["seed"]);
    assert!(troubled.manifest().notes.is_empty());
    Ok(())
}

fn planted_faults_and_overlong_runs_cost_only_themselves(device: &Device) -> Outcome {
    check_planted(&Bench::on(device.clone())?, 10_000)
}

#[test]
#[ignore = "needs a GPU"]
fn several_gpus_share_the_runs() -> Outcome {
    let bench = Bench::on(Device::in_worker("gpu:0,0")?)?;
    assert!(bench.device.info().name.starts_with("2 × "));
    assert_refused(Device::in_worker("gpu:0,99"), &["no GPU 99"]);
    check_planted(&bench, 2_000)
}

fn a_new_worker_has_what_the_last_one_had(device: &Device) -> Outcome {
    let bench = Bench::on(device.clone())?;
    let Bench { device, module, .. } = &bench;
    let times = device.zeros::<u32>(THREADS)?;
    device.launch(module, "stamp", THREADS, &times)?;
    device.launch(module, "point_at", 1, &times)?;
    device.write_variable(module, "offset", 7)?;
    let look_up = || {
        Experiment::new("look_up").runs(20).run(device, |sim| {
            sim.launch(module, "look_up", THREADS, (sim.seed(),))
        })
    };
    let (stamped, before) = (device.read(&times)?, look_up()?);

    bench.lose_worker()?;
    assert_eq!(look_up()?.counts(), before.counts());
    assert_eq!(device.read(&times)?, stamped);
    assert_eq!(device.read_variable::<u32>(module, "launches")?, [1]);
    Ok(())
}

fn a_fault_outside_any_run_leaves_the_device_usable(device: &Device) -> Outcome {
    let bench = Bench::on(device.clone())?;
    let out = bench.device.zeros::<u32>(THREADS)?;
    let draw = |trouble| {
        let args = (&bench.weights, &out, 5, trouble);
        bench.device.launch(&bench.module, "draw", THREADS, args)
    };
    let before = (draw(0)?, bench.device.read(&out)?);
    let error = draw(BAD_ADDRESS).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert!(error.to_string().contains("in `draw`"), "{error}");
    assert_eq!(bench.device.read(&out)?, before.1);
    assert_eq!(draw(0)?, before.0);
    Ok(())
}

fn a_long_setup_is_shortened_and_still_restores(device: &Device) -> Outcome {
    let bench = Bench::on(device.clone())?;
    let device = &bench.device;
    let module = code(
        device,
        "__device__ int* target; __device__ int total;
         __global__ void add(const int* step) { total += *step, *target += *step; }",
    )?;
    let (sum, step) = (device.zeros::<i32>(1)?, device.zeros::<i32>(1)?);
    device.write_variable(&module, "target", &sum)?;
    for amount in 1..=3000 {
        device.write(&step, &[amount])?;
        device.launch(&module, "add", 1, &step)?;
    }
    bench.lose_worker()?;
    device.launch(&module, "add", 1, &step)?;
    assert_eq!(device.read(&sum)?, [3000 * 3003 / 2]);
    assert_eq!(
        device.read_variable::<i32>(&module, "total")?,
        [3000 * 3003 / 2]
    );
    Ok(())
}

fn a_solver_that_fails_keeps_the_counts_before_it(device: &Device) -> Outcome {
    let bench = Bench::on(device.clone())?;
    let experiment = Experiment::new("solver")
        .runs(6)
        .timeout(Duration::from_secs(1));
    let results = experiment.run(&bench.device, |sim| {
        // Run 1 faults, run 2 does so after asking for its counts, and run 4 never converges.
        while sim.step() < 5 || sim.run() == 4 {
            let is_bad = sim.step() == 3 && [1, 2].contains(&sim.run());
            sim.read(&bench.draw(sim, if is_bad { BAD_ADDRESS } else { 0 })?)?;
            if sim.run() == 2 {
                sim.hits("small")?;
            }
            sim.next_step();
        }
        Ok(())
    })?;
    let statuses = ["ok", "fault", "fault", "ok", "timeout", "ok"];
    assert_eq!(texts(&results.runs(), "status"), statuses);
    assert!(
        failed_runs(&results)[..2]
            .iter()
            .all(|row| row.2.contains("in `draw`"))
    );
    for (run, fewest_steps) in [5, 3, 3, 5, 6, 5].into_iter().enumerate() {
        let visits = integers(&counts_where(&results, |own| own == run as u64), "visits");
        let steps = visits.iter().filter(|&&visits| visits == THREADS as u64);
        assert!(steps.count() >= fewest_steps, "run {run}: {visits:?}");
    }
    Ok(())
}

fn an_experiment_whose_first_runs_all_fault_stops(device: &Device) -> Outcome {
    let bench = Bench::on(device.clone())?;
    let outcome = Experiment::new("hopeless")
        .runs(1_000_000)
        .run(&bench.device, |sim| {
            bench.draw(sim, FAILED_ASSERT).map(drop)
        });
    assert_refused(outcome, &["every run so far has failed", "failed_assert"]);
    Ok(())
}

#[test]
fn on_the_cpu_a_crash_is_a_fault_with_no_worker_too() -> Outcome {
    let open = || Device::in_process(DeviceKind::Cpu);
    let (device, other) = (open()?, open()?);
    // The buffers of another device must not crowd these out of their place apart.
    let _held = Vec::from_iter((0..20).map(|_| other.upload(&[0.0_f32; 5])));
    let module = code(
        &device,
        "__global__ void write(float* out, long long at) { out[at] = 1; }
         __global__ void read(float* out, long long at) { *out = out[at]; }
         __global__ void divide(float* out, long long by) { *out = 7 / by; }
         __device__ __noinline__ float deep(float* out, long long n) {
           volatile float local[100] = {*out};
           return n ? deep(out, n - 1) + local[n % 100] : 0;
         }
         __global__ void recurse(float* out, long long n) { *out = deep(out, n); }",
    )?;
    for (kernel, len, argument, phrase) in [
        (
            "write",
            1000,
            1000_i64,
            "byte 4000 of a buffer of 4000 bytes",
        ),
        ("read", 1000, 1001, "byte 4004 of a buffer of 4000 bytes"),
        ("write", 5, 5, "wrote past the end of a buffer of 20 bytes"),
        ("write", 5, 70_000, "byte 280000 of a buffer of 20 bytes"),
        ("write", 1024, -1, "4 bytes before a buffer of 4096 bytes"),
        ("write", 5, i32::MIN.into(), ""),
        ("divide", 1, 0, "divided an integer by zero"),
        ("recurse", 1, 1 << 40, "ran out of stack"),
    ] {
        let out = device.zeros::<f32>(len)?;
        let outcome = device.launch(&module, kernel, 1, (&out, argument));
        assert_refused(outcome, &[&format!("in `{kernel}`"), phrase]);
        device.launch(&module, "write", 1, (&out, len - 1))?;
    }
    assert_refused(device.zeros::<f32>(1 << 45), &["not enough memory"]);
    Ok(())
}

#[test]
fn a_crash_inside_printf_holds_up_no_other_thread() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        r#"#include <cstdio>
        __global__ void say(int run) {
          for (long long start = clock64(); clock64() - start < 20000000;) {}
          if (run > 0) std::printf("%s %d", (char*)8, run);
        }"#,
    )?;
    let experiment = Experiment::new("say")
        .runs(3)
        .timeout(Duration::from_secs(10));
    let results = experiment.run(&device, |sim| {
        sim.launch(&module, "say", (4, 1), (sim.run(),))
    })?;
    assert_eq!(texts(&results.runs(), "status"), ["ok", "fault", "fault"]);
    Ok(())
}

#[test]
fn a_crash_of_the_worker_itself_is_pinned_on_its_run() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        "__global__ void first() { COUNT_EVENT(\"first\"); }
         __global__ void second(int run) { if (run == 70) __builtin_abort(); }",
    )?;
    let results = Experiment::new("abort").runs(100).run(&device, |sim| {
        sim.launch(&module, "first", 3, ())?;
        sim.launch(&module, "second", 1, (sim.run(),))
    })?;
    let [(70, _, message)] = &failed_runs(&results)[..] else {
        panic!("{}", results.runs());
    };
    assert!(
        message.starts_with("in `second`") && message.contains("SIGABRT"),
        "{message}"
    );
    assert_eq!(integers(&results.counts(), "hits").iter().sum::<u64>(), 300);
    Ok(())
}
