//! What a notebook's stop button ends, and what it leaves.

use std::fs;
use std::sync::mpsc::channel;
use std::time::Duration;

use branchstat::Executable;
use branchstat::prelude::*;

use crate::kernel_link::*;
use crate::storage::{assert_same_tables, experiment, simulate};
use crate::support::*;

on_both!(
    a_hung_kernel_is_ended_and_the_device_keeps_its_contents,
    a_slow_kernel_that_is_stopped_leaves_no_trace,
    a_run_that_is_stopped_is_left_out_whatever_its_closure_does,
    a_stopped_launch_leaves_what_earlier_launches_wrote,
    a_replay_and_a_measurement_are_stopped,
);

/// The fence keeps a compiler from dropping the loop.
const DRAW: &str = r#"
    __global__ void draw(unsigned seed, long long turns) {
        for (long long turn = 0; turn != turns; ++turn) __threadfence();
        COUNT_IF("low", threadIdx.x < seed % 32, seed);
    }"#;
const WRITERS: &str = r#"
    __device__ int total;
    __global__ void add(int* x) { x[0] += 1; total += 10; }
    __global__ void stamp(long long* time) { *time = clock64(); }
    __global__ void spoil(int* x, long long turns) {
        x[0] = total = -1;
        for (long long turn = 0; turn != turns; ++turn) __threadfence();
    }"#;
const ENDLESS: i64 = -1;

fn all_kernels(device: &Device) -> branchstat::Result<Module> {
    code(device, &[DRAW, WRITERS].concat())
}

fn assert_first_runs_of(stopped: &Results, whole: &Results) {
    assert_eq!(
        stopped.missing_runs(),
        whole.run_count() - stopped.run_count()
    );
    for table in [Results::runs, Results::counts] {
        let own = table(stopped);
        assert!(
            own.equals_missing(&table(whole).head(Some(own.height()))),
            "{own}"
        );
    }
}

fn a_hung_kernel_is_ended_and_the_device_keeps_its_contents(device: &Device) -> Outcome {
    let cells = || {
        let (module, x) = (all_kernels(device)?, device.upload(&[5])?);
        // A module with no variables lets its runs go together.
        let batched = code(device, DRAW)?;
        device.launch(&module, "add", 1, &x)?;
        for (drawing, reads) in [(&batched, false), (&module, false), (&batched, true)] {
            let run = |experiment: Experiment, hung: u64| {
                experiment.runs(60).witnesses(32).run(device, |sim| {
                    if sim.run() == hung {
                        press_stop_soon();
                    }
                    let turns = if sim.run() >= hung { ENDLESS } else { 0 };
                    sim.launch(drawing, "draw", 32, (sim.seed() as u32, turns))?;
                    if reads {
                        assert_eq!(sim.read(&x)?, [6]);
                    }
                    sim.launch(drawing, "draw", 32, (7, 0))
                })
            };
            let whole = run(Experiment::new("hang"), 60)?;
            end_cell();
            let error = stopped(run(Experiment::new("hang"), 41));
            let finished = error.finished_runs().unwrap();
            assert_first_runs_of(finished, &whole);
            // A GPU gives up the batch, which began no earlier than this.
            let least = if device.is_gpu() { 20 } else { 41 };
            assert!((least..=41).contains(&finished.run_count()), "{error}");
            assert_eq!(device.read(&x)?, [6]);
            assert_eq!(device.read_variable::<i32>(&module, "total")?, [10]);
            let resumed = run(Experiment::new("hang").resume(), 60)?;
            assert_eq!(
                resumed.table(Table::Witnesses)?.height(),
                whole.table(Table::Witnesses)?.height()
            );
            assert_first_runs_of(&resumed, &whole);
            assert_eq!(resumed.run_count(), 60);
        }
        Ok(())
    };
    in_notebook(cells, |sent| assert_eq!(notices(sent), [""; 0]))
}

