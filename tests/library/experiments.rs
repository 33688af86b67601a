//! Sweeps, seeds, steps and the independence of runs.

use std::time::Duration;

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_rate_known_from_theory_falls_in_its_interval,
    each_run_starts_from_the_same_state,
    a_buffer_can_be_input_and_output,
    every_run_keeps_its_own_counts,
    steps_records_and_host_counts,
    a_panic_leaves_the_device_usable,
);

const BELOW: &str =
    r#"__global__ void below(unsigned limit) { COUNT_IF("below", threadIdx.x < limit); }"#;

fn a_rate_known_from_theory_falls_in_its_interval(device: &Device) -> Outcome {
    let module = device.load("kernels/quadratic.cu")?;
    let results = Experiment::new("real roots").runs(400).run(device, |sim| {
        sim.launch(&module, "solve", 10_000, (10_000, 1.0, sim.seed()))
    })?;
    let summary = results.summary()?;
    let (low, high) = (
        reals(&summary, "rate_low")[0],
        reals(&summary, "rate_high")[0],
    );
    let theory = (5.0 + 3.0 * 4_f64.ln()) / 36.0;
    assert_eq!(tally(&summary, "real_roots").1, Some(4_000_000));
    assert!(
        low < theory && theory < high && high - low < 1e-3,
        "{summary}"
    );
    Ok(())
}

fn each_run_starts_from_the_same_state(device: &Device) -> Outcome {
    let module = kernels(device, "threads")?;
    let shared = device.upload(&[-1])?;
    device.launch(&module, "accumulate", 1, &shared)?;
    let results = Experiment::new("independent").runs(6).run(device, |sim| {
        assert_eq!(sim.read(&shared)?, [8]);
        let fresh = sim.zeros::<i32>(1)?;
        assert_eq!(sim.read(&fresh)?, [0]);
        sim.launch(&module, "accumulate", 1, &fresh)?;
        // From run 3 on, with a template that is first compiled in mid-run.
        let kernel = if sim.run() < 3 {
            "accumulate"
        } else {
            "accumulate_by<100>"
        };
        sim.launch(&module, kernel, 1, &shared)?;
        sim.record("total", sim.read(&shared)?[0]);
        sim.write(&shared, &[0])
    })?;
    assert_eq!(reals(&results.records(), "value"), [118.0; 6]);
    assert_eq!(device.read(&shared)?, [8]);
    device.launch(&module, "accumulate", 1, &shared)?;
    assert_eq!(device.read(&shared)?, [18]);
    Ok(())
}

fn a_buffer_can_be_input_and_output(device: &Device) -> Outcome {
    let (module, shared) = (kernels(device, "threads")?, device.upload(&[1, 2])?);
    let results = Experiment::new("in place").runs(2).run(device, |sim| {
        (0..3).try_for_each(|_| sim.launch(&module, "add_one", 2, (&shared, &shared)))?;
        sim.record("last", sim.read(&shared)?[1]);
        Ok(())
    })?;
    assert_eq!(reals(&results.records(), "value"), [5.0; 2]);
    Ok(())
}

fn every_run_keeps_its_own_counts(device: &Device) -> Outcome {
    let module = code(device, BELOW)?;
    let results = Experiment::new("many").runs(100_000).run(device, |sim| {
        sim.launch(&module, "below", 40, (sim.run() % 41,))
    })?;
    assert!(
        integers(&results.counts(), "hits")
            .into_iter()
            .eq((0..100_000).map(|run| run % 41))
    );
    assert!(
        integers(&results.counts(), "visits")
            .iter()
            .all(|&visits| visits == 40)
    );
    Ok(())
}

fn steps_records_and_host_counts(device: &Device) -> Outcome {
    let module = code(device, BELOW)?;
    let results = Experiment::new("solver").runs(2).run(device, |sim| {
        for step in 0..=sim.run() {
            sim.launch(&module, "below", 10, (step + 1,))?;
            sim.count_if("retry", true)?;
            assert_eq!(sim.hits("below")?, [1, 4][step as usize]);
            sim.launch(&module, "below", 10, (1,))?;
            sim.add_counts("retry", 1, 4)?;
            sim.add_events("restart", step)?;
            sim.record("residual", 0.5_f64.powi(step as i32));
            sim.next_step();
        }
        assert_eq!(sim.counts()?.height() as u64, 3 * (sim.run() + 1));
        Ok(())
    })?;
    let counts = results.counts();
    assert_eq!(
        counts.get_column_names(),
        [
            "run", "step", "kernel", "site", "hits", "visits", "complete"
        ]
    );
    assert_eq!(integers(&counts, "run"), [0, 0, 0, 1, 1, 1, 1, 1, 1]);
    assert_eq!(integers(&counts, "step"), [0, 0, 0, 0, 0, 0, 1, 1, 1]);
    assert_eq!(texts(&counts, "kernel")[..3], ["below", "(host)", "(host)"]);
    assert_eq!(integers(&counts, "hits"), [2, 2, 0, 2, 2, 0, 3, 2, 1]);
    assert_eq!(integers(&counts, "visits"), [20, 5, 20, 5, 20, 5]);
    assert_eq!(reals(&results.records(), "value"), [1.0, 1.0, 0.5]);

    let by_step = results.summary_by(&["step"])?;
    assert_eq!(integers(&by_step, "runs"), [2, 2, 2, 1, 1, 1]);
    assert_eq!(integers(&by_step, "hits"), [4, 4, 0, 3, 2, 1]);
    assert_eq!(tally(&results.summary()?, "restart"), (1, None));
    Ok(())
}

