//! Programs that go through `nvcc` and `exec`, and count on a GPU.

use std::path::Path;
use std::process::Command;

use branchstat::Table;
use tempfile::TempDir;

use crate::commands::{assert_refused, branchstat, stdout};
use crate::exec::rows;
use crate::nvcc::{linking, nvcc, skip, workshop, write_wrapper};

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
    let counts = rows(
        folder,
        Table::Counts,
        "run kernel site hits visits complete",
    );
    let runs = rows(folder, Table::Runs, "run divisor seed");
    assert_eq!(runs.len(), 4);
    for run in runs {
        let numbers: Vec<u64> = run.split(' ').map(|n| n.parse().unwrap()).collect();
        let (run, divisor, first) = (numbers[0], numbers[1], numbers[2] % 10_000);
        let searched = first..first + 1000;
        let multiples = searched.clone().filter(|n| n % divisor == 0).count();
        let squares = searched.filter(|n| n.isqrt().pow(2) == *n).count();
        for expected in [
            format!("{run} multiples spare_thread 24 1024 true"),
            format!("{run} multiples multiple {multiples} 1000 true"),
            format!("{run} squares<double> spare_thread 24 1024 true"),
            format!("{run} squares<double> square {squares} null true"),
        ] {
            assert!(counts.contains(&expected), "no {expected} in {counts:#?}");
        }
    }
    assert!(!counts.iter().any(|row| row.contains("multiples square ")));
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
        ("return", "ok null", 1),
        ("no_chevrons", "ok null", 1),
        ("fork", "ok null", 1),
        ("reset_midway", "ok null", 2),
        ("launch_at_exit", "ok null", 2),
        ("exit_on_thread", "ok null", 2),
        ("no_registers", "ok null", 1),
        ("no_handlers", "ok null", 1),
        ("driver_reset", "ok null", 1),
        ("fault", "fault the GPU failed: an illegal", 1),
        ("abort", "fault the program ended with signal: 6", 1),
        (
            "killed_child",
            "error a process of the program was killed",
            1,
        ),
    ];
    let names = endings.map(|(name, ..)| name).join(",");
    let printed = stdout(&mut exec(
        folder,
        &format!("--timeout 20 --sweep how={names} ./endings {{how}}"),
    ));
    let runs = rows(folder, Table::Runs, "status message");
    for (run, (name, ending, _)) in runs.iter().zip(endings) {
        assert!(run.starts_with(ending), "{name} in {runs:#?}");
    }
    assert!(printed.contains("A launch of `hungry` failed"), "{printed}");
    let expected =
        endings.map(|(name, _, launches)| format!("{name} {} {}", 3 * launches, 32 * launches));
    assert_eq!(rows(folder, Table::Counts, "how hits visits"), expected);

    stdout(&mut exec(folder, "--sweep lanes=5,9 ./endings marks"));
    assert_eq!(
        rows(folder, Table::Counts, "run step hits visits"),
        ["0 0 5 32", "0 1 3 32", "1 0 9 32", "1 1 3 32"]
    );
}

/// Builds `launches.cu` with some options, and holds each way of launching to its counts.
fn check_launches(options: &str, further: &[(&str, &[&str])]) {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    stdout(nvcc(folder, &format!("{options} -o launches")).arg(format!("{PROGRAMS}/launches.cu")));
    let ways: [(&str, &[&str]); 5] = [
        ("captured", &["0 low low 360 1920", "1 low low 180 960"]),
        ("built", &["0 low low 6 64", "1 low low 3 32"]),
        (
            "streams",
            &[
                "0 low low 1 32",
                "1 low low 6 64",
                "2 low low 8 32",
                "3 low low 16 32",
            ],
        ),
        ("cooperative", &["0 together leader 4 256"]),
        (
            "shared",
            &["0 recurse<3> leaf 6 10", "0 recurse<4> leaf 10 18"],
        ),
    ];
    for &(how, expected) in ways.iter().chain(further) {
        stdout(&mut exec(folder, &format!("--timeout 60 ./launches {how}")));
        assert_eq!(
            rows(folder, Table::Counts, "step kernel site hits visits"),
            expected,
            "{how}"
        );
        stdout(Command::new(folder.join("launches")).arg(how));
    }
    stdout(&mut exec(folder, "./launches wide"));
    let of_step = |blocks| (0..40).map(move |lanes| format!("{} {}", blocks * lanes, blocks * 64));
    let expected = Vec::from_iter([3, 300, 5000, 300].into_iter().flat_map(of_step));
    assert_eq!(rows(folder, Table::Counts, "hits visits"), expected);

    stdout(&mut exec(folder, "--witnesses 2 ./launches streams"));
    assert_eq!(
        rows(folder, Table::Witnesses, "step kernel value")[0],
        "0 low 0.0"
    );
    assert_eq!(rows(folder, Table::Witnesses, "step"), ["0", "1"]);
    stdout(&mut exec(folder, "--witnesses 100 ./launches shared"));
    let mut kept = rows(folder, Table::Witnesses, "kernel");
    kept.sort();
    assert_eq!(kept, [&["recurse<3>"; 6][..], &["recurse<4>"; 10]].concat());
}

