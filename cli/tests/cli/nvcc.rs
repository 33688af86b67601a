//! `nvcc`, as far as it can be seen with no GPU.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use branchstat::Table;
use tempfile::{TempDir, tempdir};

use crate::commands::{assert_refused, branchstat, stdout};
use crate::exec::{exec, rows};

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

/// It never launches, so it runs anywhere, and the stand-in driver plays its kernel. `link` and `size` clash with careless headers.
const PROJECT: [(&str, &str); 3] = [
    (
        "Makefile",
        "app: main.o\n\t$(NVCC) main.o -o app\n\
         main.o: src/main.cu\n\t$(NVCC) -std=c++11 -Xcompiler -Wall,-Wextra,-Werror \
         -I 'my headers' -keep -MMD -MP -c $< -o $@\n\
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

/// Builds the project, checks what must hold of any build, and gives its sites.
fn build_and_run(folder: &Path, options: &str) -> Vec<String> {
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
    stdout(&mut exec(folder, "", "play load main.ptx first 0 1"));
    let sites = rows(folder, Table::Sites, "site kind file line text");
    let options = "--runs 3 --show-output";
    let output = exec(folder, options, "play load main.ptx first 0 1; ./app")
        .output()
        .unwrap();
    let shown = String::from_utf8_lossy(&output.stderr);
    assert!(shown.contains("src/main.cu 2\n"), "{shown}");
    sites
}

#[test]
fn a_makefile_project_knows_its_named_sites_without_its_sources() {
    let Some(folder) = workshop(&["nvcc", "make"]) else {
        return;
    };
    assert_eq!(
        build_and_run(folder.path(), ""),
        [
            r#"large event src/main.cu 7 COUNT_EVENT("large")"#,
            "négatif? named my headers/safe.cuh 3 x < 0",
        ]
    );
}

#[test]
fn automatic_sites_are_named_from_the_top_of_the_project() {
    let Some(folder) = workshop(&["nvcc", "make"]) else {
        return;
    };
    let sites = build_and_run(folder.path(), "--auto-kinds if");
    let automatic = "src/main.cu:kernel: if (safe(*x) > 1) if src/main.cu 7 if (safe(*x) > 1)";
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
    for name in ["a", "b"] {
        stdout(&mut nvcc(
            folder,
            &format!("--auto --root . -ptx {name}/k.cu -o {name}.ptx"),
        ));
    }
    stdout(&mut exec(
        folder,
        "",
        "play load a.ptx first 0 1 step load b.ptx first 0 1",
    ));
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

const BRANCH: &str = "extern \"C\" __global__ void first(int* x) {\n if (*x < 0) *x = 1;\n}";

/// The sites of the first kernel in a file of PTX.
fn sites_in(folder: &Path, ptx: &str) -> Vec<String> {
    stdout(&mut exec(folder, "", &format!("play load {ptx} first 0 1")));
    rows(folder, Table::Sites, "site")
}

#[test]
fn a_header_has_its_probes_once_by_whatever_routes_it_is_reached() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    let header =
        "#pragma once\nstruct Vec {};\n__device__ inline int low(int x) { return x < 0 ? 0 : x; }";
    let main = "#define HEADER \"inc/vec.h\"\n#include HEADER\n#include <library.h>\n#include <vec.h>\n#include \"link.h\"\n\
                __global__ void first(int* x) { *x = low(*x); }";
    write(
        folder,
        &[
            ("inc/vec.h", header),
            ("system/library.h", "#include <vec.h>"),
            ("a.cu", main),
        ],
    );
    std::os::unix::fs::symlink("inc/vec.h", folder.join("link.h")).unwrap();
    for first in ["-DNOTHING", "-include inc/vec.h", "-include library.h"] {
        stdout(&mut nvcc(
            folder,
            &format!("--auto-kinds ternary --root . {first} -isystem system -Iinc -ptx a.cu"),
        ));
        let sites = sites_in(folder, "a.ptx");
        assert!(
            matches!(&sites[..], [only] if only.contains(".h:low: x < 0")),
            "{sites:?}"
        );
    }
}

#[test]
fn the_host_compiler_is_no_source_and_options_files_count() {
    let Some(scratch) = workshop(&["nvcc", "g++"]) else {
        return;
    };
    let folder = scratch.path();
    write(
        folder,
        &[
            ("a.cpp", BRANCH),
            ("o.rsp", "-std=c++11 -x cu\n-keep a.cpp"),
        ],
    );
    let compiler = which::which("g++").unwrap();
    stdout(nvcc(folder, "--auto --options-file o.rsp -c -ccbin").arg(compiler));
    assert_eq!(sites_in(folder, "a.ptx"), ["a.cpp:first: if (*x < 0)"]);
}

#[test]
fn every_kind_of_target_goes_through_the_pass() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    write(folder, &[("a.cu", BRANCH)]);
    let two_cards =
        "-c -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]";
    for options in [
        "-cubin",
        "-fatbin -lineinfo",
        "-c -G",
        "-dc",
        "-dc -dlto",
        "-c -arch=compute_90 -code=compute_90",
        two_cards,
    ] {
        let kept = tempfile::tempdir_in(folder).unwrap();
        let mut command = nvcc(folder, &format!("--auto a.cu {options} -keep -keep-dir"));
        stdout(command.arg(kept.path()).env("BRANCHSTAT_STRICT", "1"));
        let files = kept
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let ptx =
            Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "ptx")));
        assert_eq!(
            ptx.len(),
            1 + usize::from(options == two_cards),
            "{options}"
        );
        for file in ptx {
            assert_eq!(
                sites_in(folder, file.to_str().unwrap()).len(),
                1,
                "{options}"
            );
        }
    }
}

