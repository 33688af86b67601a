//! `run` when it is killed, resumed, sharded, or out of room.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use branchstat::prelude::*;
use tempfile::tempdir;

use crate::commands::{QUADRATIC, assert_refused, branchstat, stdout};
use crate::exec::{STAND_IN, rows};

const TIDY: [&str; 3] = [".lock", "experiment.json", "parts"];

fn run(folder: &Path, options: &str) -> Command {
    let mut command = branchstat(folder, &["run", QUADRATIC, "--device", "cpu"]);
    command.args(options.split_whitespace());
    command
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().display().to_string()));
    names.sort();
    names
}

/// Completes the last repeat that `out` has begun, and compares it with one straight go.
fn assert_completes(folder: &Path) -> branchstat::Result<()> {
    let last = Results::load(folder.join("out"))?.runs()["run"]
        .u64()?
        .max();
    let runs = last.expect("some runs were stored") / 4 + 1;
    let [resumed, straight] = ["out", "straight"].map(|out| {
        stdout(&mut run(folder, &format!("--runs {runs} --out {out}")));
        Results::load(folder.join(out)).unwrap()
    });
    assert!(resumed.runs().equals_missing(&straight.runs()));
    assert!(resumed.counts().equals_missing(&straight.counts()));
    assert_eq!(resumed.to_string(), straight.to_string());
    assert_eq!(names(&folder.join("out")), TIDY);
    Ok(())
}

#[test]
fn killed_at_50_random_moments_and_resumed_it_gives_the_runs_of_one_go() -> branchstat::Result<()> {
    let scratch = tempdir()?;
    let (folder, out) = (scratch.path(), scratch.path().join("out"));
    let kill_often = |shard: u64| {
        let (claim, mut stored) = (format!(".claim-1000000-5-{shard}-"), 0);
        let claims = || Vec::from_iter(names(&out).into_iter().filter(|it| it.starts_with(&claim)));
        for kill in 0..10 {
            let earlier = claims();
            let mut command = run(
                folder,
                &format!("--runs 1000000 --out out --shard {shard}/5"),
            );
            let mut child = command.stderr(Stdio::null()).spawn().unwrap();
            let has_begun = || claims().iter().any(|it| !earlier.contains(it));
            while !(has_begun() && out.join("experiment.json").exists()) {
                assert_eq!(child.try_wait().unwrap(), None);
                std::thread::sleep(Duration::from_millis(5));
            }
            // The first commit begins a quarter of a second after the first run.
            let random = (10 * shard + kill + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55;
            std::thread::sleep(Duration::from_millis(150 + random));
            child.kill().unwrap();
            assert_eq!(child.wait().unwrap().code(), None);

            let results = Results::load(&out).unwrap();
            assert_eq!(results.count_rows(), 2 * results.run_count());
            assert!(results.run_count() >= stored);
            assert!(
                results
                    .overview()
                    .unwrap()
                    .contains("are missing, in shards")
            );
            stored = results.run_count();
        }
    };
    std::thread::scope(|scope| {
        for shard in 0..5 {
            scope.spawn(move || kill_often(shard));
        }
    });
    assert_completes(folder)
}

/// A limit on the size of files fails a write in the middle, as a full disk does, and needs no mount.
#[test]
fn a_full_disk_stops_the_experiment_and_loses_nothing_stored() -> branchstat::Result<()> {
    let scratch = tempdir()?;
    let folder = scratch.path();
    // The limit also holds for shared memory, so it is set from within and not for the program.
    let script =
        "ulimit -f unlimited; prlimit --pid $PPID --fsize=$LIMIT:; total $((BRANCHSTAT_RUN % 7)) 7";
    fs::write(folder.join("app.sh"), format!("{}{script}", *STAND_IN))?;
    let exec = |bytes: &str, options: &str| {
        let mut command = branchstat(folder, &["exec", "--out", "out"]);
        command
            .args(options.split(' '))
            .args(["bash", "app.sh"])
            .env("LIMIT", bytes);
        command
    };
    stdout(&mut exec("unlimited", "--runs 3"));
    for options in ["--runs 1000000", "--runs 1000000 --replace"] {
        assert_refused(&mut exec("1024", options), "cannot write");
        assert_eq!(Results::load(folder.join("out"))?.run_count(), 3);
    }
    // The first parts fit.
    assert_refused(&mut exec("4096", "--runs 1000000"), "too large");
    let stored = Results::load(folder.join("out"))?.run_count();
    assert!(stored > 3);

    stdout(&mut exec("unlimited", &format!("--runs {}", stored + 2)));
    let hits = rows(folder, Table::Counts, "hits").into_iter();
    assert!(hits.eq((0..stored + 2).map(|run| (run % 7).to_string())));
    assert_eq!(names(&folder.join("out")), TIDY);
    Ok(())
}

#[test]
fn the_variable_chooses_a_shard_and_a_plain_run_completes_the_rest() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let shard = |value| {
        let mut command = run(folder, "--runs 6 --out out");
        command.env("BRANCHSTAT_SHARD", value);
        command
    };
    assert_refused(&mut shard("1"), "BRANCHSTAT_SHARD: `1` is not a shard");
    assert_refused(&mut run(folder, "--out out --shard 3/3"), "0/3 to 2/3");
    assert!(
        stdout(&mut shard("1/3")).contains("16 of 24 runs are missing, in shards `0/3`, `2/3`")
    );
    assert!(stdout(shard("1/3").args(["--shard", "0/3"])).contains("in shard `2/3`"));
    let whole = stdout(&mut shard(""));
    assert!(
        whole.contains("24 runs on") && !whole.contains("missing"),
        "{whole}"
    );
}

