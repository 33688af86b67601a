//! From the PTX of one compilation to its machine code: the pass, `ptxas`, and any limits on registers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use branchstat_base::error::AtPath;
use branchstat_base::files::read_text;
use branchstat_base::{Error, Result, settings};
use branchstat_ptx::Declined;
use branchstat_ptx::resident::target;
use branchstat_source::TranslationUnit;

use super::build::Build;
use super::dependencies::Included;
use super::script::Step;
use crate::probing::Probed;
use crate::registers::{self, Registers, allowance};

/// The options by which the compiler is told where to write what host code needs.
const HOST_OUTPUTS: [&str; 3] = [
    "--gen_c_file_name",
    "--stub_file_name",
    "--gen_device_file_name",
];

pub(super) struct Assembly {
    preprocessing: Step,
    compilation: Step,
    ptx_file: String,
    marked_ptx: String,
    /// The steps of the script that assemble the PTX, one for each real architecture.
    scripted: Vec<Step>,
    /// Those, or else one of our own that shows what a driver would make of the PTX.
    assemblers: Vec<Step>,
    is_relocatable: bool,
}

impl Assembly {
    /// Follows a compilation that has just been done.
    pub fn of(build: &Build, compilation: &Step) -> Result<Self> {
        let unknown = || {
            Error::other(format!(
                "cannot follow this step of nvcc: {}",
                compilation.line
            ))
        };
        let preprocessing = build
            .script
            .preprocessing_for(compilation)
            .ok_or_else(unknown)?;
        let ptx_file = compilation.output().ok_or_else(unknown)?;
        let marked_ptx = read_text(Path::new(ptx_file))?;
        let is_relocatable = compilation.has("--device-c");

        // With no output, `ptxas` only checks the syntax, and reports no registers.
        let assembles =
            |step: &&Step| step.tool() == "ptxas" && step.has(ptx_file) && step.output().is_some();
        let scripted = Vec::from_iter(build.script.steps.iter().filter(assembles).cloned());
        let mut assemblers = scripted.clone();
        if assemblers.is_empty() {
            let (architecture, _) = target(&marked_ptx).ok_or_else(unknown)?;
            let only = if is_relocatable { "--compile-only" } else { "" };
            let own =
                format!("ptxas -arch=sm_{architecture} {only} \"{ptx_file}\" -o \"/dev/null\"");
            assemblers.push(Step::new(&own));
        }
        Ok(Self {
            preprocessing: preprocessing.clone(),
            compilation: compilation.clone(),
            ptx_file: ptx_file.to_owned(),
            marked_ptx,
            scripted,
            assemblers,
            is_relocatable,
        })
    }

    /// Replaces the PTX by that with probes, and gives the lines of the script that have been run for it.
    pub fn run(self, build: &mut Build, unit: &TranslationUnit) -> Result<Vec<String>> {
        let unit = self.with_spellings(unit)?;
        let lower = |portable| {
            Probed::of(
                &self.marked_ptx,
                &unit,
                &build.made,
                self.is_relocatable,
                portable,
            )
        };
        let Some(probed) = lower(None)? else {
            return Ok(Vec::new());
        };
        let mut outputs = self.within_limits(build, &probed)?;
        if !have_passed(&outputs) && settings::STRICT.switch()? != Some(true) {
            let portable = lower(Some(Declined::OutputRejected))?;
            outputs = self.within_limits(build, &portable.unwrap_or(probed))?;
        }
        for (step, mut output) in self.assemblers.iter().zip(outputs) {
            if !step.has("-v") && !step.has("--verbose") {
                output.stderr = without_information(&output.stderr);
            }
            if !self.scripted.is_empty() || !output.status.success() {
                build.accept(output)?;
            }
        }
        Ok(self.scripted.into_iter().map(|step| step.line).collect())
    }

