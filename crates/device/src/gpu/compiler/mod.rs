//! Compiles a translation unit for one kind of card, with NVRTC and the pass. It needs no GPU.

#[cfg(test)]
mod input_tests;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::{Error, ErrorKind, Result};
use branchstat_ptx as ptx;
use branchstat_ptx::{Declined, Global, KernelSpec, Lowered, PassOptions, ProbeSymbol};
use branchstat_source::signature::{Layout, VariableType};
use branchstat_source::{DeviceCode, Environment, Source, TranslationUnit, is_known, signature};
use serde::{Deserialize, Serialize};

use super::nvrtc::{Nvrtc, NvrtcInput};
use super::toolkit::{CUDA_MAJORS, Toolkit};
use crate::cache::dependency::{Dependency, Stamp};
use crate::cache::{Entry, cached, dependency};
use crate::headers;
use crate::headers::HEAP_SOURCE;

pub(super) struct Compiler {
    pub nvrtc: Nvrtc,
    pub include_folders: Vec<PathBuf>,
    architecture: i32,
}

/// What to compile a translation unit to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ImageKind {
    /// PTX with a marker for each probe, for the pass.
    MarkedPtx,
    /// Code that is ready to load, with the portable probe.
    MachineCode,
    /// Machine code in at most this many registers.
    MachineCodeWithin(u32),
}

/// A compiled translation unit, and the symbols that the host needs in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Image {
    /// A cubin, or PTX that ends in a NUL.
    #[serde(skip)]
    pub code: Vec<u8>,
    /// The symbol and the parameters of each kernel.
    pub kernels: Vec<(String, Vec<Layout>)>,
    pub probes: Vec<ProbeSymbol>,
    /// The symbols of the variables that kernels may change.
    pub variables: Vec<String>,
    /// The symbols of the variables and constants whose addresses a kernel may store.
    pub addressable: Vec<String>,
    /// Whether it calls `malloc` or `free`.
    pub uses_heap: bool,
    /// The symbol and type of each of `TranslationUnit::variables`.
    pub named: Vec<(String, VariableType)>,
    #[serde(skip)]
    pub environment: Environment,
}

impl Image {
    /// The code, if it is PTX.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.code)
            .unwrap_or_default()
            .trim_end_matches('\0')
    }
}

