//! Running a stored run again.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    one_hit_in_a_billion_visits_is_found_and_replayed,
    buffers_are_kept_as_they_were_before_the_hit,
    changed_source_and_counts_are_reported,
    automatic_probes_keep_their_operands_in_a_replay,
);

fn one_hit_in_a_billion_visits_is_found_and_replayed(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void search(unsigned run, unsigned needle) {
             const unsigned first = (run * 100000 + blockIdx.x * blockDim.x + threadIdx.x) * 100;
             for (unsigned i = first; i < first + 100; ++i) {
               const unsigned scrambled = i * 0x9e3779b9;
               COUNT_IF("needle", scrambled == needle, i, scrambled);
               if (scrambled == needle) COUNT_EVENT("bare");
             }
           }"#,
    )?;
    let (planted, shape) = (731_415_926u32, (400, 250));
    let needle = planted.wrapping_mul(0x9e37_79b9);
    let simulate = |sim: &Sim| sim.launch(&module, "search", shape, (sim.run(), needle));
    let results = Experiment::new("haystack")
        .runs(100)
        .run(device, simulate)?;
    assert_eq!(
        tally(&results.summary()?, "needle"),
        (1, Some(1_000_000_000))
    );
    let found = results.witnesses_at("needle")?;
    let row = ["run", "block", "thread", "i", "scrambled"].map(|name| integers(&found, name)[0]);
    assert_eq!(row, [73, 56, 159, planted.into(), needle.into()]);

    let replayed = results.replay(73)?.run(device, simulate)?;
    assert!(
        replayed.counts_match() && replayed.changes().is_none(),
        "{replayed}"
    );
    assert_eq!(replayed.results().witnesses_at("needle")?, found);
    assert_eq!(
        integers(&replayed.results().witnesses_at("bare")?, "thread"),
        [159]
    );
    Ok(())
}

fn buffers_are_kept_as_they_were_before_the_hit(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void halve(float* __restrict__ x, const signed char flags[], float least) {
             COUNT_IF("flagged", flags[threadIdx.x] < 0);
             COUNT_IF("small", (x[threadIdx.x] /= 2) < least);
           }"#,
    )?;
    let simulate = |sim: &Sim| {
        let (x, flags) = (sim.upload(&[16f32, 64.])?, sim.upload(&[-1i8, 1])?);
        (0..6).try_for_each(|_| sim.launch(&module, "halve", 2, (&x, &flags, sim.param("least")?)))
    };
    let results = Experiment::new("halve")
        .sweep("least", [0.0, 3.0])
        .run(device, simulate)?;

    let replayed = results
        .replay(1)?
        .keep_buffers_at("small")
        .run(device, simulate)?;
    let snapshot = replayed.snapshot()?;
    assert_eq!(snapshot.launch, 2);
    assert_eq!(snapshot.buffer("x")?, df!("x" => [4f32, 16.])?);
    assert_eq!(snapshot.buffer("flags")?, df!("flags" => [-1, 1])?);

    let replay = results.replay(0)?;
    assert_eq!(
        replay
            .clone()
            .keep_buffers()
            .run(device, simulate)?
            .snapshot()?
            .launch,
        0
    );
    assert_refused(
        replay
            .clone()
            .keep_buffers_at("small")
            .run(device, simulate)?
            .snapshot(),
        &["no launch hit"],
    );
    assert_refused(
        replay.keep_buffers_at("smal").run(device, simulate),
        &["small"],
    );
    Ok(())
}

fn changed_source_and_counts_are_reported(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let source = std::fs::read_to_string("kernels/quadratic.cu")?;
    scratch.write("quadratic.cu", &source);
    let path = scratch.write("quadratic.toml", std::fs::read("kernels/quadratic.toml")?);
    let mut file = ExperimentFile::read(&path)?;
    file.experiment = file.experiment.runs(3);
    file.run(device)?.save(scratch.path("out"))?;

    let replay = Results::load(scratch.path("out"))?.replay(10)?;
    assert_eq!(replay.file(), Some(path.canonicalize()?.as_path()));
    assert!(file.replay(&replay, device)?.counts_match());

    scratch.write("quadratic.cu", source.replace("2e-4f", "2e-1f"));
    let printed = file.replay(&replay, device)?.to_string();
    for phrase in [
        "Changed since the run was stored: `quadratic.cu`",
        "differ from those stored at `cancellation`.",
    ] {
        assert!(printed.contains(phrase), "{printed}");
    }
    Ok(())
}

fn automatic_probes_keep_their_operands_in_a_replay(device: &Device) -> Outcome {
    let source = Source::code(
        "__constant__ float pole;
         __global__ void invert(float* x) {
           if (x[threadIdx.x] > 2) x[threadIdx.x] = 7 / (x[threadIdx.x] - pole);
         }",
    );
    let module = device.load(source.auto(Auto::all()))?;
    device.write_variable(&module, "pole", 3.0)?;
    let simulate = |sim: &Sim| sim.launch(&module, "invert", 3, &sim.upload(&[1f32, 3., 4.])?);
    let results = Experiment::new("invert").run(device, simulate)?;
    assert_eq!(results.witnesses().height(), 0);

    let replayed = results.replay(0)?.run(device, simulate)?;
    assert!(replayed.counts_match(), "{replayed}");
    let witnesses = replayed.results().witnesses();
    assert_eq!(integers(&witnesses, "thread").len(), 4);
    assert_eq!(texts(&witnesses, "name"), ["operand 1", "operand 2"]);
    assert_eq!(reals(&witnesses, "value"), [7.0, 0.0]);
    Ok(())
}

