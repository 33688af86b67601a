//! `branchstat notebook` and `branchstat lab`, on tiny notebooks and a scratch cache.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder to work in, with a cache of its own.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Writes a notebook of code cells, each with an output left from an earlier run.
    fn notebook(&self, name: &str, sources: &[&str]) {
        let cells = sources.iter().enumerate().map(|(index, source)| {
            json!({
                "cell_type": "code", "id": format!("cell-{index}"), "source": source,
                "metadata": {"tags": ["kept"]}, "execution_count": 99,
                "outputs": [{"output_type": "stream", "name": "stdout", "text": ["earlier\n"]}],
            })
        });
        let notebook = json!({
            "nbformat": 4, "nbformat_minor": 5, "cells": cells.collect::<Value>(),
            "metadata": {
                "kernelspec": {"name": "rust", "display_name": "Rust", "language": "rust"},
                "unknown": {"to": ["us"]},
            },
        });
        self.write(name, &notebook.to_string());
    }

    /// Writes a crate with the library's name and crate types, but none of its dependencies.
    fn library(&self, folder: &str, dependencies: &str, source: &str) {
        let manifest = format!(
            "[package]\nname = 'branchstat'\nversion = '0.1.0'\nedition = '2024'\n[workspace]\n\
             [lib]\ncrate-type = ['rlib', 'dylib']\n[dependencies]\n{dependencies}"
        );
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
    }

    /// Adds a crate to a vendored registry that replaces crates.io.
    fn vendor(&self, name: &str, version: &str, source: &str) {
        self.write(
            "home/config.toml",
            "[source.crates-io]\nreplace-with = 'here'\n[source.here]\ndirectory = 'vendor'\n",
        );
        let folder = format!("vendor/{name}-{version}");
        let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\n");
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
        self.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files":{}}"#);
    }

    /// The command, with no network and no crates but the vendored ones.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_branchstat"));
        command
            .args(args)
            .current_dir(self.0.path())
            .env("BRANCHSTAT_CACHE_DIR", self.path("cache"))
            .env("CARGO_HOME", self.path("home"))
            .env("CARGO_NET_OFFLINE", "true");
        command
    }

    /// Runs a command that must succeed, and returns its messages.
    fn succeeds(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{}", messages(&output));
        assert!(output.stdout.is_empty());
        messages(&output)
    }

    /// Runs a command that must fail, saying each of `expected`.
    fn fails(&self, args: &[&str], expected: &[&str]) {
        let output = self.command(args).output().unwrap();
        let messages = messages(&output);
        assert_eq!(output.status.code(), Some(1), "{messages}");
        for text in expected {
            assert!(messages.contains(text), "no `{text}` in:\n{messages}");
        }
    }

    /// The plain text that a cell displayed.
    fn shown(&self, name: &str, cell: usize) -> Value {
        self.json(name)["cells"][cell]["outputs"][0]["data"]["text/plain"][0].clone()
    }
}

