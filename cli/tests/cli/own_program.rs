//! Programs that go through `nvcc` and `exec`, and count on a GPU.

use std::path::Path;
use std::process::Command;

use branchstat::Table;
use tempfile::TempDir;

use crate::commands::{assert_refused, branchstat, stdout};
use crate::exec::rows;
use crate::nvcc::{linking, nvcc, workshop, write_wrapper};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs");
const BRANCHSTAT: &str = env!("CARGO_BIN_EXE_branchstat");

fn exec(folder: &Path, arguments: &str) -> Command {
    let mut command = branchstat(folder, &["exec", "--out", "out", "--replace"]);
    command.args(arguments.split(' '));
    command
}

fn build_two_files(folder: &Path, settings: &[&str]) {
    let cmake = |arguments: &[&str]| {
        stdout(
            linking(&mut Command::new("cmake"))
                .current_dir(folder)
                .args(arguments),
        )
    };
    let source = format!("{PROGRAMS}/two_files");
    cmake(&[&["-S", &source, "-B", "."], settings].concat());
    cmake(&["--build", "."]);
    assert!(!cmake(&["--build", "."]).contains("Building"));
}

/// Runs `two_files`, and compares every named count with what its seed implies.
fn check_two_files(folder: &Path) {
    let alone = stdout(Command::new(folder.join("two_files")).args(["0", "10"]));
    assert_eq!(alone, "100 multiples and 32 squares: right\n");

    stdout(&mut exec(
        folder,
        "--runs 2 --sweep divisor=7,300 -- ./two_files {seed} {divisor}",
    ));
    let counts = rows(folder, Table::Counts, "run site hits visits complete");
    let runs = rows(folder, Table::Runs, "run divisor seed");
    assert_eq!(runs.len(), 4);
    for run in runs {
        let numbers: Vec<u64> = run.split(' ').map(|n| n.parse().unwrap()).collect();
        let (run, divisor, first) = (numbers[0], numbers[1], numbers[2] % 10_000);
        let searched = first..first + 1000;
        let multiples = searched.clone().filter(|n| n % divisor == 0).count();
        let squares = searched.filter(|n| n.isqrt().pow(2) == *n).count();
        for expected in [
            format!("{run} spare_thread 48 2048 true"),
            format!("{run} multiple {multiples} 1000 true"),
            format!("{run} square {squares} null true"),
            format!("{run} unused 0 null true"),
        ] {
            assert!(counts.contains(&expected), "no {expected} in {counts:#?}");
        }
    }
    let sites = rows(folder, Table::Sites, "site file line");
    assert!(sites.contains(&"spare_thread include/range.cuh 13".to_owned()));
}

/// `None` where a build tool is missing.
fn build_through_a_launcher() -> Option<TempDir> {
    let folder = workshop(&["nvcc", "cmake", "make"])?;
    let launcher = format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={BRANCHSTAT};nvcc");
    build_two_files(folder.path(), &[&launcher]);
    Some(folder)
}

