//! `branchstat notebook` and `branchstat lab`, on tiny notebooks and a scratch cache.
//!
//! The real library, in a real Jupyter, is tested in `cli/jupyter/`.

mod builds;
mod project;

use std::fs;

use project::{Project, messages};
use serde_json::{Value, json};

fn stream(name: &str, lines: &[&str]) -> Value {
    json!({"output_type": "stream", "name": name, "text": lines})
}

#[test]
fn stores_each_output_in_its_own_cell_and_keeps_the_rest() {
    let project = Project::new();
    project.write("notebooks/input.txt", "20");
    let cells = [
        "// Read.\nlet text = std::fs::read_to_string(\"input.txt\")?;\nlet n = text.parse::<i32>()?;",
        "#![allow(unused)]\n/// Doubles.\nfn double(n: i32) -> i32 { 2 * n }",
        "println!(\"a\\nb\"); for i in 0..500 { eprintln!(\"{i}\"); }",
        "double(n) + 2 // the answer",
        "// Only a comment.",
        ":clear",
        "",
        "use std::io::Write; print!(\"no newline\"); std::io::stdout().flush()?;",
        r#"struct Rich;
        impl Rich { fn evcxr_display(&self) {
            for (kind, body) in [("text/html", "<b>\n</b>"), ("image/svg+xml", "<svg/>"), ("image/png", "AAAA")] {
                println!("EVCXR_BEGIN_CONTENT {kind}\n{body}\nEVCXR_END_CONTENT");
            }
        } }
        Rich"#,
    ];
    project.notebook("notebooks/a.ipynb", &cells);
    let before = project.json("notebooks/a.ipynb");

    let messages = project.succeeds(&["notebook"]);

    assert!(!messages.contains("polars"), "no long build was due");
    let after = project.json("notebooks/a.ipynb");
    let outputs = |cell: usize| &after["cells"][cell]["outputs"];
    for silent in [0, 1, 4, 5, 6] {
        assert_eq!(outputs(silent), &json!([]), "cell {silent}");
    }
    assert_eq!(outputs(2)[0], stream("stdout", &["a\n", "b\n"]));
    assert_eq!(outputs(2)[1]["name"], "stderr");
    assert_eq!(outputs(2)[1]["text"].as_array().unwrap().len(), 500);
    assert_eq!(project.shown("notebooks/a.ipynb", 3), "42");
    assert_eq!(outputs(7), &json!([stream("stdout", &["no newline"])]));
    assert_eq!(
        outputs(8)[0]["data"],
        json!({"text/html": ["<b>\n", "</b>"], "image/svg+xml": ["<svg/>"], "image/png": "AAAA"})
    );
    assert_eq!(after["cells"][6]["execution_count"], Value::Null);
    assert_eq!(after["cells"][8]["execution_count"], 8);
    assert_eq!(after["metadata"], before["metadata"]);
    for cell in 0..cells.len() {
        for field in ["id", "metadata", "source"] {
            assert_eq!(after["cells"][cell][field], before["cells"][cell][field]);
        }
    }
}

#[test]
fn a_failing_cell_is_named_and_the_outputs_so_far_go_to_a_copy() {
    let project = Project::new();
    let failures = [
        ("let a = 1;\nlet b: u8 = \"x\";", "2 | let b: u8 = \"x\";"),
        ("assert!(1 > 2, \"no {}\", \"root\");", "no root"),
        ("\"x\".parse::<i32>()?", "invalid digit found in string"),
        ("print!(\"x\"); \"\".parse::<i32>()?;", "from empty string"),
        ("std::process::abort();", "process crashed"),
        ("std::process::exit(0);", "process crashed"),
        (":dep gone = { path = \"gone\" }", "No such file"),
        (":quit", "cannot end its kernel"),
    ];
    for (source, cause) in failures {
        project.notebook("bad.ipynb", &["let fine = 1; fine", source, "2"]);
        let before = project.read("bad.ipynb");
        let expected = ["bad.ipynb is unchanged", "code cell 2", cause];
        project.fails(&["notebook", "bad.ipynb"], &expected);
        assert_eq!(project.read("bad.ipynb"), before);
        let cells = &project.json("bad.failed.ipynb")["cells"];
        assert_eq!(project.shown("bad.failed.ipynb", 0), "1");
        let last = cells[1]["outputs"].as_array().unwrap().last().unwrap();
        assert!(
            last["traceback"]
                .to_string()
                .contains(&cause.replace('"', "\\\""))
        );
        assert_eq!(cells[2]["outputs"], json!([]));
    }
}

