//! Resuming, shards, and several writers in one folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use branchstat::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::storage::{assert_same_tables, experiment, simulate};
use crate::support::*;

pub fn resumed(folder: &Path) -> Experiment {
    experiment().save_to(folder, IfExists::Resume)
}

/// Also gives the ids of the runs that were done.
pub fn logged(experiment: &Experiment) -> branchstat::Result<(Results, Vec<u64>)> {
    let mut done = Vec::new();
    let results = experiment.run(&Device::cpu()?, |sim| {
        done.push(sim.run());
        simulate(sim)
    })?;
    Ok((results, done))
}

pub fn straight(repeats: u64) -> branchstat::Result<Results> {
    Ok(logged(&experiment().runs(repeats))?.0)
}

/// Every file, with its contents.
pub fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        match fs::read(&path) {
            Ok(bytes) => found.push((path, bytes)),
            Err(_) => found.extend(files(&path)),
        }
    }
    found.sort();
    found
}

pub fn copy(from: &str, scratch: &Scratch) -> PathBuf {
    for (path, bytes) in files(from.as_ref()) {
        let name = Path::new("out").join(path.strip_prefix(from).unwrap());
        scratch.write(name.to_str().unwrap(), bytes);
    }
    scratch.path("out")
}

#[test]
fn folders_of_each_format_are_extended_by_the_missing_runs_alone() -> Outcome {
    for format in ["tests/data/format-1", "tests/data/format-2"] {
        let scratch = Scratch::new();
        let folder = copy(format, &scratch);
        assert_same_tables(&Results::load(&folder)?, &straight(12)?)?;
        assert_eq!(logged(&resumed(&folder).runs(5))?.1, [0; 0]);
        let (results, done) = logged(&resumed(&folder).runs(14))?;
        assert_eq!(done, [24, 25, 26, 27]);
        assert_same_tables(&results, &straight(14)?)?;
        assert_eq!(Results::load(&folder)?.manifest(), results.manifest());
    }
    Ok(())
}

#[test]
fn any_split_into_shards_gives_the_runs_of_one_go() -> Outcome {
    let (mut random, whole) = (Xoshiro256PlusPlus::seed_from_u64(1), straight(12)?);
    for count in [1, 2, 3, 7, 30] {
        let scratch = Scratch::new();
        let (folder, mut done) = (scratch.path("out"), Vec::new());
        // One shard of another split comes first.
        let other = random.random_range(2..9);
        let mut shards = Vec::from_iter((0..count).map(|index| (index, count)));
        shards.shuffle(&mut random);
        for (index, count) in [(other - 1, other)].into_iter().chain(shards) {
            let (results, own) = logged(&resumed(&folder).shard(index, count))?;
            done.extend(own);
            assert_eq!(results.missing_runs(), 24 - done.len() as u64);
        }
        let results = Results::load(&folder)?;
        assert_same_tables(&results, &whole)?;
        assert_eq!(results.to_string(), whole.to_string());
    }
    Ok(())
}

#[test]
fn a_shard_covers_every_point_and_the_summary_names_the_others() -> Outcome {
    let (results, _) = logged(&experiment().shard(1, 4))?;
    let odd = integers(&results.runs(), "run")
        .into_iter()
        .map(|run| run % 2);
    assert_eq!((results.run_count(), odd.sum::<u64>()), (6, 3));
    let summary = results.to_string();
    let missing = "18 of 24 runs are missing, in shards `0/4`, `2/4`, `3/4`";
    assert!(summary.contains(missing), "{summary}");
    assert_refused(logged(&experiment().shard(4, 4)), &["0/4 to 3/4"]);
    let precise = experiment().until(Precision::within(0.1));
    assert_refused(logged(&precise.shard(0, 2)), &["precision"]);
    Ok(())
}

