//! Summaries in groups, trends and the worst runs.

use std::collections::BTreeMap;

use branchstat::prelude::*;
use branchstat::stats::{Estimate, Tally};

use crate::support::*;

/// `rising` grows with `x` and `fading` falls with the step, while `level` does neither.
fn results() -> branchstat::Result<Results> {
    let samples = df!("x" => Vec::from_iter((0..60).map(|x| f64::from(x) / 4.0)))?;
    let experiment = Experiment::new("groups")
        .sweep("scheme", ["milstein", "euler"])
        .samples(samples);
    experiment.run(&Device::cpu()?, |sim| {
        for step in 0..2 + sim.run() / 2 % 3 {
            let noise = |site: u64| (sim.seed() >> (12 * step + 4 * site)) % 16;
            sim.add_counts("rising", noise(0) + 4 * sim.param("x")? as u64, 10_000)?;
            sim.add_counts("fading", noise(1) + 60 - 15 * step, 10_000)?;
            sim.add_counts("level", noise(2), 10_000)?;
            sim.add_events("event", noise(0) / 8 * step)?;
            sim.record("residual", 0.5f64.powi(step as i32));
            sim.next_step();
        }
        if sim.run() % 10 != 3 {
            sim.record(
                "final",
                if sim.run() == 0 {
                    f64::NAN
                } else {
                    sim.run() as f64
                },
            );
        }
        if sim.run() == 7 {
            Err("diverged".into())
        } else {
            Ok(())
        }
    })
}

fn of_site(table: DataFrame, site: &str) -> branchstat::Result<DataFrame> {
    Ok(table.lazy().filter(col("site").eq(lit(site))).collect()?)
}

#[test]
fn any_grouping_agrees_with_polars_summing_each_sample() -> Outcome {
    let results = results()?;
    for keys in [
        &[][..],
        &["scheme"],
        &["step"],
        &["kernel", "scheme"],
        &["step", "x:all", "scheme"],
    ] {
        let names = Vec::from_iter(
            keys.iter()
                .map(|key| key.trim_end_matches(":all"))
                .chain(["site"]),
        );
        let group = Vec::from_iter(names.iter().map(|&name| col(name)));
        let finished = results
            .counts()
            .lazy()
            .filter(col("complete").and(col("site").neq(lit("event"))));
        let of_runs = finished.group_by_stable([group.clone(), vec![col("run")]].concat());
        let of_runs = of_runs.agg([col("hits").sum(), col("visits").sum()]);
        let expected =
            of_runs
                .group_by(group.clone())
                .agg([col("run"), col("hits"), col("visits")]);
        let expected = expected.sort(names.clone(), Default::default()).collect()?;

        let found = results
            .summary_by(keys)?
            .lazy()
            .filter(col("visits").gt(lit(0)));
        let found = found.sort(names.clone(), Default::default()).collect()?;
        assert!(
            found.select(&names)?.equals(&expected.select(&names)?),
            "{keys:?}"
        );
        for row in 0..found.height() {
            let [ids, hits, visits] = ["run", "hits", "visits"].map(|name| {
                let cells = expected[name].list().unwrap().get_as_series(row).unwrap();
                Vec::from_iter(cells.u64().unwrap().into_no_null_iter())
            });
            // Each sample has a run for each of the two schemes.
            let mut samples = BTreeMap::<u64, Vec<Tally>>::new();
            for ((id, hits), visits) in ids.into_iter().zip(hits).zip(visits) {
                samples
                    .entry(id / 2)
                    .or_default()
                    .push(Tally { hits, visits });
            }
            let estimate = Estimate::of_samples(&Vec::from_iter(samples.into_values()), 0.05);
            assert_eq!(found["runs"].u64()?.get(row), Some(estimate.runs));
            assert_eq!(found["rate"].f64()?.get(row), estimate.rate());
            assert_eq!(
                found["rate_high"].f64()?.get(row),
                estimate.interval.map(|ends| ends.high)
            );
        }
    }
    Ok(())
}

#[test]
fn a_run_whose_rows_are_read_by_two_threads_counts_once() -> Outcome {
    let results = Experiment::new("long")
        .runs(3)
        .run(&Device::cpu()?, |sim| {
            for step in 0..70_001 {
                sim.record("parity", f64::from(step % 2));
                sim.add_counts("a", sim.run(), 2)?;
                sim.next_step();
            }
            Ok(())
        })?;
    assert_eq!(
        integers(&results.worst_runs(9)?.table(), "hits"),
        [140_002, 70_001]
    );
    let by_parity = results.summary_by(&["parity"])?;
    assert_eq!(
        (
            integers(&by_parity, "runs"),
            integers(&by_parity, "runs_with_hits")
        ),
        (vec![3; 2], vec![2; 2])
    );
    Ok(())
}