#[test]
fn a_replay_sees_the_id_seed_and_parameters_of_its_run() -> Outcome {
    let (device, seen) = (Device::cpu()?, std::cell::RefCell::new(Vec::new()));
    let simulate = |sim: &Sim| {
        let reals = ["tolerance", "limit", "x"].map(|name| sim.param(name).unwrap());
        let (wide, scheme) = (sim.integer::<u64>("wide")?, sim.text("scheme")?.to_owned());
        seen.borrow_mut()
            .push((sim.run(), sim.seed(), reals, wide, scheme));
        sim.add_counts("site", 1, 2)
    };
    let experiment = |name| {
        Experiment::new(name)
            .param("tolerance", 0.1 + 0.2)
            .param("limit", f64::INFINITY)
            .param("wide", u64::MAX)
            .sweep("scheme", ["euler", "heun"])
            .samples(df!("x" => [0.25, 1e-300]).unwrap())
    };
    let (first, second) = (
        experiment("first").run(&device, simulate)?,
        experiment("second").run(&device, simulate)?,
    );
    let merged = Results::merge([("a", &first), ("b", &second.filter(col("run").gt(lit(0)))?)])?;
    let last = *integers(&merged.runs(), "run").last().unwrap();
    for (results, run, original) in [(&first, 2, 2), (&merged, last, 7)] {
        assert!(results.replay(run)?.run(&device, simulate)?.counts_match());
        assert_eq!(seen.borrow().last(), Some(&seen.borrow()[original]));
    }
    assert_refused(first.replay(4), &["no run 4", "0 to 3"]);
    Ok(())
}

#[test]
fn runs_that_counted_no_warps_are_not_taken_for_runs_with_no_splits() -> Outcome {
    let (device, mut file) = (
        Device::cpu()?,
        ExperimentFile::read("kernels/quadratic.toml")?,
    );
    file.experiment = file.experiment.runs(5);
    let plain = file.run(&device)?;
    file.experiment = file.experiment.runs(3).divergence();
    let detailed = file.run(&device)?;

    let warps = Results::merge([("detailed", &detailed), ("plain", &plain)])?.divergence()?;
    assert!(
        warps
            .summary()?
            .equals_missing(&detailed.divergence()?.summary()?)
    );
    let merged = Results::merge([("plain", &plain), ("detailed", &detailed)])?;
    assert_eq!(merged.run_count(), plain.run_count());
    assert!(
        merged
            .divergence()?
            .summary()?
            .equals_missing(&warps.summary()?)
    );
    assert_refused(plain.divergence(), &["no divergence"]);
    Ok(())
}

#[test]
fn a_failed_run_replays_up_to_its_failure() -> Outcome {
    let device = Device::cpu()?;
    let simulate = |sim: &Sim| match sim.count_if("third", sim.run() == 2)? {
        true => Err("it diverged".into()),
        false => Ok(()),
    };
    let results = Experiment::new("fails").runs(4).run(&device, simulate)?;
    let replayed = results.replay(2)?.run(&device, simulate)?;
    assert!(replayed.counts_match());
    assert!(
        replayed
            .to_string()
            .contains("The replay failed: it diverged"),
        "{replayed}"
    );
    Ok(())
}

#[test]
fn the_counts_of_a_launch_that_faults_are_not_taken_for_a_race() -> Outcome {
    let device = Device::cpu()?;
    let module = device.load(Source::code(
        r#"#include <branchstat.cuh>
        __global__ void k() {
            if (COUNT_IF("middle", blockIdx.x == 500)) *(volatile int*)8 = 1;
        }"#,
    ))?;
    let simulate = |sim: &Sim| match sim.run() {
        1 => sim.launch(&module, "k", (1000, 1), ()),
        _ => Ok(()),
    };
    let results = Experiment::new("faults").runs(2).run(&device, simulate)?;
    let replayed = results.replay(1)?.repeats(4).run(&device, simulate)?;
    assert!(replayed.is_repeatable(), "{replayed}");
    assert!(replayed.to_string().contains("failed in the same way"));
    Ok(())
}

#[test]
fn text_that_spells_a_number_stays_text() -> Outcome {
    let (device, scratch) = (Device::cpu()?, Scratch::new());
    let simulate = |sim: &Sim| {
        let is_text = |name| sim.text(name).is_ok();
        let are_texts = sim.text("norm")? == "inf" && is_text("fill") && is_text("swept");
        let are_numbers = sim.param("limit")? == f64::INFINITY && !is_text("limit");
        sim.count_if("as_given", are_texts && are_numbers).map(drop)
    };
    let experiment = Experiment::new("spelt")
        .param("norm", "inf")
        .param("fill", "NaN");
    let experiment = experiment
        .param("limit", f64::INFINITY)
        .sweep("swept", ["-inf"]);
    experiment
        .run(&device, simulate)?
        .save(scratch.path("out"))?;
    let stored = Results::load(scratch.path("out"))?;
    assert_eq!(tally(&stored.summary()?, "as_given"), (1, Some(1)));
    let merged = Results::merge([("only", &stored)])?;
    for results in [stored, merged] {
        assert!(results.replay(0)?.run(&device, simulate)?.counts_match());
    }
    Ok(())
}