#[test]
fn a_change_is_named_and_nothing_is_written() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let text = r#"#include <branchstat.cuh>
        __global__ void below(unsigned seed) { COUNT_IF("below", threadIdx.x < seed % LIMIT); }"#;
    let (source, input) = (scratch.write("k.cu", text), scratch.write("mesh", "1"));
    let folder = scratch.path("out");
    let base = |n: u32| Experiment::new("k").param("n", n).input(&input);
    let run = |experiment: Experiment, module: &Module| {
        let experiment = experiment.save_to(&folder, IfExists::Resume);
        experiment.run(&device, |sim| sim.launch(module, "below", 9, (sim.seed(),)))
    };
    let load = |limit| device.load(Source::file(&source).define("LIMIT", limit));
    let first = load(5)?;
    run(base(1), &first)?;
    let before = files(&folder);

    assert_refused(run(base(2), &first), &["parameter `n` (1 then, 2 now)"]);
    assert_refused(run(base(1).sweep("x", [1]), &first), &["parameter `x`"]);
    assert_refused(run(base(1).seed(1), &first), &["seed"]);
    assert_refused(run(base(1).divergence(), &first), &["divergence"]);
    assert_refused(run(base(1).runs(2), &load(6)?), &["macro", "LIMIT=6"]);
    scratch.write("k.cu", text.replace(" < ", " <= "));
    assert_refused(run(base(1), &load(5)?), &["source file `k.cu`"]);
    scratch.write("mesh", "2");
    assert_refused(run(base(1), &first), &["input file `mesh`"]);
    scratch.write("mesh", "1");
    assert!(files(&folder) == before);

    let manifest = fs::read_to_string(folder.join("experiment.json"))?;
    scratch.write(
        "out/experiment.json",
        manifest.replace(r#""cpu""#, r#""gpu""#),
    );
    assert_refused(run(base(1), &first), &["device (GPU then, CPU now)"]);
    Ok(())
}

#[test]
fn a_damaged_or_missing_part_is_named_and_can_be_done_again() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    let (file, mut bytes) = files(&folder.join("parts")).swap_remove(0);
    let part = file.parent().unwrap();
    let name = part.file_name().unwrap().to_str().unwrap();
    bytes[60] ^= 1;
    fs::write(&file, bytes)?;
    assert_refused(Results::load(&folder), &[name, "counts.parquet is damaged"]);
    assert_refused(logged(&resumed(&folder)), &[name, "is damaged"]);
    fs::remove_dir_all(part)?;
    assert_refused(Results::load(&folder), &[name, "is missing"]);
    assert_refused(Results::scan(&folder, Table::Runs), &[name]);
    let (results, done) = logged(&resumed(&folder))?;
    assert_eq!(done.len(), 12);
    assert_same_tables(&results, &straight(12)?)
}

