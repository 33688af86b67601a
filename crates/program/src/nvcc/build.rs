//! Runs nvcc's script once, with probes in the sources and the pass after each compilation.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::error::AtPath;
use branchstat_base::{Error, ErrorKind, Result};
use branchstat_source::TranslationUnit;

use super::assembly::Assembly;
use super::dependencies::{self, Included};
use super::invocation::Invocation;
use super::script::{Script, Step};
use crate::description::Making;
use crate::preload::{OVERLAY, Preload};
use crate::probing::prelude;

/// What a preprocessor finds in place of the prelude if the overlay does not reach it.
const NO_OVERLAY: &str = "#error branchstat cannot give this host compiler the files with automatic probes. \
    It must be a GCC or Clang that is linked dynamically\n";

pub(super) struct Build<'a> {
    pub script: &'a Script,
    pub scratch: &'a Scratch,
    pub made: Making,
    invocation: &'a Invocation,
    overlay: Preload,
    /// What nvcc and its tools have said so far.
    pub output: Output,
}

impl<'a> Build<'a> {
    pub fn new(
        script: &'a Script,
        invocation: &'a Invocation,
        is_detailed: bool,
        scratch: &'a Scratch,
        output: Output,
    ) -> Result<Self> {
        let made = Making {
            compiler: script.compiler(),
            options: invocation.recorded_options(),
            is_detailed,
        };
        Ok(Self {
            script,
            scratch,
            made,
            invocation,
            overlay: Preload::of(OVERLAY)?,
            output,
        })
    }

    /// If a tool fails, the error has its diagnostics, and the whole output attached.
    pub fn run(mut self, units: &[TranslationUnit]) -> Result<Output> {
        let unit_of = |step: &Step| {
            units
                .iter()
                .find(|it| step.has(&it.files[0].path.to_string_lossy()))
        };
        let (mut preprocessed, mut assembled) = (Vec::new(), Vec::<String>::new());
        for step in &self.script.steps {
            if let Some(file) = step.line.strip_prefix("rm ") {
                _ = fs::remove_file(file.trim_matches('"'));
            } else if let Some(rest) = step.line.strip_prefix("-- Filter Dependencies --") {
                let included = Included::in_files(preprocessed.drain(..))?;
                let rule = included.rule(self.invocation, self.scratch.path());
                dependencies::write(&rule, rest, &mut self.output.stdout)?;
            } else if assembled.contains(&step.line) {
                continue;
            } else if let Some(unit) = unit_of(step).filter(|_| step.preprocesses_cuda()) {
                self.preprocess(step, unit)?;
            } else {
                let output = self.output_of(self.command(step).stdout(Stdio::inherit()))?;
                self.accept(output)?;
                if let Some(unit) = unit_of(step).filter(|_| step.tool() == "cicc") {
                    assembled = Assembly::of(&self, step)?.run(&mut self, unit)?;
                }
            }
            preprocessed.extend(step.output().filter(|_| step.has("-E")));
        }
        Ok(self.output)
    }

    fn preprocess(&mut self, step: &Step, unit: &TranslationUnit) -> Result<()> {
        let text = format!(
            "#include <cuda_runtime.h>\n{}",
            prelude(self.made.is_detailed)
        );
        let copies = Vec::from_iter(unit.probed_files());
        let prelude = self.scratch.write(
            "prelude.h",
            if copies.is_empty() { &text } else { NO_OVERLAY },
        )?;
        let mut command = self.command(&step.beginning_with(&prelude));
        let overlay = tempfile::tempdir_in(self.scratch.path())?;
        if !copies.is_empty() {
            for (original, text) in copies.iter().chain([&(prelude.as_path(), text)]) {
                let mut copy = overlay.path().as_os_str().to_owned();
                copy.push(original.canonicalize().at("read", original)?);
                self.scratch.write(copy, text)?;
            }
            self.overlay
                .add_to(command.env("BRANCHSTAT_OVERLAY", overlay.path()));
        }
        let output = self.output_of(&mut command)?;
        self.accept(output)
    }

    pub fn command(&self, step: &Step) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &step.line]).stdin(Stdio::inherit());
        command.envs(self.script.environment.iter().cloned());
        command
    }

    pub fn output_of(&self, command: &mut Command) -> Result<Output> {
        self.scratch
            .output_of(command)
            .at("run", Path::new("/bin/sh"))
    }

    /// Adds a tool's output to the build's, and ends the build if the tool failed.
    pub fn accept(&mut self, output: Output) -> Result<()> {
        self.output.status = output.status;
        self.output.stdout.extend(&output.stdout);
        self.output.stderr.extend(&output.stderr);
        if output.status.success() {
            return Ok(());
        }
        let diagnostics = Diagnostic::all(&String::from_utf8_lossy(&output.stderr));
        let failure = Error::new(ErrorKind::Compile, "nvcc failed").with_diagnostics(diagnostics);
        Err(failure.with_attachment(self.output.clone()))
    }
}
