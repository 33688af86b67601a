//! Which failures are stored, and doing those runs again.

use std::sync::Mutex;
use std::time::Duration;

use branchstat::prelude::*;

use crate::resuming::{copy, logged, resumed, straight};
use crate::storage::{assert_same_tables, experiment, simulate};
use crate::support::*;

on_both!(a_mistake_ends_every_shard_that_meets_it);

fn a_mistake_ends_every_shard_that_meets_it(device: &Device) -> Outcome {
    let module = code(device, r#"__global__ void k() { COUNT_IF("a", 1); }"#)?;
    let blocks = Experiment::new("blocks")
        .runs(20)
        .sweep("block", [32, 64, 2048]);
    for (index, count) in [(0, 1), (0, 2), (1, 2), (3, 7)] {
        let scratch = Scratch::new();
        let shard = blocks
            .clone()
            .shard(index, count)
            .save_to(scratch.path("out"), IfExists::Resume);
        for _ in 0..2 {
            let launch = |sim: &Sim| {
                sim.launch(&module, "k", Shape::grid(1, sim.param("block")? as u32), ())
            };
            assert_refused(shard.run(device, launch), &["2048"]);
        }
        let stored = Results::load(scratch.path("out")).map(|results| results.runs());
        assert!(stored.iter().all(|runs| texts(runs, "message").is_empty()));
    }
    Ok(())
}

#[test]
fn a_mistake_in_the_data_of_one_run_fails_that_run_in_any_shard() -> Outcome {
    let device = Device::cpu()?;
    let simulate = |sim: &Sim| match sim.run() {
        2..21 => sim.add_counts("a", 2, 1),
        _ => simulate(sim),
    };
    let whole = experiment().run(&device, simulate)?;
    assert_eq!(texts(&whole.runs(), "message").len(), 19);
    for count in [2, 5, 24] {
        let scratch = Scratch::new();
        for index in (1..count).chain([0]) {
            resumed(&scratch.path("out"))
                .shard(index, count)
                .run(&device, simulate)?;
        }
        assert!(
            Results::load(scratch.path("out"))?
                .runs()
                .equals_missing(&whole.runs())
        );
    }
    Ok(())
}

/// Every third run fails after it has counted something.
fn troubled(sim: &Sim) -> Outcome {
    simulate(sim)?;
    match sim.run() % 3 {
        2 => sim
            .add_events("gave, \"up\"", 1000)
            .and(Err("a neighbour took the memory".into())),
        _ => Ok(()),
    }
}

#[test]
fn only_the_failed_runs_are_done_again_and_only_when_asked() -> Outcome {
    let scratch = Scratch::new();
    let stored = resumed(&scratch.path("out"));
    let first = stored.run(&Device::cpu()?, troubled)?;
    assert_eq!(logged(&stored)?.1, [0; 0]);

    let retry = stored.retry_failed();
    assert_refused(
        retry.run(&Device::cpu()?, |_| Err("no licence".into())),
        &["no licence"],
    );
    assert_same_tables(&Results::load(scratch.path("out"))?, &first)?;
    let (results, done) = logged(&retry.runs(13))?;
    assert_eq!(done, [2, 5, 7, 8, 11, 14, 17, 20, 23, 24, 25]);
    assert_same_tables(&results, &straight(13)?)
}

#[test]
fn folders_of_each_format_take_a_retry() -> Outcome {
    for format in ["tests/data/format-1", "tests/data/format-2"] {
        let scratch = Scratch::new();
        let retry = experiment()
            .save_to(copy(format, &scratch), IfExists::Load)
            .retry_failed();
        let results = retry.run(&Device::cpu()?, |sim| simulate(sim).or(Ok(())))?;
        assert_eq!(texts(&results.runs(), "status"), ["ok"; 24]);
        assert!(results.counts()["hits"].equals(&straight(12)?.counts()["hits"]));
    }
    Ok(())
}

/// What a reader sees at any moment is what a kill would leave.
#[test]
fn shards_that_retry_together_keep_each_run_stored_once() -> Outcome {
    let (scratch, done) = (Scratch::new(), Mutex::new(Vec::new()));
    let (folder, device) = (scratch.path("out"), Device::cpu);
    let stored = resumed(&folder).runs(90);
    stored.run(&device()?, troubled)?;
    let retry = |index| {
        stored
            .clone()
            .retry_failed()
            .shard(index, 4)
            .run(&device()?, |sim| {
                done.lock().unwrap().push(sim.run());
                assert_eq!(
                    integers(&Results::load(&folder)?.runs(), "run"),
                    Vec::from_iter(0..180)
                );
                std::thread::sleep(Duration::from_millis(40));
                simulate(sim)
            })
    };
    std::thread::scope(|scope| {
        for index in 0..4 {
            scope.spawn(move || retry(index).unwrap());
        }
    });
    assert_eq!(done.lock().unwrap().len(), 61);
    assert_same_tables(&Results::load(&folder)?, &straight(90)?)
}

#[test]
fn each_run_keeps_the_time_out_that_it_had() -> Outcome {
    let scratch = Scratch::new();
    let stored = resumed(&scratch.path("out"));
    let within = |seconds| stored.clone().timeout(Duration::from_secs(seconds));
    logged(&within(100).runs(4))?;
    logged(&within(200).runs(5))?;
    logged(&stored.clone().runs(6))?;
    logged(&within(300).runs(6))?;
    let limits = || {
        let results = Results::load(scratch.path("out"))?;
        Ok::<_, Error>([0, 7, 8, 10].map(|run| results.manifest().timeout_of(run)))
    };
    assert_eq!(limits()?, [Some(100.0), Some(100.0), Some(200.0), None]);
    for seconds in [200, 400, 100] {
        logged(&within(seconds).runs(6).retry_failed())?;
        assert_eq!(
            limits()?,
            [Some(100.0), Some(seconds as f64), Some(200.0), None]
        );
    }
    Ok(())
}