    /// A probe knows its file by `__FILE__`, so the unit must know how the preprocessor spelt each.
    fn with_spellings(&self, unit: &TranslationUnit) -> Result<TranslationUnit> {
        let included = Included::in_files(self.preprocessing.output())?;
        let paths = included
            .paths()
            .map(|path| (path, Path::new(path).canonicalize().ok()));
        let (paths, mut unit) = (Vec::from_iter(paths), unit.clone());
        for file in &mut unit.files {
            let real = file.path.canonicalize().ok();
            let own = paths.iter().filter(|(_, other)| *other == real);
            file.spellings = own.map(|&(path, _)| path.to_owned()).collect();
        }
        Ok(unit)
    }

    /// Assembles the module, and again with limits if probes have taken registers that a launch may need.
    fn within_limits(&self, build: &Build, probed: &Probed) -> Result<Vec<Output>> {
        let assemble = |caps: &Registers| {
            fs::write(&self.ptx_file, probed.ptx(caps)).at("write", Path::new(&self.ptx_file))?;
            run_verbosely(build, self.assemblers.iter().cloned())
        };
        let caps_given = |outputs: &[Output], plain: &[Registers]| {
            let mut caps = Registers::new();
            for (used, plain) in outputs.iter().map(reported).zip(plain) {
                for kernel in &probed.resident.sensitive {
                    let allowed =
                        allowance(kernel, plain.get(&kernel.symbol).copied().unwrap_or(0));
                    if used.get(&kernel.symbol).is_some_and(|&used| used > allowed) {
                        let cap = caps.entry(kernel.symbol.clone()).or_insert(allowed);
                        *cap = allowed.min(*cap);
                    }
                }
            }
            caps
        };
        let outputs = assemble(&Registers::new())?;
        // Most kernels are within the least allowance, and need no second compile.
        let unknown = vec![Registers::new(); outputs.len()];
        if !have_passed(&outputs) || caps_given(&outputs, &unknown).is_empty() {
            return Ok(outputs);
        }
        let caps = caps_given(&outputs, &self.plain_registers(build)?);
        if caps.is_empty() {
            Ok(outputs)
        } else {
            assemble(&caps)
        }
    }

    /// Compiles the file as plain nvcc would, into files of our own.
    fn plain_registers(&self, build: &Build) -> Result<Vec<Registers>> {
        let host_outputs = HOST_OUTPUTS.map(|option| self.compilation.value(option));
        let steps = [&self.preprocessing, &self.compilation]
            .into_iter()
            .chain(&self.assemblers);
        let written = Vec::from_iter(
            steps
                .clone()
                .map(Step::output)
                .chain(host_outputs)
                .flatten(),
        );
        let folder = tempfile::tempdir_in(build.scratch.path())?;
        let own = |file: &&str| {
            folder
                .path()
                .join(Path::new(file).file_name().unwrap_or_default())
        };
        let own = Vec::<PathBuf>::from_iter(written.iter().map(own));
        let files = written
            .iter()
            .zip(&own)
            .filter_map(|(&old, new)| Some((old, new.to_str()?)));
        let files = Vec::from_iter(files);

        let mut steps = steps.map(|step| step.redirected(&files));
        let unprobed = steps.next().map(|step| step.with(&["-DBRANCHSTAT_OFF"]));
        for step in unprobed.into_iter().chain(steps.next()) {
            build.output_of(&mut build.command(&step))?;
        }
        // A kernel of which nothing is learnt gets the least allowance.
        Ok(run_verbosely(build, steps)?.iter().map(reported).collect())
    }
}

fn run_verbosely(build: &Build, assemblers: impl Iterator<Item = Step>) -> Result<Vec<Output>> {
    let run = |step: Step| build.output_of(&mut build.command(&step.with(&["-v"])));
    assemblers.map(run).collect()
}

fn have_passed(outputs: &[Output]) -> bool {
    outputs.iter().all(|output| output.status.success())
}

fn reported(output: &Output) -> Registers {
    registers::reported(&String::from_utf8_lossy(&output.stderr))
}

/// A log of `ptxas` without what `-v` adds.
fn without_information(log: &[u8]) -> Vec<u8> {
    let is_added = |line: &[u8]| line.starts_with(b"ptxas info") || line.starts_with(b"    ");
    let lines = log.split_inclusive(|&byte| byte == b'\n');
    lines
        .filter(|line| !is_added(line))
        .flatten()
        .copied()
        .collect()
}
