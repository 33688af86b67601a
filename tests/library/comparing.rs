//! Two results against each other.

use branchstat::prelude::*;

use crate::importing::from_csv;
use crate::support::*;

fn version(is_fixed: bool, sim: &Sim) -> Outcome {
    let noise = |site: u64| (sim.seed() >> (8 * site)) % 20;
    sim.add_counts(
        "halved",
        (200 + noise(0)) / if is_fixed { 2 } else { 1 },
        1_000_000,
    )?;
    sim.add_counts("same", noise(1), 1_000_000)?;
    sim.add_counts("gone", if is_fixed { 0 } else { 1 + noise(2) }, 1_000_000)?;
    sim.add_counts("never", 0, 1000)?;
    sim.add_events("event", (10 + noise(3)) * if is_fixed { 3 } else { 1 })?;
    sim.add_events(if is_fixed { "new" } else { "old" }, 1)
}

#[test]
fn each_site_gets_a_ratio_and_a_corrected_test() -> Outcome {
    let run = |name, is_fixed| {
        Experiment::new(name)
            .runs(60)
            .run(&Device::cpu()?, |sim| version(is_fixed, sim))
    };
    let comparison = run("before", false)?.compare(&run("after", true)?)?;
    let table = comparison.table();
    assert_eq!(
        texts(&table, "site"),
        ["halved", "same", "gone", "never", "event", "old", "new"]
    );
    assert_eq!(
        texts(&table, "change"),
        [
            "lower", "unclear", "lower", "unclear", "higher", "untested", "untested"
        ]
    );
    let (low, high) = (reals(&table, "ratio_low"), reals(&table, "ratio_high"));
    for (row, truth) in [0.5, 1.0, 0.0, 3.0].into_iter().enumerate() {
        assert!(low[row] <= truth && truth < high[row], "{table}");
    }
    // Five tests were made, so the smallest p-value counts five times.
    assert_eq!(
        reals(&table, "p_adjusted")[0],
        5.0 * reals(&table, "p_value")[0]
    );

    let words = comparison.to_string();
    for phrase in [
        "lower in B, by a factor of at least 1.9",
        "no hits in either",
        "only in A",
        "only in B",
    ] {
        assert!(words.contains(phrase), "{phrase}: {words}");
    }
    assert!(!words.contains("share seeds"));
    assert!(
        comparison
            .plot()?
            .to_svg()?
            .contains("no hits in B: upper bound")
    );
    Ok(())
}

#[test]
fn sweep_points_are_compared_like_with_like() -> Outcome {
    let experiment = Experiment::new("both")
        .runs(30)
        .sweep("ratio", [1, 2])
        .sweep("fixed", [false, true]);
    let results = experiment.run(&Device::cpu()?, |sim| {
        version(sim.param("fixed")? > 0.0, sim)
    })?;
    let (before, after) = (
        results.filter(col("fixed").not())?,
        results.filter(col("fixed"))?,
    );
    let halved = |a: &Results, b| {
        Ok::<_, Error>(
            a.compare(b)?
                .table()
                .lazy()
                .filter(col("site").eq(lit("halved")))
                .collect()?,
        )
    };

    let table = halved(&before, &after)?;
    assert_eq!(
        (integers(&table, "ratio_value"), texts(&table, "change")),
        (vec![1, 2], vec!["lower"; 2])
    );
    assert_eq!(integers(&halved(&before.by(&[])?, &after)?, "runs_b"), [60]);
    let part = after.filter(col("ratio").eq(lit(2)))?;
    assert_eq!(
        texts(&halved(&before, &part)?, "change"),
        ["untested", "lower"]
    );
    assert!(
        results
            .compare(&results)?
            .to_string()
            .contains("share seeds or samples")
    );
    assert_refused(
        before.compare(&before.filter(lit(false))?),
        &["B", "no runs"],
    );
    Ok(())
}

