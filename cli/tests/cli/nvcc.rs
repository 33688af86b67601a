//! `nvcc`, as far as it can be seen with no GPU.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use branchstat::Table;
use tempfile::{TempDir, tempdir};

use crate::commands::{assert_refused, branchstat, stdout};
use crate::exec::rows;

/// Written directly, since the test harness hides `eprintln!` for tests that pass.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let note = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or_default());
    std::io::stderr().write_all(note.as_bytes()).unwrap();
}

/// A folder to build in, unless one of these programs is missing.
pub fn workshop(programs: &[&str]) -> Option<TempDir> {
    match programs.iter().find(|name| which::which(name).is_err()) {
        Some(missing) => skip(&format!("no {missing}")),
        None => return Some(tempdir().unwrap()),
    }
    None
}

/// The nvcc from PyPI keeps its libraries in `lib`, but looks for them in `lib64`.
pub fn linking(command: &mut Command) -> &mut Command {
    let nvcc = which::which("nvcc").unwrap();
    command.env("LIBRARY_PATH", nvcc.with_file_name("../lib"))
}

pub fn nvcc(folder: &Path, arguments: &str) -> Command {
    let mut command = branchstat(folder, &["nvcc"]);
    linking(&mut command).args(arguments.split(' '));
    command
}

/// Writes a script that is `branchstat nvcc` in one word.
pub fn write_wrapper(path: &Path) {
    let program = env!("CARGO_BIN_EXE_branchstat");
    fs::write(path, format!("#!/bin/sh\nexec '{program}' nvcc \"$@\"\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// It never launches, so it runs anywhere. `link` and `size` clash with careless headers.
const PROJECT: [(&str, &str); 3] = [
    (
        "Makefile",
        "app: main.o\n\t$(NVCC) main.o -o app\n\
         main.o: src/main.cu\n\t$(NVCC) -std=c++11 -Xcompiler -Wall,-Wextra,-Werror \
         -I 'my headers' -MMD -MP -c $< -o $@\n\
         -include main.d\n",
    ),
    (
        "my headers/safe.cuh",
        r#"#include <branchstat.cuh>
        __device__ inline float safe(float x) {
          return COUNT_IF("négatif?", x < 0) ? 0 : x;
        }"#,
    ),
    (
        "src/main.cu",
        r#"#include <branchstat/marks.h>
        #include <cstdio>
        #include "safe.cuh"
        using namespace std;
        int link, size;
        __global__ void kernel(float* x) {
          if (safe(*x) > 1) COUNT_EVENT("large");
        }
        int main() {
          while (branchstat::next_run()) printf("%s %d\n", __FILE__, link + size++);
        }"#,
    ),
];

fn make(folder: &Path, options: &str) -> Command {
    let mut make = Command::new("make");
    let nvcc = format!("NVCC={} nvcc {options}", env!("CARGO_BIN_EXE_branchstat"));
    linking(&mut make).current_dir(folder).arg(nvcc);
    make
}

/// Builds the project, checks what must hold of any build, and runs it into `out`.
fn build_and_run(folder: &Path, options: &str) {
    write(folder, &PROJECT);
    stdout(&mut make(folder, options));
    for (name, text) in PROJECT {
        assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), text);
    }
    let rules = fs::read_to_string(folder.join("main.d")).unwrap();
    assert!(rules.starts_with("main.o :") && rules.contains(" src/main.cu"));
    assert!(rules.contains(r" my\ headers/safe.cuh") && !rules.contains(".tmp"));
    assert!(stdout(&mut make(folder, options)).contains("up to date"));
    assert_eq!(
        stdout(&mut Command::new(folder.join("app"))),
        "src/main.cu 0\n"
    );

    fs::remove_dir_all(folder.join("src")).unwrap();
    let arguments = ["exec", "--runs=3", "--show-output", "--out=out", "./app"];
    let output = branchstat(folder, &arguments).output().unwrap();
    let shown = String::from_utf8_lossy(&output.stderr);
    assert!(shown.contains("src/main.cu 2\n"), "{shown}");
    assert_eq!(rows(folder, Table::Runs, "status"), ["ok"; 3]);
}

#[test]
fn a_makefile_project_knows_its_named_sites_without_its_sources() {
    let Some(folder) = workshop(&["nvcc", "make"]) else {
        return;
    };
    build_and_run(folder.path(), "");
    assert_eq!(
        rows(folder.path(), Table::Sites, "site kind file line text"),
        [
            "négatif? named my headers/safe.cuh 3 x < 0",
            r#"large event src/main.cu 7 COUNT_EVENT("large")"#
        ]
    );
}

#[test]
fn automatic_sites_are_named_from_the_top_of_the_project() {
    let Some(folder) = workshop(&["nvcc", "make"]) else {
        return;
    };
    build_and_run(folder.path(), "--auto-kinds if");
    let sites = rows(folder.path(), Table::Sites, "site kind file line");
    assert_eq!(sites[0], "négatif? named my headers/safe.cuh 3");
    let automatic = "src/main.cu:kernel: if (safe(*x) > 1) if src/main.cu 7";
    assert!(sites.contains(&automatic.to_owned()), "{sites:?}");
}

#[test]
fn files_of_one_name_and_lines_that_take_no_probe_are_told_apart() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    let kernel = |name| {
        format!(
            "#define HEADER \"{name}.h\"\n#include HEADER\n#include \"k.cuh\"\n\
             __global__ void {name}(int* x) {{ *x = pick(*x); }}"
        )
    };
    let pick = "static __device__ int pick(int x) {\n if (x < 0) return 1;\n return x; }";
    // The macro closes a parenthesis that it did not open, which a probe around it cannot survive.
    let awkward = "#define SPLIT 0) x = 2; if (x > 9\n\
        static __device__ int pick(int x) {\n if (x < 0) return 1;\n if (x == SPLIT) x = 3;\n\
        return x; }";
    write(
        folder,
        &[
            ("a/k.cu", &kernel("first")),
            ("a/first.h", "int main() {}"),
            ("a/k.cuh", pick),
            ("b/k.cu", &kernel("second")),
            ("b/second.h", ""),
            ("b/k.cuh", awkward),
        ],
    );
    stdout(&mut nvcc(folder, "--auto --root . a/k.cu b/k.cu -o app"));
    stdout(&mut branchstat(folder, &["exec", "--out=out", "./app"]));
    let unprobed = stdout(&mut branchstat(folder, &["unprobed", "out"]));
    assert!(unprobed.contains("x == SPLIT"), "{unprobed}");
    let listing = stdout(&mut branchstat(folder, &["listing", "out"]));
    assert_eq!(
        listing.matches("if (x < 0) return 1;").count(),
        2,
        "{listing}"
    );
    assert_eq!(
        rows(folder, Table::Sites, "site"),
        ["a/k.cuh:pick: if (x < 0)", "b/k.cuh:pick: if (x < 0)"]
    );
}

