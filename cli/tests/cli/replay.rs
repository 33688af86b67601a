//! `replay`, `measure` and `--divergence`.

use std::fs;

use crate::commands::{assert_refused, branchstat, stdout};

#[test]
fn a_run_replays_after_its_project_has_moved() {
    let scratch = tempfile::tempdir().unwrap();
    let (before, after) = (scratch.path().join("before"), scratch.path().join("after"));
    fs::create_dir(&before).unwrap();
    let source = r#"#include <branchstat.cuh>
        __global__ void root(float* x) {
          COUNT_IF("negative", x[threadIdx.x] < 0, x[threadIdx.x]);
          x[threadIdx.x] = sqrtf(x[threadIdx.x]);
        }"#;
    let experiment = |input: &str| {
        format!(
            "source = 'root.cu'\nruns = 2\nbuffers.x = {{ type = 'f32', file = '{input}', column = 'x' }}\n\
             launch = [{{ kernel = 'root', threads = 3, args = ['x'] }}]"
        )
    };
    fs::write(before.join("root.cu"), source).unwrap();
    fs::write(before.join("x.csv"), "x\n4\n-2.5\n9\n").unwrap();
    fs::write(before.join("root.toml"), experiment("x.csv")).unwrap();
    let printed = stdout(&mut branchstat(
        &before,
        &["run", "root.toml", "--out", "out", "--divergence"],
    ));
    assert!(printed.contains("root (split warps)"), "{printed}");
    fs::rename(&before, &after).unwrap();

    let command = |line: &str| branchstat(&after, &Vec::from_iter(line.split(' ')));
    let printed = stdout(&mut command("replay out 1 --repeats 3 --buffers kept"));
    for phrase in [
        "The counts are those that were stored",
        "3 repeats gave the same",
        "-2.5",
    ] {
        assert!(printed.contains(phrase), "{printed}");
    }
    assert_refused(&mut command("replay out 1 --buffers kept"), "not empty");
    assert_refused(&mut command("replay out 2"), "no run 2");

    fs::write(after.join("again.toml"), experiment("kept/x.parquet")).unwrap();
    let printed = stdout(&mut command("replay out 1 --file again.toml"));
    assert!(
        printed.contains("the experiment file") && printed.contains("The counts are those"),
        "{printed}"
    );
    assert!(stdout(&mut command("measure root.toml")).contains("Its outputs are identical"));
}