fn a_panic_leaves_the_device_usable(device: &Device) -> Outcome {
    let module = code(device, BELOW)?;
    let panicking = std::panic::AssertUnwindSafe(|| {
        Experiment::new("panic").run(device, |sim| {
            sim.launch(&module, "below", 10, (7,))?;
            panic!("on purpose")
        })
    });
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert_eq!(
        tally(&device.launch(&module, "below", 10, (2,))?, "below"),
        (2, Some(10))
    );
    Ok(())
}

fn on_host(experiment: &Experiment) -> branchstat::Result<Results> {
    experiment.run(&Device::cpu()?, |sim| {
        sim.count_if("odd", sim.seed() % 2 == 1).map(drop)
    })
}

#[test]
fn runs_go_through_all_points_before_the_next_repeat() -> Outcome {
    let experiment = Experiment::new("grid")
        .sweep("n", [1, 2])
        .sweep("scheme", ["a", "b", "c"]);
    let (few, more) = (on_host(&experiment)?, on_host(&experiment.runs(2))?);
    let runs = more.runs();
    assert_eq!(
        runs.get_column_names(),
        ["run", "n", "scheme", "seed", "status", "message"]
    );
    assert_eq!(runs["n"].dtype(), &DataType::Int64);
    assert_eq!(integers(&runs, "n"), [1, 1, 1, 2, 2, 2, 1, 1, 1, 2, 2, 2]);
    assert_eq!(texts(&runs, "scheme").concat(), "abcabcabcabc");
    assert!(runs.head(Some(6)).equals_missing(&few.runs()));
    assert_eq!(integers(&more.summary()?, "runs"), [2; 6]);
    Ok(())
}

#[test]
fn seeds_depend_only_on_the_run_and_the_experiment_s_seed() -> Outcome {
    let seeds =
        |experiment: Experiment| Ok::<_, Error>(integers(&on_host(&experiment)?.runs(), "seed"));
    let seeded = seeds(Experiment::new("a").seed(1).runs(4))?;
    assert_eq!(
        seeded,
        seeds(Experiment::new("b").seed(1).runs(2).sweep("x", [0.5, 1.5]))?
    );
    assert_ne!(seeded, seeds(Experiment::new("a").seed(2).runs(4))?);
    assert_ne!(seeds(Experiment::new("a"))?, seeds(Experiment::new("b"))?);
    Ok(())
}

#[test]
fn samples_are_pooled() -> Outcome {
    let samples = df!("x" => [0.5, 1.5, 2.5], "k" => [7_i32, 8, 9])?;
    let experiment = Experiment::new("sampled")
        .sweep("scale", [1, 10])
        .samples(samples)
        .param("offset", 100);
    let results = experiment.run(&Device::cpu()?, |sim| {
        sim.record(
            "y",
            sim.param("x")? * sim.param("scale")? + sim.param("offset")?,
        );
        sim.add_counts("k", sim.integer("k")?, 10)
    })?;
    assert_eq!(
        reals(&results.records(), "value"),
        [100.5, 105.0, 101.5, 115.0, 102.5, 125.0]
    );
    assert_eq!(
        integers(&results.counts(), "k"),
        integers(&results.counts(), "hits")
    );
    assert_eq!(integers(&results.summary()?, "hits"), [24, 24]);
    assert_eq!(results.filter(col("x").gt(lit(1.0)))?.counts().height(), 4);
    Ok(())
}

#[test]
fn a_failed_run_keeps_its_counts_and_is_left_out_of_rates() -> Outcome {
    let device = Device::cpu()?;
    let module = kernels(&device, "threads")?;
    let results = Experiment::new("failing").runs(20).run(&device, |sim| {
        sim.launch(&module, "insist", 1, (sim.run(),))?;
        sim.count_if("rare", false)?;
        if sim.run() == 5 {
            Err("the solver diverged".into())
        } else {
            Ok(())
        }
    })?;
    let runs = results.runs();
    assert_eq!(
        texts(&runs, "status")[2..7],
        ["ok", "fault", "ok", "error", "ok"]
    );
    let messages = texts(&runs, "message");
    assert!(
        messages[0].contains("threads.cu:") && messages[0].contains("value != 3"),
        "{messages:?}"
    );
    assert_eq!(messages[1], "the solver diverged");

    let incomplete = results
        .counts()
        .lazy()
        .filter(col("complete").not())
        .collect()?;
    assert_eq!(integers(&incomplete, "hits").iter().sum::<u64>(), 2);
    let rare = results.summary()?.tail(Some(1));
    assert_eq!(tally(&rare, "rare"), (0, Some(18)));
    assert_eq!(integers(&rare, "failed_runs"), [2]);
    assert_eq!(
        reals(&rare, "share_high"),
        [branchstat::stats::clopper_pearson(2, 20, 0.05).high]
    );
    Ok(())
}

#[test]
fn an_overlong_run_is_marked() -> Outcome {
    let experiment = Experiment::new("slow")
        .runs(3)
        .timeout(Duration::from_millis(500));
    for device in [Device::cpu()?, Device::in_process(DeviceKind::Cpu)?] {
        let results = experiment.run(&device, |sim| {
            std::thread::sleep(Duration::from_millis(if sim.run() == 1 { 600 } else { 0 }));
            Ok(())
        })?;
        assert_eq!(texts(&results.runs(), "status"), ["ok", "timeout", "ok"]);
    }
    Ok(())
}

#[test]
fn runs_that_cannot_differ_say_so() -> Outcome {
    let experiment = Experiment::new("same").runs(5);
    let unseeded = experiment.run(&Device::cpu()?, |sim| sim.add_counts("site", 1, 2))?;
    assert!(unseeded.to_string().contains("Nothing used the seed"));
    assert_eq!(texts(&unseeded.summary()?, "status"), ["identical_runs"]);
    assert!(on_host(&experiment)?.manifest().notes.is_empty());
    Ok(())
}
