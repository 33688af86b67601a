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
            .contains("share seeds")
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
