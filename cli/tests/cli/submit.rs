//! `submit`: what it asks of a stand-in for sbatch, and then of a real Slurm.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use crate::commands::{assert_refused, branchstat, stdout};
use crate::nvcc::skip;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const RUN: &str = "run quadratic.toml --out out";
const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm/stand_in");

fn project() -> TempDir {
    let folder = tempdir().unwrap();
    for name in ["quadratic.toml", "quadratic.cu"] {
        fs::copy(format!("{ROOT}/kernels/{name}"), folder.path().join(name)).unwrap();
    }
    folder
}

/// The PATH holds only the stand-in, so that no test reaches a real cluster.
fn submit(folder: &Path, words: &str) -> Command {
    let mut command = branchstat(folder, &["submit"]);
    command.args(words.split(' ')).env("PATH", STAND_IN);
    command
}

fn received(folder: &Path) -> (Vec<String>, String) {
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let options = read("options")
        .split_terminator('\0')
        .map(String::from)
        .collect();
    (options, read("script"))
}

#[test]
fn options_reach_sbatch_and_the_command_reaches_the_script() {
    let project = project();
    let folder = project.path();
    for (words, array, passed) in [
        ("--shards 4", "0-3", ""),
        ("--shards 4 --", "0-3", ""),
        (
            "--shards=4 -p gpu --gres=gpu:1",
            "0-3",
            "-p gpu --gres=gpu:1",
        ),
        (
            "-Hpgpu --at-once 2 --shards 4 --exclusive",
            "0-3%2",
            "-Hpgpu --exclusive",
        ),
        (
            "--shards 4 -WJ run --comment exec",
            "0-3",
            "-WJ run --comment exec",
        ),
        ("--shards 4 --flag-of-a-site --", "0-3", "--flag-of-a-site"),
    ] {
        let output = submit(folder, &format!("{words} {RUN}")).output().unwrap();
        let advice = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            output.stdout, b"Submitted batch job 12\n",
            "{words}: {advice}"
        );
        assert!(advice.contains("scancel 12") && advice.contains("branchstat summary out"));

        let (options, script) = received(folder);
        assert_eq!(options[0], format!("--array={array}"));
        assert_eq!(options[1], "--job-name=quadratic");
        assert!(options[2].ends_with("/out/slurm-logs/%A_%a.out"));
        assert_eq!(options[4..].join(" "), passed);
        let command = " run --shard \"$SLURM_ARRAY_TASK_ID/4\" quadratic.toml --out out\n";
        assert!(script.ends_with(command), "{script}");
    }
    assert!(folder.join("out/slurm-logs").is_dir());
}

#[test]
fn each_task_is_told_to_retry_wherever_that_is_asked() {
    let project = project();
    for words in [
        format!("--shards 2 --retry-failed {RUN}"),
        format!("--shards 2 -p gpu --retry-failed {RUN}"),
        format!("--shards 2 {RUN} --retry-failed"),
    ] {
        stdout(&mut submit(project.path(), &words));
        let (options, script) = received(project.path());
        assert!(script.contains(" --retry-failed") && !options.concat().contains("retry"));
    }
}

#[test]
fn a_dry_run_changes_nothing_and_prints_what_would_be_submitted() {
    let project = project();
    let folder = project.path();
    let awkward = OsStr::from_bytes(b"a\r\nEND\n#PBS -q 'x' $(y) \\ \xff");
    let exec = |options: &str| {
        let mut command = submit(folder, &format!("--shards 2 --comment=$a'b {options}"));
        stdout(
            command
                .args(["--out", "50% off", "--", "/bin/true", ""])
                .arg(awkward),
        )
    };
    let commands = exec("--dry-run exec");
    assert!(!folder.join("options").exists() && !folder.join("50% off").exists());

    let mut bash = Command::new("/bin/bash");
    bash.args(["-ec", &commands]);
    bash.env("PATH", format!("{STAND_IN}:/bin"));
    stdout(bash.current_dir(folder));
    let by_hand = received(folder);
    assert!(folder.join("50% off/slurm-logs").is_dir());
    assert!(by_hand.0[2].ends_with("/50%% off/slurm-logs/%A_%a.out"));
    assert_eq!(by_hand.1.lines().count(), 3);
    exec("exec");
    assert_eq!(received(folder), by_hand);
}

