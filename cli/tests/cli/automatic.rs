//! `run --auto`, `listing` and `unprobed`.

use std::fs;

use crate::commands::{assert_refused, branchstat, stdout};

const KERNEL: &str = "#define POSITIVE(x) ((x) > 0 ? (x) : 0)
__global__ void roots(float* x) {
  if (threadIdx.x < 3) x[threadIdx.x] = sqrtf(x[threadIdx.x]) + POSITIVE(x[3]);
}
";
const EXPERIMENT: &str = r#"source = "roots.cu"
runs = 2
buffers = { x = { type = "f32", values = [1, -1, 4, 0] } }
launch = [{ kernel = "roots", threads = 4, args = ["x"] }]
"#;

#[test]
fn an_untouched_file_is_counted_and_listed() {
    let scratch = tempfile::tempdir().unwrap();
    let command = |line: &str| branchstat(scratch.path(), &Vec::from_iter(line.split(' ')));
    let source = scratch.path().join("roots.cu");
    fs::write(&source, KERNEL).unwrap();
    fs::write(scratch.path().join("roots.toml"), EXPERIMENT).unwrap();

    let summary = stdout(&mut command("run roots.toml --auto --out all"));
    assert!(
        summary.contains("roots.cu:roots: sqrtf(x[threadIdx.x])"),
        "{summary}"
    );
    assert!(summary.contains("1 thread-index guard"), "{summary}");
    assert_eq!(fs::read_to_string(&source).unwrap(), KERNEL);
    assert!(stdout(&mut command("listing all")).contains("^ sqrtf(x[threadIdx.x])"));
    assert!(stdout(&mut command("unprobed all")).contains("POSITIVE"));
    stdout(&mut command("report all"));

    stdout(&mut command("run roots.toml --auto-kinds if --out some"));
    assert!(!stdout(&mut command("export some sites")).contains("sqrtf"));

    fs::write(&source, format!("\n{KERNEL}")).unwrap();
    assert_refused(&mut command("listing all roots.cu"), "has changed");
}
