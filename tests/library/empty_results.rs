//! A table with no rows has the columns and types that it would have with some.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_site_with_no_hits_keeps_its_value_columns,
    the_starters_exercise_ends_in_an_empty_table,
);

const KERNEL: &str = r#"__global__ void k(int limit) {
    const int i = threadIdx.x;
    COUNT_IF("low", i < limit, 0.5f * i, i, threadIdx.x, i > 0);
}"#;

fn experiment() -> Experiment {
    let samples = df!("x" => Vec::from_iter((0..20).map(uniform))).unwrap();
    let experiment = Experiment::new("low").sweep("n", [1, 2]).samples(samples);
    experiment.divergence()
}

fn run(device: &Device, experiment: Experiment, limit: i32) -> branchstat::Result<Results> {
    let module = code(device, KERNEL)?;
    experiment.run(device, |sim| {
        sim.record("residual", uniform(sim.seed()));
        sim.launch(&module, "k", 32, (limit,))
    })
}

fn columns(table: DataFrame) -> Vec<String> {
    let column = |it: &Column| format!("{}: {}", it.name(), it.dtype());
    table.columns().iter().map(column).collect()
}

fn reloaded(results: &Results) -> branchstat::Result<Results> {
    let scratch = Scratch::new();
    results.save(scratch.path("results"))?;
    Results::load(scratch.path("results"))
}

fn a_site_with_no_hits_keeps_its_value_columns(device: &Device) -> Outcome {
    let full = run(device, experiment(), 3)?;
    let expected = columns(full.witnesses_at("low")?);
    let values = ["0.5f * i: f64", "i: i64", "threadIdx.x: i64", "i > 0: i64"];
    assert_eq!(expected[5..], values);

    let (quiet, scratch) = (run(device, experiment(), 0)?, Scratch::new());
    let stored = experiment().save_to(scratch.path("a"), IfExists::Resume);
    let elsewhere = scratch.write("a.csv", "run,site,hits,visits\n0,low,0,9\n");
    let elsewhere = Results::load(elsewhere)?;
    let unkept = run(device, experiment().witnesses(0), 3)?;
    assert_eq!(columns(unkept.witnesses_at("low")?).len(), expected.len());
    for results in [
        reloaded(&quiet)?,
        run(device, stored, 0)?,
        Results::load(scratch.path("a"))?,
        full.filter(col("n").gt(9))?,
        full.divergence()?,
        reloaded(&Results::merge([("a", &elsewhere), ("b", &quiet)])?)?,
        Results::merge([("a", &unkept), ("b", &quiet)])?,
        quiet,
    ] {
        let witnesses = results.witnesses_at("low")?;
        assert_eq!(witnesses.height(), 0);
        assert_eq!(columns(witnesses), expected);
    }
    Ok(())
}

fn the_starters_exercise_ends_in_an_empty_table(device: &Device) -> Outcome {
    let starter = std::fs::read_to_string("cli/starter/kernels/variance.cu")?;
    let fixed = starter.replace("level + noise(state);", "level + noise(state) - level;");
    let (module, n, scratch) = (device.load(Source::code(fixed))?, 1024, Scratch::new());
    let results = Experiment::new("variance")
        .runs(5)
        .sweep("level", [300, 2000])
        .save_to(scratch.path("variance"), IfExists::Replace)
        .run(device, |sim| {
            let out = sim.zeros::<f32>(n)?;
            sim.launch(
                &module,
                "variance",
                n,
                (&out, n, sim.param("level")?, sim.seed()),
            )
        })?;
    assert_no_hits(&results.counts());
    results
        .plot_against("level")?
        .save(scratch.path("rate_by_level.svg"))?;
    let witnesses = results.witnesses_at("negative")?.lazy();
    let lowest = witnesses
        .sort(["mean"], Default::default())
        .limit(5)
        .collect()?;
    assert_eq!(lowest.height(), 0);
    assert_eq!(columns(lowest)[5..], ["v: f64", "mean: f64"]);
    Ok(())
}

type Query = fn(&Results) -> branchstat::Result<DataFrame>;

#[test]
fn every_table_keeps_its_columns_with_no_hits_and_with_no_runs() -> Outcome {
    let queries: [Query; _] = [
        |it| Ok(it.counts()),
        |it| Ok(it.runs()),
        |it| Ok(it.records()),
        |it| Ok(it.sites()),
        |it| Ok(it.witnesses()),
        |it| it.witnesses_kept(),
        |it| it.summary(),
        |it| it.summary_by(&[]),
        |it| it.summary_by(&["x", "step", "kernel"]),
        |it| it.divergence()?.summary(),
        |it| Ok(it.trend("n")?.table()),
        |it| Ok(it.worst_runs(3)?.table()),
        |it| Ok(it.unprobed()?.table()),
    ];
    // These name a site or a recorded number, which only a run that has been stored makes known.
    let of_known_names: [Query; _] = [
        |it| it.summary_by(&["residual"]),
        |it| Ok(it.trend("residual")?.table()),
        |it| Ok(it.show_witnesses("low")?.table()),
        |it| Ok(it.check(&[Budget::rate("low", 0.5)])?.table()),
    ];
    let (device, scratch) = (Device::cpu()?, Scratch::new());
    let (full, quiet) = (
        run(&device, experiment(), 3)?,
        run(&device, experiment(), 0)?,
    );
    let none = full.filter(col("n").gt(9))?;
    let idle = experiment().shard(40, 41);
    let idle = run(
        &device,
        idle.save_to(scratch.path("idle"), IfExists::Resume),
        3,
    )?;
    assert_eq!((none.run_count(), idle.run_count()), (0, 0));

    let all = [&queries[..], &of_known_names].concat();
    let mut wrong = Vec::new();
    for (name, results, queries) in [
        ("no hits", &quiet, &all[..]),
        ("filtered", &none, &all),
        ("reloaded", &reloaded(&none)?, &all),
        ("idle shard", &idle, &queries),
    ] {
        for (number, query) in queries.iter().enumerate() {
            let found = query(results).map(columns);
            if found.as_ref().ok() != Some(&columns(query(&full)?)) {
                wrong.push(format!("{name}, query {number}: {found:?}"));
            }
        }
        assert!(results.report()?.contains("What was run"), "{name}");
        let merged = Results::merge([("a", results), ("b", &full)])?;
        assert_eq!(merged.runs()["n"].dtype(), &DataType::Int64, "{name}");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");

    let (worse, same) = (quiet.compare(&full)?, quiet.compare(&quiet)?);
    assert_eq!(columns(same.table()), columns(worse.table()));
    assert_eq!(columns(same.worse_runs()?), columns(worse.worse_runs()?));
    Ok(())
}