/// The stop comes as a short kernel ends, or in the middle of a long one.
fn a_slow_kernel_that_is_stopped_leaves_no_trace(device: &Device) -> Outcome {
    let cells = || {
        let (module, x) = (all_kernels(device)?, device.upload(&[5])?);
        device.launch(&module, "add", 1, &x)?;
        for turns in [100_000_i64, 1 << 36] {
            press_stop_soon();
            stopped(
                Experiment::new("slow")
                    .runs(1 << 30)
                    .run(device, |sim| sim.launch(&module, "spoil", 1, (&x, turns))),
            );
            assert_eq!(device.read(&x)?, [6]);
            assert_eq!(device.read_variable::<i32>(&module, "total")?, [10]);
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

fn a_run_that_is_stopped_is_left_out_whatever_its_closure_does(device: &Device) -> Outcome {
    let cells = || {
        let module = all_kernels(device)?;
        let endings: [fn(Error) -> Outcome; 3] = [
            Err,
            |_| Ok(()),
            |error| Err(format!("my solver: {error}").into()),
        ];
        for (ending, limit) in endings.into_iter().zip([None, None, Some(60)]) {
            let mut steps = Experiment::new("steps").runs(9).discard_stopped();
            if let Some(limit) = limit {
                steps = steps.timeout(Duration::from_secs(limit));
            }
            let error = stopped(steps.run(device, |sim| {
                let step = || sim.launch(&module, "draw", 32, (sim.seed() as u32, 0));
                if sim.run() < 7 {
                    return step();
                }
                press_stop_soon();
                ending(std::iter::repeat_with(step).find_map(Result::err).unwrap())
            }));
            // On a busy machine, the runs in the same batch may not have finished.
            let kept = Results::stopped()?.run_count();
            assert!((1..=7).contains(&kept), "{error}");
            assert!(
                error
                    .to_string()
                    .starts_with(&format!("stopped after {kept} of 9 runs."))
            );
            assert_eq!(
                texts(&Results::stopped()?.runs(), "status"),
                vec!["ok"; kept as usize]
            );
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

fn a_stopped_launch_leaves_what_earlier_launches_wrote(device: &Device) -> Outcome {
    let cells = || {
        let (module, x) = (all_kernels(device)?, device.upload(&[5])?);
        // This launch would write another value if it were done again.
        let time = device.zeros::<i64>(1)?;
        device.launch(&module, "stamp", 1, &time)?;
        let stamped = device.read(&time)?;
        for round in 1..=2 {
            device.launch(&module, "add", 1, &x)?;
            press_stop_soon();
            let launch = device.launch(&module, "spoil", 1, (&x, ENDLESS));
            // Nothing starts a worker until the cell has ended.
            let later = [device.read(&x).err(), Device::cpu().err()];
            assert!(later.iter().all(|it| it.as_ref().unwrap().is_stop()));
            stopped(launch);
            assert_eq!(device.read(&x)?, [5 + round]);
            assert_eq!(device.read(&time)?, stamped);
            assert_eq!(device.read_variable::<i32>(&module, "total")?, [10 * round]);
        }
        Ok(())
    };
    in_notebook(cells, |_| {})
}

fn a_replay_and_a_measurement_are_stopped(device: &Device) -> Outcome {
    let cells = || {
        let module = all_kernels(device)?;
        let draw = |sim: &Sim, turns: i64| sim.launch(&module, "draw", 32, (9, turns));
        let replay = Experiment::new("once")
            .run(device, |sim| draw(sim, 0))?
            .replay(0)?;
        stopped(replay.run(device, |sim| {
            draw(sim, ENDLESS)?;
            press_stop_soon();
            Ok(())
        }));
        let source = Source::code(format!("#include <branchstat.cuh>\n{DRAW}"));
        device.measure(source.clone(), "draw", 32, (9, 0))?;
        press_stop_soon();
        stopped(device.measure(source, "draw", 32, (9, ENDLESS)));
        assert!(replay.run(device, |sim| draw(sim, 0))?.counts_match());
        Ok(())
    };
    in_notebook(cells, |_| {})
}

/// A time-out has cost a worker, and the stop comes while its batch is being done again.
#[test]
fn a_stop_during_a_recovery_keeps_the_runs_that_were_done_again() -> Outcome {
    let cells = || {
        let (scratch, device) = (Scratch::new(), Device::cpu()?);
        let module = code(&device, DRAW)?;
        let experiment = Experiment::new("late")
            .runs(200)
            .timeout(Duration::from_secs(2));
        let experiment = experiment.save_to(scratch.path("out"), IfExists::Resume);
        let error = stopped(experiment.run(&device, |sim| {
            if sim.run() == 150 {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_secs(3));
                    press_stop();
                });
            }
            let turns = if sim.run() >= 150 { ENDLESS } else { 0 };
            sim.launch(&module, "draw", 32, (9, turns))
        }));
        let stored = Results::load(scratch.path("out"))?;
        assert_eq!(
            texts(&stored.runs(), "status")[..150],
            ["ok"; 150],
            "{error}"
        );
        assert_eq!(integers(&stored.counts(), "hits")[..150], [9; 150]);
        // The first hung run is marked if it had its batch to itself, and so had its full time.
        assert!(matches!(
            texts(&stored.runs(), "status")[150..],
            [] | ["timeout"]
        ));
        Ok(())
    };
    in_notebook(cells, |_| {})
}

/// Waits until a process has gone, or is only waiting to be reaped.
fn wait_for_end_of(id: &str) {
    let state = || fs::read_to_string(format!("/proc/{}/stat", id.trim()));
    while state().is_ok_and(|state| !state.contains(") Z ")) {
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Presses stop once a script has written its process's id, and gives that id.
fn stop_script(file: &std::path::Path) -> String {
    loop {
        match fs::read_to_string(file) {
            Ok(id) if id.ends_with('\n') => {
                press_stop();
                return id;
            }
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

#[test]
fn a_compiler_is_ended() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        let (hangs, id) = (scratch.path("hangs"), scratch.path("id"));
        let script =
            format!("[ -e {hangs:?} ] && echo $$ > {id:?} && exec sleep 999; exec c++ \"$@\"");
        let compiler = format!("sh {}", scratch.write("cxx", script).display());
        // SAFETY: this test has the process to itself.
        unsafe { std::env::set_var("CXX", compiler) };
        let device = Device::cpu()?;
        let kept = device.upload(&[7])?;
        fs::write(&hangs, "")?;
        std::thread::scope(|scope| {
            let compiler = scope.spawn(|| stop_script(&id));
            stopped(code(&device, &format!("// {id:?}\n{DRAW}")));
            wait_for_end_of(&compiler.join().unwrap());
        });
        fs::remove_file(hangs)?;
        assert_eq!(device.read(&kept)?, [7]);
        Ok(())
    };
    in_notebook(cells, |_| {})
}

#[test]
fn a_program_is_ended_and_its_runs_go_on() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        let (hangs, id) = (scratch.write("hangs", ""), scratch.path("id"));
        let mut build = std::process::Command::new("bash");
        build
            .arg("tests/programs/stand_in/build.sh")
            .arg(scratch.path("stand_in"));
        let functions = String::from_utf8_lossy(&build.output()?.stdout).into_owned();
        let script = format!(
            "[ $BRANCHSTAT_RUN = 3 ] && [ -e {hangs:?} ] && echo $$ > {id:?} && exec sleep 999
            {functions} total $BRANCHSTAT_RUN 9"
        );
        let (program, runs) = (
            Executable::new("bash").args(["-c", &script]),
            Experiment::new("sh").runs(5),
        );
        std::thread::scope(|scope| {
            let running = scope.spawn(|| stop_script(&id));
            let error = stopped(program.run(&runs));
            assert_eq!(
                texts(&error.finished_runs().unwrap().runs(), "status"),
                ["ok"; 3]
            );
            wait_for_end_of(&running.join().unwrap());
        });
        fs::remove_file(hangs)?;
        let (resumed, whole) = (program.run(&runs.clone().resume())?, program.run(&runs)?);
        assert_eq!(resumed.manifest(), whole.manifest());
        assert_same_tables(&resumed, &whole)
    };
    in_notebook(cells, |_| {})
}

#[test]
fn the_wait_for_another_writer_is_ended() -> Outcome {
    let cells = || {
        let scratch = Scratch::new();
        let stored = experiment().save_to(scratch.path("out"), IfExists::Resume);
        let ((claimed, has_claimed), (release, released)) = (channel(), channel::<()>());
        std::thread::scope(|scope| {
            let stored = &stored;
            let first = scope.spawn(move || {
                stored.run(&Device::cpu()?, |sim| {
                    _ = (claimed.send(()), released.recv());
                    simulate(sim)
                })
            });
            let device = Device::cpu()?;
            has_claimed.recv().unwrap();
            press_stop_soon();
            stopped(stored.run(&device, simulate));
            assert_refused(Results::stopped(), &["before any run had finished"]);
            drop(release);
            assert_eq!(first.join().unwrap()?.run_count(), 24);
            Ok(())
        })
    };
    in_notebook(cells, |_| {})
}

#[test]
fn with_no_worker_an_experiment_stops_between_launches() -> Outcome {
    let cells = || {
        let device = Device::in_process(DeviceKind::Cpu)?;
        let module = code(&device, DRAW)?;
        let error = stopped(Experiment::new("here").runs(99).run(&device, |sim| {
            sim.launch(
                &module,
                "draw",
                32,
                (9, if sim.run() == 50 { ENDLESS } else { 0 }),
            )?;
            if sim.run() == 50 {
                press_stop();
            }
            Ok(())
        }));
        assert_eq!(
            integers(&error.finished_runs().unwrap().counts(), "hits"),
            [9; 50]
        );
        Ok(())
    };
    in_notebook(cells, |_| {})
}