#[test]
fn notebooks_run_apart_each_in_its_own_folder() {
    let project = Project::new();
    project.write("two/here.txt", "two");
    project.notebook("one/a.ipynb", &[":fmt {:#x}\nlet secret = 255;\nsecret"]);
    project.notebook("two/b.ipynb", &["std::fs::read_to_string(\"here.txt\")?"]);
    project.notebook("two/c.ipynb", &["secret"]);
    let before = project.read("two/b.ipynb");

    let files = ["one/a.ipynb", "two/b.ipynb", "two/c.ipynb"];
    project.fails(
        &[&["notebook", "--out", "done"], &files[..]].concat(),
        &["c.ipynb is unchanged", "cannot find value `secret`"],
    );

    assert_eq!(project.shown("done/b.ipynb", 0), "\"two\"");
    assert_eq!(project.read("two/b.ipynb"), before);
    assert!(!project.path("done/c.ipynb").exists());
}

#[test]
fn an_edit_made_during_the_run_is_kept() {
    let project = Project::new();
    project.notebook("a.ipynb", &["std::fs::write(\"a.ipynb\", \"edited\")?;"]);
    project.fails(&["notebook", "a.ipynb"], &["edited during the run"]);
    assert_eq!(project.read("a.ipynb"), "edited");
}

