//! Going on from the runs that a stop has left.

use branchstat::prelude::*;

use crate::kernel_link::*;
use crate::resuming::{copy, logged, straight};
use crate::storage::{assert_same_tables, experiment, simulate};
use crate::support::*;

/// Presses stop in a run. With no worker, no run before it can be lost to a slow machine.
fn stop_in(run: u64, experiment: &Experiment, simulate: impl Fn(&Sim) -> Outcome) -> Error {
    end_cell();
    let device = Device::in_process(DeviceKind::Cpu).unwrap();
    stopped(experiment.run(&device, |sim| {
        if sim.run() == run {
            press_stop();
        }
        simulate(sim)
    }))
}

fn ids(runs: std::ops::Range<u64>) -> Vec<u64> {
    runs.collect()
}

#[test]
fn several_stops_end_with_the_results_of_one_go() -> Outcome {
    let cells = || {
        let (scratch, whole) = (Scratch::new(), straight(12)?);
        let old = copy("tests/data/format-2", &scratch);
        for experiment in [
            experiment(),
            experiment().save_to(&old, IfExists::Replace),
            experiment().save_to(scratch.path("a"), IfExists::Replace),
            experiment().save_to(scratch.path("b"), IfExists::Refuse),
            experiment().save_to(scratch.path("c"), IfExists::Load),
            experiment().save_to(scratch.path("d"), IfExists::Resume),
        ] {
            assert_refused(Results::stopped(), &["no experiment has been stopped"]);
            let error = stop_in(5, &experiment, simulate);
            assert_refused::<()>(
                Err(error),
                &["5 of 24 runs", "`Results::stopped()?`", "run it again"],
            );
            let experiment = experiment.resume();
            for run in [5, 7, 9, 17] {
                let error = stop_in(run, &experiment, simulate);
                let finished = Results::stopped()?;
                assert_eq!(integers(&finished.runs(), "run"), ids(0..run));
                assert_eq!(finished.missing_runs(), 24 - run);
                assert_same_tables(&finished, error.finished_runs().unwrap())?;
            }
            let (results, done) = logged(&experiment)?;
            assert_eq!(done, ids(17..24));
            assert_eq!(results.to_string(), whole.to_string());
            assert_same_tables(&results, &whole)?;
        }
        assert!(!old.join(".replacement").exists());
        // With nothing stopped, the results are replaced as they would have been.
        let again = experiment().save_to(&old, IfExists::Replace).resume();
        assert_eq!(logged(&again)?.1, ids(0..24));
        Ok(())
    };
    in_notebook(cells, |sent| assert_eq!(notices(sent), [""; 0]))
}