#[test]
fn what_would_fail_or_lose_runs_is_refused_before_it_is_queued() {
    let project = project();
    let folder = project.path();
    let good = fs::read_to_string(folder.join("quadratic.toml")).unwrap();
    for (name, text) in [
        ("bad.toml", good.replace("runs", "rusn")),
        ("lost.toml", good.replace("quadratic.cu", "absent.cu")),
        ("until.toml", format!("until = {{ within = 0.1 }}\n{good}")),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let refused = |words: &str, phrase| {
        assert_refused(&mut submit(folder, &words.replace("RUN", RUN)), phrase);
        assert!(!folder.join("options").exists() && !folder.join("out").exists());
    };
    refused("RUN", "--shards N");
    refused("--shards 0 RUN", "--shards");
    for (words, phrase) in [
        ("-p gpu", "found nothing"),
        ("summary out", "found `summary`"),
        ("--flag-of-a-site RUN", "put `--` before it"),
        ("--array=0-3 RUN", "--array clashes"),
        ("--arr 0-3 RUN", "--array clashes"),
        ("-Ha0-3 RUN", "--array clashes"),
        ("--wrap true RUN", "--wrap"),
        ("-D /tmp RUN", "--chdir"),
        ("--out out notebook", "--out goes after"),
        ("RUN --rusn 3", "--rusn"),
        ("RUN --shard 0/2", "leave out --shard"),
        ("RUN --replace", "could keep old runs"),
        ("RUN --precision 0.1", "cannot stop at a precision"),
        ("exec --out out --precision 0.1 /bin/true", "cannot stop at"),
        ("RUN --sweep n=1,2 --param n=3", "`n`"),
        ("RUN --runs 0", "nothing to run"),
        ("run until.toml --out out", "cannot stop at a precision"),
        ("run lost.toml --out out", "absent.cu"),
        ("notebook", "name the notebook"),
        #[cfg(feature = "notebook")]
        ("notebook quadratic.toml", "not a Jupyter notebook"),
        ("run quadratic.toml", "--out <DIR>"),
        ("run absent.toml --out out", "absent.toml"),
        ("run bad.toml --out out", "rusn"),
        ("exec --out out --replace /bin/true", "--replace"),
        ("exec --out out ./absent", "./absent"),
        ("exec --out out --stdin absent.txt /bin/true", "absent.txt"),
        ("exec --out out --input absent.csv /bin/true", "absent.csv"),
        #[cfg(feature = "notebook")]
        ("notebook absent.ipynb", "absent.ipynb"),
    ] {
        refused(&format!("--shards 4 {words}"), phrase);
    }
    let mut command = submit(folder, &format!("--shards 4 {RUN}"));
    assert_refused(command.env("PATH", folder), "no `sbatch` on the PATH");
}

#[test]
fn a_refusal_by_sbatch_is_passed_on() {
    let project = project();
    let mut command = submit(project.path(), &format!("--shards 4 -p absent {RUN}"));
    assert_refused(&mut command, "invalid partition\nerror: sbatch failed");
}

/// With `BRANCHSTAT_REQUIRE_SLURM` set, it may not be skipped.
#[test]
fn a_real_slurm_completes_an_array_after_a_cancelled_task() {
    let scratch = tempdir().unwrap();
    let output = Command::new("bash")
        .arg(format!("{ROOT}/cli/tests/slurm/cluster.sh"))
        .args(["bash", &format!("{ROOT}/cli/tests/slurm/cancel.sh")])
        .args([env!("CARGO_BIN_EXE_branchstat"), ROOT])
        .current_dir(scratch.path())
        .output()
        .unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    if output.status.code() == Some(77) && std::env::var_os("BRANCHSTAT_REQUIRE_SLURM").is_none() {
        return skip(messages.trim().trim_start_matches("SKIPPED: "));
    }
    assert!(output.status.success(), "{messages}");
}
