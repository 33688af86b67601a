//! A job that is suspended for longer than its time-out.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use branchstat::Table;
use tempfile::tempdir;

use crate::commands::{branchstat, stdout};
use crate::exec::{STAND_IN, rows};

/// Run 1 makes the file `begun` and waits for the file `continued`, and run 2 hangs.
fn assert_only_the_hang_times_out(folder: &Path, mut command: Command) {
    command.process_group(0).stdout(Stdio::null());
    let mut job = command.stderr(Stdio::null()).spawn().unwrap();
    while !folder.join("begun").exists() {
        assert_eq!(job.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    let script = "kill -STOP -- -$0; sleep 4; kill -CONT -- -$0; sleep 0.1; touch continued";
    let group = job.id().to_string();
    stdout(
        Command::new("bash")
            .args(["-c", script, &group])
            .current_dir(folder),
    );
    assert!(job.wait().unwrap().success());
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok", "ok", "timeout"]);
}

/// On the CPU a kernel can call the C library. The hang ends, since only a worker could end it.
fn run_on_the_cpu(worker: &str) {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let kernel = r#"#include <branchstat.cuh>
        __global__ void k(int run) {
          if (COUNT_IF("waits", run == 1)) for (fopen("begun", "w"); !fopen("continued", "r");) {}
          if (run == 2) for (long long start = clock64(); clock64() - start < 6000000000LL;) {}
        }"#;
    let file = "source = 'k.cu'\nruns = 3\ntimeout_s = 3\n\
        [[launch]]\nkernel = 'k'\ngrid = 1\nblock = 1\nargs = ['run']";
    fs::write(folder.join("k.cu"), kernel).unwrap();
    fs::write(folder.join("k.toml"), file).unwrap();
    let mut command = branchstat(
        folder,
        &["run", "k.toml", "--out", "out", "--device", "cpu"],
    );
    command.env("BRANCHSTAT_WORKER", worker);
    assert_only_the_hang_times_out(folder, command);
}

#[test]
fn a_run_in_a_worker_is_not_charged_for_it() {
    run_on_the_cpu("1");
}

#[test]
fn a_run_with_no_worker_is_not_charged_for_it() {
    run_on_the_cpu("0");
}

#[test]
fn a_program_is_not_charged_for_it() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let script = "total 1 5; case $BRANCHSTAT_RUN in
        1) touch begun; until [ -e continued ]; do sleep 0.02; done ;;
        2) sleep 60 ;;
        esac";
    fs::write(folder.join("app.sh"), format!("{}{script}\n", *STAND_IN)).unwrap();
    let mut command = branchstat(folder, &["exec", "--out", "out", "--runs", "3"]);
    command.args(["--timeout", "3", "--", "bash", "app.sh"]);
    assert_only_the_hang_times_out(folder, command);
}
