//! `run`, `summary`, `export` and `plot`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

pub const QUADRATIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/quadratic.toml");

pub fn branchstat(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_branchstat"));
    command.current_dir(folder).args(args);
    command
}

pub fn run_quadratic(folder: &Path, args: &[&str]) -> Command {
    branchstat(folder, &[&["run", QUADRATIC, "--runs", "5"], args].concat())
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub fn assert_refused(command: &mut Command, phrase: &str) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(!status.success() && stdout.is_empty(), "{stderr}");
    assert!(
        stderr.contains(phrase) && !stderr.contains("panicked"),
        "{stderr}"
    );
}

#[test]
fn results_are_stored_and_then_read_with_no_compiler() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let printed = stdout(&mut run_quadratic(
        folder,
        &["--out", "out", "--device", "cpu"],
    ));
    assert!(
        printed.starts_with("quadratic: 20 runs on the CPU"),
        "{printed}"
    );

    let read = |args: &[&str]| {
        stdout(
            branchstat(folder, args)
                .env("PATH", "")
                .env("CXX", "absent"),
        )
    };
    assert_eq!(read(&["summary", "out"]), printed);
    let counts = read(&["export", "out", "counts"]);
    assert!(
        counts.starts_with(
            "run,b_max,step,kernel,site,hits,visits,complete\n0,0.5,0,solve,real_roots,"
        )
    );
    assert_eq!(counts.lines().count(), 1 + 20 * 2);

    assert_eq!(
        read(&["export", "out", "counts", "-o", "counts.parquet"]),
        ""
    );
    assert!(read(&["summary", "counts.parquet"]).contains("327,680"));
    assert_refused(
        &mut branchstat(
            folder,
            &["export", "counts.parquet", "runs", "-o", "./counts.parquet"],
        ),
        "the input",
    );
    assert_refused(
        &mut branchstat(folder, &["export", "out", "count"]),
        "`counts`",
    );

    read(&["plot", "out", "--out", "plots"]);
    read(&["plot", "out", "--out", "plots", "--format", "png"]);
    for name in [
        "rates.svg",
        "rates.png",
        "rate_by_b_max.svg",
        "rate_by_b_max.png",
    ] {
        assert!(fs::metadata(folder.join("plots").join(name)).unwrap().len() > 1000);
    }
}

#[test]
fn results_are_replaced_only_when_asked() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    stdout(&mut run_quadratic(folder, &["--out", "out"]));
    let changed = || run_quadratic(folder, &["--out", "out", "--auto"]);
    assert_refused(&mut changed(), "automatic probes");
    stdout(changed().arg("--replace"));
    assert_refused(
        &mut run_quadratic(folder, &["--out", "out/experiment.json/inside"]),
        "cannot create",
    );
}

#[test]
fn what_is_missing_is_named_with_its_fix() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |device| run_quadratic(scratch.path(), &["--out", "out", "--device", device]);
    assert_refused(run("cpu").env("CXX", "absent++"), "needs a C++ compiler");
    assert_refused(run("gpu").env("CUDA_VISIBLE_DEVICES", ""), "driver");
    assert_refused(
        &mut branchstat(scratch.path(), &["summary", "out"]),
        "cannot read out",
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_limit_on_file_size_is_an_error_that_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let rows = String::from_iter((0..2000).map(|run| format!("{run},a,1\n")));
    fs::write(
        scratch.path().join("in.csv"),
        format!("run,site,hits\n{rows}"),
    )
    .unwrap();
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -f 4; exec "$0" export in.csv counts -o out.csv"#,
    ]);
    limited
        .arg(env!("CARGO_BIN_EXE_branchstat"))
        .current_dir(&scratch);
    assert_refused(&mut limited, "cannot write out.csv");
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
}

#[test]
fn flags_take_the_place_of_an_experiment_files_settings() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let source = QUADRATIC.replace(".toml", ".cu");
    let launch = "[[launch]]\nkernel = 'solve'\nthreads = 'n'\nargs = ['n', 'b', 'seed']";
    for (name, settings) in [
        (
            "old",
            "params = { b = [0.5, 1.0], c = [1, 2], n = [8, 16] }",
        ),
        (
            "new",
            "seed = 7\nparams = { b = [2.5, 3.5], c = [1, 2], n = 32 }",
        ),
    ] {
        let text = format!("source = {source:?}\nruns = 2\n{settings}\n{launch}");
        fs::write(folder.join(format!("{name}.toml")), text).unwrap();
    }
    let run = |line: &str| stdout(&mut branchstat(folder, &Vec::from_iter(line.split(' '))));
    run("run old.toml -o flags --seed 7 --sweep b=2.5,3.5 -p n=32 --timeout 500");
    run("run new.toml -o edited");
    assert_eq!(run("export flags counts"), run("export edited counts"));
    assert!(run("replay flags 3").contains("The counts are those that were stored"));
    let manifest = fs::read_to_string(folder.join("flags/experiment.json")).unwrap();
    assert!(manifest.contains("500.0"), "{manifest}");
    for (flag, refusal) in [
        ("--sweep=bb=1,2", "has no parameter `bb`"),
        ("--param=timeout_s=3", "has no parameter `timeout_s`"),
        ("--sweep=b=1,,2", "has an empty value"),
        ("--param=b=1,2", "not a number: \"1,2\""),
    ] {
        let words = ["run", "old.toml", "-o", "refused", flag];
        assert_refused(&mut branchstat(folder, &words), refusal);
    }
}

#[test]
fn a_renamed_flag_gives_its_new_spelling() {
    let scratch = tempfile::tempdir().unwrap();
    let refused = |args, new| assert_refused(&mut branchstat(scratch.path(), args), new);
    refused(&["worst", "out", "--runs", "3"], "now spelled --top");
    refused(&["notebook", "--timeout=3"], "now spelled --cell-timeout");
}

#[test]
fn the_cause_of_an_error_is_printed_once() {
    let scratch = tempfile::tempdir().unwrap();
    let output = branchstat(scratch.path(), &["run", "absent.toml", "-o", "out"]).output();
    let message = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(message.matches("No such file").count(), 1, "{message}");
}

#[cfg(not(feature = "notebook"))]
#[test]
fn a_command_without_notebooks_says_how_to_get_them() {
    let scratch = tempfile::tempdir().unwrap();
    for verb in ["notebook", "lab"] {
        assert_refused(
            &mut branchstat(scratch.path(), &[verb]),
            "--no-default-features",
        );
    }
}