#[test]
fn probes_leave_a_kernel_the_registers_for_its_largest_block() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let probes = String::from_iter((0..52).map(|k| format!("if (v > a[{k}]) a[{k}] += v;\n")));
    let text = format!(
        "#define EACH _Pragma(\"unroll\") for (int k = 0; k < 52; ++k)
        __global__ void smooth(const float* x, float* y, int n) {{
            float a[52];
            EACH a[k] = y[k * 1024 + threadIdx.x];
            for (int i = 0; i < n; ++i) {{ const float v = x[i * 1024 + threadIdx.x]; {probes} }}
            EACH y[k * 1024 + threadIdx.x] = a[k];
        }}"
    );
    write(scratch.path(), &[("a.cu", &text)]);
    let registers = |options: &str| {
        let output = nvcc(
            scratch.path(),
            &format!("{options} -arch=sm_90 -cubin -res-usage a.cu"),
        )
        .output();
        let log = String::from_utf8(output.unwrap().stderr).unwrap();
        log.split_once("Used ")
            .expect(&log)
            .1
            .split(' ')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert!(registers("-O3") <= 64);
    assert_eq!(registers("--auto"), 64);

    // A driver compiles this, so the limit must stand in the PTX.
    stdout(&mut nvcc(scratch.path(), "--auto -arch=sm_90 -ptx a.cu"));
    let ptx = fs::read_to_string(scratch.path().join("a.ptx")).unwrap();
    assert!(ptx.contains(".maxnreg 64"));
    let quiet = nvcc(scratch.path(), "--auto -cubin a.cu").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&quiet.stderr), "");
}

#[test]
fn our_own_headers_are_no_part_of_a_programs_source() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    for include in ["<branchstat/marks.h>", "\"branchstat/marks.h\""] {
        let text = format!("#include {include}\n__global__ void k(int* x) {{ if (*x) *x = 2; }}");
        write(scratch.path(), &[("a.cu", &text)]);
        // Each build has the headers in a folder of another name.
        let builds = [(); 2].map(|()| {
            stdout(&mut nvcc(scratch.path(), "--auto -ptx a.cu"));
            fs::read_to_string(scratch.path().join("a.ptx")).unwrap()
        });
        assert!(builds[0].contains("branchstat_description") && builds[0] == builds[1]);
    }
}

