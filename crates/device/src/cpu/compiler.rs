//! Builds a program as a shared library with the host's C++ compiler.

use std::fs;
use std::path::PathBuf;

use branchstat_base::Result;
use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::{Diagnostic, Severity};
use branchstat_base::error::AtPath;
use branchstat_source::{DeviceCode, Environment, TranslationUnit, is_known, signature};

use super::passes::{Compiled, LIBRARY, PREPROCESSED, Passes};
use super::toolchain::Toolchain;
use super::{passes, preprocessed, rewrite, undefined};
use crate::cache::{Entry, cached, dependency};
use crate::headers;

const OPTIONS: &[&str] = &[
    "-std=c++17",
    "-O3",
    "-march=native",
    // Results then do not depend on the processor, nor on where the probes are.
    "-ffp-contract=off",
    "-fno-math-errno",
    // CUDA code commonly reads an array of floats through a `float4*`.
    "-fno-strict-aliasing",
    "-fPIC",
    // One look-up then serves all of a function's thread-local variables.
    "-ftls-model=local-dynamic",
    "-fvisibility=hidden",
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

/// The mark of a diagnostic by which one of our headers refuses a feature, as in `cpu/refuse.h`.
const REFUSAL: &str = "the CPU back end lacks";
const MAIN: &str = "branchstat_launch.cpp";
/// Where the compiler lists the files that it has read.
const RULE: &str = "kernels.d";

pub(super) struct Compiler {
    pub toolchain: Toolchain,
    /// Stands for our own headers in the cache's key, so that no load has to hash them.
    pub headers_hash: String,
}

/// A shared library, and what went into it from this machine.
pub(crate) struct Built {
    pub bytes: Vec<u8>,
    pub environment: Environment,
}

impl Compiler {
    pub fn find() -> Result<Self> {
        Toolchain::find(OPTIONS).map(|toolchain| Self {
            headers_hash: headers::hash(headers::for_cpu()),
            toolchain,
        })
    }

    /// The user's options, and then ours.
    pub fn options(&self) -> Vec<String> {
        let own = OPTIONS.iter().map(|&option| option.to_owned());
        self.toolchain
            .user_options
            .iter()
            .cloned()
            .chain(own)
            .collect()
    }

    pub fn compile(&self, unit: &TranslationUnit, kernels: &[String]) -> Result<Built> {
        let declarations = unit.declarations();
        let code = DeviceCode::of(unit, kernels)?;
        let rewritten = |(name, text): &(String, String)| {
            (name.clone(), rewrite::for_host_compiler(text, declarations))
        };
        let mut files: Vec<_> = code.files.iter().map(rewritten).collect();
        files.push((MAIN.to_owned(), main_file(unit, &code, kernels)));

        let toolchain = &self.toolchain;
        let found = dependency::locations(&code, &toolchain.include_folders);
        let options = (OPTIONS, BUILD_OPTIONS, passes::SOURCES, &unit.defines);
        let inputs = (
            &toolchain.identity,
            &self.headers_hash,
            options,
            &files,
            found,
        );
        let entry = cached(&inputs, || self.build(unit, &code, &files))?;
        let environment = dependency::environment(&entry.dependencies, &toolchain.user_options);
        Ok(Built {
            bytes: entry.code,
            environment,
        })
    }

    fn build(
        &self,
        unit: &TranslationUnit,
        code: &DeviceCode,
        files: &[(String, String)],
    ) -> Result<Entry> {
        let scratch = Scratch::new()?;
        let own = headers::for_cpu().map(|(name, text)| (name.to_owned(), text.to_owned()));
        for (name, text) in files.iter().cloned().chain(own) {
            scratch.write(name, &text)?;
        }
        let compile = |arguments: &[&str]| {
            let mut command = self.toolchain.start(&scratch);
            let output = scratch.output_of(command.args(BUILD_OPTIONS).args(arguments))?;
            Ok(Compiled {
                is_built: output.status.success(),
                log: String::from_utf8_lossy(&output.stderr).into_owned(),
            })
        };
        let passes = Passes {
            folder: scratch.path(),
            macros: &self.toolchain.macros,
            compiler: &compile,
        };
        let defines = Vec::from_iter(unit.define_options());
        let source = Vec::from_iter(defines.iter().map(String::as_str).chain(["-I.", MAIN]));
        let compile_source = |options: &[&str]| passes.compile(&[&source, options].concat());

        let mut compiled = compile_source(&["-E", "-MD", "-MF", RULE, "-o", PREPROCESSED])?;
        if compiled.is_built && !compiled.log.contains(REFUSAL) {
            compiled = passes.run()?;
        }
        if !compiled.is_built || compiled.log.contains(REFUSAL) {
            // Errors are clearer in the source as it was written, with its macros.
            let original = compile_source(&["-O0", "-S"])?;
            if !original.is_built || original.log.contains(REFUSAL) {
                compiled = original;
            }
            let mut diagnostics = Diagnostic::all(&compiled.log);
            let is_refused = mark_refusals(&mut diagnostics);
            let error = code.rejection(unit, "CPU", diagnostics);
            return Err(if is_refused {
                error.with_kind(branchstat_base::ErrorKind::Unsupported)
            } else {
                error
            });
        }

        let read = |name| {
            let path = scratch.path().join(name);
            fs::read(&path).at("read", &path)
        };
        // The files that the compiler was handed have relative paths.
        let headers = prerequisites(&String::from_utf8_lossy(&read(RULE)?)).into_iter();
        let headers =
            headers.filter(|path| path.is_absolute() && !path.starts_with(scratch.path()));
        let dependencies = headers.map(|path| self.toolchain.dependency(path));
        Ok(Entry {
            dependencies: dependencies.collect::<Result<_>>()?,
            code: read(LIBRARY)?,
        })
    }
}

/// Makes an error of each diagnostic that tells of a lacking feature, and tells if there were any.
fn mark_refusals(diagnostics: &mut [Diagnostic]) -> bool {
    let mut is_refused = false;
    for diagnostic in diagnostics {
        if let Some(header) = diagnostic.missing_header().filter(|name| is_known(name)) {
            diagnostic.text = format!("{REFUSAL} <{header}>; run this kernel on a GPU");
        }
        // `__asm__` can only be warned about, because the system's headers use it too.
        if diagnostic.parts().any(|part| part.text.contains(REFUSAL)) {
            (diagnostic.severity, is_refused) = (Severity::Error, true);
        }
    }
    is_refused
}

/// The paths in a rule for make, as `-MD` writes it.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    // No path holds a NUL, so that can stand for a space within one.
    let rule = rule.replace("\\\n", " ").replace("\\ ", "\0");
    let words = rule
        .split_ascii_whitespace()
        .filter(|word| !word.ends_with(':'));
    let path = |word: &str| {
        word.replace('\0', " ")
            .replace("\\#", "#")
            .replace("$$", "$")
    };
    words.map(|word| path(word).into()).collect()
}

