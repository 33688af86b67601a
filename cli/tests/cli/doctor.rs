//! `doctor`, and through it where NVRTC is found.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::commands::{branchstat, stdout};

/// With nothing in its environment but this home folder.
fn bare_doctor(home: &Path) -> Command {
    let mut command = branchstat(home, &["doctor"]);
    command.env_clear().env("HOME", home).env("PATH", "");
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn report(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[track_caller]
fn row<'a>(report: &'a str, name: &str) -> &'a str {
    let mut lines = report.lines();
    let row = lines.find_map(|line| line.strip_prefix(&format!("  {name} ")));
    row.expect(report).trim()
}

fn skip(why: &str) {
    _ = writeln!(std::io::stderr(), "SKIPPED {why}");
}

#[test]
fn a_working_machine_passes_and_is_left_as_it_was() {
    let scratch = tempfile::tempdir().unwrap();
    let mut doctor = branchstat(scratch.path(), &["doctor"]);
    let report = stdout(doctor.env("BRANCHSTAT_CACHE_DIR", "new/cache"));
    for name in ["C++", "cache"] {
        assert!(row(&report, name).starts_with("ok "), "{report}");
    }
    match cfg!(feature = "notebook") {
        true => assert!(row(&report, "Rust").starts_with("ok "), "{report}"),
        false => assert!(row(&report, "notebooks").contains("--no-default-features")),
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn each_thing_that_is_missing_comes_with_its_fix() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join(".cache"), "a file").unwrap();
    let mut doctor = bare_doctor(home.path());
    assert_eq!(doctor.output().unwrap().status.code(), Some(1));
    let report = report(&mut doctor);
    assert!(row(&report, "C++").starts_with("NEEDED"), "{report}");
    for (name, fix) in [
        ("driver", "driver"),
        ("C++", "set CXX"),
        #[cfg(feature = "notebook")]
        ("Rust", "rustup"),
        #[cfg(feature = "notebook")]
        ("JupyterLab", "install Python 3"),
        ("cache", "Set BRANCHSTAT_CACHE_DIR"),
    ] {
        assert!(row(&report, name).contains(fix), "{report}");
    }
    match row(&report, "NVRTC") {
        found if found.starts_with("ok ") => skip("the fix for NVRTC: the system has one"),
        missing => assert!(missing.contains("`pip install nvidia-cuda-nvrtc`")),
    }
}

#[test]
fn nvrtc_is_found_wherever_it_is_commonly_installed() {
    let scratch = tempfile::tempdir().unwrap();
    let bare = report(&mut bare_doctor(scratch.path()));
    if row(&bare, "NVRTC").starts_with("ok ") {
        return skip("finding NVRTC: the system's own would hide the others");
    }
    let usual = report(&mut branchstat(scratch.path(), &["doctor"]));
    let Some((_, library)) = row(&usual, "NVRTC").split_once(", /") else {
        assert!(std::env::var_os("BRANCHSTAT_REQUIRE_NVRTC").is_none());
        return skip("finding NVRTC: it is not installed");
    };
    let installed = Path::new("/").join(library);

    for (variable, value, folder) in [
        ("CUDA_HOME", "cuda", "cuda/lib64"),
        ("PATH", "cuda/bin", "cuda/lib64"),
        ("CONDA_PREFIX", "env", "env/lib"),
        (
            "CONDA_PREFIX",
            "env",
            "env/lib/python3.12/site-packages/nvidia/cu13/lib",
        ),
        (
            "VIRTUAL_ENV",
            "env",
            "env/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib",
        ),
        (
            "HOME",
            "me",
            "me/.local/lib/python3.13/site-packages/nvidia/cu13/lib",
        ),
        ("PATH", "shims", "dist-packages/nvidia/cu13/lib"),
    ] {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let python = format!("echo; echo {}/dist-packages", root.display());
        for (program, script) in [("cuda/bin/nvcc", ""), ("shims/python3", &python)] {
            let program = root.join(program);
            fs::create_dir_all(program.parent().unwrap()).unwrap();
            fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let folder = root.join(folder);
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        symlink(installed.parent().unwrap(), &folder).unwrap();

        let report = report(bare_doctor(&root).env(variable, root.join(value)));
        let found = row(&report, "NVRTC");
        assert!(
            found.starts_with("ok ") && found.contains(folder.to_str().unwrap()),
            "{folder:?}: {found}"
        );
    }
}