#[test]
fn what_is_past_a_limit_is_refused_before_anything_is_made() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let refused = |runs: &str, more: &str, phrase| {
        let text = format!(
            "source = 'absent.cu'\nruns = {runs}\n{more}\n[[launch]]\nkernel = 'k'\nthreads = 1\nargs = []"
        );
        fs::write(folder.join("x.toml"), text).unwrap();
        let arguments = ["run", "x.toml", "--out", "out", "--device", "cpu"];
        assert_refused(&mut branchstat(folder, &arguments), phrase);
    };
    let sweep = format!("{:?}", Vec::from_iter(0..300));
    refused("5000000000", "", "runs in all are over the limit");
    refused(
        "1",
        &format!("[params]\na = {sweep}\nb = {sweep}\nc = {sweep}"),
        "sweep points are over the limit",
    );
    refused(
        "1",
        "[buffers]\nx = { type = 'f32', len = 100000000000 }",
        "limit of 256 GiB",
    );
    let from = |file| format!("[buffers]\nx = {{ type = 'f32', file = '{file}', column = 'x' }}");
    refused("1", &from("/dev/zero"), "not a plain file");
    fs::File::create(folder.join("big.csv"))
        .unwrap()
        .set_len(5 << 30)
        .unwrap();
    refused("1", &from("big.csv"), "limit of 4096 MiB");
    assert_refused(
        &mut branchstat(folder, &["run", "big.csv", "--out", "out"]),
        "limit of 16 MiB",
    );
    assert!(!folder.join("out").exists());
}

#[test]
fn a_program_is_retried_and_its_arguments_and_their_files_are_differences() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let script = "[ $BRANCHSTAT_RUN = 1 -a ! -e mended ] && exit 1; total $(<$1) 100";
    fs::write(folder.join("app.sh"), format!("{}{script}", *STAND_IN)).unwrap();
    let command = |line: &str| branchstat(folder, &Vec::from_iter(line.split(' ')));
    let exec = |options: &str, mesh: &str, hits: &str| {
        fs::write(folder.join(mesh), hits).unwrap();
        stdout(&mut command(&format!(
            "exec --runs 3 {options} -- bash app.sh {mesh}"
        )))
    };
    exec("--out out", "mesh", "1");
    fs::write(folder.join("mended"), "").unwrap();
    exec("--out out", "mesh", "1");
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok", "error", "ok"]);
    exec("--out out --retry-failed", "mesh", "1");
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok"; 3]);

    exec("--out edited --seed 2", "mesh", "50");
    exec("--out renamed", "fine", "1");
    for (other, change) in [
        ("edited", "differ in `mesh`"),
        ("renamed", "differ in the command"),
    ] {
        let compared = stdout(&mut command(&format!("compare out {other}")));
        let merged = stdout(&mut command(&format!(
            "merge out {other} --out both --replace"
        )));
        assert!(
            compared.contains(change) && merged.contains(change),
            "{compared}{merged}"
        );
        assert!(
            merged.contains("6 runs") && merged.contains("origins apart"),
            "{merged}"
        );
    }
}

/// Lustre answers so unless it is mounted with locks.
#[test]
fn without_locks_a_folder_takes_one_writer_at_a_time() {
    let scratch = tempdir().unwrap();
    let (folder, out) = (scratch.path(), scratch.path().join("out"));
    let source =
        "#include <errno.h>\nextern \"C\" int flock(int, int) { errno = ENOSYS; return -1; }";
    fs::write(folder.join("no_locks.cpp"), source).unwrap();
    let build = ["-shared", "-fPIC", "no_locks.cpp", "-o", "no_locks.so"];
    stdout(Command::new("c++").args(build).current_dir(folder));
    let run = |options| {
        let mut command = run(folder, options);
        command.env("LD_PRELOAD", folder.join("no_locks.so"));
        command
    };
    for options in [
        "--runs 2 --out out --shard 0/2",
        "--runs 3 --out out",
        "--runs 4 --out out --replace",
    ] {
        stdout(&mut run(options));
        assert_eq!(names(&out), TIDY[1..]);
    }
    assert_eq!(Results::load(&out).unwrap().run_count(), 16);

    fs::write(out.join(".claim-other"), "").unwrap();
    assert_refused(
        &mut run("--runs 5 --out out"),
        "If that process has ended, remove out/.claim-other",
    );
    assert_eq!(names(&out), [".claim-other", "experiment.json", "parts"]);
}