impl Compiler {
    /// The newest NVRTC that the driver accepts and that still supports the card.
    pub fn find(driver_major: i32, architecture: i32) -> Result<Self> {
        let (toolkit, mut rejected) = (Toolkit::find(), String::new());
        for major in CUDA_MAJORS
            .into_iter()
            .filter(|&major| major <= driver_major)
        {
            for path in toolkit.nvrtc_libraries(major) {
                match Self::open(&path, architecture) {
                    Ok(compiler) => return Ok(compiler),
                    Err(cause) if path.is_file() || cause.kind() == ErrorKind::Unavailable => {
                        rejected += &format!(" ({}: {cause})", path.display());
                    }
                    Err(_) => {}
                }
            }
        }
        // CUDA 13 dropped the cards before Turing.
        let (major, package) = match driver_major >= 13 && architecture >= 75 {
            true => (13, "nvidia-cuda-nvrtc"),
            false => (12, "nvidia-cuda-nvrtc-cu12"),
        };
        let message = format!(
            "found no NVRTC to compile for a GPU{rejected}. Install the CUDA {major} toolkit and \
             set CUDA_HOME, or run `pip install {package}`"
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    pub(crate) fn open(path: &Path, architecture: i32) -> Result<Self> {
        let nvrtc = Nvrtc::open(path)?;
        if nvrtc
            .architectures
            .iter()
            .all(|&supported| supported > architecture)
        {
            let message = format!("it no longer supports sm_{architecture}");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(Self {
            nvrtc,
            include_folders: Toolkit::find().include_folders(path),
            architecture,
        })
    }

    pub fn version(&self) -> String {
        let (major, minor) = self.nvrtc.version;
        format!("NVRTC {major}.{minor}")
    }

    /// The card, or the nearest that this NVRTC knows if the card is newer.
    pub fn target(&self) -> u32 {
        let known = self.nvrtc.architectures.iter().copied();
        known
            .filter(|&known| known <= self.architecture)
            .max()
            .unwrap_or(self.architecture) as u32
    }

    pub fn options(&self, kind: ImageKind) -> Vec<String> {
        let target = self.target();
        let is_real = kind != ImageKind::MarkedPtx && target == self.architecture as u32;
        let architecture = format!("-arch={}_{target}", if is_real { "sm" } else { "compute" });
        let mut options = vec![
            architecture,
            "-std=c++17".to_owned(),
            "-default-device".to_owned(),
        ];
        options.extend(match kind {
            ImageKind::MarkedPtx => Some("-DBRANCHSTAT_MARKERS".to_owned()),
            ImageKind::MachineCode => None,
            ImageKind::MachineCodeWithin(registers) => Some(format!("-maxrregcount={registers}")),
        });
        options
    }

    pub fn compile(
        &self,
        unit: &TranslationUnit,
        kernels: &[String],
        kind: ImageKind,
    ) -> Result<Image> {
        let code = DeviceCode::of(unit, kernels)?;
        let prelude = prelude(&code);
        let own = headers::for_nvrtc(prelude.contains(LIBCU));
        let mut headers = code.files.clone();
        headers.extend(own.map(|(name, text)| (name.to_owned(), text.to_owned())));
        let mut options = self.options(kind);
        options.push("-w".to_owned());
        options.extend((!unit.may_fuse).then(|| "--fmad=false".to_owned()));
        options.extend(unit.define_options());
        options.extend(
            self.include_folders
                .iter()
                .map(|folder| format!("-I{}", folder.display())),
        );
        let input = NvrtcInput {
            main: prelude.clone() + &main_file(unit, &code, kernels),
            headers,
            options,
            kernels: kernels.to_vec(),
            variables: unit.variables.clone(),
        };

        // The version leaves out NVRTC's patch level, which its file shows.
        let nvrtc = (self.nvrtc.version, Stamp::of(&self.nvrtc.path).ok());
        let found = dependency::locations(&code, &self.include_folders);
        let entry = cached(&(nvrtc, &input, found), || {
            let image = self
                .build(&input)
                .map_err(|error| explain(error, unit, &code))?;
            // The entry's code is one line of JSON, and then the image's.
            let symbols = serde_json::to_vec(&image).map_err(Error::other)?;
            Ok(Entry {
                code: [symbols, image.code].join(&b'\n'),
                dependencies: self.dependencies(&code, &prelude, &input)?,
            })
        })?;
        let mut parts = entry.code.splitn(2, |&byte| byte == b'\n');
        let symbols = serde_json::from_slice(parts.next().unwrap_or_default());
        Ok(Image {
            code: parts.next().unwrap_or_default().to_vec(),
            environment: dependency::environment(&entry.dependencies, &[]),
            ..symbols.map_err(Error::other)?
        })
    }

    /// Takes marked PTX through the pass. `caps` limits the registers of the first kernels.
    pub fn lower(
        &self,
        image: &Image,
        may_fuse: bool,
        caps: &[Option<u32>],
    ) -> Result<Result<Lowered, Declined>> {
        let caps = caps.iter().copied().chain(std::iter::repeat(None));
        let kernels = image.kernels.iter().zip(caps);
        let kernels = kernels.map(|((symbol, parameters), max_registers)| KernelSpec {
            symbol,
            parameters,
            max_registers,
        });
        let variables = image.named.iter();
        let variables = variables.map(|(symbol, declared)| (symbol.as_str(), &declared.layout));
        let allocator = image
            .uses_heap
            .then(|| self.compile_own(HEAP_SOURCE, ImageKind::MarkedPtx));
        let allocator = allocator.transpose()?;
        let options = PassOptions {
            kernels: &Vec::from_iter(kernels),
            architecture: self.target(),
            variables: &Vec::from_iter(variables),
            allocator: allocator.as_ref().map(Image::text),
            may_batch: image.variables.is_empty(),
            may_fuse,
        };
        Ok(ptx::lower(image.text(), &options))
    }

    /// Compiles one of the back end's own files.
    pub fn compile_own(&self, text: &str, kind: ImageKind) -> Result<Image> {
        self.compile(&TranslationUnit::read(&Source::code(text))?, &[], kind)
    }

    /// The headers that NVRTC may have read from its include folders.
    fn dependencies(
        &self,
        code: &DeviceCode,
        prelude: &str,
        input: &NvrtcInput,
    ) -> Result<Vec<Dependency>> {
        let reachable = |names: Vec<&str>| {
            dependency::reachable(names.into_iter(), &input.headers, &self.include_folders)
        };
        let lines = prelude.lines().filter(|_| prelude.contains(LIBCU));
        let standard = lines.filter_map(|line| line.strip_prefix("#include <")?.strip_suffix('>'));
        let installed = reachable(code.libraries().chain(standard).collect());
        let own = reachable(code.sought().filter(|name| !is_known(name)).collect());
        let own = own.difference(&installed).cloned().map(Dependency::own);
        own.chain(installed.iter().cloned().map(Dependency::installed))
            .collect()
    }

    fn build(&self, input: &NvrtcInput) -> Result<Image> {
        let output = self.nvrtc.compile(input)?;
        let globals = ptx::globals(&output.ptx);
        let description = |symbol: String| {
            let found = globals.iter().find(|global| global.symbol == symbol);
            let words = found.map(Global::words).unwrap_or_default();
            words.into_iter().skip(1).collect::<Vec<_>>()
        };
        let signature = |number| Layout::decode_all(&description(format!("{SIGNATURE}{number}")));
        let mut symbols = output.symbols;
        let named = symbols
            .split_off(input.kernels.len())
            .into_iter()
            .enumerate();
        let named = named.map(|(number, symbol)| {
            let declared = VariableType::decode(&description(format!("{TYPE}{number}")));
            Ok((symbol, declared.ok_or("a variable has no description")?))
        });
        let kernels = symbols.into_iter().enumerate();
        let symbols_of = |is_wanted: &dyn Fn(&Global) -> bool| {
            let wanted = globals.iter().filter(|global| is_wanted(global));
            wanted.map(|global| global.symbol.to_owned()).collect()
        };
        Ok(Image {
            kernels: kernels
                .map(|(number, symbol)| (symbol, signature(number)))
                .collect(),
            probes: ptx::probes(&output.ptx),
            variables: symbols_of(&|global| global.may_change()),
            addressable: symbols_of(&|global| global.is_addressable()),
            uses_heap: ptx::uses_heap(&output.ptx),
            named: named.collect::<Result<_>>()?,
            environment: Environment::default(),
            code: match output.cubin.is_empty() {
                true => [output.ptx.as_bytes(), b"\0"].concat(),
                false => output.cubin,
            },
        })
    }
}

const SIGNATURE: &str = "branchstat_signature_";
const TYPE: &str = "branchstat_type_";

/// Tells `nvrtc/standard.h` that libcu++ will declare the integer types.
const LIBCU: &str = "#define BRANCHSTAT_LIBCU\n";

/// The lines that go before a source in place of the standard library, which NVRTC lacks. The C
/// headers are ours, and the rest comes from libcu++ where it is needed.
fn prelude(code: &DeviceCode) -> String {
    let mut standard = String::new();
    for (header, names) in headers::standard_library(code) {
        // Some releases of libcu++ lack this one, and CUDA has its own `min` and `max`.
        let (header, owner) = match header {
            "algorithm" => ("nvrtc/algorithm.h".to_owned(), "branchstat::nvrtc"),
            _ => (format!("cuda/std/{header}"), "cuda::std"),
        };
        standard += &format!("#include <{header}>\n");
        for name in names {
            standard += &format!("namespace std {{ using ::{owner}::{name}; }}\n");
        }
    }
    let built_on_libcu = [
        "cooperative_groups",
        "cub/",
        "cuda/",
        "cuda_awbarrier",
        "cuda_pipeline",
        "thrust/",
    ];
    let has_libcu =
        standard.contains("cuda/") || built_on_libcu.into_iter().any(|l| code.includes(l));
    let choice = if has_libcu { LIBCU } else { "" };
    format!("{choice}#include <nvrtc/standard.h>\n{standard}")
}

fn main_file(unit: &TranslationUnit, code: &DeviceCode, kernels: &[String]) -> String {
    let user = code.inclusion(unit);
    let mut text = format!("#include <branchstat/signature.h>\n{user}");
    text += &signature::field_list(code.fields.iter().map(String::as_str));
    for (number, variable) in unit.variables.iter().enumerate() {
        let description = signature::description_of(variable);
        text += &format!("__device__ {description} {TYPE}{number} = {{}};\n");
    }
    for (number, kernel) in kernels.iter().enumerate() {
        text += &format!(
            "__device__ ::branchstat::signature::Of<decltype(&{kernel})> {SIGNATURE}{number} = {{}};\n"
        );
    }
    text
}

/// Words NVRTC's complaints for the user, and says where CUDA's headers are if one is missing.
fn explain(error: Error, unit: &TranslationUnit, code: &DeviceCode) -> Error {
    if error.kind() != ErrorKind::Compile {
        return error;
    }
    let mut missing = error
        .diagnostics()
        .iter()
        .filter_map(Diagnostic::missing_header);
    let rejection = code.rejection(unit, "GPU", error.diagnostics().to_vec());
    match missing.any(|name| code.sought().all(|sought| sought != name)) {
        true => rejection
            .with_hint("CUDA's own headers come with its toolkit: install that and set CUDA_HOME"),
        false => rejection,
    }
}
