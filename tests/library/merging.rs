//! Several results as one.

use branchstat::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::importing::from_csv;
use crate::storage::{assert_same_tables, experiment, simulate};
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
fn shared_seeds_with_other_counts_or_of_another_closure_are_kept_apart() -> Outcome {
    let sixes = |name, hits| {
        let experiment = Experiment::new(name).runs(5).seed(1);
        experiment.run(&Device::cpu()?, |sim| sim.add_counts("six", hits, 100))
    };
    for (other, phrase) in [
        (
            sixes("coins", 0)?,
            "different experiments with the same seeds",
        ),
        (sixes("dice", 9)?, "other counts from the same seeds"),
    ] {
        let merged = Results::merge([("a", &sixes("dice", 0)?), ("b", &other)])?;
        assert_eq!(integers(&merged.summary()?, "runs"), [5, 5]);
        assert!(merged.overview()?.contains(phrase), "{merged}");
        let twice = Results::merge([("merged", &merged), ("merged", &merged)])?;
        assert_same_tables(&twice, &merged)?;
    }
    Ok(())
}

#[test]
fn a_success_is_kept_before_a_failure_in_either_order() -> Outcome {
    let run = |bad: u64| {
        swept(5).run(&Device::cpu()?, |sim| match sim.run() % 5 == bad {
            true => Err("out of memory".into()),
            false => sim.add_counts("hard", sim.run(), 10),
        })
    };
    let (a, b) = (run(4)?, run(2)?);
    for inputs in [[("a", &a), ("b", &b)], [("b", &b), ("a", &a)]] {
        let merged = Results::merge(inputs)?;
        assert!(merged.summary()?.equals_missing(&run(9)?.summary()?));
        assert!(
            merged.overview()?.contains("2 runs that failed in"),
            "{merged}"
        );
    }
    Ok(())
}

#[test]
fn automatic_probes_and_a_parameter_of_one_side_are_differences() -> Outcome {
    let device = Device::cpu()?;
    let text = "#include <branchstat.cuh>\n__global__ void k(int* x) {\n COUNT_IF(\"a\", 0);\n if (threadIdx.x > 99) *x = 1;\n}";
    let plain = device.load(Source::code(text))?;
    let auto = device.load(Source::code(text).auto(Auto::all()))?;
    let launch = |sim: &Sim, module| sim.launch(module, "k", 4, &sim.zeros::<i32>(1)?);
    let run =
        |experiment: Experiment, module| experiment.runs(3).run(&device, |sim| launch(sim, module));
    let (a, b) = (
        run(Experiment::new("k"), &plain)?,
        run(Experiment::new("k"), &auto)?,
    );
    let (merged, change) = (
        Results::merge([("a", &a), ("b", &b)])?,
        "the choice of automatic probes",
    );
    assert!(
        merged.run_count() == 6 && merged.overview()?.contains(change),
        "{merged}"
    );
    // The automatic site has no row for the origin that did not probe it.
    assert_eq!(texts(&merged.summary()?, "origin"), ["a", "b", "b"]);
    assert!(a.compare(&b)?.to_string().contains(change));
    assert!(merged.compare(&a)?.to_string().contains(change));
    let replayed = a.replay(0)?.run(&device, |sim| launch(sim, &auto))?;
    assert_eq!(replayed.changes(), Some(change));

    let limited = run(Experiment::new("k").param("limit", 2), &plain)?;
    let merged = Results::merge([("a", &a), ("limited", &limited)])?;
    assert_eq!(integers(&merged.summary()?, "runs"), [3, 3]);
    Ok(())
}

#[test]
fn warps_are_not_merged_with_threads() -> Outcome {
    let mut file = ExperimentFile::read("kernels/quadratic.toml")?;
    file.experiment = file.experiment.runs(1).divergence();
    let threads = file.run(&Device::cpu()?)?;
    let merged = Results::merge([("a", &threads)])?;
    for warps in [threads.divergence()?, merged.divergence()?] {
        assert_refused(
            Results::merge([("a", &warps), ("b", &threads)]),
            &["`a` counts split warps"],
        );
    }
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

/// The jobs of a rare branch mostly write equal files.
#[test]
fn files_with_equal_counts_are_independent_runs() -> Outcome {
    for seed in ["", "42"] {
        let (scratch, names) = (
            Scratch::new(),
            Vec::from_iter((1..=100).map(|job| format!("{job}.csv"))),
        );
        let job = |(name, job): (&String, u64)| {
            let hits = if job % 20 == 0 { job / 20 } else { 0 };
            let text = format!("run,seed,site,hits,visits\n0,{seed},singular,{hits},1000000\n");
            Results::load(scratch.write(name, text))
        };
        let jobs = branchstat::Result::<Vec<_>>::from_iter(names.iter().zip(1..).map(job))?;
        let summary = Results::merge(names.iter().map(String::as_str).zip(&jobs))?.summary()?;
        assert_eq!(tally(&summary, "singular"), (15, Some(100_000_000)));
    }
    Ok(())
}

#[test]
fn runs_from_files_repeat_each_other_by_their_file_or_their_seeds() -> Outcome {
    let (scratch, text) = (Scratch::new(), "run,site,hits,visits\n0,a,0,9\n1,a,2,9\n");
    let load = |name| Results::load(scratch.path(name));
    let merge = |a, b| Results::merge([(a, &load(a)?), (b, &load(b)?)]);
    scratch.write("a.csv", text);
    scratch.write("b.csv", text);
    assert_eq!(merge("a.csv", "./a.csv")?.run_count(), 2);
    let both = merge("a.csv", "b.csv")?;
    assert!(both.run_count() == 4 && both.overview()?.contains("If one is a copy"));
    both.save(scratch.path("both"))?;
    assert_eq!(merge("both", "b.csv")?.run_count(), 4);

    // The next job has written the same counts under the same name.
    let file = std::fs::File::options()
        .write(true)
        .open(scratch.path("b.csv"))?;
    file.set_modified(std::time::UNIX_EPOCH)?;
    assert_eq!(merge("both", "b.csv")?.run_count(), 6);

    let runs = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|rows| from_csv(&format!("run,seed,site,hits,visits\n{rows}")));
        Results::merge([("a", &a?), ("b", &b?)]).map(|merged| merged.run_count())
    };
    assert_eq!(runs("0,7,a,0,9\n1,8,a,2,9", "0,8,a,2,9\n1,9,a,0,9")?, 3);
    assert_eq!(runs("0,7,a,0,9\n1,7,a,0,9", "0,7,a,0,9\n1,7,a,0,9")?, 4);
    assert_refused(Results::merge([]), &["no results"]);
    Ok(())
}

