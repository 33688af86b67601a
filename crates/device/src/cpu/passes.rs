//! From preprocessed source to a shared library that computes what a GPU would.

use std::fs;
use std::path::Path;

use branchstat_base::Result;
use branchstat_base::error::AtPath;

use super::conversion::Search;
use super::nan::NanEditor;
use super::preprocessed::Preprocessed;
use super::undefined::{Rewriting, TOKENS_FILE};
use super::{call_path, undefined};

pub(super) const PREPROCESSED: &str = "branchstat_program.ii";
pub(super) const LIBRARY: &str = "branchstat_program.so";
const ASSEMBLY: &str = "branchstat_program.s";

/// Part of the cache's key, since they decide the code as much as the headers do.
pub(super) const SOURCES: [&str; 6] = [
    include_str!("call_path.rs"),
    include_str!("conversion.rs"),
    include_str!("nan.rs"),
    include_str!("passes.rs"),
    include_str!("preprocessed.rs"),
    include_str!("undefined.rs"),
];

const SANITIZER: &str =
    "-fsanitize=shift-exponent,float-cast-overflow,integer-divide-by-zero,return";

/// What came of one call of the compiler.
pub(super) struct Compiled {
    pub is_built: bool,
    pub log: String,
}

pub(super) struct Passes<'a> {
    pub folder: &'a Path,
    /// The compiler's predefined macros.
    pub macros: &'a str,
    /// Runs the compiler in the folder, with these further arguments.
    pub compiler: &'a dyn Fn(&[&str]) -> Result<Compiled>,
}

impl Passes<'_> {
    /// Makes [`LIBRARY`] of [`PREPROCESSED`].
    pub fn run(&self) -> Result<Compiled> {
        let text = self.read(PREPROCESSED)?;
        let program = Preprocessed::of(&text);
        let mut rewriting = Rewriting::of(&program);
        self.write(TOKENS_FILE, &rewriting.tokens_file())?;

        let options = self.options(&program);
        let mut compiled = self.assembly_of(&mut rewriting, Search::First, &options)?;
        if compiled.is_built
            && self.can_survey()
            && undefined::checks_conversions(&self.read(ASSEMBLY)?)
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

        if let Some(editor) = NanEditor::for_compiler(self.macros) {
            self.write(ASSEMBLY, &editor.edited(&self.read(ASSEMBLY)?))?;
        }
        let linker = "-Wl,-z,defs,--wrap=sincosf";
        let mut linked = self.compile(&["-shared", linker, ASSEMBLY, "-o", LIBRARY])?;
        if linked.is_built {
            linked.log = compiled.log;
        }
        Ok(linked)
    }

    /// Runs the compiler with the options that every call must share.
    pub fn compile(&self, arguments: &[&str]) -> Result<Compiled> {
        let editor = NanEditor::for_compiler(self.macros);
        (self.compiler)(&[editor.map_or(&[][..], NanEditor::options), arguments].concat())
    }

    /// An edit that does not compile is dropped, so none is ever why a program fails to load.
    fn assembly_of(
        &self,
        rewriting: &mut Rewriting,
        search: Search,
        options: &[&str],
    ) -> Result<Compiled> {
        // Without optimising, the compiler keeps every check, and is soon done.
        let survey = [SANITIZER, "-O0", "-S", "-o", ASSEMBLY];
        while self.can_survey() {
            let surveyed = self.compile_text(&rewriting.survey(), &survey)?;
            if surveyed.is_built {
                rewriting.learn(&surveyed.log, search);
                break;
            } else if !rewriting.give_up_on_errors(&surveyed.log) {
                return Ok(surveyed);
            }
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

    /// clang cannot warn of its sanitizer's checks, so under it each one that fails ends the run.
    fn can_survey(&self) -> bool {
        !self.macros.contains("__clang__")
    }

    fn options(&self, program: &Preprocessed) -> Vec<&'static str> {
        let mut options = vec![SANITIZER, "-fno-sanitize-recover=all"];
        if call_path::is_needed_by(program) {
            options.extend(call_path::options(self.macros));
        }
        options.extend(["-S", "-o", ASSEMBLY]);
        options
    }

    fn compile_text(&self, text: &str, options: &[&str]) -> Result<Compiled> {
        self.write(PREPROCESSED, text)?;
        self.compile(&[options, &[PREPROCESSED]].concat())
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        let bytes = fs::read(&path).at("read", &path)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        fs::write(&path, text).at("write", &path)
    }
}
