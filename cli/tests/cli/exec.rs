//! `exec`, with a script that stands in for a built program.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use branchstat::Executable;
use branchstat::prelude::*;
use tempfile::tempdir;

use crate::commands::{assert_refused, branchstat, stdout};

pub const STAND_IN: &str = include_str!("../../../tests/programs/stand_in.sh");

/// Repeats a script into the folder `out`. Arguments for the script can be added.
fn exec(folder: &Path, options: &str, script: &str) -> Command {
    fs::write(folder.join("app.sh"), format!("{STAND_IN}\n{script}\n")).unwrap();
    let mut command = branchstat(folder, &["exec", "--out", "out", "--replace"]);
    command.args(options.split_whitespace());
    command.args(["--", "bash", "app.sh"]);
    command
}

/// These columns of each row of a table in `out`, with spaces between them.
pub fn rows(folder: &Path, table: Table, columns: &str) -> Vec<String> {
    let table = Results::load(folder.join("out")).unwrap().table(table);
    let table = table.unwrap().select(columns.split(' ')).unwrap();
    let row = |row| {
        let cells = table.columns().iter();
        let cells = cells.map(|column| column.get(row).unwrap().str_value().into_owned());
        cells.collect::<Vec<_>>().join(" ")
    };
    (0..table.height()).map(row).collect()
}

fn counts_of_a(folder: &Path, columns: &str) -> Vec<String> {
    let rows = rows(folder, Table::Counts, &format!("site {columns}"));
    let of_a = rows.iter().filter_map(|row| row.strip_prefix("a "));
    of_a.map(str::to_owned).collect()
}

fn lines(folder: &Path, file: &str) -> Vec<String> {
    let text = fs::read_to_string(folder.join(file)).unwrap();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn runs_have_the_ids_seeds_and_parameters_of_an_experiment() -> branchstat::Result<()> {
    let scratch = tempdir()?;
    let folder = scratch.path();
    let script = r#"echo "$1 $2 $3" >>arguments
        echo "$BRANCHSTAT_RUN $BRANCHSTAT_PARAM_k $BRANCHSTAT_SEED" >>environment
        total "$2" "$BRANCHSTAT_PARAM_n""#;
    let options = "--runs 2 --sweep k=1,2 --param n=10 --name same";
    let printed = stdout(exec(folder, options, script).args(["{run}", "{k}", "{seed}"]));
    assert!(printed.starts_with("same: 4 runs on the GPU (Stand-in), none failed"));

    let same = Experiment::new("same").runs(2).sweep("k", [1, 2]);
    let same = same.run(&Device::cpu()?, |sim| sim.add_events("seed", sim.seed()))?;
    let stored = Results::load(folder.join("out"))?;
    assert!(stored.runs().equals_missing(&same.runs()));
    assert_eq!(stored.manifest().command[2..], ["{run}", "{k}", "{seed}"]);

    let planned = rows(folder, Table::Runs, "run k seed");
    assert_eq!(lines(folder, "arguments"), planned);
    assert_eq!(lines(folder, "environment"), planned);
    assert_eq!(
        rows(folder, Table::Counts, "run kernel site hits visits")[..4],
        [
            "0 (program) a 1 10",
            "0 (program) b 0 null",
            "1 (program) a 2 10",
            "1 (program) b 0 null"
        ]
    );
    Ok(())
}

#[test]
fn text_reaches_the_program_untouched_by_any_shell() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("input"), "from a file\n").unwrap();
    let script = r#"printf '%s\n' "$@" "$(cat)" >arguments; total 0 1"#;
    let options = "--param text=$(>made);`>made`'{run} --param id=007 --stdin input";
    let arguments = ["{text}", "a b;*", "{{text}}", "${HOME}", r#"{"id":{id}}"#];
    stdout(exec(folder, options, script).args(arguments));
    assert_eq!(
        lines(folder, "arguments"),
        [
            "$(>made);`>made`'{run}",
            "a b;*",
            "{text}",
            "${HOME}",
            r#"{"id":007}"#,
            "from a file"
        ]
    );
    assert!(!folder.join("made").exists());
}

#[test]
fn a_failed_run_keeps_its_cause_and_its_counts_and_the_rest_go_on() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let script = "total 1 5; say step
        case $BRANCHSTAT_RUN in
          1) kill -SEGV $$ ;;
          2) echo 'the check failed'; exit 3 ;;
          3) say launch; say fault an illegal address; say collected ;;
          4) say launch ;;
          5) say launch; say lost; say collected ;;
        esac";
    stdout(&mut exec(folder, "--runs 7", script));
    let expected = [
        ("ok", "null"),
        ("fault", "SIGSEGV"),
        ("error", "3. It last wrote: the check failed"),
        ("fault", "an illegal address"),
        ("error", "before its counts were read, as with `_exit`"),
        ("error", "context was destroyed"),
        ("ok", "null"),
    ];
    let runs = rows(folder, Table::Runs, "status message");
    assert_eq!(runs.len(), expected.len());
    let counts = counts_of_a(folder, "hits visits complete");
    for ((run, counts), (status, phrase)) in runs.iter().zip(&counts).zip(expected) {
        assert!(run.starts_with(status) && run.contains(phrase), "{run}");
        assert_eq!(*counts, format!("1 5 {}", status == "ok"));
    }
    assert_eq!(counts.len(), runs.len());
}

#[test]
fn an_overlong_run_is_killed_with_its_children() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let script = "total 1 5; if [ $1 = 1 ]; then sleep 60 & echo $! >child; wait; fi";
    let began = Instant::now();
    stdout(exec(folder, "--runs 3 --timeout 2", script).arg("{run}"));
    assert!(began.elapsed() < Duration::from_secs(30));
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok", "timeout", "ok"]);
    let child = fs::read_to_string(format!("/proc/{}/stat", lines(folder, "child")[0]));
    assert!(child.is_err() || child.unwrap().contains(") Z "));
}

