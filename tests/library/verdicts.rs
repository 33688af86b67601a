//! Runs that failed or are missing: their hits are shown, and no verdict is given that they could overturn.

use branchstat::prelude::*;

use crate::support::*;

/// One run in 50 hits `bad_index`, and fails there if the branch is fatal.
fn campaign(is_fatal: bool) -> branchstat::Result<Results> {
    Experiment::new("index")
        .runs(1000)
        .run(&Device::cpu()?, |sim| {
            sim.add_counts("other", 0, 10)?;
            match sim.count_if("bad_index", sim.seed() % 50 == 0)? && is_fatal {
                true => Err("out of range".into()),
                false => Ok(()),
            }
        })
}

#[test]
fn a_branch_that_ends_its_run_shows_its_hits() -> Outcome {
    let (sound, fatal) = (campaign(false)?, campaign(true)?);
    let hits = integers(&sound.summary()?, "hits")[1];
    let summary = fatal.summary()?;
    assert_eq!(integers(&summary, "hits_in_failed_runs"), [0, hits]);
    assert_eq!(texts(&summary, "status")[1], "hits_in_failed_runs");
    let words = fatal.to_string();
    assert!(
        words.contains(&format!("{hits} hits in {hits} failed runs")) && !words.contains("no hits"),
        "{words}"
    );
    assert_eq!(texts(&fatal.worst_runs(2)?.table(), "status"), ["error"; 2]);
    assert!(
        fatal
            .plot_rates()?
            .to_svg()?
            .contains("hits only in failed runs")
    );

    for allowed in [0, 50] {
        let comparison = sound.compare(&fatal.allow_failed(allowed))?;
        assert_eq!(
            texts(&comparison.table(), "change")[1],
            "untested",
            "{comparison}"
        );
        assert_eq!(comparison.verdict(), Verdict::Undecided);
        assert!(
            comparison
                .to_string()
                .contains("finished in A and failed in B")
        );
    }
    let verdict =
        |budget: Budget| Ok::<_, Error>(fatal.check(&[budget.allow_failed(50)])?.verdict());
    assert_eq!(verdict(Budget::rate("bad_index", 0.0))?, Verdict::Exceeded);
    assert_eq!(
        verdict(Budget::rate("bad_index", 0.01))?,
        Verdict::Undecided
    );
    assert_eq!(
        verdict(Budget::share_of_runs("bad_index", 0.01))?,
        Verdict::Undecided
    );
    assert_eq!(verdict(Budget::rate("bad_index", 0.1))?, Verdict::Held);
    assert_eq!(verdict(Budget::rate("other", 0.0))?, Verdict::Held);
    Ok(())
}

on_both!(a_nan_before_a_trap_is_never_an_all_clear);

fn a_nan_before_a_trap_is_never_an_all_clear(device: &Device) -> Outcome {
    let source = Source::code(
        "__global__ void k(float* out, int run) { *out = sqrtf(run == 3 ? -1.f : run); if (*out != *out) __trap(); }",
    );
    let module = device.load(source.auto(Auto::all().kinds(["nonfinite"])))?;
    let results = Experiment::new("nan").runs(12).run(device, |sim| {
        sim.launch(&module, "k", (1, 1), (&sim.zeros::<f32>(1)?, sim.run()))
    })?;
    assert!(!results.to_string().contains("no NaN"), "{results}");
    let site = texts(&results.sites(), "site")[0].to_owned();
    let check = results.check(&[Budget::rate(site, 0.0).rarest(0.5).allow_failed(1)])?;
    assert_ne!(check.verdict(), Verdict::Held, "{check}");
    Ok(())
}