fn main_file(unit: &TranslationUnit, code: &DeviceCode, kernels: &[String]) -> String {
    let mut text = String::new();
    // Code for these is often kept from older cards, and would be a kernel that does nothing.
    let of_newer_cards = [
        "cuda/barrier",
        "cuda/pipeline",
        "cuda_bf16",
        "cuda_pipeline",
        "mma.h",
    ];
    if of_newer_cards.into_iter().any(|name| code.includes(name)) {
        text += "#define __CUDA_ARCH__ 800\n";
    }
    text += "#include <standard.h>\n";
    for (header, _) in headers::standard_library(code) {
        text += &format!("#include <{header}>\n");
    }
    text += "#include <cuda_on_cpu.h>\n#include <branchstat/signature.h>\n";
    text += undefined::WARNINGS;
    text += preprocessed::BEGINNING;
    text += &code.inclusion(unit);
    text += &signature::field_list(code.fields.iter().map(String::as_str));
    for (number, variable) in unit.variables.iter().enumerate() {
        let export = "extern \"C\" __attribute__((visibility(\"default\")))";
        let description = signature::description_of(variable);
        text += &format!(
            "{export} const {description} branchstat_type_{number} = {{}};\n\
             {export} const volatile void* const branchstat_variable_{number} = &{variable};\n"
        );
    }
    for (number, kernel) in kernels.iter().enumerate() {
        text += &format!("BRANCHSTAT_EXPORT({number}, {kernel})\n");
    }
    text
}
