//! The kernels of the notebooks on warps, races and sums.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    every_way_of_counting_agrees,
    warps_split_as_the_formula_says,
    split_warps_are_those_of_the_32_lane_model,
    a_racy_maximum_is_flagged_and_the_right_one_is_not,
    a_tree_sums_any_length,
);

fn classic(device: &Device, name: &str) -> branchstat::Result<Module> {
    device.load(format!("kernels/classic/{name}.cu"))
}

fn every_way_of_counting_agrees(device: &Device) -> Outcome {
    let (module, n, shape) = (classic(device, "even")?, 100_000, (49, 256));
    let results = device.zeros::<u32>(n)?;
    let [global, blocks] = [(); 2].map(|()| device.zeros::<u32>(50).unwrap());
    device.launch(&module, "global_atomic", shape, (&results, n, 0.3, &global))?;
    device.launch(&module, "per_block", shape, (&results, n, 0.3, &blocks))?;
    device.launch(&module, "add_up", (1, 256), (&blocks, 49))?;
    let counts = device.launch(&module, "count_if", shape, (&results, n, 0.3, Arg::NULL))?;

    let evens = device
        .read(&results)?
        .iter()
        .filter(|&result| result % 2 == 0)
        .count() as u32;
    assert_eq!(
        [device.read(&global)?[0], device.read(&blocks)?[0]],
        [evens; 2]
    );
    assert_eq!(tally(&counts, "even"), (evens.into(), Some(n as u64)));
    Ok(())
}

/// The seeds are fixed. With other seeds, one interval in twenty would miss by chance.
fn warps_split_as_the_formula_says(device: &Device) -> Outcome {
    let (module, thresholds) = (classic(device, "warps")?, [0, 4, 50, 89, 98]);
    let experiment = Experiment::new("warps")
        .runs(2000)
        .sweep("threshold", thresholds);
    let results = experiment.divergence().run(device, |sim| {
        sim.launch(
            &module,
            "toss",
            (1, 200),
            (sim.param("threshold")?, sim.seed()),
        )
    })?;
    let p = thresholds.map(|threshold| f64::from(99 - threshold) / 100.0);
    let split = |p: f64, lanes| 1.0 - p.powi(lanes) - (1.0 - p).powi(lanes);
    let splits = p.map(|p| (6.0 * split(p, 32) + split(p, 8)) / 7.0);
    for (summary, expected) in [
        (results.summary()?, p),
        (results.divergence()?.summary()?, splits),
    ] {
        let intervals = reals(&summary, "rate_low")
            .into_iter()
            .zip(reals(&summary, "rate_high"));
        assert_eq!(intervals.len(), expected.len());
        for ((low, high), expected) in intervals.zip(expected) {
            assert!(
                (low..=high).contains(&expected),
                "{expected} is not in {low}..{high}"
            );
        }
    }
    Ok(())
}

fn split_warps_are_those_of_the_32_lane_model(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void flagged(const int* flags) {
             const int lane = threadIdx.x + 10 * threadIdx.y, i = 70 * blockIdx.x + lane;
             if (COUNT_IF("outer", flags[i] > 0)) COUNT_IF("inner", flags[i] > 1);
           }"#,
    )?;
    let flags = Vec::from_iter((0..7000).map(|i: i32| (i * i % 97 == 3) as i32 + (i / 45 % 3)));
    let shared = device.upload(&flags)?;
    let results = Experiment::new("model").divergence().run(device, |sim| {
        sim.launch(&module, "flagged", Shape::grid(100, [10, 7, 1]), &shared)
    })?;
    for (site, least) in [("outer", 0), ("inner", 1)] {
        let warps = flags.chunks(70).flat_map(|block| block.chunks(32));
        let visiting = warps.filter(|warp| warp.iter().any(|&flag| flag >= least));
        let splits = |warp: &&[i32]| warp.contains(&least) && warp.iter().any(|&flag| flag > least);
        let expected = (
            visiting.clone().filter(splits).count() as u64,
            Some(visiting.count() as u64),
        );
        assert_eq!(tally(&results.divergence()?.counts(), site), expected);
    }
    Ok(())
}

fn a_racy_maximum_is_flagged_and_the_right_one_is_not(device: &Device) -> Outcome {
    let (module, n, groups) = (classic(device, "maximum")?, 32_768, 64);
    let simulate = |sim: &Sim| {
        let (values, best, at) = (
            sim.zeros::<f32>(n)?,
            sim.zeros::<f32>(groups)?,
            sim.zeros::<i32>(groups)?,
        );
        sim.launch(&module, "fill", n, (&values, &best, n, groups, sim.seed()))?;
        match sim.text("version")? {
            "one_word" => {
                let words = sim.zeros::<u64>(groups)?;
                sim.launch(&module, "one_word", n, (&values, &words, n, groups))?;
                sim.launch(
                    &module,
                    "unpack",
                    groups,
                    (&values, &words, &best, &at, groups),
                )?;
            }
            racy => sim.launch(&module, racy, n, (&values, &best, &at, n, groups))?,
        }
        sim.launch(&module, "verify", groups, (&values, &best, &at, n, groups))
    };
    let versions = ["read_early", "two_steps", "one_word"];
    let results = Experiment::new("maximum")
        .sweep("version", versions)
        .run(device, simulate)?;
    for (run, version) in [(0, "read_early"), (1, "two_steps")] {
        let differences = results
            .replay(run)?
            .repeats(10)
            .run(device, simulate)?
            .differences()?;
        assert_eq!(texts(&differences, "kernel")[0], version);
        let names = texts(&differences, "name");
        assert_eq!(names[0], "where");
        // Ties alone would make `where` vary. Only a thread that was overtaken gives a wrong index,
        // which the CPU's seeded orders always bring about, and a GPU only by chance.
        assert!(
            version != "two_steps" || device.is_gpu() || names.contains(&"wrong_index"),
            "{differences}"
        );
    }
    let right = results.replay(2)?.repeats(10).run(device, simulate)?;
    assert!(right.is_repeatable() && right.counts_match(), "{right}");
    assert_no_hits(&right.results().counts());
    Ok(())
}

fn a_tree_sums_any_length(device: &Device) -> Outcome {
    let module = classic(device, "tree_sum")?;
    for (kernel, length) in [
        ("interleaved", 10),
        ("interleaved", 40_000),
        ("sequential", 10_000_000),
    ] {
        let mut values = device.upload(&vec![1f32; length])?;
        while values.len() > 1 {
            let sums = device.zeros::<f32>(values.len().div_ceil(256))?;
            let shape = Shape::grid(sums.len(), 256);
            assert_refused(
                device.launch(&module, kernel, shape, (&sums, &values, values.len())),
                &["shared_bytes"],
            );
            let counts = device.launch(
                &module,
                kernel,
                shape.shared_bytes(1024),
                (&sums, &values, values.len()),
            )?;
            assert_eq!(
                tally(&counts, "padding").0 as usize,
                256 * sums.len() - values.len()
            );
            values = sums;
        }
        assert_eq!(device.read(&values)?, [length as f32]);
    }
    Ok(())
}
