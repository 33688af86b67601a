//! What an experiment says while it runs.

use std::process::{Command, Stdio};
use std::time::Duration;

use branchstat::prelude::*;

use crate::support::*;

/// It starts itself again, since what is shown depends on the whole process.
#[test]
fn a_notebook_gets_a_line_from_a_long_experiment_and_a_pipe_gets_none() -> Outcome {
    if let Ok(runs) = std::env::var("SLOW_RUNS") {
        let experiment = Experiment::new("slow").runs(runs.parse().unwrap());
        let results = experiment.run(&Device::cpu()?, |sim| {
            std::thread::sleep(Duration::from_millis(300));
            sim.add_events("seed", sim.seed())
        });
        return results.map(drop);
    }
    let cases = [
        ("EVCXR_IS_RUNTIME", "20"),
        ("EVCXR_IS_RUNTIME", "2"),
        ("UNUSED", "20"),
    ];
    let children = cases.map(|(variable, runs)| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .arg("progress::")
            .env(variable, "1")
            .env("SLOW_RUNS", runs);
        command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    let [long, short, piped] =
        children.map(|child| String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap());
    assert!(
        long.starts_with("progress: ") && long.contains(" of 20 runs, about "),
        "{long}"
    );
    assert!(
        long.ends_with(" left\n") && long.lines().count() < 3,
        "{long}"
    );
    assert_eq!(short + &piped, "");
    Ok(())
}