/// A commit is the renaming of `experiment.json`. Its parts move afterwards.
#[test]
fn a_writer_killed_in_the_middle_of_a_commit_has_lost_nothing() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    let part = "parts/000000000002-000000000023";
    fs::create_dir_all(folder.join(".draft-dead/parts"))?;
    fs::rename(folder.join(part), folder.join(".draft-dead").join(part))?;
    scratch.write("out/.claim-dead", "");
    scratch.write("out/.experiment.json.nextAbC123", "{");
    scratch.write("out/parts/merged-away/runs.parquet", "");
    let manifest = fs::read_to_string(folder.join("experiment.json"))?;
    let pending = |retired: &str| {
        let more =
            format!(r#""pending": {{"from": ".draft-dead", "retired": ["{retired}"]}}, "notes""#);
        scratch.write("out/experiment.json", manifest.replace(r#""notes""#, &more))
    };
    pending("../..");
    assert_refused(logged(&resumed(&folder)), &["outside the folder"]);
    pending("merged-away");
    assert_same_tables(&Results::load(&folder)?, &straight(12)?)?;
    assert!(Results::load(&folder)?.manifest().notes.is_empty());
    assert_eq!(logged(&resumed(&folder))?.1, [0; 0]);
    let entries = |folder: PathBuf| fs::read_dir(folder).map(Iterator::count);
    assert_eq!((entries(folder.join("parts"))?, entries(folder)?), (2, 3));
    Ok(())
}

#[test]
fn writers_that_start_together_do_each_run_once() -> Outcome {
    let (scratch, done) = (Scratch::new(), Mutex::new(Vec::new()));
    let (experiment, device) = (resumed(&scratch.path("out")).runs(60), Device::cpu);
    let write = |experiment: Experiment| {
        experiment.run(&device()?, |sim| {
            done.lock().unwrap().push(sim.run());
            std::thread::sleep(Duration::from_millis(3));
            simulate(sim)
        })
    };
    std::thread::scope(|scope| {
        for (index, count) in [(0, 3), (1, 3), (1, 3), (2, 3), (0, 2), (0, 1)] {
            let (experiment, write) = (experiment.clone().shard(index, count), &write);
            scope.spawn(move || write(experiment).unwrap());
        }
    });
    assert_eq!(done.lock().unwrap().len(), 120);
    assert_same_tables(&Results::load(scratch.path("out"))?, &straight(60)?)
}

#[test]
fn runs_are_stored_while_a_later_one_hangs() -> Outcome {
    let scratch = Scratch::new();
    let (folder, began) = (scratch.path("out"), Instant::now());
    resumed(&folder).run(&Device::cpu()?, |sim| {
        while sim.run() == 13 && Results::load(&folder)?.run_count() < 13 {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(20));
        }
        if sim.run() == 13 {
            let summary = Results::load(&folder)?.to_string();
            assert!(summary.contains("11 of 24 runs are missing"), "{summary}");
        }
        simulate(sim)
    })?;
    assert_same_tables(&Results::load(&folder)?, &straight(12)?)
}

#[test]
fn old_results_stay_until_every_shard_of_the_new_is_done() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-1", &scratch);
    let new = experiment().seed(9);
    let shard = |index| {
        new.clone()
            .save_to(&folder, IfExists::Replace)
            .shard(index, 3)
    };
    for index in [2, 0, 2] {
        logged(&shard(index))?;
        assert_same_tables(&Results::load(&folder)?, &straight(12)?)?;
    }
    assert!(
        Results::load(&folder)?
            .to_string()
            .contains("have 16 of 24 runs")
    );
    assert_refused(logged(&shard(1).seed(10)), &["other shards", "seed"]);
    assert_eq!(logged(&shard(1))?.1.len(), 8);
    assert_eq!(logged(&shard(0))?.1.len(), 0);
    assert_same_tables(&Results::load(&folder)?, &logged(&new)?.0)?;
    assert_eq!(fs::read_dir(&folder)?.count(), 3);

    // Had another program stored them, its closure might have been another.
    let manifest = fs::read_to_string(folder.join("experiment.json"))?;
    scratch.write(
        "out/experiment.json",
        manifest.replace(r#""code_hash": ""#, r#""code_hash": "0"#),
    );
    assert_eq!(logged(&shard(0))?.1.len(), 8);
    Ok(())
}

#[test]
fn resuming_tells_bad_runs_from_a_broken_machine() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let folder = copy("tests/data/format-2", &scratch);
    let longer = resumed(&folder).runs(30);
    let broken = longer.run(&device, |_| Err("no licence".into()));
    assert_refused(broken, &["every run so far has failed (8)", "no licence"]);
    assert_eq!(Results::load(&folder)?.run_count(), 24);

    let stretch = |sim: &Sim| match sim.run() {
        24..50 => Err("diverged".into()),
        _ => simulate(sim),
    };
    let whole = experiment().runs(30).run(&device, stretch)?;
    assert_same_tables(&longer.run(&device, stretch)?, &whole)
}

#[test]
fn a_resumed_experiment_stops_at_the_same_precision() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let dice = |sim: &Sim| sim.count_if("six", sim.seed() % 6 == 5).map(drop);
    let precise = Experiment::new("dice").until(Precision::within(0.1));
    let whole = precise.clone().runs(100_000).run(&device, dice)?;
    let stored = precise.save_to(scratch.path("out"), IfExists::Resume);
    let early = stored.clone().runs(600).run(&device, dice)?;
    assert!(early.to_string().contains("not reached"));
    for _ in 0..2 {
        let results = stored.clone().runs(100_000).run(&device, dice)?;
        assert_eq!(results.to_string(), whole.to_string());
    }
    Ok(())
}

#[test]
fn many_short_sittings_leave_few_parts() -> Outcome {
    let scratch = Scratch::new();
    for repeats in 1..=70 {
        logged(&resumed(&scratch.path("out")).runs(repeats))?;
    }
    assert!(fs::read_dir(scratch.path("out/parts"))?.count() < 16);
    assert_same_tables(&Results::load(scratch.path("out"))?, &straight(70)?)
}

/// Such results are read a part at a time, and the parts of shards interleave.
#[test]
fn large_results_in_shards_are_those_of_one_go() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let simulate = |sim: &Sim| {
        for step in 0..2_000 {
            sim.add_counts("a", (sim.seed() >> (step % 50)) % 3, 9)?;
            sim.next_step();
        }
        Ok(())
    };
    let large = Experiment::new("large").runs(170).sweep("x", [1, 2, 3]);
    let stored = large.clone().save_to(scratch.path("out"), IfExists::Resume);
    stored.clone().shard(1, 2).run(&device, simulate)?;
    let (results, whole) = (
        stored.run(&device, simulate)?,
        large.run(&device, simulate)?,
    );
    fs::remove_dir_all(scratch.path("out"))?;
    assert_eq!(results.to_string(), whole.to_string());
    assert!(results.counts().equals_missing(&whole.counts()));
    Ok(())
}
