//! The independent draw as the unit: repeats of a sample, and runs with no randomness.

use branchstat::prelude::*;

use crate::importing::from_csv;
use crate::support::*;

/// A run's rate is 0.03 x², with noise from its seed, so the rate over all x is 0.01.
fn sampled(trial: u64, samples: u64, repeats: u64) -> Experiment {
    let x = Vec::from_iter((0..samples).map(|row| uniform(1000 * trial + row)));
    let samples = df!("x" => x).unwrap();
    Experiment::new("sampled")
        .seed(trial)
        .samples(samples)
        .runs(repeats)
}

fn simulate(sim: &Sim) -> Outcome {
    let rate = 0.03 * sim.param("x")?.powi(2) * (0.9 + 0.2 * uniform(sim.seed()));
    sim.add_counts("never", 0, 1000)?;
    sim.add_events("large", u64::from(sim.param("x")? > 0.7))?;
    sim.add_counts("s", (rate * 1e6) as u64, 1_000_000)
}

/// In what percentage of trials the closure holds.
fn percent_of(trials: u64, holds: impl Fn(u64, &Device) -> branchstat::Result<bool>) -> f64 {
    let device = Device::cpu().unwrap();
    100.0
        * (0..trials)
            .filter(|&trial| holds(trial, &device).unwrap())
            .count() as f64
        / trials as f64
}

#[test]
fn repeated_samples_cover_the_rate_and_the_share() {
    let coverage = percent_of(200, |trial, device| {
        let summary = sampled(trial, 20, 20).run(device, simulate)?.summary()?;
        assert_eq!(integers(&summary, "independent_draws"), [20; 3]);
        let covers = |name: &str, row: usize, truth| {
            let [low, high] = ["low", "high"].map(|end| {
                summary[&format!("{name}_{end}") as &str]
                    .f64()
                    .unwrap()
                    .get(row)
            });
            low <= Some(truth) && Some(truth) <= high
        };
        Ok(covers("rate", 2, 0.01) && covers("share", 1, 0.3))
    });
    println!("covered in {coverage}%");
    assert!(coverage >= 94.0, "{coverage}");
}

#[test]
fn other_samples_of_one_population_seldom_differ_or_show_a_trend() {
    let alarms = percent_of(100, |trial, device| {
        let [a, b] = [0, 500].map(|shift| sampled(trial + shift, 20, 10).run(device, simulate));
        let table = a?.compare(&b?)?.table();
        Ok(table["p_value"].f64()?.get(2) <= Some(0.05))
    });
    let trends = percent_of(100, |trial, device| {
        let column = |shift| Vec::from_iter((0..20).map(|row| uniform(1000 * trial + shift + row)));
        let experiment =
            sampled(trial, 20, 10).samples(df!("x" => column(0), "idle" => column(500))?);
        let table = experiment.run(device, simulate)?.trend("idle")?.table();
        Ok(table["p_value"].f64()?.get(2) <= Some(0.05))
    });
    assert!(alarms <= 8.0 && trends <= 8.0, "{alarms}, {trends}");
}

#[test]
fn budgets_and_precision_count_samples() -> Outcome {
    let device = Device::cpu()?;
    let budgets = [
        Budget::rate("never", 0.0),
        Budget::share_of_runs("never", 0.05),
        Budget::rate("s", 0.5),
    ];
    let (few, many) = (
        sampled(0, 20, 20).run(&device, simulate)?,
        sampled(0, 400, 2).run(&device, simulate)?,
    );
    for budget in budgets.chunks(1) {
        let check = few.check(budget)?;
        assert!(
            check.verdict() == Verdict::Undecided && check.to_string().contains("samples"),
            "{check}"
        );
        assert_eq!(many.check(budget)?.verdict(), Verdict::Held);
    }
    let precise = sampled(0, 20, 30).until(Precision::within(0.9).sites(&["s"]));
    assert!(
        precise
            .run(&device, simulate)?
            .to_string()
            .contains("at least 368 samples")
    );
    Ok(())
}

