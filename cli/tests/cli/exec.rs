//! `exec`, with the real watcher and a stand-in for the driver.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use branchstat::prelude::*;
use tempfile::tempdir;

use crate::commands::{assert_refused, branchstat, stdout};

/// The shell functions `play` and `total`, which run `tests/programs/stand_in/player.cpp`.
pub static STAND_IN: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/programs/stand_in/build.sh"
    );
    stdout(Command::new("bash").args([
        script,
        concat!(env!("CARGO_TARGET_TMPDIR"), "/cli-stand-in"),
    ]))
});

/// Repeats a script into the folder `out`. Arguments for the script can be added.
pub fn exec(folder: &Path, options: &str, script: &str) -> Command {
    fs::write(folder.join("app.sh"), format!("{}{script}\n", *STAND_IN)).unwrap();
    let mut command = branchstat(folder, &["exec", "--out", "out", "--replace"]);
    command.env("BRANCHSTAT_CACHE_DIR", folder.join("cache"));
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
        rows(folder, Table::Counts, "run kernel site hits visits")[..2],
        ["0 first a 1 10", "1 first a 2 10"]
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
    let script = "begin='first 1 5 step wait'
        case $BRANCHSTAT_RUN in
          1) play $begin; kill -SEGV $$ ;;
          2) play $begin; echo 'the check failed'; exit 3 ;;
          3) play $begin first 666 700 ;;
          4) play $begin first 2 5 kill || true ;;
          *) play $begin ;;
        esac";
    stdout(&mut exec(folder, "--runs 6", script));
    let expected = [
        ("ok", "null"),
        ("fault", "SIGSEGV"),
        ("error", "3. It last wrote: the check failed"),
        ("fault", "an illegal address"),
        ("error", "killed or left behind before its counts were read"),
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

    let stepping = "play first 1 5 step first 2 5 & play first 4 5 step step first 3 5; wait";
    stdout(&mut exec(folder, "", stepping));
    assert_eq!(
        counts_of_a(folder, "step hits visits"),
        ["0 5 10", "1 2 5", "2 3 5"]
    );

    let marked =
        "if [ -z $1 ]; then play first 1 5 shell 'bash app.sh inner'; else play runs first 1 5; fi";
    assert_refused(&mut exec(folder, "", marked), "one process");
}

/// The counts of a program that does these things.
fn played(folder: &Path, options: &str, words: &str) -> Vec<String> {
    stdout(&mut exec(folder, options, &format!("play {words}")));
    rows(folder, Table::Counts, "step kernel site hits visits")
}

#[test]
fn a_launch_belongs_to_its_step_on_whatever_stream_and_whenever_it_runs() {
    let folder = tempdir().unwrap();
    let words = "stream x first 1 9 step stream y first 2 9 stream x first 4 9 destroy step step \
                 stream z second 8 9 step stream y first 3 9";
    assert_eq!(
        played(folder.path(), "", words),
        [
            "0 first a 1 9",
            "1 first a 6 18",
            "3 second b 8 9",
            "4 first a 3 9"
        ]
    );
}

#[test]
fn counts_outlast_their_module_their_context_and_an_exit_with_no_handlers() {
    let folder = tempdir().unwrap();
    let words = "first 1 9 reload first 2 9 reset first 4 9 _exit";
    assert_eq!(played(folder.path(), "", words), ["0 first a 7 27"]);
}

#[test]
fn steps_that_fill_the_ring_wait_for_room() {
    let folder = tempdir().unwrap();
    let counts = played(folder.path(), "", "repeat 100000 first 1 2 step");
    assert!(
        counts
            .into_iter()
            .eq((0..100_000).map(|step| format!("{step} first a 1 2")))
    );
}

#[test]
fn a_kernel_can_begin_each_step_and_numbers_are_recorded_there() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let words = "second 1 9 repeat 2 first 2 9 record residual 0.25 second 4 9";
    assert_eq!(
        played(folder, "--step-kernel first", words),
        [
            "0 first a 2 9",
            "0 second b 5 18",
            "1 first a 2 9",
            "1 second b 4 9"
        ]
    );
    assert_eq!(
        rows(folder, Table::Records, "step name value"),
        ["0 residual 0.25", "1 residual 0.25"]
    );
    assert_refused(
        &mut exec(folder, "--step-kernel frist", "total 1 2"),
        "Its kernels: `first`",
    );
    assert_refused(
        &mut exec(folder, "--step-kernel first", "play capture first 1 2"),
        "being captured",
    );
}

#[test]
fn each_run_keeps_its_first_witnesses() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    played(
        folder,
        "--runs 2 --witnesses 3",
        "runs first 2 9 step first 5 9",
    );
    assert_eq!(
        rows(folder, Table::Witnesses, "run step kernel site name value"),
        [0, 1]
            .map(|run| [
                "0 first a threadIdx.x 0.0",
                "0 first a threadIdx.x 1.0",
                "1 first a threadIdx.x 0.0"
            ]
            .map(|it| format!("{run} {it}")))
            .concat()
    );
}

