//! Builds a program as a shared library with the host's C++ compiler.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

use super::rewrite;
use crate::device::cache::cached;
use crate::device::{headers, signature};
use crate::error::AtPath;
use crate::files::folder_of;
use crate::source::{DeviceCode, Outline, Program};
use crate::{Error, ErrorKind, Result};

pub(super) const OPTIONS: &[&str] = &[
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

/// How `cpu/refuse.h` begins a message.
const REFUSAL: &str = "the CPU back end lacks";
const MAIN: &str = "branchstat_launch.cpp";

pub(super) struct Compiler {
    /// The program and any arguments, as in `CXX="ccache g++"`.
    command: Vec<String>,
    pub version: String,
    /// Its predefined macros, which identify the compiler and what `-march=native` means here.
    identity: String,
}

impl Compiler {
    pub fn find() -> Result<Self> {
        let chosen = std::env::var("CXX")
            .ok()
            .filter(|cxx| !cxx.trim().is_empty());
        let name = chosen.as_deref().unwrap_or("c++");
        let unusable = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "the CPU back end needs a C++ compiler, and `{name}` does not run: {cause}. \
                 Install one (on Debian, `apt install g++`), or set CXX to yours"
            );
            Error::new(ErrorKind::Unavailable, message)
        };
        let mut compiler = Self {
            command: name.split_whitespace().map(str::to_owned).collect(),
            version: String::new(),
            identity: String::new(),
        };
        let output = compiler
            .start()
            .args(["-dM", "-E", "-x", "c++", "-"])
            .output();
        let output = output.map_err(|error| unusable(&error))?;
        if !output.status.success() {
            return Err(unusable(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        let macros = String::from_utf8_lossy(&output.stdout);
        let mut macros: Vec<_> = macros.lines().collect();
        macros.sort_unstable();
        let version = macros
            .iter()
            .find_map(|line| line.strip_prefix("#define __VERSION__ "));
        let version = version.unwrap_or(name).trim_matches('"');
        compiler.version = match version.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("g++ {version}"),
            false => version.to_owned(),
        };
        compiler.identity = macros.concat();
        Ok(compiler)
    }

    /// The bytes of the shared library.
    pub fn compile(&self, program: &Program, kernels: &[String]) -> Result<Vec<u8>> {
        let outline = Outline::of(program);
        let code = DeviceCode::of(program, &outline, kernels)?;
        let rewritten = |(name, text): &(String, String)| {
            (name.clone(), rewrite::for_host_compiler(text, &outline))
        };
        let mut files: Vec<_> = code.files.iter().map(rewritten).collect();
        files.extend(headers::for_cpu().map(|(name, text)| (name.to_owned(), text.to_owned())));
        files.push((MAIN.to_owned(), main_file(program, &code, kernels)));
        let inputs = (&self.identity, OPTIONS, &program.defines, &files);
        cached(&inputs, || self.build(program, &files)).map_err(|error| code.with_hints(error))
    }

    fn build(&self, program: &Program, files: &[(String, String)]) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?;
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(folder_of(&path)).at("create", &path)?;
            fs::write(&path, text).at("write", &path)?;
        }
        let output = self
            .start()
            .current_dir(folder.path())
            .args(program.defines.iter().map(|define| format!("-D{define}")))
            .args([
                "-I.",
                "-Wno-invalid-offsetof",
                // `order.rs` puts arguments in braces.
                "-Wno-narrowing",
                // Headers that include each other twice with no guards have errors without end.
                "-fmax-errors=200",
                "-shared",
                "-Wl,-z,defs",
                MAIN,
                "-o",
                "kernels.so",
            ])
            .output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        // `__asm__` can only be warned about, because the system's headers use it too.
        if !output.status.success() || log.contains(REFUSAL) {
            let log = explain(&log, program);
            let message = format!("{} does not compile for the CPU:\n{log}", program.name());
            return Err(Error::new(ErrorKind::Compile, message));
        }
        let library = folder.path().join("kernels.so");
        fs::read(&library).at("read", &library)
    }

    fn start(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(OPTIONS);
        // Messages are matched below, so they must not be translated.
        command.env("LC_ALL", "C").stdin(Stdio::null());
        command
    }
}

fn main_file(program: &Program, code: &DeviceCode, kernels: &[String]) -> String {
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
    for (header, _) in headers::standard_library(code) {
        text += &format!("#include <{header}>\n");
    }
    let user = code.inclusion();
    text += &format!("#include <cuda_on_cpu.h>\n#include <branchstat/signature.h>\n{user}");
    text += &signature::field_list(code.fields.iter().map(String::as_str));
    for (number, variable) in program.variables.iter().enumerate() {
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

/// The compiler's messages without our scaffolding, each error followed by the user's line.
fn explain(log: &str, program: &Program) -> String {
    const MAX_LINES: usize = 40;
    static LACKING_HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let libraries = r"cuda[_/]|cooperative_groups/|nv/|cub/|thrust/|mma\.h|cu(?:blas|fft|rand|sparse|solver)";
        let pattern = format!(r"fatal error: '?((?:{libraries})[\w/.]*)(?::|' file not found).*");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let is_scaffolding = |line: &str| {
        line.starts_with(char::is_whitespace)
            || line.contains("included from")
            || line.ends_with("terminated.")
    };
    let refusal = format!("error: {REFUSAL} <$1>; run this kernel on a GPU");
    let mut lines = Vec::new();
    for line in log
        .lines()
        .filter(|line| !is_scaffolding(line))
        .take(MAX_LINES)
    {
        lines.push(LACKING_HEADER.replace(line, &refusal).into_owned());
        let mut place = line.split(':');
        let file = place
            .next()
            .and_then(|name| program.files.iter().find(|f| f.name == name));
        let number = place.next().and_then(|number| number.parse::<usize>().ok());
        let code = file
            .zip(number)
            .and_then(|(file, n)| file.text.lines().nth(n.wrapping_sub(1)));
        lines.extend(code.map(|code| format!("    {}", code.trim())));
    }
    lines.join("\n")
}
