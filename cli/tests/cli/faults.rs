//! `run` with kernels that fault or hang, and with a worker or a parent that is killed.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::commands::{assert_refused, branchstat, stdout};

/// On the CPU a kernel can call the C library.
const ANNOUNCE: &str = r#"printf("here"), fflush(stdout)"#;

/// Run 30 does `trouble`, where `wait(n)` takes about n milliseconds.
fn experiment(trouble: &str, settings: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let kernel = format!(
        "#include <branchstat.cuh>
        __device__ void wait(long long n) {{
          for (long long start = clock64(); clock64() - start < n * 1000000;) {{}}
        }}
        __global__ void step(int* out, int run) {{
          out[threadIdx.x] = COUNT_IF(\"low\", threadIdx.x < run);
          if (run == 30 && threadIdx.x == 0) {{ {trouble}; }}
        }}"
    );
    let file = format!(
        "source = 'step.cu'\nruns = 40\n{settings}\n[buffers]\nout = {{ type = 'i32', len = 64 }}\n\
         [[launch]]\nkernel = 'step'\ngrid = 1\nblock = 64\nargs = ['out', 'run']"
    );
    fs::write(folder.path().join("step.cu"), kernel).unwrap();
    fs::write(folder.path().join("step.toml"), file).unwrap();
    folder
}

fn run(folder: &TempDir) -> Command {
    branchstat(folder.path(), &["run", "step.toml", "--out", "out"])
}

fn runs(folder: &TempDir) -> Vec<String> {
    let table = stdout(&mut branchstat(folder.path(), &["export", "out", "runs"]));
    table.lines().skip(1).map(str::to_owned).collect()
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Starts a run on the CPU, and gives it with its worker once that is in run 30.
fn start_and_find_worker(folder: &TempDir) -> (Child, String) {
    let log = folder.path().join("printed");
    let mut command = run(folder);
    command.args(["--device", "cpu"]).stderr(Stdio::null());
    let parent = command
        .stdout(fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    eventually(|| fs::read(&log).unwrap().first().copied());
    let is_child = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status"));
        status.is_ok_and(|status| status.contains(&format!("PPid:\t{}\n", parent.id())))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut processes = processes.map(|entry| entry.file_name().into_string().unwrap());
    let worker = processes.find(is_child).unwrap();
    (parent, worker)
}

#[test]
fn a_fault_and_a_time_out_are_marked_with_their_kernel() {
    for (trouble, status) in [
        ("out[1ll << 40] = 1", ",fault,"),
        ("wait(15000)", ",timeout,"),
    ] {
        let folder = experiment(trouble, "timeout_s = 1");
        stdout(&mut run(&folder));
        let runs = runs(&folder);
        assert!(
            runs[30].contains(status) && runs[30].contains("`step`"),
            "{}",
            runs[30]
        );
        assert_eq!(runs.iter().filter(|run| run.contains(",ok,")).count(), 39);
    }
}

#[test]
fn a_run_that_hung_is_replayed_within_its_time_out() {
    let folder = experiment("wait(15000)", "timeout_s = 1");
    stdout(&mut run(&folder));
    stdout(&mut branchstat(
        folder.path(),
        &["replay", "out", "30", "--out", "again"],
    ));
    let runs = stdout(&mut branchstat(folder.path(), &["export", "again", "runs"]));
    assert!(runs.contains(",timeout,"), "{runs}");
}

#[test]
fn a_worker_dies_with_its_parent() {
    let folder = experiment(&format!("{ANNOUNCE}; wait(100000)"), "");
    let (mut parent, worker) = start_and_find_worker(&folder);
    parent.kill().unwrap();
    parent.wait().unwrap();
    let status = Path::new("/proc").join(worker).join("status");
    eventually(|| {
        fs::read_to_string(&status)
            .map_or(true, |s| s.contains("zombie"))
            .then_some(())
    });
}

#[test]
fn a_worker_that_is_killed_from_outside_costs_no_run() {
    let folder = experiment(&format!("{ANNOUNCE}; wait(2000)"), "");
    let (mut parent, worker) = start_and_find_worker(&folder);
    stdout(Command::new("sh").args(["-c", "kill -KILL $0", &worker]));
    assert!(parent.wait().unwrap().success());
    assert_eq!(
        runs(&folder)
            .iter()
            .filter(|run| run.contains(",ok,"))
            .count(),
        40
    );
}

#[test]
#[ignore = "needs a GPU"]
fn with_no_worker_a_gpu_fault_is_an_error_that_keeps_the_finished_runs() {
    let folder = experiment("out[1ll << 40] = 1", "");
    assert_refused(
        run(&folder).env("BRANCHSTAT_WORKER", "0"),
        "Device::in_worker",
    );
    let runs = runs(&folder);
    assert!((1..=30).contains(&runs.len()) && runs.iter().all(|run| run.contains(",ok,")));
}