#[test]
fn samples_stay_the_unit_through_merges_filters_and_files() -> Outcome {
    let device = Device::cpu()?;
    let draws =
        |results: &Results| Ok::<_, Error>(integers(&results.summary()?, "independent_draws")[0]);
    let run = |experiment: Experiment| experiment.run(&device, simulate);
    let (first, reseeded) = (run(sampled(0, 20, 5))?, run(sampled(0, 20, 5).seed(9))?);
    let (longer, other) = (run(sampled(0, 30, 5).seed(8))?, run(sampled(1, 20, 5))?);
    for (second, expected) in [(&reseeded, 20), (&longer, 30), (&other, 40)] {
        let merged = Results::merge([("first", &first), ("second", second)])?;
        assert_eq!(draws(&merged.by(&[])?)?, expected);
    }
    let seeded = |seeds: u64| {
        let rows = String::from_iter(
            (0..60).map(|run| format!("{run},{},a,{},100\n", run % seeds, run % 9)),
        );
        draws(&from_csv(&format!("run,seed,site,hits,visits\n{rows}"))?)
    };
    assert_eq!([seeded(1)?, seeded(5)?, seeded(60)?], [60, 5, 60]);
    assert_eq!(draws(&first.filter(col("run").gt(lit(49)))?)?, 20);
    // The repeats of one sample are independent draws of what happens at that sample.
    assert_eq!(draws(&first.by(&["x:all"])?)?, 5);
    assert_eq!(
        integers(&first.compare(&reseeded)?.table(), "pairs"),
        [20; 3]
    );

    let rows =
        String::from_iter((0..60).map(|run| format!("{run},mesh{},a,{},100\n", run % 6, run % 9)));
    assert_eq!(
        draws(&from_csv(&format!("run,sample,site,hits,visits\n{rows}"))?)?,
        6
    );
    Ok(())
}

#[test]
fn copies_add_no_evidence() -> Outcome {
    let run = |repeats| {
        sampled(0, 30, repeats).run(&Device::cpu()?, |sim| {
            sim.add_counts("never", 0, 1000)?;
            sim.add_counts("rare", u64::from(sim.param("x")? > 0.8), 1000)
        })
    };
    let (once, often) = (run(1)?, run(50)?);
    for column in ["rate", "rate_low", "rate_high", "share_low", "share_high"] {
        let [once, often] =
            [&once, &often].map(|results| reals(&results.summary().unwrap(), column));
        assert!(
            once.iter()
                .zip(&often)
                .all(|(a, b)| (a - b).abs() <= 1e-9 * a),
            "{column}: {once:?} {often:?}"
        );
    }
    let budget = [Budget::rate("never", 1e-5).rarest(0.5)];
    assert_eq!(often.check(&budget)?.verdict(), Verdict::Undecided);
    Ok(())
}

#[test]
fn a_sweep_with_no_randomness_is_judged_exactly() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let sweep = |repeats| {
        Experiment::new("sweep")
            .runs(repeats)
            .sweep("x", [0, 10, 20])
    };
    let plain = |extra: u64| {
        move |sim: &Sim| sim.add_counts("s", sim.integer::<u64>("x")? * (1 + extra), 1000)
    };
    for shard in 0..2 {
        sweep(1)
            .save_to(scratch.path("out"), IfExists::Resume)
            .shard(shard, 2)
            .run(&device, plain(0))?;
    }
    for results in [
        Results::load(scratch.path("out"))?,
        sweep(7).run(&device, plain(0))?,
    ] {
        let verdicts =
            |budget| Ok::<_, Error>(texts(&results.check(&[budget])?.table(), "verdict").join(" "));
        assert_eq!(verdicts(Budget::rate("s", 0.01))?, "held held exceeded");
        assert_eq!(verdicts(Budget::rate("s", 0.0))?, "held exceeded exceeded");
        assert_eq!(
            verdicts(Budget::share_of_runs("s", 0.001))?,
            "held exceeded exceeded"
        );
        assert_eq!(texts(&results.trend("x")?.table(), "direction"), ["rising"]);
        // It is as exact with fewer copies of one point.
        let results = results.filter(col("x").gt(lit(0)).or(col("run").eq(lit(0))))?;
        let pooled = results.by(&[])?.summary()?;
        assert_eq!(
            (reals(&pooled, "rate_low"), reals(&pooled, "rate_high")),
            (vec![0.01], vec![0.01])
        );
        let table = results.compare(&sweep(1).run(&device, plain(1))?)?.table();
        assert_eq!(texts(&table, "change"), ["unclear", "higher", "higher"]);
    }

    // Runs that differ without the seed are random after all.
    let mut counter = 0;
    let drifting = sweep(7).run(&device, |sim| {
        counter += 1;
        sim.add_counts("s", counter % 5, 1000)
    })?;
    assert_eq!(
        drifting.check(&[Budget::rate("s", 0.5)])?.verdict(),
        Verdict::Undecided
    );
    // So are those of a folder in which any run asked for its seed.
    let resumed = sweep(2).save_to(scratch.path("out"), IfExists::Resume);
    let resumed = resumed.run(&device, |sim| (sim.seed(), plain(0)(sim)).1)?;
    assert_eq!(
        resumed.check(&[Budget::rate("s", 0.5)])?.verdict(),
        Verdict::Undecided
    );
    Ok(())
}
