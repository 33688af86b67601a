//! From preprocessed source to a shared library that computes what a GPU would.

use std::fs;

use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::{Diagnostic, Severity};
use branchstat_base::error::AtPath;
use branchstat_base::{ErrorKind, Result};
use branchstat_source::is_known;

use super::conversion::Search;
use super::lacking::REFUSAL;
use super::nan::NanEditor;
use super::preprocessed::Preprocessed;
use super::toolchain::Toolchain;
use super::undefined::{Rewriting, TOKENS_FILE};
use super::{call_path, undefined};

pub(super) const PREPROCESSED: &str = "branchstat_module.ii";
pub(super) const LIBRARY: &str = "branchstat_module.so";
const ASSEMBLY: &str = "branchstat_module.s";

/// These sources are part of the cache's key, since they decide the code as much as the headers do.
pub(super) const SOURCES: [&str; 6] = [
    include_str!("call_path.rs"),
    include_str!("conversion.rs"),
    include_str!("nan.rs"),
    include_str!("passes.rs"),
    include_str!("preprocessed.rs"),
    include_str!("undefined.rs"),
];

/// The options that change no result, and that only a whole build takes.
const BUILD_OPTIONS: &[&str] = &[
    "-Wno-invalid-offsetof",
    // As on a GPU, `new` gives null when the heap is full.
    "-fcheck-new",
    // `order.rs` puts arguments in braces.
    "-Wno-narrowing",
    // Headers that include each other twice with no guards have errors without end.
    "-fmax-errors=200",
    "-fdiagnostics-color=never",
];

const SANITIZER: &str =
    "-fsanitize=shift-exponent,float-cast-overflow,integer-divide-by-zero,return";

/// What came of one call of the compiler.
pub(super) struct CompilerOutput {
    is_built: bool,
    log: String,
}

impl CompilerOutput {
    /// Why the source cannot be used, if it cannot: it is wrong, or needs what the CPU lacks.
    pub fn rejection(&self) -> Option<(ErrorKind, Vec<Diagnostic>)> {
        let mut kind = (!self.is_built).then_some(ErrorKind::Compile);
        let mut diagnostics = Diagnostic::all(&self.log);
        for diagnostic in &mut diagnostics {
            if let Some(header) = diagnostic.missing_header().filter(|name| is_known(name)) {
                diagnostic.text = format!("{REFUSAL} <{header}>; run this kernel on a GPU");
            }
            // `__asm__` can only be warned about, because the system's headers use it too.
            if diagnostic.parts().any(|part| part.text.contains(REFUSAL)) {
                (diagnostic.severity, kind) = (Severity::Error, Some(ErrorKind::Unsupported));
            }
        }
        Some((kind?, diagnostics))
    }
}

pub(super) struct Passes<'a> {
    toolchain: &'a Toolchain,
    folder: &'a Scratch,
    nan_editor: Option<NanEditor>,
    /// clang cannot warn of its sanitizer's checks, so under it each one that fails ends the run.
    is_clang: bool,
}

impl<'a> Passes<'a> {
    pub fn new(toolchain: &'a Toolchain, folder: &'a Scratch) -> Self {
        Self {
            toolchain,
            folder,
            nan_editor: NanEditor::for_compiler(|name| toolchain.defines(name)),
            is_clang: toolchain.defines("__clang__"),
        }
    }

    /// Makes [`LIBRARY`] of [`PREPROCESSED`].
    pub fn run(&self) -> Result<CompilerOutput> {
        let text = self.read_text(PREPROCESSED)?;
        let code = Preprocessed::of(&text);
        let mut rewriting = Rewriting::of(&code);
        self.folder.write(TOKENS_FILE, &rewriting.tokens_file())?;

        let mut options = vec![SANITIZER, "-fno-sanitize-recover=all", "-S", "-o", ASSEMBLY];
        if call_path::is_needed_by(&code) {
            options.extend(call_path::options(self.is_clang));
        }
        let mut compiled = self.assembly_of(&mut rewriting, Search::First, &options)?;
        if compiled.is_built
            && !self.is_clang
            && undefined::checks_conversions(&self.read_text(ASSEMBLY)?)
        {
            // Only without the sanitizer does the compiler point to a constant that is out of range.
            let folding = ["-fsyntax-only", "-fno-trapping-math"];
            let surveyed = self.compile_text(&rewriting.survey(), &folding)?;
            rewriting.learn(&surveyed.log, Search::Second);
            compiled = self.assembly_of(&mut rewriting, Search::Second, &options)?;
        }
        if !compiled.is_built {
            return Ok(compiled);
        }

        if let Some(editor) = self.nan_editor {
            self.folder
                .write(ASSEMBLY, &editor.edited(&self.read_text(ASSEMBLY)?))?;
        }
        let linker = "-Wl,-z,defs,--wrap=sincosf";
        let mut linked = self.compile(&["-shared", linker, ASSEMBLY, "-o", LIBRARY])?;
        if linked.is_built {
            linked.log = compiled.log;
        }
        Ok(linked)
    }

    /// Runs the compiler with the options that every call must share.
    pub fn compile(&self, arguments: &[&str]) -> Result<CompilerOutput> {
        let mut command = self.toolchain.start(self.folder);
        command.args(BUILD_OPTIONS);
        command.args(self.nan_editor.map_or(&[][..], NanEditor::options));
        let output = self.folder.output_of(command.args(arguments))?;
        Ok(CompilerOutput {
            is_built: output.status.success(),
            log: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// An edit that does not compile is dropped, so none is ever why a module fails to load.
    fn assembly_of(
        &self,
        rewriting: &mut Rewriting,
        search: Search,
        options: &[&str],
    ) -> Result<CompilerOutput> {
        // Without optimising, the compiler keeps every check, and is soon done.
        let survey = [SANITIZER, "-O0", "-S", "-o", ASSEMBLY];
        if !self.is_clang {
            let mut surveyed = self.compile_text(&rewriting.survey(), &survey)?;
            while !surveyed.is_built {
                if !rewriting.give_up_on_errors(&surveyed.log) {
                    return Ok(surveyed);
                }
                surveyed = self.compile_text(&rewriting.survey(), &survey)?;
            }
            rewriting.learn(&surveyed.log, search);
        }
        loop {
            let compiled = self.compile_text(&rewriting.text(), options)?;
            if compiled.is_built {
                return Ok(compiled);
            }
            let surveyed = self.compile_text(&rewriting.survey(), &["-fsyntax-only"])?;
            if !rewriting.give_up_on_errors(&surveyed.log) {
                return Ok(compiled);
            }
        }
    }

    fn compile_text(&self, text: &str, options: &[&str]) -> Result<CompilerOutput> {
        self.folder.write(PREPROCESSED, text)?;
        self.compile(&[options, &[PREPROCESSED]].concat())
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.path().join(name);
        fs::read(&path).at("read", &path)
    }

    pub fn read_text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }
}