#[test]
fn warnings_quote_the_users_own_lines() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let line = "if (o[0] < 0) o[1] = 1 / o[2]; int unused;";
    let text = format!("#include <branchstat.cuh>\n__global__ void k(float* o) {{\n{line}\n}}\n");
    write(scratch.path(), &[("a.cu", &text)]);
    let output = nvcc(scratch.path(), "--auto -c a.cu").output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains(line), "{log}");
    assert!(!log.contains("branchstat::"), "{log}");
}

#[test]
fn a_command_line_that_cannot_be_followed_is_refused_with_the_cause() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    for (arguments, cause) in [
        ("-x cu -c -", "in place of `-`"),
        ("-ptx a.cu -o -", "in place of `-`"),
        ("-O3 --auto a.cu", "put `--auto` ahead"),
        ("/missing/nvcc a.cu", "cannot run /missing/nvcc"),
    ] {
        assert_refused(&mut nvcc(scratch.path(), arguments), cause);
    }
    assert!(stdout(&mut nvcc(scratch.path(), "-E -x cu -")).contains("cudaMalloc"));
    write(scratch.path(), &[("solver", "\x7fELF\0")]);
    assert_refused(
        &mut branchstat(scratch.path(), &["measure", "solver"]),
        "after `--`",
    );
}

#[test]
fn dependencies_are_those_that_nvcc_writes() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    let main = format!("#include <cstdio>\n#include \"my header.h\"\n{BRANCH}");
    write(
        folder,
        &[
            ("src/a.cu", &main),
            ("src/my header.h", ""),
            ("out/keep", ""),
        ],
    );
    for options in [
        "-M",
        "-MM -MP",
        "-MM -MT x.o -odir out",
        "-c -MD -MF a.d -o out/b.o",
        "-c -MMD -MP -MF a.d",
    ] {
        let words = |command: &mut Command| {
            let printed = stdout(command.args(options.split(' ')).arg("src/a.cu"));
            let written = fs::read_to_string(folder.join("a.d")).unwrap_or_default();
            _ = fs::remove_file(folder.join("a.d"));
            let mut words =
                Vec::from_iter((printed + &written).split_whitespace().map(str::to_owned));
            words[1..].sort();
            words
        };
        assert_eq!(
            words(&mut nvcc(folder, "--auto")),
            words(Command::new("nvcc").current_dir(folder)),
            "{options}"
        );
    }
}

#[test]
fn source_that_is_compiled_at_run_time_gets_probes_that_no_cache_sees() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    let named = "#include <branchstat.cuh>\n#include \"limit.h\"\n\
                 extern \"C\" __global__ void first(unsigned n) { COUNT_IF(\"low\", below(n), n); }";
    let header = "__device__ bool below(unsigned n) { return threadIdx.x < n; }";
    write(
        folder,
        &[("a.cu", BRANCH), ("named.cu", named), ("limit.h", header)],
    );
    stdout(&mut nvcc(folder, "--write-headers ."));

    stdout(&mut exec(
        folder,
        "--auto --runs 2",
        "play compile a.cu first 1 2",
    ));
    assert_eq!(
        rows(folder, Table::Counts, "kernel site hits visits"),
        ["first first.cu:first: if (*x < 0) 1 2"; 2]
    );
    assert!(
        !fs::read_to_string(folder.join("cached.ptx"))
            .unwrap()
            .contains("branchstat")
    );
    assert_refused(
        &mut exec(folder, "", "play compile a.cu first 1 2"),
        "give `--auto` to `exec`",
    );

    stdout(&mut exec(folder, "", "play compile named.cu first 1 2"));
    assert_eq!(
        rows(folder, Table::Sites, "site file line"),
        ["low first.cu 3"]
    );
    assert_eq!(rows(folder, Table::Witnesses, "name"), ["n"]);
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