#[test]
fn a_verdict_stands_only_if_the_worst_case_leaves_it() -> Outcome {
    // Eight failed runs could hit at every visit, which hides a rate of 1e-4 but not one of 0.4.
    let run = |rare: u64, common: u64, failing| {
        Experiment::new("failures")
            .runs(200)
            .sweep("x", [0, 1])
            .run(&Device::cpu()?, |sim| {
                let (noise, factor) = (sim.seed() % 20, 1 + sim.integer::<u64>("x")?);
                sim.add_counts("rare", factor * rare + noise, 1_000_000)?;
                sim.add_counts("common", factor * common + noise, 1_000_000)?;
                sim.record("cost", (rare + noise) as f64);
                if sim.run() < failing {
                    Err("diverged".into())
                } else {
                    Ok(())
                }
            })
    };
    let (before, after) = (run(200, 400_000, 0)?.by(&[])?, run(100, 200_000, 8)?);
    let comparison = before.compare(&after)?;
    assert_eq!(texts(&comparison.table(), "change"), ["untested", "lower"]);
    assert_eq!(texts(&comparison.table(), "status"), ["failed_runs", "ok"]);
    assert_eq!(texts(&comparison.records()?, "change"), ["lower"]);
    assert_eq!(
        texts(&before.compare(&after.allow_failed(8))?.table(), "change"),
        ["lower"; 2]
    );
    assert_eq!(
        texts(&after.trend("x")?.table(), "direction"),
        ["untested", "rising"]
    );
    assert_eq!(
        texts(&after.allow_failed(8).trend("x")?.table(), "direction"),
        ["rising"; 2]
    );
    assert_eq!(
        after.check(&[Budget::rate("rare", 1e-5)])?.verdict(),
        Verdict::Exceeded
    );

    // One is rarer than any kind of run that matters. The row says what it assumes, and a gate stays shut.
    let comparison = before.compare(&run(100, 200_000, 1)?)?;
    assert_eq!(texts(&comparison.table(), "change"), ["lower"; 2]);
    assert!(
        comparison.to_string().contains("unless 1 unfinished run"),
        "{comparison}"
    );
    assert_eq!(comparison.verdict(), Verdict::Undecided);
    Ok(())
}

#[test]
fn failures_along_a_sweep_spoil_its_trend_and_its_precision() -> Outcome {
    let experiment = Experiment::new("sweep")
        .runs(600)
        .sweep("x", [0, 5, 9])
        .until(Precision::within(0.5));
    let results = experiment.run(&Device::cpu()?, |sim| {
        sim.add_counts("s", 10 + sim.seed() % 3, 1000)?;
        match sim.count_if("s", (sim.seed() >> 8) % 10 < sim.integer("x")?)? {
            true => Err("diverged".into()),
            false => Ok(()),
        }
    })?;
    assert!(
        results.to_string().contains("Precision not reached"),
        "{results}"
    );
    let trend = results.trend("x")?;
    assert_eq!(texts(&trend.table(), "direction"), ["untested"]);
    assert!(trend.to_string().contains("no verdict"), "{trend}");
    Ok(())
}

#[test]
fn an_unfinished_campaign_gets_no_verdict() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let run = |experiment: Experiment, hits: u64| {
        experiment.run(&device, |sim| {
            sim.add_counts("never", 0, 1000)?;
            sim.add_counts("s", hits + sim.seed() % 5, 1000)
        })
    };
    let all = || Experiment::new("long").runs(50_000);
    let part = run(
        all()
            .save_to(scratch.path("out"), IfExists::Resume)
            .shard(0, 100),
        10,
    )?;
    assert!(
        part.to_string().contains("but 49,500 runs are missing"),
        "{part}"
    );
    let verdict =
        |budget: Budget| Ok::<_, Error>(part.check(&[budget.allow_failed(u64::MAX)])?.verdict());
    for budget in [
        Budget::share_of_runs("never", 0.0),
        Budget::rate("s", 0.5),
        Budget::rate("s", 0.001),
    ] {
        assert_eq!(verdict(budget)?, Verdict::Undecided);
    }
    assert_eq!(verdict(Budget::rate("s", 0.0))?, Verdict::Exceeded);
    let table = run(all().runs(500), 100)?.compare(&part)?.table();
    assert_eq!(texts(&table, "status"), ["missing_runs"; 2]);
    Ok(())
}