#[test]
fn a_program_with_nothing_to_count_says_so() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    write(folder, &[("a.cu", "__global__ void k() {}\nint main() {}")]);
    let exec = || branchstat(folder, &["exec", "--out=out", "./a.out"]);
    stdout(&mut nvcc(folder, "a.cu"));
    assert_refused(&mut exec(), "--auto");
    stdout(&mut nvcc(folder, "--auto a.cu"));
    assert!(stdout(&mut exec()).contains("found nothing to count"));
}

#[test]
fn errors_and_printed_dependencies_name_the_users_files() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    let header = "#include <branchstat.cuh>\n__device__ void f() { if (absent) return; }";
    write(
        folder,
        &[("src/a.cu", "#include \"a.cuh\""), ("src/a.cuh", header)],
    );
    assert_refused(&mut nvcc(folder, "-c src/a.cu"), "src/a.cuh(2): error");
    let output = nvcc(folder, "--auto -c src/a.cu").output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && !log.contains(".tmp"), "{log}");
    assert!(log.contains("src/a.cuh(2): error") && log.contains("if (absent)"));
    assert_refused(&mut nvcc(folder, "--auto-kinds iff -c src/a.cu"), "ternary");
    assert_refused(&mut nvcc(folder, "-c src/b.cu"), "src/b.cu");
    let rules = stdout(&mut nvcc(folder, "-MM src/a.cu"));
    assert!(rules.contains("src/a.cuh") && !rules.contains(".tmp"));
    assert!(stdout(&mut nvcc(folder, "--version")).contains("Cuda compilation tools"));
}

#[test]
fn errors_come_ahead_of_warnings() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let text = "#warning early\n__global__ void k(int* x) { int unused; }\n\
        __global__ void j(int* x) { if (absent) *x = 1; }";
    write(scratch.path(), &[("a.cu", text)]);
    for arguments in ["-c a.cu", "--auto -c a.cu", "-ptx a.cu"] {
        let output = nvcc(scratch.path(), arguments).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        let position = |phrase| log.find(phrase).expect(&log);
        let error = position("a.cu(3): error");
        assert!(
            !output.status.success() && error < position("#warning early"),
            "{log}"
        );
    }
}

#[test]
fn a_missing_or_circular_nvcc_is_named() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    assert_refused(
        &mut branchstat(folder, &["nvcc", "-optf", "absent.rsp"]),
        if branchstat::Nvcc::find().is_ok() {
            "absent.rsp"
        } else {
            "nvcc is not on the PATH"
        },
    );
    write_wrapper(&folder.join("nvcc"));
    assert_refused(
        branchstat(folder, &["nvcc", "--version"]).env("PATH", folder),
        "leads back",
    );
}

#[test]
fn headers_are_written_but_never_over_other_files() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let write_headers = || branchstat(folder, &["nvcc", "--write-headers", "include"]);
    stdout(&mut write_headers());
    stdout(&mut write_headers());
    assert!(folder.join("include/branchstat/marks.h").is_file());
    write(folder, &[("include/branchstat.cuh", "mine")]);
    assert_refused(&mut write_headers(), "differs");
}