#[test]
fn the_counts_of_several_processes_add_up() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let script = "total 1 5; if [ -z $1 ]; then bash app.sh inner & bash app.sh inner; wait; fi";
    stdout(&mut exec(folder, "", script));
    assert_eq!(counts_of_a(folder, "hits visits"), ["3 15"]);

    let marked = "total 1 5; if [ -z $1 ]; then bash app.sh inner; else say step; fi";
    assert_refused(&mut exec(folder, "", marked), "one process");
}

const MARKED: &str = "total 100 100; hits=100; visits=100
    while next_run; do
      echo $$ >>processes
      total $((hits += BRANCHSTAT_PARAM_k)) $((visits += 10))
      [ $BRANCHSTAT_RUN = $1 ] && kill -ABRT $$
      say step
      total $hits $((visits += 7))
      say step
    done
    exit $2";

#[test]
fn one_process_serves_marked_runs_until_it_crashes() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let printed = stdout(exec(folder, "--runs 2 --sweep k=1,2", MARKED).args(["1", "0"]));
    assert!(printed.contains("Left out: 200 visits"), "{printed}");
    assert_eq!(
        counts_of_a(folder, "run step hits visits"),
        [
            "0 0 1 10", "0 1 0 7", "1 0 2 10", "2 0 1 10", "2 1 0 7", "3 0 2 10", "3 1 0 7"
        ]
    );
    assert_eq!(
        rows(folder, Table::Runs, "status"),
        ["ok", "fault", "ok", "ok"]
    );
    let processes = lines(folder, "processes");
    let shared = processes.chunk_by(|a, b| a == b).map(<[_]>::len);
    assert_eq!(shared.collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn a_process_serves_one_run_when_its_arguments_vary() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    stdout(exec(folder, "--sweep k=0,1,2", MARKED).args(["none", "{k}"]));
    let mut processes = lines(folder, "processes");
    processes.dedup();
    assert_eq!(processes.len(), 3);
    assert_eq!(
        rows(folder, Table::Runs, "status"),
        ["ok", "error", "error"]
    );
}

#[test]
fn a_check_that_fails_after_the_last_marked_run_fails_that_run() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let printed = stdout(exec(folder, "--runs 2 --param k=1", MARKED).args(["none", "1"]));
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok", "error"]);
    assert!(printed.contains("all gave the same counts"), "{printed}");
}

#[test]
fn mistakes_are_named_and_store_nothing() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let plain = |program| branchstat(folder, &["exec", "--out", "out", "--", program]);
    assert_refused(&mut plain("true"), "Build it with `branchstat nvcc`");
    assert_refused(&mut plain("./absent"), "missing");
    assert_refused(exec(folder, "--param dt=1", "").arg("{td}"), "`dt`");
    assert_refused(&mut plain("app.sh"), "./app.sh");
    assert_refused(&mut exec(folder, "--sweep dt", ""), "NAME=VALUE");
    assert_refused(&mut exec(folder, "--sweep seed=1,2", ""), "rename");
    assert_refused(&mut exec(folder, "--timeout 0", ""), "above 0");
    assert_refused(&mut exec(folder, "", "say nonsense"), "build it again");
    assert_refused(
        &mut exec(folder, "--runs 1000", "echo usage; exit 2"),
        "It last wrote: usage",
    );
    assert!(!folder.join("out").exists());

    stdout(&mut exec(folder, "", "total 0 1"));
    assert_refused(&mut plain("true"), "already holds results");
    assert_refused(&mut branchstat(folder, &["replay", "out", "0"]), "`exec`");

    let divergence = Executable::new("true").run(&Experiment::new("warps").divergence());
    assert!(divergence.unwrap_err().to_string().contains("divergence"));
}

#[test]
fn resuming_refuses_an_edited_script_but_not_a_rewritten_output() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("log"), "").unwrap();
    let resume = |runs, hits| {
        let script = format!("{STAND_IN}\necho $BRANCHSTAT_RUN >>log\ntotal {hits} 9\n");
        fs::write(folder.join("app.sh"), script).unwrap();
        let mut command = branchstat(folder, &["exec", "--out", "out", "--runs", runs]);
        command.args(["--", "bash", "app.sh", "--log=log"]);
        command
    };
    stdout(&mut resume("2", 1));
    stdout(&mut resume("3", 1));
    assert_refused(&mut resume("4", 2), "input file `app.sh`");
    assert_eq!(lines(folder, "log"), ["0", "1", "2"]);
}

#[test]
fn a_report_has_neither_the_arguments_nor_the_output() -> branchstat::Result<()> {
    let scratch = tempdir()?;
    let folder = scratch.path();
    let script = r#"total $2 9; if [ $2 = 2 ]; then echo "refused $1"; exit 3; fi"#;
    stdout(exec(folder, "--runs 4", script).args(["--key=abc123", "{run}"]));
    let out = folder.join("out");
    stdout(&mut branchstat(
        folder,
        &["merge", &out.to_string_lossy(), "--out", "all"],
    ));
    for results in ["out", "all"] {
        assert!(stdout(&mut branchstat(folder, &["summary", results])).contains("abc123"));
        let page = stdout(&mut branchstat(folder, &["report", results]));
        assert!(!page.contains("abc123") && !page.contains(&*folder.to_string_lossy()));
        assert!(page.contains("bash … … …") && page.contains("exit status: 3"));
    }
    Ok(())
}