#[test]
#[ignore = "needs a GPU"]
fn graphs_streams_and_cooperative_launches_are_exact() {
    check_launches("-O3 -arch=native -lineinfo", &[]);
}

#[test]
#[ignore = "needs a GPU"]
fn launches_are_exact_with_separate_compilation_and_from_kernels() {
    check_launches(
        "-rdc=true -arch=native",
        &[("nested", &["0 low low 12 192"])],
    );
}

#[test]
#[ignore = "needs a GPU"]
fn launches_are_exact_for_debugging_and_with_a_default_stream_for_each_thread() {
    check_launches("-G --default-stream per-thread", &[]);
}

#[test]
#[ignore = "needs a GPU"]
fn steps_that_fill_the_ring_many_times_are_all_kept() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let folder = scratch.path();
    stdout(nvcc(folder, "--detailed -o launches").arg(format!("{PROGRAMS}/launches.cu")));
    stdout(&mut exec(folder, "--divergence ./launches many_steps"));
    let expected = (0..100_000)
        .map(|step| format!("{step} {} 32 {}", step % 33, u8::from(step % 33 % 32 > 0)));
    assert!(
        rows(folder, Table::Counts, "step hits visits divergent_warps")
            .into_iter()
            .eq(expected)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn modules_that_are_loaded_or_compiled_at_run_time_are_counted() {
    let Some(scratch) = workshop(&["nvcc"]) else {
        return;
    };
    let (folder, roots) = (scratch.path(), format!("{PROGRAMS}/roots.cu"));
    stdout(
        nvcc(folder, "-lcuda -lnvrtc -cudart none -o run_time")
            .arg(format!("{PROGRAMS}/run_time.cpp")),
    );
    for kind in ["ptx", "cubin", "fatbin"] {
        stdout(
            nvcc(
                folder,
                &format!("--auto -arch=native -{kind} -o roots.{kind}"),
            )
            .arg(&roots),
        );
    }
    for module in ["roots.ptx", "roots.cubin", "roots.fatbin", &roots] {
        stdout(exec(folder, "--auto ./run_time").arg(module));
        assert_eq!(
            rows(folder, Table::Counts, "kernel site hits visits"),
            ["roots roots.cu:roots: sqrtf(x) 3 32"]
        );
    }
    let replayed = stdout(&mut branchstat(
        folder,
        &["replay", "out", "0", "--repeats", "2"],
    ));
    assert!(
        replayed.contains("2 repeats gave the same") && replayed.contains("operand 1"),
        "{replayed}"
    );
    assert_refused(
        exec(folder, "./run_time").arg(&roots),
        "give `--auto` to `exec`",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn raw_kernels_of_cupy_are_probed_and_its_cache_is_left_alone() {
    if !Command::new("python3")
        .args(["-c", "import cupy"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return skip("no CuPy");
    }
    let scratch = tempfile::tempdir().unwrap();
    let (folder, cache) = (scratch.path(), scratch.path().join("cache"));
    let job = format!(
        "import cupy\nout = cupy.ones(32, 'f')\ncupy.RawKernel(open('{PROGRAMS}/roots.cu').read(), 'roots')((1,), (32,), (out,))\n\
         assert cupy.isnan(out).sum() == 3"
    );
    std::fs::write(folder.join("job.py"), job).unwrap();
    stdout(
        Command::new("python3")
            .arg(folder.join("job.py"))
            .env("CUPY_CACHE_DIR", &cache),
    );
    let cached = || cache.read_dir().unwrap().count();
    let before = cached();
    stdout(exec(folder, "--auto --runs 2 python3 job.py").env("CUPY_CACHE_DIR", &cache));
    assert_eq!(
        rows(folder, Table::Counts, "kernel site hits visits"),
        ["roots roots.cu:roots: sqrtf(x) 3 32"; 2]
    );
    assert_eq!(cached(), before);
}