#[test]
fn a_stopped_experiment_ends_at_the_same_precision() -> Outcome {
    let cells = || {
        let (scratch, device) = (Scratch::new(), Device::cpu()?);
        let dice = |sim: &Sim| sim.count_if("six", sim.seed() % 6 == 5).map(drop);
        let precise = Experiment::new("dice")
            .runs(100_000)
            .until(Precision::within(0.1));
        let whole = precise.run(&device, dice)?;
        let stored = precise
            .clone()
            .save_to(scratch.path("out"), IfExists::Replace);
        stored.run(&device, dice)?;
        for experiment in [precise.resume(), stored.resume()] {
            for run in [368, 700, whole.run_count() - 1] {
                stop_in(run, &experiment, dice);
            }
            assert_eq!(
                experiment.run(&device, dice)?.to_string(),
                whole.to_string()
            );
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

#[test]
fn in_a_loop_only_the_pass_that_was_stopped_takes_the_stopped_runs() -> Outcome {
    let cells = || {
        let device = Device::in_process(DeviceKind::Cpu)?;
        // The closure captures the rate, and the manifest may know nothing of it.
        for is_recorded in [false, true] {
            let cell = |stop_at: Option<u64>| {
                let mut passes = Vec::new();
                for hits in [1, 5, 9] {
                    let (mut experiment, mut done) = (Experiment::new("loop").runs(50), 0);
                    if is_recorded {
                        experiment = experiment.param("captured", hits);
                    }
                    let results = experiment.resume().run(&device, |sim| {
                        if hits == 5 && Some(sim.run()) == stop_at {
                            press_stop();
                        }
                        done += 1;
                        sim.add_counts("site", hits, 10)
                    })?;
                    passes.push((integers(&results.summary()?, "hits")[0], done));
                }
                Ok(passes)
            };
            stopped(cell(Some(30)));
            assert_eq!(cell(None)?, [(50, 50), (250, 20), (450, 50)]);
            end_cell();
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

#[test]
fn a_change_is_refused_by_name_and_costs_no_stopped_run() -> Outcome {
    let cells = || {
        let (scratch, device) = (Scratch::new(), Device::in_process(DeviceKind::Cpu)?);
        let text = r#"#include <branchstat.cuh>
            __global__ void below(unsigned seed) { COUNT_IF("below", threadIdx.x < seed % LIMIT); }"#;
        let file = scratch.write("k.cu", text);
        let load = |limit| device.load(Source::file(&file).define("LIMIT", limit));
        let run = |experiment: Experiment, module: &Module, stop_at: u64| {
            experiment.resume().run(&device, |sim| {
                if sim.run() == stop_at {
                    press_stop();
                }
                sim.launch(module, "below", 9, (sim.seed(),))
            })
        };
        let (base, first) = (|| Experiment::new("k").runs(20).divergence(), load(5)?);
        let whole = run(base(), &first, 99)?;
        end_cell();
        stopped(run(base(), &first, 12));
        stop_in(3, &experiment(), simulate);
        assert_refused(
            run(base().seed(1), &first, 99),
            &["12 stopped runs", "different seed"],
        );
        assert_refused(run(base().shard(0, 2), &first, 99), &["different shard"]);
        assert_refused(run(base().runs(11), &first, 99), &["go beyond"]);
        assert_refused(run(base(), &load(6)?, 99), &["macro", "LIMIT=6"]);
        scratch.write("k.cu", text.replace(" < ", " <= "));
        assert_refused(run(base(), &load(5)?, 99), &["source file `k.cu`"]);
        // Run 3 would press stop if it were done again.
        let limited = base().timeout(std::time::Duration::from_secs(60));
        let resumed = run(limited, &first, 3)?;
        let limits = [11, 12].map(|run| resumed.manifest().timeout_of(run));
        assert_eq!(limits, [None, Some(60.0)]);
        assert_eq!(resumed.manifest().sources, whole.manifest().sources);
        assert_eq!(Results::stopped()?.manifest().name, "stored");
        assert_same_tables(&resumed, &whole)
    };
    in_notebook(cells, |_| {})
}

#[test]
fn running_again_offers_to_carry_on_and_discards_nothing_unsaid() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        stop_in(15, &experiment(), simulate);
        for run in [0, 4] {
            let error = stop_in(run, &experiment(), simulate);
            assert_refused::<()>(
                Err(error),
                &["15 stopped runs of `stored` from before are kept"],
            );
            assert_eq!(Results::stopped()?.run_count(), 15);
        }
        let edited = stop_in(4, &experiment(), |sim| sim.add_events("new", sim.seed()));
        assert_refused::<()>(Err(edited), &["replace the 15 stopped runs"]);
        assert_eq!(logged(&experiment())?.1, ids(0..24));
        assert_refused(Results::stopped(), &["no experiment"]);

        // A folder may be added on the way.
        stop_in(9, &experiment(), simulate);
        let stored = experiment().save_to(scratch.path("out"), IfExists::Replace);
        stop_in(11, &stored.clone().resume(), |sim| {
            assert!(sim.run() >= 9);
            simulate(sim)
        });
        assert_refused(logged(&experiment().resume()), &["were saved to"]);
        assert_eq!(logged(&stored)?.1, ids(0..24));
        Ok(())
    };
    in_notebook(cells, |sent| {
        let (notices, runs) = (notices(sent), [15, 15, 15, 4, 11]);
        assert_eq!(notices.len(), runs.len(), "{notices:?}");
        for (notice, runs) in notices.iter().zip(runs) {
            let is_offer = notice.contains(&format!("holds {runs} stopped runs"));
            assert!(is_offer && notice.contains("Add `.resume()`"), "{notice}");
        }
    })
}

#[test]
fn a_stopped_replacement_is_resumed_or_discarded_only_when_asked() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        let folder = copy("tests/data/format-2", &scratch);
        // The old results have the same manifest, and then another.
        for new in [experiment().runs(20), experiment().runs(20).seed(9)] {
            let (whole, with) = (logged(&new)?.0, |it| new.clone().save_to(&folder, it));
            stop_in(30, &with(IfExists::Replace), simulate);
            let refusal = logged(&with(IfExists::Replace)).err().unwrap().to_string();
            assert!(refusal.starts_with("add `.resume()`") && refusal.contains("30 runs"));
            stop_in(10, &with(IfExists::Replace).discard_stopped(), simulate);
            let (results, done) = logged(&with(IfExists::Resume))?;
            assert_eq!(done, ids(10..40));
            for results in [results, Results::load(&folder)?] {
                assert_eq!(results.to_string(), whole.to_string());
            }
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

#[test]
fn results_that_are_written_after_a_replacement_was_left_are_not_called_old() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    let new = experiment().seed(9).save_to(&folder, IfExists::Replace);
    let is_old = || Ok::<_, Error>(Results::load(&folder)?.to_string().contains("old results"));
    for (shard, is_saved) in [(0, false), (1, true)] {
        logged(&new.clone().shard(shard, 3))?;
        assert!(is_old()?);
        match is_saved {
            true => straight(13)?.save_replacing(&folder)?,
            false => _ = logged(&experiment().runs(13).save_to(&folder, IfExists::Resume))?,
        }
        let results = Results::load(&folder)?;
        let budget = Budget::share_of_runs(texts(&results.sites(), "site")[0], 1.0);
        assert!(
            !is_old()?
                && !results
                    .check(&[budget])?
                    .to_string()
                    .contains("replacement is")
        );
        assert!(results.to_string().contains("Left out: `.replacement`"));
    }
    assert_eq!(logged(&new.resume())?.1.len(), 8);
    Ok(())
}

#[test]
fn a_stop_before_any_new_run_leaves_finished_results_finished() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        let folder = copy("tests/data/format-2", &scratch);
        for (if_exists, run) in [(IfExists::Resume, 24), (IfExists::Replace, 0)] {
            stop_in(
                run,
                &experiment().runs(20).save_to(&folder, if_exists),
                simulate,
            );
            let results = Results::load(&folder)?;
            assert_eq!(
                (results.missing_runs(), results.manifest().notes.len()),
                (0, 0)
            );
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}