/// Merges a few neighbours at a time, some by way of a folder, until one is left.
fn merge_in_any_order(
    mut pieces: Vec<Results>,
    random: &mut Xoshiro256PlusPlus,
) -> branchstat::Result<Results> {
    let scratch = Scratch::new();
    for step in 0.. {
        pieces.shuffle(random);
        let taken = random.random_range(2..5).min(pieces.len());
        let some = pieces.split_off(pieces.len() - taken);
        let names = ["a", "b", "a", "c"].map(|name| format!("{name}{}", step % 2));
        let mut merged = Results::merge(names.iter().map(String::as_str).zip(&some))?;
        if random.random_bool(0.3) {
            merged.save_replacing(scratch.path("out"))?;
            merged = Results::load(scratch.path("out"))?;
        }
        pieces.push(merged);
        if pieces.len() == 1 {
            break;
        }
    }
    Ok(pieces.remove(0))
}

#[track_caller]
fn assert_same_runs(merged: &Results, whole: &Results) -> Outcome {
    for table in [Table::Runs, Table::Counts, Table::Records, Table::Summary] {
        let expected = whole.table(table)?;
        let found = merged
            .table(table)?
            .select(expected.get_column_names_owned())?;
        assert!(
            found.equals_missing(&expected),
            "{table}: {found} {expected}"
        );
    }
    assert_eq!(merged.missing_runs(), whole.missing_runs());
    assert_eq!(
        merged.overview()?.contains("Unfinished"),
        whole.missing_runs() > 0
    );
    Ok(())
}

#[test]
fn merging_any_split_gives_the_runs_back() -> Outcome {
    let (mut random, device) = (Xoshiro256PlusPlus::seed_from_u64(3), Device::cpu()?);
    let sampled = experiment().runs(4).samples(df!("y" => [1.5, 1.5, 4.0])?);
    let file = from_csv(
        &(0..24).fold("run,site,hits,visits".to_owned(), |text, run| {
            format!("{text}\n{run},a,{},9", run / 20)
        }),
    )?;
    for case in 0..30 {
        let experiment = [experiment(), sampled.clone()][case % 2].clone();
        let (mut whole, shards) = (
            experiment.run(&device, simulate)?,
            random.random_range(1..5),
        );
        let shard = |index| {
            experiment
                .clone()
                .shard(index, shards)
                .run(&device, simulate)
        };
        let mut shards = branchstat::Result::<Vec<_>>::from_iter((0..shards).map(shard))?;
        if case % 5 == 4 {
            (whole, shards) = (file.clone(), vec![file.clone()]);
        }
        let mut pieces = Vec::new();
        for shard in shards {
            let (cut, overlap) = (
                random.random_range(0..24_u64),
                random.random_range(0..6_u64),
            );
            pieces.push(shard.filter(col("run").lt(lit(cut + overlap)))?);
            pieces.push(shard.filter(col("run").gt_eq(lit(cut)))?);
            pieces.extend(random.random_bool(0.3).then_some(shard));
        }
        let merged = merge_in_any_order(pieces, &mut random)?;
        assert_same_runs(&merged, &whole)?;
        assert_same_tables(&Results::merge([("x", &merged), ("y", &merged)])?, &merged)?;
    }
    Ok(())
}

#[test]
fn merging_results_with_themselves_changes_nothing() -> Outcome {
    let shard = dice(swept(9).shard(1, 3))?;
    for results in [
        dice(swept(4))?,
        shard.filter(col("x").eq(lit(1)))?,
        shard,
        from_csv("run,site,hits,visits\n0,a,0,9\n5,a,0,9")?,
        Results::load("tests/data/format-1")?,
    ] {
        assert_same_runs(
            &Results::merge([("a", &results), ("b", &results), ("a", &results)])?,
            &results,
        )?;
    }
    Ok(())
}