#[test]
fn cmake_builds_through_a_launcher() {
    if let Some(folder) = build_through_a_launcher() {
        let mut with_no_gpu = exec(folder.path(), "./two_files 1 2");
        assert_refused(with_no_gpu.env("CUDA_VISIBLE_DEVICES", ""), "did not start");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn what_cmake_built_through_a_launcher_counts() {
    if let Some(folder) = build_through_a_launcher() {
        check_two_files(folder.path());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cmake_takes_it_as_the_compiler_with_separate_compilation() {
    let Some(folder) = workshop(&["nvcc", "cmake", "make"]) else {
        return;
    };
    let wrapper = folder.path().join("counting-nvcc");
    write_wrapper(&wrapper);
    let compiler = format!("-DCMAKE_CUDA_COMPILER={}", wrapper.display());
    let separate = "-DCMAKE_CUDA_SEPARABLE_COMPILATION=ON";
    let release = "-DCMAKE_BUILD_TYPE=Release";
    build_two_files(folder.path(), &[&compiler, separate, release]);
    check_two_files(folder.path());
}

#[test]
#[ignore = "needs a GPU"]
fn automatic_probes_count_beside_named_ones() {
    for separate in ["OFF", "ON"] {
        let Some(folder) = workshop(&["nvcc", "cmake", "make"]) else {
            return;
        };
        let launcher = format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={BRANCHSTAT};nvcc;--auto");
        let separate = format!("-DCMAKE_CUDA_SEPARABLE_COMPILATION={separate}");
        build_two_files(folder.path(), &[&launcher, &separate]);
        check_two_files(folder.path());

        let counts = rows(folder.path(), Table::Counts, "site hits visits");
        let of_site = |site| Vec::from_iter(counts.iter().filter_map(|row| row.strip_prefix(site)));
        let events = of_site("square ").into_iter();
        let expected: Vec<_> = events.map(|row| row.replace("null", "1000")).collect();
        assert_eq!(
            of_site("squares.cu:squares: if (root * root == number) "),
            expected
        );
        assert_eq!(
            of_site("squares.cu:squares: sqrt(Real(number)) "),
            ["0 1000"; 4]
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn shared_libraries_are_counted() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let (folder, source) = (scratch.path(), format!("{PROGRAMS}/two_files"));
    let build = |arguments: &str, file: &str| {
        let mut command = nvcc(folder, &format!("-cudart shared {arguments}"));
        stdout(command.args([format!("-I{source}/include"), format!("{source}/{file}")]))
    };
    for name in ["multiples", "squares"] {
        let shared = format!("-shared -Xcompiler -fPIC -o lib{name}.so");
        build(&shared, &format!("{name}.cu"));
    }
    let libraries = format!(
        "-L. -lmultiples -lsquares -Xlinker -rpath={}",
        folder.display()
    );
    build(&format!("{libraries} -o two_files"), "main.cpp");
    check_two_files(folder);
}

#[test]
#[ignore = "needs a GPU"]
fn however_a_program_ends_its_counts_are_whole_or_its_run_fails() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    stdout(nvcc(folder, "-o endings").arg(format!("{PROGRAMS}/endings.cu")));
    let endings = [
        ("return", "ok null", Some(1)),
        ("no_chevrons", "ok null", Some(1)),
        ("fork", "ok null", Some(1)),
        ("reset_midway", "ok null", Some(2)),
        ("launch_at_exit", "ok null", Some(2)),
        ("exit_on_thread", "ok null", Some(2)),
        ("graph", "ok null", Some(3)),
        ("fault", "fault the GPU failed: an illegal", Some(1)),
        ("abort", "fault the program ended with signal: 6", Some(1)),
        ("no_registers", "fault the GPU failed: too many", None),
        ("no_handlers", "error the program ended before", None),
        ("driver_reset", "error a CUDA context was destroyed", None),
    ];
    let names = endings.map(|(name, ..)| name).join(",");
    stdout(&mut exec(
        folder,
        &format!("--timeout 20 --sweep how={names} ./endings {{how}}"),
    ));
    let runs = rows(folder, Table::Runs, "status message");
    for (run, (name, ending, _)) in runs.iter().zip(endings) {
        assert!(run.starts_with(ending), "{name} in {runs:#?}");
    }
    let expected = endings.iter().filter_map(|&(name, _, launches)| {
        Some(format!("{name} {} {}", 3 * launches?, 32 * launches?))
    });
    let counts = rows(folder, Table::Counts, "how hits visits");
    assert_eq!(counts, Vec::from_iter(expected));

    stdout(&mut exec(folder, "--sweep lanes=5,9 ./endings marks"));
    assert_eq!(
        rows(folder, Table::Counts, "run step hits visits"),
        ["0 0 5 32", "0 1 3 32", "1 0 9 32", "1 1 3 32"]
    );
}
