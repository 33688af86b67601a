//! Results that lack runs say so, whatever is done with them.

use std::path::Path;

use branchstat::prelude::*;

use crate::resuming::{copy, files, logged, resumed};
use crate::storage::{experiment, simulate};
use crate::support::*;

#[track_caller]
fn assert_lacks(results: &Results, runs: u64) -> Outcome {
    let scratch = Scratch::new();
    results.save(scratch.path("saved"))?;
    for results in [results, &Results::load(scratch.path("saved"))?] {
        let notes = results.manifest().notes.iter();
        let notes = Vec::from_iter(notes.filter(|note| note.contains("Unfinished")));
        assert_eq!(
            (results.missing_runs(), notes.len()),
            (runs, runs.min(1) as usize),
            "{results}"
        );
        assert!(
            notes
                .iter()
                .all(|note| note.contains(&format!(" {runs} of "))),
            "{results}"
        );
    }
    Ok(())
}

/// Runs an experiment up to a run, and gives its folder as a kill at that moment would leave it.
fn killed_at(
    run: u64,
    experiment: &Experiment,
    folder: &Path,
    copies: &Scratch,
) -> branchstat::Result<Results> {
    let mut stored = None;
    experiment.run(&Device::cpu()?, |sim| {
        if sim.run() == run {
            let results = Results::load(folder)?;
            results.save(copies.path("killed"))?;
            stored = Some(results);
        }
        simulate(sim)
    })?;
    Ok(stored.expect("the run was reached"))
}

#[test]
fn asking_for_fewer_runs_leaves_the_rest_missing() -> Outcome {
    let scratch = Scratch::new();
    let folder = scratch.path("out");
    logged(&resumed(&folder).shard(0, 2))?;
    let (results, done) = logged(&resumed(&folder).runs(2))?;
    assert_eq!(done.len(), 2);
    assert_lacks(&results, 10)?;
    assert!(results.to_string().contains("in shard `1/2`"));
    let before = files(&folder);
    assert_lacks(&logged(&resumed(&folder).runs(2))?.0, 10)?;
    assert!(files(&folder) == before);
    assert_lacks(&logged(&resumed(&folder))?.0, 0)?;
    assert_lacks(&logged(&resumed(&folder).runs(2))?.0, 0)
}

#[test]
fn an_extension_is_unfinished_before_its_first_run_ends() -> Outcome {
    for format in ["tests/data/format-1", "tests/data/format-2"] {
        let scratch = Scratch::new();
        let (folder, killed) = (copy(format, &scratch), scratch.path("killed"));
        assert_lacks(
            &killed_at(24, &resumed(&folder).runs(50), &folder, &scratch)?,
            76,
        )?;
        assert_lacks(&logged(&resumed(&killed).runs(12))?.0, 76)?;
        // A smaller number that it then reaches is a new plan, and has the runs of one straight go.
        assert_lacks(&logged(&resumed(&killed).runs(13))?.0, 0)?;
    }
    Ok(())
}

#[test]
fn a_precision_is_unfinished_until_it_is_reached() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let (folder, mut killed) = (scratch.path("out"), None);
    let mut run = |within, runs, kill_at| {
        let dice = Experiment::new("dice")
            .runs(runs)
            .until(Precision::within(within));
        dice.save_to(&folder, IfExists::Resume).run(&device, |sim| {
            if sim.run() == kill_at {
                killed = Some(Results::load(&folder)?);
            }
            sim.count_if("six", sim.seed() % 6 == 5).map(drop)
        })
    };
    let rough = run(0.3, 100_000, u64::MAX)?;
    assert_lacks(&rough, 0)?;
    assert_eq!(run(0.3, 10, u64::MAX)?.to_string(), rough.to_string());
    let fine = run(0.1, 100_000, rough.run_count())?;
    let killed = killed.expect("it went on");
    assert_eq!(killed.missing_runs(), 100_000 - rough.run_count());
    assert!(
        killed.to_string().contains("Unfinished") && !killed.to_string().contains("reached after")
    );
    assert_lacks(&Results::merge([("killed", &killed), ("fine", &fine)])?, 0)?;
    assert_lacks(&fine.filter(col("run").lt(lit(5)))?, 0)?;
    assert!(Results::merge([("killed", &killed), ("rough", &rough)])?.missing_runs() > 0);
    Ok(())
}

#[test]
fn filters_and_merges_lack_what_no_input_had() -> Outcome {
    let shard = |index| Ok::<_, Error>(logged(&experiment().shard(index, 3))?.0);
    let (a, b, c, low) = (shard(0)?, shard(1)?, shard(2)?, || col("x").lt(lit(0.5)));
    assert_lacks(&a.filter(low())?.filter(col("run").lt(lit(9)))?, 16)?;
    assert_lacks(&logged(&experiment())?.0.filter(low())?, 0)?;

    let two = Results::merge([("a", &a), ("b", &b)])?;
    assert_lacks(&two, 8)?;
    assert_lacks(&two.filter(low())?, 8)?;
    let whole = Results::merge([("two", &two.filter(low())?), ("c", &c.filter(low())?)])?;
    assert_eq!(whole.run_count(), 12);
    assert_lacks(&whole, 0)?;

    // Another seed fills no gap, and a shorter experiment only some.
    let other = logged(&experiment().seed(5).runs(100))?.0;
    assert_lacks(&Results::merge([("other", &other), ("a", &a)])?, 16)?;
    let short = logged(&experiment().runs(3))?.0;
    assert_lacks(&Results::merge([("short", &short), ("a", &a)])?, 12)
}

/// Earlier releases stored no `completion`, and kept the note of each origin.
#[test]
fn a_merge_by_an_earlier_release_lacks_what_its_tables_lack() -> Outcome {
    let shard = |index| Ok::<_, Error>(logged(&experiment().shard(index, 3))?.0);
    let shards = [shard(0)?, shard(1)?, shard(2)?];
    for (merged, missing) in [(2, 8), (3, 0)] {
        let scratch = Scratch::new();
        Results::merge(["a", "b", "c"].into_iter().zip(&shards[..merged]))?
            .save(scratch.path("out"))?;
        let text = std::fs::read_to_string(scratch.path("out/experiment.json"))?;
        let text = text.replace(r#""completion""#, r#""unknown""#);
        let text = text.replace(r#""status_notes""#, r#""unlisted""#);
        let mut index: branchstat::serde_json::Value = text.parse().map_err(Error::other)?;
        index["notes"] = ["In `a`: Unfinished: 16 of 24 runs are missing."].into();
        scratch.write("out/experiment.json", index.to_string());
        assert_lacks(&Results::load(scratch.path("out"))?, missing)?;
    }
    Ok(())
}

#[test]
fn old_results_and_their_replacement_each_count_their_own_runs() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    let new = experiment().seed(9).save_to(&folder, IfExists::Replace);
    assert_eq!(logged(&new.shard(0, 3))?.0.missing_runs(), 16);
    assert_lacks(&Results::load(folder.join(".replacement"))?, 16)?;
    let old = Results::load(&folder)?;
    assert_lacks(&old, 0)?;
    assert!(
        old.filter(lit(true))?
            .to_string()
            .contains("these are the old results")
    );
    Ok(())
}