fn messages(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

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
        r#"for (kind, body) in [("text/html", "<b>\n</b>"), ("image/svg+xml", "<svg/>"), ("image/png", "AAAA")] {
            println!("EVCXR_BEGIN_CONTENT {kind}\n{body}\nEVCXR_END_CONTENT");
        };"#,
    ];
    project.notebook("notebooks/a.ipynb", &cells);
    let before = project.json("notebooks/a.ipynb");

    let messages = project.succeeds(&["notebook"]);

    assert!(!messages.contains("polars"), "no long build was due");
    nbformat::parse_notebook(&project.read("notebooks/a.ipynb")).unwrap();
    let after = project.json("notebooks/a.ipynb");
    let outputs = |cell: usize| &after["cells"][cell]["outputs"];
    for silent in [0, 1, 4, 5, 6] {
        assert_eq!(outputs(silent), &json!([]), "cell {silent}");
    }
    assert_eq!(outputs(2)[0]["name"], "stderr");
    assert_eq!(outputs(2)[0]["text"].as_array().unwrap().len(), 500);
    assert_eq!(outputs(2)[1], stream("stdout", &["a\n", "b\n"]));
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
fn a_failing_cell_is_named_and_the_file_is_kept() {
    let project = Project::new();
    let failures = [
        ("let a = 1;\nlet b: u8 = \"x\";", "2 | let b: u8 = \"x\";"),
        ("assert!(1 > 2, \"no {}\", \"root\");", "no root"),
        ("\"x\".parse::<i32>()?", "invalid digit found in string"),
        ("print!(\"x\"); \"\".parse::<i32>()?;", "from empty string"),
        ("std::process::abort();", "it crashed"),
        ("std::process::exit(0);", "it crashed"),
        (":dep gone = { path = \"gone\" }", "No such file"),
        (":quit", "nothing stored"),
    ];
    for (source, cause) in failures {
        project.notebook("bad.ipynb", &["let fine = 1;", source]);
        let before = project.read("bad.ipynb");
        let expected = ["bad.ipynb is unchanged", "code cell 2", cause];
        project.fails(&["notebook", "bad.ipynb"], &expected);
        assert_eq!(project.read("bad.ipynb"), before);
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
    project.notebook("good.ipynb", &["1"]);
    project.notebook("other/good.ipynb", &["1"]);
    project.write("text.ipynb", "hello");
    project.write("list.ipynb", "[]");
    let python = project.read("good.ipynb").replace("rust", "python");
    project.write("python.ipynb", &python);
    project.write("taken/good.ipynb/file", "");

    project.fails(&["notebook"], &["notebooks/", "Name the notebooks"]);
    let refusals: [(&[&str], &str); _] = [
        (&["gone.ipynb"], "cannot read the notebook gone.ipynb"),
        (&["text.ipynb"], "text.ipynb is not a Jupyter notebook"),
        (&["list.ipynb"], "list.ipynb is not a Jupyter notebook"),
        (&["python.ipynb"], "python.ipynb is a python notebook"),
        (&["--out", "text.ipynb"], "cannot create the --out folder"),
        (&["--out", "taken"], "it is a folder"),
        (&["other/good.ipynb", "--out", "x"], "two of the notebooks"),
    ];
    for (args, cause) in refusals {
        project.fails(&[&["notebook", "good.ipynb"], args].concat(), &[cause]);
    }
    assert!(!project.path("cache").exists());
}

#[test]
fn locked_versions_are_built_once_for_every_checkout() {
    let project = Project::new();
    let source = "pub const VERSION: &str = \"tested\";\n\
                  const _: () = assert!(!cfg!(debug_assertions));";
    project.vendor("polars", "1.0.0", source);
    project.vendor("polars", "1.1.0", "pub const VERSION: &str = \"newer\";");
    project.vendor("extra", "1.0.0", "");
    let lock = "version = 4\n\
        [[package]]\nname = 'branchstat'\nversion = '0.1.0'\ndependencies = ['polars']\n\
        [[package]]\nname = 'polars'\nversion = '1.0.0'\n\
        source = 'registry+https://github.com/rust-lang/crates.io-index'\n";
    for checkout in ["first", "second"] {
        let source = format!(
            "#[inline(never)] pub fn who() -> String {{ format!(\"{checkout} {{}}\", polars::VERSION) }}"
        );
        project.library(checkout, "polars = '1'", &source);
        project.write(&format!("{checkout}/Cargo.lock"), lock);
        project.notebook(
            &format!("{checkout}/notebooks/a.ipynb"),
            &[":dep branchstat = { path = \"..\" }\n:dep extra\nlet who = branchstat::who();\nwho"],
        );
    }

    for (turn, checkout) in ["first", "second", "first"].into_iter().enumerate() {
        let notebook = format!("{checkout}/notebooks/a.ipynb");
        let messages = project.succeeds(&["notebook", &notebook]);
        let expected = format!("\"{checkout} tested\"");
        assert_eq!(project.shown(&notebook, 0), expected);
        for sign in ["Compiling polars", "minutes"] {
            assert_eq!(messages.contains(sign), turn == 0, "{messages}");
        }
    }
}

#[test]
fn a_second_kernel_gets_a_warm_copy_which_is_later_deleted() {
    let project = Project::new();
    project.vendor("heavy", "1.0.0", "");
    project.notebook("a.ipynb", &[":dep heavy\n:last_compile_dir"]);
    let run = || {
        let messages = project.succeeds(&["notebook", "a.ipynb"]);
        let folder = project.shown("a.ipynb", 0).as_str().unwrap().to_owned();
        (PathBuf::from(folder), messages.contains("Compiling heavy"))
    };
    let (first, compiled) = run();
    assert!(compiled);

    let live_kernel = fs::File::create(project.path("cache/notebook/0.lock")).unwrap();
    live_kernel.lock().unwrap();
    let (second, compiled) = run();
    assert!(second != first && !compiled);

    live_kernel.unlock().unwrap();
    assert_eq!(run(), (first, false));
    assert!(!second.exists());
}

#[cfg(unix)]
#[test]
fn lab_registers_the_kernel_and_starts_the_users_jupyter() {
    use std::os::unix::fs::symlink;

    let project = Project::new();
    project.notebook("notebooks/a.ipynb", &["1"]);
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
    let spec = project.json("cache/jupyter/kernels/rust/kernel.json");
    let program = fs::canonicalize(env!("CARGO_BIN_EXE_branchstat")).unwrap();
    assert_eq!(
        spec["argv"],
        json!([program, "--control_file", "{connection_file}"])
    );
}
