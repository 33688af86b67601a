//! Compiles a translation unit for one kind of card, with NVRTC and the pass. It needs no GPU.

#[cfg(test)]
mod input_tests;
#[cfg(test)]
pub(super) mod tests;

use std::path::{Path, PathBuf};

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::{Error, ErrorKind, Result, unavailable};
use branchstat_ptx as ptx;
use branchstat_ptx::{Declined, Globals, KernelSpec, Lowered, PassOptions};
use branchstat_source::signature::{Layout, VariableType};
use branchstat_source::{DeviceCode, Environment, Source, TranslationUnit, is_known, signature};
use serde::{Deserialize, Serialize};

use super::nvrtc::{Nvrtc, NvrtcInput};
use super::toolkit::{CUDA_MAJORS, Toolkit};
use crate::cache::dependency::{Dependency, Stamp};
use crate::cache::{Entry, cached, dependency};
use crate::headers::{self, HEAP_SOURCE};

pub(super) struct Compiler {
    pub nvrtc: Nvrtc,
    pub include_folders: Vec<PathBuf>,
    /// The card's architecture, or the nearest that this NVRTC knows if the card is newer.
    pub target: u32,
    knows_card: bool,
}

/// What to compile a translation unit to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ImageKind {
    /// PTX with a marker for each probe, for the pass.
    MarkedPtx,
    /// Code that is ready to load, with the portable probe, and in at most so many registers.
    MachineCode(Option<u32>),
}

/// A compiled translation unit, and the symbols that the host needs in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Image {
    /// A cubin, or PTX.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The symbol and the parameters of each kernel.
    pub kernels: Vec<(String, Vec<Layout>)>,
    pub globals: Globals,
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
        str::from_utf8(&self.code).unwrap_or_default()
    }

    /// Whether the source defines `BRANCHSTAT_ALLOW_PORTABLE`.
    pub fn allows_portable(&self) -> bool {
        self.globals.descriptions.contains_key(ALLOWS_PORTABLE)
    }
}

impl Compiler {
    /// The newest NVRTC that the driver accepts and that still supports the card.
    pub fn find(driver_major: i32, architecture: i32) -> Result<Self> {
        let (toolkit, mut rejected) = (Toolkit::find(), String::new());
        for major in CUDA_MAJORS.into_iter().filter(|&own| own <= driver_major) {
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
        Err(unavailable!(
            "found no NVRTC to compile for a GPU{rejected}. Install the CUDA {major} toolkit and \
             set CUDA_HOME, or run `pip install {package}`"
        ))
    }

    fn open(path: &Path, architecture: i32) -> Result<Self> {
        let nvrtc = Nvrtc::open(path)?;
        let known = nvrtc.architectures.iter().copied();
        let target = known.filter(|&known| known <= architecture).max();
        let target =
            target.ok_or_else(|| unavailable!("it no longer supports sm_{architecture}"))?;
        Ok(Self {
            nvrtc,
            include_folders: Toolkit::find().include_folders(path),
            target: target as u32,
            knows_card: target == architecture,
        })
    }

    pub fn version(&self) -> String {
        let (major, minor) = self.nvrtc.version;
        format!("NVRTC {major}.{minor}")
    }

    pub fn options(&self, kind: ImageKind) -> Vec<String> {
        let is_real = kind != ImageKind::MarkedPtx && self.knows_card;
        let family = if is_real { "sm" } else { "compute" };
        let architecture = format!("-arch={family}_{}", self.target);
        let mut options = vec![architecture, "-std=c++17".into(), "-default-device".into()];
        options.extend(match kind {
            ImageKind::MarkedPtx => Some("-DBRANCHSTAT_MARKERS".to_owned()),
            ImageKind::MachineCode(registers) => registers.map(|n| format!("-maxrregcount={n}")),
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
        let folders = self.include_folders.iter();
        options.extend(folders.map(|folder| format!("-I{}", folder.display())));
        let input = NvrtcInput {
            name: "branchstat_launch.cu".to_owned(),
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
            let image = self.build(&input).map_err(|it| explain(it, unit, &code))?;
            Ok(Entry {
                code: postcard::to_allocvec(&image).map_err(Error::other)?,
                dependencies: self.dependencies(&code, &prelude, &input)?,
            })
        })?;
        Ok(Image {
            environment: dependency::environment(&entry.dependencies, &[]),
            ..postcard::from_bytes(&entry.code).map_err(Error::other)?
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
        let allocator = || self.compile_own(HEAP_SOURCE, ImageKind::MarkedPtx);
        let allocator = image.uses_heap.then(allocator).transpose()?;
        let options = PassOptions {
            kernels: &Vec::from_iter(kernels),
            architecture: self.target,
            variables: &Vec::from_iter(variables),
            allocator: allocator.as_ref().map(Image::text),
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
        let globals = Globals::of(&output.ptx);
        let description = |prefix: &str, number: usize| {
            let words = globals.descriptions.get(&format!("{prefix}{number}"));
            words.and_then(|words| words.get(1..)).unwrap_or_default()
        };
        let (mut kernels, mut named) = (Vec::new(), Vec::new());
        for symbol in output.symbols {
            if kernels.len() < input.kernels.len() {
                let parameters = Layout::decode_all(description(SIGNATURE, kernels.len()));
                kernels.push((symbol, parameters));
            } else {
                let declared = VariableType::decode(description(TYPE, named.len()));
                named.push((symbol, declared.ok_or("a variable has no description")?));
            }
        }
        Ok(Image {
            kernels,
            named,
            globals,
            uses_heap: ptx::uses_heap(&output.ptx),
            environment: Environment::default(),
            code: output.cubin.unwrap_or(output.ptx.into()),
        })
    }
}

const SIGNATURE: &str = "branchstat_signature_";
const TYPE: &str = "branchstat_type_";
const ALLOWS_PORTABLE: &str = "branchstat_allows_portable";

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
    text + &format!(
        "#ifdef BRANCHSTAT_ALLOW_PORTABLE\n__device__ char {ALLOWS_PORTABLE};\n#endif\n"
    )
}

/// Words NVRTC's complaints for the user, and says where CUDA's headers are if one is missing.
fn explain(error: Error, unit: &TranslationUnit, code: &DeviceCode) -> Error {
    if error.kind() != ErrorKind::Compile {
        return error;
    }
    let diagnostics = error.diagnostics();
    let mut missing = diagnostics.iter().filter_map(Diagnostic::missing_header);
    let rejection = code.rejection(unit, "GPU", diagnostics.to_vec());
    match missing.any(|name| code.sought().all(|sought| sought != name)) {
        true => rejection
            .with_hint("CUDA's own headers come with its toolkit: install that and set CUDA_HOME"),
        false => rejection,
    }
}
