//! Runs the examples of the README and of every page in `docs/`, as they stand there.
//!
//! Each page has a scratch folder, in which its blocks run in order, on the CPU. What they take for
//! granted is in `cli/tests/manual/`. A block marked `no_run` after its language is only compiled or
//! parsed, and one marked `ignore` is left alone.

mod folder;
mod page;
mod program;
mod shell;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use folder::Folder;
use page::{Block, Page};
use program::Program;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn every_example_works() -> Result<()> {
    let (scratch, pages) = (tempfile::tempdir()?, Page::all()?);
    let program = Program::build(&pages, scratch.path())?;
    let mut failures = String::new();
    for page in pages.iter().filter(|page| !page.blocks.is_empty()) {
        let folder = Folder::new(scratch.path(), page)?;
        for block in &page.blocks {
            folder.restore_results(block)?;
            let started = Instant::now();
            let outcome = run(block, &folder, &program);
            println!("{} took {:.1?}", block.place(), started.elapsed());
            if let Err(why) = outcome {
                failures += &format!("\n{}: {why:#}\n", block.place());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");

    let drawn = scratch.path().join("README/variance.svg");
    let shown = Path::new(ROOT).join("docs/variance.svg");
    if shapes(&drawn)? != shapes(&shown).unwrap_or_default() {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("variance.svg");
        fs::copy(drawn, &kept)?;
        panic!("the README's example draws {kept:?}, which should replace docs/variance.svg");
    }
    Ok(())
}

fn run(block: &Block, folder: &Folder, program: &Program) -> Result<()> {
    let write = |name, text: &str| fs::write(folder.path.join(name), text);
    match block.language.as_str() {
        "rust" if block.is_no_run => Ok(()),
        "rust" => succeed(&mut program.example(block, folder)),
        "sh" | "bash" | "shell" => shell::run(block, folder),
        "toml" => experiment_file(block, folder),
        "cpp" | "cuda" if block.text.contains("branchstat/marks.h") => {
            write("block.cpp", &in_function("int main()", &block.text))?;
            let mut build = folder.command("c++");
            build.args(["-std=c++17", "block.cpp", "-o", "block", "-I"]);
            succeed(build.arg(Path::new(ROOT).join("kernels/include")))?;
            succeed(&mut folder.command(folder.path.join("block")))
        }
        "cpp" | "cuda" => {
            let (before, body) =
                match block.text.contains("__global__") || block.text.contains("__device__") {
                    true => (block.text.as_str(), ""),
                    false => ("", block.text.as_str()),
                };
            let kernel = in_function("__global__ void fragment()", body);
            write(
                "block.cu",
                &format!("#include <branchstat.cuh>\n{before}{kernel}"),
            )?;
            write(
                "block.toml",
                "source = 'block.cu'\nruns = 1\n[[launch]]\nkernel = 'fragment'\nthreads = 1\nargs = []",
            )?;
            run_once(folder)
        }
        "csv" => {
            write("block.csv", &block.text)?;
            succeed(folder.command("branchstat").args(["summary", "block.csv"]))
        }
        "" | "text" => Ok(()),
        other => {
            skipped(block, &format!("a block of {other}"));
            Ok(())
        }
    }
}

/// A part of a file is laid over the example's.
fn experiment_file(block: &Block, folder: &Folder) -> Result<()> {
    let own: toml::Table = block.text.parse()?;
    if block.is_no_run || own.contains_key("dependencies") {
        return Ok(());
    }
    let mut file: toml::Table = folder::EXAMPLE_TOML.parse()?;
    for (key, value) in own {
        match (file.get_mut(&key), value) {
            (Some(toml::Value::Table(known)), toml::Value::Table(more)) => known.extend(more),
            (_, value) => _ = file.insert(key, value),
        }
    }
    let is_whole = block.text.contains("source =") && block.text.contains("[[launch]]");
    let text = if is_whole {
        block.text.clone()
    } else {
        file.to_string()
    };
    fs::write(folder.path.join("block.toml"), text)?;
    run_once(folder)
}

fn run_once(folder: &Folder) -> Result<()> {
    let words = "run block.toml --runs 1 --out block_results --replace";
    succeed(folder.command("branchstat").args(words.split(' ')))
}

/// Statements, in which `...` stands for any other.
fn in_function(signature: &str, text: &str) -> String {
    let lines = text.split_inclusive('\n');
    let (includes, body): (String, String) = lines.partition(|line| line.starts_with("#include"));
    let body = body.replace(" ...", " {}");
    format!("{includes}#include \"given.cuh\"\n{signature} {{ GIVEN_VARIABLES {{\n{body}}} }}\n")
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}\n{said}", output.status);
    Ok(())
}

/// Written directly, since the test harness hides `eprintln!` for tests that pass.
fn skipped(block: &Block, what: &str) {
    _ = writeln!(std::io::stderr(), "SKIPPED {}: {what}", block.place());
}

/// Not the words, which name the machine's cores.
fn shapes(svg: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(svg)?;
    let is_shape = |line: &&str| line.starts_with("<poly") || line.starts_with("<circle");
    let shapes = Vec::from_iter(text.lines().filter(is_shape).map(str::to_owned));
    ensure!(!shapes.is_empty(), "{} is blank", svg.display());
    Ok(shapes)
}
