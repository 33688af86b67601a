//! Budgets for continuous integration.

use branchstat::prelude::*;

use crate::support::*;

fn results(runs: u64, failing_run: Option<u64>) -> branchstat::Result<Results> {
    Experiment::new("ci")
        .runs(runs)
        .sweep("x", [1, 10])
        .run(&Device::cpu()?, |sim| {
            sim.add_counts(
                "singular",
                sim.seed() % 21 * sim.integer::<u64>("x")?,
                100_000_000,
            )?;
            sim.add_counts("never_true", 0, 1000)?;
            sim.add_counts("unreached", 0, 0)?;
            sim.add_counts("always", 5, 5)?;
            sim.add_events("gave_up", u64::from(sim.run() % 100 < 2))?;
            if Some(sim.run()) == failing_run {
                Err("diverged".into())
            } else {
                Ok(())
            }
        })
}

#[track_caller]
fn assert_verdict(results: &Results, budget: Budget, verdict: Verdict, reason: &str) {
    let check = results.check(&[budget]).unwrap();
    assert!(
        check.verdict() == verdict && check.to_string().contains(reason),
        "{check}"
    );
}

#[test]
fn a_budget_is_held_exceeded_or_undecided() -> Outcome {
    let results = results(400, None)?;
    for (budget, verdict, reason) in [
        (Budget::rate("singular", 2e-6), Verdict::Held, "is under it"),
        (
            Budget::rate("singular", 5e-7),
            Verdict::Exceeded,
            "1 held, 1 exceeded",
        ),
        (
            Budget::rate("singular", 1e-6),
            Verdict::Undecided,
            "more runs",
        ),
        (
            Budget::rate("never_true", 1e-4),
            Verdict::Held,
            "if visits were independent",
        ),
        (
            Budget::rate("never_true", 1e-6),
            Verdict::Undecided,
            "too few visits",
        ),
        (
            Budget::rate("never_true", 0.0),
            Verdict::Held,
            "up to 0.92% of runs",
        ),
        (Budget::rate("singular", 0.0), Verdict::Exceeded, "no hits"),
        (
            Budget::rate("unreached", 0.5),
            Verdict::Undecided,
            "never reached",
        ),
        (Budget::rate("always", 0.5), Verdict::Exceeded, "every run"),
        (
            Budget::share_of_runs("gave_up", 0.05),
            Verdict::Held,
            "8 of 400",
        ),
        (
            Budget::share_of_runs("gave_up", 0.005),
            Verdict::Exceeded,
            "8 of 400",
        ),
        (
            Budget::share_of_runs("never_true", 0.001),
            Verdict::Undecided,
            "takes 3,688 runs",
        ),
    ] {
        assert_verdict(&results, budget, verdict, reason);
    }
    Ok(())
}

#[test]
fn too_few_runs_a_failed_run_or_a_misspelt_site_never_pass() -> Outcome {
    let (few, failing) = (results(50, None)?, results(400, Some(11))?);
    let budget = || Budget::rate("singular", 1e-5);
    assert_verdict(&few, budget(), Verdict::Undecided, "takes 368 runs, not 50");
    assert_verdict(&few, budget().rarest(0.1), Verdict::Held, "7.1% of runs");
    assert_verdict(&failing, budget(), Verdict::Undecided, "1 run failed");
    assert_verdict(
        &failing,
        budget().allow_failed(1),
        Verdict::Held,
        "run 11: diverged",
    );
    assert_verdict(
        &few.filter(lit(false))?,
        budget(),
        Verdict::Undecided,
        "0 held",
    );

    assert_refused(
        few.check(&[Budget::rate("singluar", 1.0)]),
        &["no site `singluar`", "`singular`"],
    );
    assert_refused(
        few.check(&[Budget::rate("gave_up", 0.1)]),
        &["event", "--max-share"],
    );
    assert_refused(
        few.check(&[Budget::rate("singular", f64::NAN)]),
        &["from 0 to 1"],
    );
    assert_refused(few.check(&[]), &["no budget"]);
    Ok(())
}
