//! Several results as one.

use branchstat::prelude::*;

use crate::importing::from_csv;
use crate::support::*;

fn dice(experiment: Experiment) -> branchstat::Result<Results> {
    experiment.run(&Device::cpu()?, |sim| {
        sim.record("roll", (sim.seed() % 6) as f64);
        sim.add_counts("six", sim.seed() % 6, 100)
    })
}

fn swept(runs: u64) -> Experiment {
    Experiment::new("dice").runs(runs).sweep("x", [1, 2])
}

#[test]
fn the_same_run_is_never_counted_twice() -> Outcome {
    let (early, late, other) = (dice(swept(10))?, dice(swept(15))?, dice(swept(5).seed(9))?);
    let merged = Results::merge([("early", &early), ("late", &late)])?;
    assert!(merged.summary()?.equals_missing(&late.summary()?));
    assert_eq!(
        texts(&merged.counts(), "origin"),
        [vec!["early"; 20], vec!["late"; 10]].concat()
    );
    assert!(
        merged
            .overview()?
            .contains("Left out 20 runs of `late` that `early` already has")
    );

    let scratch = Scratch::new();
    merged.save(scratch.path("merged"))?;
    let stored = Results::load(scratch.path("merged"))?;
    let again = Results::merge([("merged", &stored), ("other", &other), ("late", &late)])?;
    assert_eq!(integers(&again.runs(), "run"), Vec::from_iter(0..40));
    assert_eq!(
        integers(&again.runs(), "origin_run"),
        Vec::from_iter((0..30).chain(0..10))
    );
    assert_eq!(texts(&again.records(), "origin")[29..31], ["late", "other"]);
    assert_eq!(
        integers(&again.summary_by(&["origin"])?, "runs"),
        [20, 10, 10]
    );
    Ok(())
}

#[test]
fn a_different_source_is_named_and_kept_apart() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let run = |limit: u32| {
        let text = format!(
            "#include <branchstat.cuh>\n__global__ void k() {{ COUNT_IF(\"low\", threadIdx.x < {limit}); }}"
        );
        let module = device.load(scratch.write("solver.cu", text))?;
        Experiment::new("solver").run(&device, |sim| sim.launch(&module, "k", 32, ()))
    };
    let merged = Results::merge([("old", &run(4)?), ("new", &run(2)?)])?;
    assert!(
        merged
            .overview()?
            .contains("`old` and `new` differ in `solver.cu`"),
        "{merged}"
    );
    assert_eq!(integers(&merged.summary()?, "hits"), [4, 2]);
    assert_eq!(integers(&merged.summary_by(&[])?, "hits"), [6]);
    Ok(())
}

#[test]
fn shared_seeds_make_repeats_only_within_an_experiment() -> Outcome {
    let first = dice(Experiment::new("dice").runs(5).seed(1))?;
    let with_other_counts = |name| {
        let other = Experiment::new(name)
            .runs(5)
            .seed(1)
            .run(&Device::cpu()?, |sim| sim.add_counts("six", 9, 100))?;
        Results::merge([("a", &first), ("b", &other)])
    };
    assert_eq!(with_other_counts("coins")?.runs().height(), 10);
    let same = with_other_counts("dice")?;
    assert!(same.runs().height() == 5 && same.overview()?.contains("5 of those had other counts"));
    Ok(())
}

#[test]
fn a_fixed_parameter_that_differs_becomes_a_sweep() -> Outcome {
    let fixed = |x: f64| dice(Experiment::new("dice").runs(4).param("x", x).param("n", 7));
    let merged = Results::merge([
        ("a", &fixed(0.5)?),
        ("b", &fixed(3.0)?),
        ("c", &dice(swept(2))?),
    ])?;
    let summary = merged.summary()?;
    assert_eq!(
        (reals(&summary, "x"), integers(&summary, "runs")),
        (vec![0.5, 1.0, 2.0, 3.0], vec![4, 2, 2, 4])
    );
    Ok(())
}

#[test]
fn files_with_no_seeds_repeat_each_other_only_if_all_their_counts_agree() -> Outcome {
    let file = |rows: &str| from_csv(&format!("run,site,hits,visits\n{rows}"));
    let monday = file("0,a,0,9\n1,a,2,9")?;
    let runs = |rows| {
        Ok::<_, Error>(
            Results::merge([("a", &monday), ("b", &file(rows)?)])?
                .runs()
                .height(),
        )
    };
    assert_eq!(runs("0,a,0,9\n1,a,2,9\n2,a,1,9")?, 3);
    assert_eq!(runs("0,a,0,9\n1,a,3,9")?, 4);

    let (scratch, results) = (Scratch::new(), dice(swept(10))?);
    results.export(Table::Counts, scratch.path("counts.csv"))?;
    let exported = Results::load(scratch.path("counts.csv"))?;
    assert_eq!(
        Results::merge([("folder", &results), ("file", &exported)])?
            .runs()
            .height(),
        20
    );
    assert_refused(Results::merge([]), &["no results"]);
    Ok(())
}
