//! What an experiment says while it runs.

use std::process::{Command, Stdio};
use std::time::Duration;

use branchstat::prelude::*;
use branchstat_base::notebook::Message;

use crate::kernel_link::*;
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

#[test]
fn our_kernel_gets_a_bar_that_moves_in_a_long_run_and_goes_at_the_end() -> Outcome {
    let cells = || {
        let (device, experiment) = (Device::cpu()?, Experiment::new("<b>").runs(10));
        experiment.run(&device, |sim| sim.add_events("quick", sim.seed()))?;
        stopped(experiment.run(&device, |sim| {
            sim.add_counts("never", 0, 1000)?;
            sim.add_counts("a < b", sim.run(), 1000)?;
            if sim.run() == 7 {
                std::thread::sleep(Duration::from_millis(2500));
                press_stop();
            }
            (sim.run() != 2).then_some(()).ok_or("diverged".into())
        }));
        Ok(())
    };
    in_notebook(cells, |sent| {
        let [.., Message::Progress(Some(bar)), Message::Progress(None)] = sent else {
            panic!("{sent:?}");
        };
        let is_bar = |message: &&Message| matches!(message, Message::Progress(Some(_)));
        assert_eq!(sent.iter().filter(is_bar).count(), sent.len() - 1);
        let (html, line) = (&bar["text/html"], &bar["text/plain"]);
        assert!(line.starts_with("7 of 10 runs, 1 failed (0:0"), "{line}");
        let parts = ["&lt;b&gt;", "a &lt; b", "19 / 6,000", "never", "0 / 6,000"];
        let positions = parts.map(|part| html.find(part).expect(html));
        assert!(positions.is_sorted(), "{html}");
    })
}
