//! What a compile takes from the environment, and what it leaves behind.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use branchstat::Results;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::commands::{assert_refused, branchstat, stdout};

/// A kernel whose threads below `LIMIT` hit, with a cache and a temporary folder of its own.
struct Project(TempDir);

impl Project {
    fn new(head: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        let kernel = "__global__ void k() { COUNT_IF(\"low\", threadIdx.x < LIMIT); }";
        project.write(
            "k.cu",
            &format!("#include <branchstat.cuh>\n{head}\n{kernel}"),
        );
        let launch = "launch = [{ kernel = 'k', grid = 1, block = 100, args = [] }]";
        project.write("k.toml", &format!("source = 'k.cu'\nruns = 1\n{launch}"));
        fs::create_dir(project.path("tmp")).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Neither the time of a file nor, mostly, its size tells of an edit.
    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
        path
    }

    fn script(&self, name: &str, text: &str) -> PathBuf {
        let path = self.write(name, &format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn command(&self, line: &str) -> Command {
        let mut command = branchstat(self.0.path(), &Vec::from_iter(line.split(' ')));
        command.env("BRANCHSTAT_CACHE_DIR", self.path("cache"));
        command.env("TMPDIR", self.path("tmp")).env_remove("CXX");
        command
    }

    fn on_cpu(&self, arguments: &str) -> Command {
        let mut command = self.command(&format!("run k.toml {arguments}"));
        command.env("BRANCHSTAT_DEVICE", "cpu");
        command
    }

    fn hits(&self, folder: &str) -> u64 {
        let summary = Results::load(self.path(folder)).unwrap().summary().unwrap();
        summary["hits"].u64().unwrap().get(0).unwrap()
    }

    /// Runs into `a` with a limit of 10, and after `edit` into `b` with one of 90.
    #[track_caller]
    fn assert_noticed(&self, run: impl Fn(&str) -> Command, edit: impl Fn(), name: &str) {
        stdout(&mut run("--out a"));
        stdout(&mut run("--out a --runs 2"));
        edit();
        stdout(&mut run("--out b"));
        assert_eq!([self.hits("a"), self.hits("b")], [20, 90]);
        assert_refused(&mut run("--out a --runs 3"), name);
        assert!(stdout(&mut self.command("compare a b")).contains(name));
        let manifest = fs::read_to_string(self.path("a/experiment.json")).unwrap();
        assert!(
            !manifest.contains(self.0.path().to_str().unwrap()),
            "{manifest}"
        );
    }
}

fn is_private(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o077 == 0
}

/// On whichever device there is.
#[test]
fn an_edit_to_a_header_on_the_search_path_is_noticed() {
    for (variable, name) in [
        ("CPATH", "\"limit.h\""),
        ("CPLUS_INCLUDE_PATH", "<limit.h>"),
    ] {
        let project = Project::new(&format!("#include {name}\n#include <host_library.h>"));
        project.write("inc/host_library.h", "#error not for device code");
        project.write("inc/limit.h", "#include <inner.h>\n#define LIMIT INNER");
        project.write("inc/inner.h", "#define INNER 10");
        let run = |arguments: &str| {
            let mut command = project.command(&format!("run k.toml {arguments}"));
            command.env(variable, project.path("inc"));
            command
        };
        project.assert_noticed(
            run,
            || _ = project.write("inc/inner.h", "#define INNER 90"),
            "inner.h",
        );
    }
}

#[test]
fn an_edit_to_a_header_that_cxx_brings_in_is_noticed() {
    for (head, option) in [
        ("#include \"limit.h\"", "-I{}"),
        ("", "-include {}/limit.h"),
    ] {
        let project = Project::new(head);
        project.write("inc/limit.h", "#define LIMIT 10");
        let option = option.replace("{}", project.path("inc").to_str().unwrap());
        let run = |arguments: &str| {
            let mut command = project.on_cpu(arguments);
            command.env("CXX", format!("c++ {option}"));
            command
        };
        project.assert_noticed(
            run,
            || _ = project.write("inc/limit.h", "#define LIMIT 90"),
            "limit.h",
        );
    }
}

#[test]
fn an_edit_to_a_header_that_a_wrapper_brings_in_is_noticed() {
    let project = Project::new("#include \"limit.h\"");
    project.write("inc/limit.h", "#define LIMIT 10");
    let wrapper = project.script("cxx", "CPLUS_INCLUDE_PATH=${0%/*}/inc exec c++ \"$@\"");
    let run = |arguments: &str| {
        let mut command = project.on_cpu(arguments);
        command.env("CXX", &wrapper);
        command
    };
    let edit = || _ = project.write("inc/limit.h", "#define LIMIT 90");
    project.assert_noticed(run, edit, "limit.h");
}

#[test]
fn an_option_that_a_wrapper_adds_is_noticed() {
    // The option changes no predefined macro.
    let project = Project::new("enum E { e };\n#define LIMIT (sizeof(E) == 1 ? 90 : 10)");
    project.script("cxx", "exec c++ \"$@\"");
    let run = |arguments: &str| {
        let mut command = project.on_cpu(arguments);
        command.env("CXX", "./cxx");
        command
    };
    let edit = || _ = project.script("cxx", "exec c++ \"$@\" -fshort-enums");
    project.assert_noticed(run, edit, "-fshort-enums");
}

#[test]
fn results_that_record_no_environment_and_hash_crlf_still_resume() {
    // The BLAKE3 hash of this project's `k.cu` with CRLF line ends.
    const CRLF_HASH: &str = "39f385a1d92419e52f4e48b8acb12882d5316dfef2e8851265a78312fefa939b";
    let project = Project::new("#include \"limit.h\"");
    project.write("inc/limit.h", "#define LIMIT 10");
    let run = |arguments| stdout(project.on_cpu(arguments).env("CPATH", "inc"));
    run("--out a");

    let path = project.path("a/experiment.json");
    let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let crlf = fs::read_to_string(project.path("k.cu"))
        .unwrap()
        .replace('\n', "\r\n");
    let source = stored.pointer_mut("/sources/0").unwrap();
    source
        .as_object_mut()
        .unwrap()
        .remove("environment")
        .unwrap();
    source["files"]["k.cu"] = CRLF_HASH.into();
    stored["device"]
        .as_object_mut()
        .unwrap()
        .remove("headers_hash")
        .unwrap();
    fs::write(&path, stored.to_string()).unwrap();

    assert!(run("--out a --runs 2").contains("Some runs were on"));
    project.write("k.cu", &crlf);
    run("--out a --runs 3");
    assert_eq!(project.hits("a"), 30);
    stdout(&mut project.command("listing a k.cu"));
    // From the first resume on, the header is known.
    project.write("inc/limit.h", "#define LIMIT 90");
    assert_refused(
        project.on_cpu("--out a --runs 4").env("CPATH", "inc"),
        "limit.h",
    );
}

#[test]
fn the_cache_is_private_and_removes_nothing_of_the_users() {
    let project = Project::new("#define LIMIT 10");
    let kept =
        ["kernels/old.cu", "branchstat-kernels/old.cu"].map(|name| project.write(name, "//"));
    for name in ["kernels/mesh.bin", "branchstat-kernels/mesh.bin"] {
        File::create(project.path(name))
            .unwrap()
            .set_len(2 << 30)
            .unwrap();
    }
    for value in ["", "."] {
        let mut run = project.on_cpu("--out a --replace");
        run.env("HOME", project.path("home"))
            .env("XDG_CACHE_HOME", "");
        stdout(run.env("BRANCHSTAT_CACHE_DIR", value).env("TMPDIR", ""));
        assert!(kept.iter().all(|path| path.exists()));
        assert_eq!(fs::read_dir(project.path("kernels")).unwrap().count(), 2);
    }
    let cached = WalkDir::new(project.path("home/.cache/branchstat")).into_iter();
    let cached = Vec::from_iter(cached.map(|entry| entry.unwrap().into_path()));
    assert!(cached.len() > 2 && cached.iter().all(|path| is_private(path)));
}

#[test]
fn notebooks_take_over_no_folder_of_the_users() {
    let project = Project::new("");
    let cell = r#"{"cell_type": "code", "id": "a", "metadata": {}, "source": ["1"], "outputs": [], "execution_count": null}"#;
    let notebook =
        format!(r#"{{"cells": [{cell}], "metadata": {{}}, "nbformat": 4, "nbformat_minor": 5}}"#);
    project.write("a.ipynb", &notebook);
    let kept = ["cells/0/mesh.txt", "jupyter/venv/notes.txt"].map(|name| project.write(name, ""));
    for line in ["notebook a.ipynb", "lab"] {
        let mut command = project.command(line);
        command.env("JUPYTER_DATA_DIR", project.path("data"));
        assert_refused(command.env("BRANCHSTAT_CACHE_DIR", "."), "not branchstat's");
    }
    assert!(kept.iter().all(|path| path.exists()));
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn no_compiler_and_no_copy_of_the_source_outlives_the_command() {
    // Like `cc1plus`, what does the work is a child of the compiler, with temporary files of its own.
    let compiler = "case \"$*\" in *-dM*) exec c++ \"$@\";; --version) exit;; esac
        trap '' INT TERM HUP; mktemp >/dev/null; sleep 120 & echo $! >\"$0.pid\"; wait";
    let run = "run k.toml --out a";
    // Each has the command, whether it has a worker, the signal, and "-" if that is for its group.
    let cases = [
        (run, "1", "INT", "-"),
        (run, "1", "KILL", ""),
        (run, "0", "TERM", ""),
        (run, "0", "KILL", "-"),
        ("nvcc --auto ./nvcc -c k.cu", "0", "HUP", ""),
    ];
    for (line, has_worker, signal, group) in cases {
        let project = Project::new("#define LIMIT 10");
        let mut command = project.command(line);
        command.env("CXX", project.script("nvcc", compiler));
        command
            .env("BRANCHSTAT_DEVICE", "cpu")
            .env("BRANCHSTAT_WORKER", has_worker);
        let mut child = command.process_group(0).spawn().unwrap();
        let pid = || fs::read_to_string(project.path("nvcc.pid")).unwrap_or_default();
        wait_until(|| pid().ends_with('\n'));
        let temporary = || fs::read_dir(project.path("tmp")).unwrap().flatten();
        assert!(temporary().count() > 0 && temporary().all(|it| is_private(&it.path())));

        // A test that was started in the background or under `nohup` passes on that it ignores some.
        let target = format!("{group}{}", child.id());
        let kill = format!(
            "kill -s {signal} -- {target}; sleep 0.2; kill -s KILL {} || :",
            child.id()
        );
        stdout(Command::new("sh").args(["-c", &kill]));
        assert!(!child.wait().unwrap().success());
        let state = || fs::read_to_string(format!("/proc/{}/stat", pid().trim()));
        wait_until(|| state().map_or(true, |state| state.contains(") Z ")));
        wait_until(|| temporary().count() == 0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_portable_probe_is_a_warning_or_under_strict_an_error() {
    let project = Project::new("");
    let run = |inline_ptx: &str, strict: &str| {
        let body = format!("{inline_ptx}; COUNT_IF(\"low\", threadIdx.x < 10);");
        let text = format!("#include <branchstat.cuh>\n__global__ void k() {{ {body} }}");
        project.write("k.cu", &text);
        let mut command = project.command("run k.toml --out a --replace");
        command.env("BRANCHSTAT_DEVICE", "gpu");
        let output = command.env("BRANCHSTAT_STRICT", strict).output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    for (inline_ptx, phrase) in [
        (
            r#"asm volatile("{ bra past; past: }")"#,
            "a branch in inline PTX",
        ),
        (
            r#"asm volatile(".reg .b32 %packed_bits;")"#,
            "CUDA_ERROR_INVALID_PTX",
        ),
    ] {
        for strict in ["0", "1"] {
            let (succeeded, told) = run(inline_ptx, strict);
            assert_eq!(succeeded, strict == "0", "{told}");
            assert_eq!(told.matches(phrase).count(), 1, "{told}");
        }
        assert_eq!(project.hits("a"), 10);
    }
}