#[test]
fn what_was_not_counted_is_named() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let printed = stdout(&mut exec(
        folder,
        "",
        "play first 1 2 first 1 0 plain second 1 2",
    ));
    assert!(printed.contains("A launch of `first` failed"), "{printed}");
    assert!(printed.contains("have no probes: `second`"), "{printed}");
    assert_refused(
        &mut exec(folder, "", "play plain first 1 2"),
        "only kernels with no probes, such as `first`",
    );
    assert_refused(
        &mut exec(folder, "", "play first 1 0"),
        "The launch of `first` failed",
    );
    assert_refused(
        &mut exec(folder, "", "LD_PRELOAD= total 1 2"),
        "resets LD_PRELOAD",
    );
    assert_refused(
        &mut exec(folder, "", "STAND_IN_HAS_NO_GPU=1 total 1 2"),
        "CUDA did not start",
    );
    assert_refused(&mut exec(folder, "--divergence", "total 1 2"), "--detailed");
}

#[test]
fn a_run_is_replayed_but_a_strangers_command_is_not_started_unasked() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("input"), "9\n").unwrap();
    let script = "read visits; echo >>starts; play first $BRANCHSTAT_RUN $visits record starts $(wc -l <starts)";
    stdout(&mut exec(folder, "--runs 3 --stdin input", script));
    let replay = |cache: &str, more: &str| {
        let mut command = branchstat(folder, &["replay", "out", "2"]);
        command
            .args(more.split_whitespace())
            .env("BRANCHSTAT_CACHE_DIR", folder.join(cache));
        command
    };
    let printed = stdout(&mut replay("cache", "--repeats 2"));
    for phrase in [
        "The counts are those that were stored",
        "the record `starts` had 2 outcomes",
        "threadIdx.x",
    ] {
        assert!(printed.contains(phrase), "{printed}");
    }
    assert!(!printed.contains("Changed"), "{printed}");
    assert_refused(&mut replay("another", ""), "-- bash app.sh");
    assert_eq!(lines(folder, "starts").len(), 5);
    fs::write(folder.join("input"), "8\n").unwrap();
    let printed = stdout(&mut replay("another", "-- bash app.sh"));
    assert!(
        printed.contains("Changed since the run was stored: `input`") && printed.contains("differ"),
        "{printed}"
    );
}

#[test]
fn a_program_is_measured_beside_its_plain_build() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    for (name, words) in [("probed", ""), ("plain", "plain")] {
        let script = format!(
            "#!/bin/bash\n{}play {words} repeat 3 first 1 2\n",
            *STAND_IN
        );
        fs::write(folder.join(name), script).unwrap();
        fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let printed = stdout(&mut branchstat(
        folder,
        &["measure", "--plain", "./plain", "--", "./probed"],
    ));
    let row = printed
        .lines()
        .find(|line| line.starts_with("first"))
        .expect(&printed);
    assert_eq!(
        row.split_whitespace().collect::<String>(),
        "first36.000ms6.000ms1.0010and8"
    );
    assert_refused(
        &mut branchstat(folder, &["measure", "--", "./probed"]),
        "--plain",
    );
}

/// Crashes in the run `$1`, and at last exits with `$2`.
const MARKED: &str = r#"play first 100 100 runs shell 'echo $PPID >>processes' first BRANCHSTAT_PARAM_k 10 \
    step wait shell "[ \$BRANCHSTAT_RUN != $1 ]" first 0 7 step || kill -ABRT $$
    exit $2"#;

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
    assert_refused(&mut plain("true"), "no launch of a kernel was seen");
    assert_refused(&mut plain("./absent"), "missing");
    assert_refused(exec(folder, "--param dt=1", "").arg("{td}"), "`dt`");
    assert_refused(&mut plain("app.sh"), "./app.sh");
    assert_refused(&mut exec(folder, "--sweep dt", ""), "NAME=VALUE");
    assert_refused(&mut exec(folder, "--sweep seed=1,2", ""), "rename");
    assert_refused(&mut exec(folder, "--timeout 0", ""), "above 0");
    assert_refused(
        &mut exec(folder, "--runs 1000", "echo usage; exit 2"),
        "It last wrote: usage",
    );
    assert!(!folder.join("out").exists());

    stdout(&mut exec(folder, "", "total 0 1"));
    assert_refused(&mut plain("true"), "already holds results");
}

#[test]
fn resuming_refuses_an_edited_script_but_not_a_rewritten_output() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("log"), "").unwrap();
    let resume = |runs, hits| {
        let script = format!("{}echo $BRANCHSTAT_RUN >>log\ntotal {hits} 9\n", *STAND_IN);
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