#[test]
fn an_event_is_not_compared_with_a_condition() -> Outcome {
    let (event, condition) = (
        from_csv("run,site,hits\n0,a,1")?,
        from_csv("run,site,hits,visits\n0,a,1,2")?,
    );
    assert_refused(event.compare(&condition), &["`a` is an event in one"]);
    assert!(
        condition
            .compare(&condition)?
            .to_string()
            .contains("too few runs")
    );
    Ok(())
}

/// Its rate varies widely with the seed, and `factor` scales it.
fn skewed(experiment: Experiment, factor: f64) -> branchstat::Result<Results> {
    experiment.run(&Device::cpu()?, |sim| {
        let size = uniform(sim.seed()).powi(5);
        let factor = if factor != 1.0 && sim.run() == 7 {
            1.5
        } else {
            factor
        };
        sim.record("residual", 9.0);
        sim.next_step();
        sim.record("residual", factor * size);
        sim.record("unchanged", size);
        sim.add_counts("singular", (factor * (20.0 + 1e4 * size)) as u64, 1_000_000)
    })
}

#[test]
fn runs_with_one_seed_are_paired() -> Outcome {
    let experiment = || Experiment::new("fix").runs(200);
    let (before, after) = (skewed(experiment(), 1.0)?, skewed(experiment(), 0.9)?);
    let comparison = before.compare(&after)?;
    let table = comparison.table();
    assert_eq!(
        (texts(&table, "change"), integers(&table, "pairs")),
        (vec!["lower"], vec![200])
    );
    assert!(integers(&table, "runs_lower")[0] > 140);
    assert_eq!(integers(&comparison.worse_runs()?, "run_b"), [7]);
    assert!(
        comparison
            .to_string()
            .contains("Worse in B at `singular`: run 7")
    );
    let records = comparison.records()?;
    assert_eq!(texts(&records, "record"), ["residual", "unchanged"]);
    assert_eq!(texts(&records, "change"), ["lower", "unclear"]);

    let regression = after.compare(&before)?;
    assert_eq!(
        (comparison.verdict(), regression.verdict()),
        (Verdict::Held, Verdict::Exceeded)
    );
    assert_eq!(regression.verdict_on(&["residual"])?, Verdict::Exceeded);
    assert_eq!(regression.verdict_on(&["unchanged"])?, Verdict::Held);
    assert_refused(
        regression.verdict_on(&["singluar"]),
        &["no site `singluar`"],
    );

    // More runs on one side leave the pairs as they were, and other seeds leave none.
    let longer = before
        .compare(&skewed(experiment().runs(300), 0.9)?)?
        .table();
    assert_eq!(reals(&longer, "p_value"), reals(&table, "p_value"));
    let unpaired = before.compare(&skewed(experiment().seed(1), 0.9)?)?.table();
    assert_eq!(
        (texts(&unpaired, "change"), unpaired["pairs"].null_count()),
        (vec!["unclear"], 1)
    );
    Ok(())
}

#[test]
fn files_are_paired_by_their_seeds_in_any_order() -> Outcome {
    let file = |factor: u64, id: fn(u64) -> u64| {
        let row = |seed: u64| {
            format!(
                "{},{seed},{},a,{},1000000\n",
                id(seed),
                id(seed) % 7,
                factor * seed * seed
            )
        };
        from_csv(&format!(
            "run,seed,seconds,site,hits,visits\n{}",
            String::from_iter((0..40).map(row))
        ))
    };
    let table = file(100, |seed| seed)?
        .compare(&file(97, |seed| 99 - seed)?)?
        .table();
    assert_eq!(
        (texts(&table, "change"), integers(&table, "pairs")),
        (vec!["lower"], vec![40])
    );
    Ok(())
}