#[test]
fn continuous_parameters_are_put_in_bins() -> Outcome {
    let results = results()?;
    let bins = |key| of_site(results.summary_by(&[key])?, "level");
    assert_eq!(
        integers(&bins("x")?, "runs"),
        [11, 12, 12, 12, 12, 12, 12, 12, 12, 12]
    );
    let thirds = bins("x:3")?;
    assert_eq!(reals(&thirds, "x_min"), [0.0, 5.0, 10.0]);
    assert_eq!(reals(&thirds, "x"), [2.25, 7.25, 12.25]);
    assert_eq!(integers(&thirds, "failed_runs"), [1, 0, 0]);
    assert_eq!(reals(&bins("x:1:12.5")?, "x_max"), [0.75, 12.25, 14.75]);
    assert!(results.by(&["x:3"])?.overview()?.contains("5 to 9.75"));

    assert_refused(results.by(&["y"]), &["`y`", "`x`", "`step`", "`residual`"]);
    assert_refused(results.by(&["x:0"]), &["`x:5`"]);
    assert_refused(results.by(&["x", "x:2"]), &["twice"]);
    assert_refused(results.summary_by(&["scheme:2"]), &["not a number"]);
    Ok(())
}

#[test]
fn recorded_numbers_group_whole_runs_or_their_steps() -> Outcome {
    let results = results()?;
    let by_final = of_site(results.summary_by(&["final:2"])?, "level")?;
    // The two bins, NaN, and the runs that recorded nothing.
    assert_eq!(integers(&by_final, "runs"), [53, 53, 1, 12]);
    assert!(reals(&by_final, "final")[2].is_nan());

    let by_residual = of_site(results.summary_by(&["residual"])?, "fading")?.reverse();
    let by_step = of_site(results.summary_by(&["step"])?, "fading")?;
    assert_eq!(reals(&by_residual, "residual"), [1.0, 0.5, 0.25, 0.125]);
    assert_eq!(reals(&by_residual, "rate"), reals(&by_step, "rate"));
    Ok(())
}

#[test]
fn trends_are_found_where_they_are_and_nowhere_else() -> Outcome {
    let results = results()?;
    let along_x = results.trend("x")?.table();
    assert_eq!(texts(&along_x, "scheme")[3..5], ["milstein", "euler"]);
    assert_eq!(
        texts(&along_x, "direction"),
        ["rising", "unclear", "unclear", "unclear"].repeat(2)
    );

    let along_steps = results.by(&[])?.trend("step")?;
    assert_eq!(
        texts(&along_steps.table(), "direction"),
        ["unclear", "falling", "unclear", "rising"]
    );
    assert!((reals(&along_steps.table(), "slope")[1] + 15e-4).abs() < 1e-4);
    assert!(along_steps.to_string().contains("falling with step"));
    assert_refused(results.trend("scheme"), &["no order"]);
    Ok(())
}

#[test]
fn the_runs_that_hold_most_of_the_hits_are_named() -> Outcome {
    let results =
        Experiment::new("bursts")
            .runs(50)
            .sweep("x", [1, 2])
            .run(&Device::cpu()?, |sim| {
                let hits = [(41, 401), (8, 301)]
                    .iter()
                    .find(|(run, _)| *run == sim.run())
                    .map_or(1, |burst| burst.1);
                sim.add_counts("singular", hits, 1000)?;
                sim.add_counts("never", 0, 1000)
            })?;
    let worst = results.worst_runs(2)?;
    let table = worst.table();
    assert_eq!(
        (integers(&table, "run"), integers(&table, "x")),
        (vec![41, 8], vec![2, 1])
    );
    assert_eq!(
        integers(&table, "seed")[0],
        integers(&results.runs(), "seed")[41]
    );
    assert_eq!(
        reals(&table, "cumulative_share"),
        [401.0 / 800.0, 702.0 / 800.0]
    );
    assert!(
        worst
            .to_string()
            .contains("Half of the hits of `singular` are in 1 of 100 runs")
    );

    let words = results.by(&[])?.overview()?;
    assert!(words.contains("run 41 holds 50% of the hits"), "{words}");
    assert!(
        words.contains("no hits in 100 runs; up to 3.6% of runs could have one"),
        "{words}"
    );
    Ok(())
}