#[test]
fn bad_input_is_refused_before_any_build() {
    let project = Project::new();
    project.notebook("good.ipynb", &["let n = 1;"]);
    project.notebook("other/good.ipynb", &["1"]);
    project.write("text.ipynb", "hello");
    project.write("list.ipynb", "[]");
    project.write("bare.ipynb", r#"{"nbformat": 4}"#);
    project.write("odd.ipynb", r#"{"nbformat": 4, "cells": [1]}"#);
    let source = r#"{"nbformat": 4, "cells": [{"cell_type": "code", "source": 1}]}"#;
    project.write("number.ipynb", source);
    let python = project.read("good.ipynb").replace("rust", "python");
    project.write("python.ipynb", &python);
    project.write("taken/good.ipynb/file", "");

    project.fails(&["notebook"], &["notebooks/", "Name the notebooks"]);
    let refusals: [(&[&str], &str); _] = [
        (&["gone.ipynb"], "cannot read the notebook gone.ipynb"),
        (&["text.ipynb"], "text.ipynb is not a Jupyter notebook"),
        (&["list.ipynb"], "list.ipynb is not a Jupyter notebook"),
        (&["bare.ipynb"], "it has no list of cells"),
        (&["odd.ipynb"], "cell 1 has no `cell_type`"),
        (&["number.ipynb"], "the `source` of cell 1 is not text"),
        (&["python.ipynb"], "python.ipynb is a python notebook"),
        (&["--out", "text.ipynb"], "cannot create the --out folder"),
        (&["--out", "taken"], "it is a folder"),
        (&["-p", "runs=1"], "--param runs would change nothing"),
        (&["-p", "n=1", "-p", "n=2"], "--param n is given twice"),
        (&["-p", "n=1; 2"], "not a Rust expression"),
        (&["other/good.ipynb", "--out", "x"], "two of the notebooks"),
    ];
    for (args, cause) in refusals {
        project.fails(&[&["notebook", "good.ipynb"], args].concat(), &[cause]);
    }
    assert!(!project.path("cache").exists());
}

#[test]
fn parameters_are_noted_and_local_paths_are_not_stored() {
    let project = Project::new();
    let cells = [
        "let scale = 0.5;\nlet label = \"a\";\nformat!(\"{label} {}\", scale / 2.0)",
        "let here = std::env::current_dir()?.join(\"x\");\nformat!(\"{0} /not{0}\", here.display())",
    ];
    project.notebook("notebooks/a.ipynb", &cells);
    let run = ["notebook", "--param", "scale=3", "-p", "label=b c"];

    project.succeeds(&run);

    let (first, after) = (
        project.read("notebooks/a.ipynb"),
        project.json("notebooks/a.ipynb"),
    );
    let outputs = |cell: usize| &after["cells"][cell]["outputs"];
    assert_eq!(after["cells"][0]["source"], cells[0]);
    let notes = ["Run with scale = 3.0\n", "Run with label = \"b c\"\n"];
    assert_eq!(outputs(0)[0], stream("stdout", &notes));
    assert_eq!(outputs(0)[1]["data"]["text/plain"][0], "\"b c 1.5\"");
    let file = project.path("notebooks").canonicalize().unwrap().join("x");
    let expected = format!("\"./x /not{}\"", file.display());
    assert_eq!(project.shown("notebooks/a.ipynb", 1), expected);

    project.succeeds(&run);
    assert_eq!(project.read("notebooks/a.ipynb"), first);
}

#[test]
fn a_cell_that_never_ends_times_out() {
    let project = Project::new();
    project.notebook(
        "a.ipynb",
        &["let quick = 1;", "while quick > 0 { std::thread::park() }"],
    );
    let expected = [
        "a.ipynb is unchanged",
        "code cell 2",
        "--cell-timeout of 2s",
    ];
    project.fails(&["notebook", "a.ipynb", "--cell-timeout", "2"], &expected);
}

#[test]
fn shards_at_once_each_write_their_own_file() {
    let project = Project::new();
    project.notebook(
        "notebooks/a.ipynb",
        &["std::env::var(\"BRANCHSTAT_SHARD\")?"],
    );
    project.write("notebooks/a.shard-2-of-3.ipynb", "not to be run");
    project.write("notebooks/a.failed.ipynb", "nor this");
    let before = project.read("notebooks/a.ipynb");

    project.succeed_at_once(&[
        &["notebook", "--shard", "0/2"],
        &["notebook", "--shard", "1/2"],
    ]);

    assert_eq!(project.read("notebooks/a.ipynb"), before);
    for k in 0..2 {
        let shown = project.shown(&format!("notebooks/a.shard-{k}-of-2.ipynb"), 0);
        assert_eq!(shown, format!("\"{k}/2\""));
    }
}

#[test]
fn lab_registers_the_kernel_and_starts_the_users_jupyter() {
    use std::os::unix::fs::symlink;

    let project = Project::new();
    project.notebook("notebooks/a.ipynb", &["1"]);
    project.write("jupyter/kernels/rust/kernel.json", "theirs");
    // Stands in for JupyterLab, and prints its arguments.
    fs::create_dir(project.path("bin")).unwrap();
    symlink(
        which::which("echo").unwrap(),
        project.path("bin/jupyter-lab"),
    )
    .unwrap();
    let inherited = std::env::var("PATH").unwrap();
    let path = format!("{}:{inherited}", project.path("bin").display());

    let mut lab = project.command(&["lab", "--", "--port", "9000"]);
    let output = lab.env("PATH", path).output().unwrap();

    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "--LabApp.default_url=/lab/tree/notebooks --port 9000\n"
    );
    assert!(messages(&output).contains("minutes"));
    let program = fs::canonicalize(env!("CARGO_BIN_EXE_branchstat")).unwrap();
    for kernel in ["cache/jupyter/kernels/rust", "jupyter/kernels/branchstat"] {
        assert_eq!(
            project.json(&format!("{kernel}/kernel.json"))["argv"],
            json!([program, "--control_file", "{connection_file}"])
        );
    }
    assert_eq!(project.read("jupyter/kernels/rust/kernel.json"), "theirs");
}