#[test]
fn events_of_any_size_keep_their_ratio() -> Outcome {
    let file = |least: u64| {
        let row = |run: u64| format!("{run},e,{}\n", 10u64.pow(15) * (run % 4 + least));
        from_csv(&format!(
            "run,site,hits\n{}",
            String::from_iter((0..20).map(row))
        ))
    };
    let table = file(2)?.compare(&file(5)?)?.table();
    assert!((reals(&table, "ratio")[0] - 6.5 / 3.5).abs() < 1e-9);
    assert_eq!(texts(&table, "change"), ["higher"]);
    Ok(())
}

#[test]
fn results_compared_with_themselves_never_change() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        r#"__global__ void k(unsigned seed, int x) {
            unsigned h = (seed + threadIdx.x) * 2654435761u >> 20;
            COUNT_IF("named", h % 50 < x);
            if (h % 7 == 0) COUNT_EVENT("event");
            if (h % 7 == 0) h += 3;
            COUNT_IF("never", h > 1 << 20);
        }"#,
    )?;
    for seed in 0..12 {
        let mut experiment = Experiment::new("self")
            .seed(seed)
            .runs(1 + seed * 3)
            .sweep("x", [1, 5])
            .divergence();
        if seed % 2 == 1 {
            experiment = experiment.samples(df!("y" => [0.1, 0.2, 0.4, 0.8, 0.9])?);
        }
        let results = experiment.run(&device, |sim| {
            let own = if seed % 3 == 0 { 0 } else { sim.seed() };
            for _ in 0..2 {
                sim.launch(&module, "k", 64, (own as u32, sim.integer::<i32>("x")?))?;
                sim.next_step();
            }
            sim.record(
                "r",
                if own % 9 == 1 {
                    f64::NAN
                } else {
                    (own % 5) as f64
                },
            );
            if seed % 4 == 1 && own % 11 == 1 {
                Err("diverged".into())
            } else {
                Ok(())
            }
        })?;
        for view in [
            results.divergence()?,
            results.allow_failed(99),
            results.clone(),
        ] {
            for keys in [&["x"][..], &[], &["step", "kernel"], &["r"]] {
                let comparison = view.by(keys)?.compare(&view)?;
                for table in [comparison.table(), comparison.records()?] {
                    let is_unchanged = |change: &&str| ["unclear", "untested"].contains(change);
                    assert!(
                        texts(&table, "change").iter().all(is_unchanged),
                        "{comparison}"
                    );
                }
                assert!(
                    reals(&comparison.table(), "ratio")
                        .iter()
                        .all(|&ratio| ratio == 1.0)
                );
                assert_eq!(comparison.worse_runs()?.height(), 0);
            }
        }
        assert_refused(
            results.divergence()?.compare(&results),
            &["warps", "threads"],
        );
    }
    Ok(())
}

#[test]
fn a_side_that_lacks_the_hard_inputs_is_no_improvement() -> Outcome {
    // The last quarter of the inputs is hard, and B is three times as bad on those that it has.
    let file = |column: &str, runs: u64, factor: u64| {
        let row = |run: u64| {
            let key = if column == "dt" { run / 100 } else { run };
            let hits = factor * (10 + run % 7) * if run < 300 { 1 } else { 50 };
            format!("{run},{key},a,{hits},100000\n")
        };
        from_csv(&format!(
            "run,{column},site,hits,visits\n{}",
            String::from_iter((0..runs).map(row))
        ))
    };
    for (column, change, verdict) in [
        ("seed", "higher", Verdict::Exceeded),
        ("Sample", "higher", Verdict::Exceeded),
        ("dt", "untested", Verdict::Undecided),
    ] {
        let (all, easy) = (file(column, 400, 1)?, file(column, 300, 3)?);
        let comparison = all.compare(&easy)?;
        assert_eq!(
            (texts(&comparison.table(), "change"), comparison.verdict()),
            (vec![change], verdict)
        );
        // Nor do the pairs clear a B whose further inputs are much worse.
        assert_eq!(
            texts(&easy.compare(&all)?.table(), "status"),
            ["unlike_inputs"]
        );
    }
    Ok(())
}
