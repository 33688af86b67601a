//! All the Rust blocks as one program, because each link against polars takes seconds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::folder::Folder;
use super::page::{Block, Page};
use super::succeed;

pub struct Program(PathBuf);

impl Program {
    /// Against the library that Cargo built for this test.
    pub fn build(pages: &[Page], scratch: &Path) -> Result<Self> {
        let (mut modules, mut arms) = (String::new(), String::new());
        let blocks = pages.iter().flat_map(|page| &page.blocks);
        for (number, block) in blocks.filter(|block| block.language == "rust").enumerate() {
            let file = format!("{}.md.{number}.rs", block.page);
            fs::write(scratch.join(&file), module(block))?;
            modules += &format!("#[path = {file:?}] mod block_{number};\n");
            arms += &format!("{:?} => block_{number}::example(),\n", block.place());
        }
        fs::write(
            scratch.join("given.rs"),
            include_str!("../../manual/given.rs"),
        )?;
        let main = format!(
            "#![allow(unused)]\nmod given;\n{modules}fn main() -> given::Outcome {{\n\
             match std::env::var(\"EXAMPLE\")?.as_str() {{\n{arms}_ => unreachable!() }} }}"
        );
        fs::write(scratch.join("examples.rs"), main)?;

        let dependencies = env::current_exe()?.with_file_name("");
        let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
        rustc
            .current_dir(scratch)
            .args(["--edition=2024", "examples.rs"]);
        rustc.arg(format!(
            "--extern=branchstat={}",
            library(&dependencies)?.display()
        ));
        succeed(rustc.arg("-L").arg(dependencies))?;
        Ok(Self(scratch.join("examples")))
    }

    pub fn example(&self, block: &Block, folder: &Folder) -> Command {
        let mut command = folder.command(&self.0);
        command.env("EXAMPLE", block.place());
        command
    }
}

fn library(dependencies: &Path) -> Result<PathBuf> {
    let files = fs::read_dir(dependencies)?.flatten().filter(|file| {
        let name = file.file_name().to_string_lossy().into_owned();
        name.split(['-', '.']).next() == Some("libbranchstat") && name.ends_with(".rlib")
    });
    let newest = files.max_by_key(|file| file.metadata().and_then(|own| own.modified()).ok());
    Ok(newest.context("the library is not built")?.path())
}

/// Its lines have the numbers that they have in the page, for the compiler's messages.
fn module(block: &Block) -> String {
    let is_evcxrs = |line: &str| line.trim_start().starts_with(':');
    let lines = block.text.lines();
    let mut lines = Vec::from_iter(lines.map(|line| if is_evcxrs(line) { "" } else { line }));
    let padding = "\n".repeat(block.line);
    if block.text.contains("fn main(") {
        return format!(
            "{padding}{}\npub fn example() -> crate::given::Outcome {{ \
             assert_eq!(std::process::Termination::report(main()), std::process::ExitCode::SUCCESS); Ok(()) }}",
            lines.join("\n")
        );
    }
    let is_bound = ["|sim", "(sim:"]
        .iter()
        .any(|bound| block.text.contains(bound));
    let in_run = lines
        .iter()
        .position(|line| !is_bound && line.contains("sim."));
    let inside = in_run.map(|first| lines.split_off(first).join("\n"));
    let inside = inside.map(|text| format!("in_a_run(&device, |sim| {{ {text}\n; Ok(()) }})?"));
    lines.extend(inside.as_deref());
    format!(
        "use crate::given::*; pub fn example() -> Outcome {{ \
         let Given {{ device, module, results, experiment, simulate }} = given()?; \
         _ = {{{padding}{}\n}}; Ok(()) }}",
        lines.join("\n")
    )
}
