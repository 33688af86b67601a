//! Builds a translation unit as a shared library with the host's C++ compiler.

use std::path::PathBuf;

use branchstat_base::cleanup::Scratch;
use branchstat_base::{ErrorKind, Result};
use branchstat_source::{DeviceCode, Environment, TranslationUnit, signature};

use super::passes::{LIBRARY, PREPROCESSED, Passes};
use super::toolchain::Toolchain;
use super::{lacking, passes, preprocessed, rewrite, undefined};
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

const MAIN: &str = "branchstat_launch.cpp";
/// Where the compiler lists the files that it has read.
const RULE: &str = "kernels.d";

pub(super) struct Compiler {
    pub toolchain: Toolchain,
    /// This stands for our own headers in the cache's key, so that no load has to hash them.
    pub headers_hash: String,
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
        let mut options = self.toolchain.user_options.clone();
        options.extend(OPTIONS.iter().map(|&option| option.to_owned()));
        options
    }

    /// Gives a shared library, and what went into it from this machine.
    pub fn compile(
        &self,
        unit: &TranslationUnit,
        kernels: &[String],
    ) -> Result<(Vec<u8>, Environment)> {
        let declarations = unit.declarations();
        let code = DeviceCode::of(unit, kernels)?;
        let rewritten = |(name, text): &(String, String)| {
            (name.clone(), rewrite::for_host_compiler(text, declarations))
        };
        let mut files: Vec<_> = code.files.iter().map(rewritten).collect();
        files.push((MAIN.to_owned(), main_file(unit, &code, kernels)));

        let toolchain = &self.toolchain;
        let found = dependency::locations(&code, &toolchain.include_folders);
        let options = (OPTIONS, passes::SOURCES, &unit.defines);
        let inputs = (
            &toolchain.identity,
            &self.headers_hash,
            options,
            &files,
            found,
        );
        let entry = cached(&inputs, || self.build(unit, &code, &files))?;
        let environment = dependency::environment(&entry.dependencies, &toolchain.user_options);
        Ok((entry.code, environment))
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
        let passes = Passes::new(&self.toolchain, &scratch);
        let defines = Vec::from_iter(unit.define_options());
        let source = Vec::from_iter(defines.iter().map(String::as_str).chain(["-I.", MAIN]));
        let compile_source = |options: &[&str]| passes.compile(&[&source, options].concat());

        let mut output = compile_source(&["-E", "-MD", "-MF", RULE, "-o", PREPROCESSED])?;
        if output.rejection().is_none() {
            output = passes.run()?;
        }
        if let Some(rejection) = output.rejection() {
            // Errors are clearer in the source as it was written, with its macros.
            let original = compile_source(&["-O0", "-S"])?.rejection();
            let (kind, diagnostics) = original.unwrap_or(rejection);
            let error = code.rejection(unit, "CPU", diagnostics);
            return Err(match kind {
                ErrorKind::Unsupported => error.with_kind(kind),
                _ => error,
            });
        }

        // The files that the compiler was handed have relative paths.
        let headers = prerequisites(&passes.read_text(RULE)?).into_iter();
        let headers =
            headers.filter(|path| path.is_absolute() && !path.starts_with(scratch.path()));
        let dependencies = headers.map(|path| self.toolchain.dependency(path));
        Ok(Entry {
            dependencies: dependencies.collect::<Result<_>>()?,
            code: passes.read(LIBRARY)?,
        })
    }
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
    // Code that uses these is often kept from older cards, and would be a kernel that does nothing.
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
    text += &lacking::macros(code);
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
