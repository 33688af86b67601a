//! What notebooks compile and what they reuse, mostly with small stand-ins for the library and polars.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::project::Project;
use crate::commands::branchstat;

/// Fails if a new cargo has outdated `target_layout.rs`, or if the notebook's workspace no longer
/// matches the checkout's.
#[test]
fn the_real_library_is_not_compiled_again() {
    // On the file system of the target folder, crates are linked and not copied.
    let cache = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let project = Project::new();
    let checkout = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let cell = "use branchstat::prelude::*;\ndf!(\"a\" => [1, 2])?.lazy().collect()?.height()";
    project.notebook("carried.ipynb", &[":dep branchstat", cell]);
    let by_path = format!(":dep branchstat = {{ path = {checkout:?} }}");
    project.notebook("checkout.ipynb", &[&by_path, cell]);

    let notebooks = ["carried.ipynb", "checkout.ipynb"];
    let mut command = branchstat(&project.path(""), &["notebook"]);
    command
        .args(notebooks)
        .env("BRANCHSTAT_CACHE_DIR", cache.path());
    let mut running = command
        .process_group(0)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut messages = String::new();
    for line in BufReader::new(running.stderr.take().unwrap()).lines() {
        messages += &(line.unwrap() + "\n");
        if messages.contains("Compiling") {
            // SAFETY: this only signals the group that was started above, to spare it the build.
            unsafe { libc::killpg(running.id().cast_signed(), libc::SIGKILL) };
        }
    }
    let status = running.wait().unwrap();
    assert!(
        status.success() && !messages.contains("Compiling"),
        "{messages}"
    );
    for notebook in notebooks {
        assert_eq!(project.shown(notebook, 1), "2");
    }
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

/// A library whose `who` says `text`, beside a command that turns on a feature of its polars.
fn checkout(project: &Project, text: &str) {
    project.vendor(
        "polars",
        "1.0.0",
        "pub const WIDE: bool = cfg!(feature = \"wide\");",
    );
    let manifest = project.read("vendor/polars-1.0.0/Cargo.toml") + "[features]\nwide = []\n";
    project.write("vendor/polars-1.0.0/Cargo.toml", &manifest);
    let source = format!(
        "pub struct Who(pub String); \
         pub fn who() -> Who {{ Who(format!(\"{text} {{}}\", polars::WIDE)) }}"
    );
    project.library("checkout", "polars = '1'", &source);
    project.write("checkout/cli/src/main.rs", "fn main() {}");
    project.write(
        "checkout/cli/Cargo.toml",
        "[package]\nname = 'command'\n[dependencies]\nbranchstat = { path = '..' }\n\
         polars = { version = '1', features = ['wide'] }",
    );
    let first = ":dep branchstat = { path = \"checkout\" }\nlet who = branchstat::who();";
    project.notebook("a.ipynb", &[first, "who.0.clone()"]);
}

#[test]
fn what_cargo_built_for_the_command_is_reused_and_edits_are_seen() {
    let project = Project::new();
    checkout(&project, "old");
    let ours = include_str!("../../../../Cargo.toml");
    let manifest =
        project.read("checkout/Cargo.toml") + "\n" + &ours[ours.find("[profile").unwrap()..];
    let manifest = manifest.replace("[workspace]", "[workspace]\nmembers = ['cli']");
    project.write("checkout/Cargo.toml", &manifest);
    let cargo_build = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--workspace"])
            .current_dir(project.path("checkout"));
        cargo
            .env("CARGO_HOME", project.path("home"))
            .env("CARGO_TARGET_DIR", project.path("target"));
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(cargo_build().contains("Compiling polars"));

    let messages = project.succeeds(&["notebook", "a.ipynb"]);
    assert!(!messages.contains("polars"), "{messages}");
    assert_eq!(project.shown("a.ipynb", 1), "\"old true\"");

    let source = project.read("checkout/src/lib.rs");
    project.write("checkout/src/lib.rs", &source.replace("old", "new"));
    let messages = project.succeeds(&["notebook", "a.ipynb"]);
    assert!(!messages.contains("polars"), "{messages}");
    assert_eq!(project.shown("a.ipynb", 1), "\"new true\"");
    assert!(
        !cargo_build().contains("Compiling polars"),
        "the command's build is intact"
    );
}

#[test]
fn cold_kernels_share_one_build_and_spare_folders_are_deleted() {
    let project = Project::new();
    checkout(&project, "shared");
    let shards = ["0/2", "1/2"].map(|shard| ["notebook", "a.ipynb", "--shard", shard]);

    let messages = project.succeed_at_once(&[&shards[0], &shards[1]]);

    for package in ["Compiling polars", "Compiling branchstat"] {
        assert_eq!(messages.matches(package).count(), 1, "{messages}");
    }
    assert!(!project.succeeds(&shards[0]).contains("Compiling"));
    let folders = ["0", "1"].map(|name| project.path("cache/cells").join(name));
    assert_eq!(folders.iter().filter(|path| path.exists()).count(), 1);
}

#[test]
fn a_users_crate_gets_the_same_library_and_its_edits_reach_the_next_cell() {
    let project = Project::new();
    checkout(&project, "same");
    project.write(
        "helper/Cargo.toml",
        "[package]\nname = 'helper'\nedition = '2024'\n[dependencies]\nbranchstat = { path = '../checkout' }",
    );
    project.write(
        "helper/src/lib.rs",
        "pub fn ask(who: &branchstat::Who) -> usize { who.0.len() }",
    );
    let cells = [
        ":dep branchstat = { path = \"checkout\" }\n:dep helper = { path = \"helper\" }\nlet who = branchstat::who();",
        "helper::ask(&who)",
        "!sed -i 's/len()/len() + 100/' helper/src/lib.rs",
        "helper::ask(&who)",
    ];
    project.notebook("a.ipynb", &cells);
    project.succeeds(&["notebook", "a.ipynb"]);
    assert_eq!(
        [1, 3].map(|cell| project.shown("a.ipynb", cell)),
        ["9", "109"]
    );
}
