//! Running until the rates are precise enough.

use branchstat::prelude::*;

use crate::support::*;

fn simulate(sim: &Sim) -> Outcome {
    sim.add_counts("steady", 100 + sim.seed() % 10, 10_000)?;
    sim.add_counts(
        "bursty",
        if sim.seed().is_multiple_of(10) {
            500
        } else {
            0
        },
        10_000,
    )?;
    sim.add_counts("never", 0, 10_000)?;
    sim.add_events("event", 1)
}

fn experiment(most: u64) -> Experiment {
    Experiment::new("precise").runs(most).sweep("x", [1, 2])
}

fn until(most: u64, precision: Precision) -> branchstat::Result<Results> {
    experiment(most)
        .until(precision)
        .run(&Device::cpu()?, simulate)
}

#[test]
fn an_experiment_stops_at_the_first_check_that_is_precise_enough() -> Outcome {
    let steady = until(100_000, Precision::within(0.2).sites(&["steady"]))?;
    assert_eq!(steady.runs().height(), 2 * 368);
    assert!(
        steady
            .overview()?
            .contains("Precision of 20% reached after 736 runs")
    );
    assert_eq!(
        until(
            100_000,
            Precision::within(0.2).sites(&["steady"]).rarest(0.1)
        )?
        .runs()
        .height(),
        2 * 36
    );

    let bursty = until(100_000, Precision::within(0.2).sites(&["bursty"]))?;
    assert_eq!(bursty.runs().height(), 2 * 1242);
    let widest = |runs| {
        let summary = experiment(runs)
            .run(&Device::cpu()?, simulate)?
            .summary()?
            .lazy();
        let summary = summary.filter(col("site").eq(lit("bursty")));
        let widths = summary
            .select([col("rate_high") / col("rate") - lit(1.0)])
            .collect()?;
        Ok::<_, Error>(reals(&widths, "rate_high").into_iter().fold(0.0, f64::max))
    };
    assert!(widest(1242)? <= 0.2 && widest(828)? > 0.2);
    assert!(
        bursty
            .counts()
            .equals_missing(&experiment(1242).run(&Device::cpu()?, simulate)?.counts())
    );
    Ok(())
}

#[test]
fn what_falls_short_is_said() -> Outcome {
    let capped = until(600, Precision::within(0.9))?;
    assert_eq!(capped.runs().height(), 1200);
    assert!(
        capped.overview()?.contains("Precision not reached")
            && capped.overview()?.contains("`never` fell short")
    );
    assert!(
        until(50, Precision::within(0.5).sites(&["steady"]))?
            .overview()?
            .contains("at least 368")
    );

    assert_refused(until(9, Precision::within(10.0)), &["between 0 and 1"]);
    assert_refused(
        until(9, Precision::within(0.1).sites(&["event"])),
        &["no rate"],
    );
    let misspelt = until(9, Precision::within(0.1).sites(&["stedy"])).unwrap_err();
    assert!(misspelt.to_string().contains("no site `stedy`") && misspelt.finished_runs().is_some());
    Ok(())
}

#[test]
fn results_that_stopped_early_load_again() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let stored = |within| {
        let precise = experiment(9999).until(Precision::within(within).sites(&["steady"]));
        precise.save_to(scratch.path("out"), IfExists::Load)
    };
    stored(0.1).run(&device, simulate)?;
    assert_eq!(
        stored(0.1)
            .run(&device, |_| panic!("nothing should run"))?
            .runs()
            .height(),
        736
    );
    assert_refused(
        stored(0.01).run(&device, simulate),
        &["different precision"],
    );
    Ok(())
}
