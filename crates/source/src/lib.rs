//! A `.cu` file: its includes, its kernels and its sites.

mod automatic;
mod computed;
mod conditions;
mod declarations;
mod declarator;
mod device_code;
mod effects;
mod environment;
mod includes;
mod inclusion;
mod items;
mod known_headers;
mod limits;
mod macros;
mod memory_limits;
mod probe_limit;
mod reader;
mod role;
mod selection;
pub mod signature;
mod site;
pub mod syntax;
mod text;
mod tokens;
mod unit;

use std::path::{Path, PathBuf};

pub use automatic::{Auto, Candidate, Context};
pub use declarations::DeclarationIndex;
pub use device_code::DeviceCode;
pub use effects::Effects;
pub use environment::Environment;
pub use known_headers::is_known;
pub use memory_limits::MemoryLimits;
pub use role::{ProbeId, Role, WitnessSlot};
pub use site::{Site, SiteKind, fnv1a, probe_id_of_symbol};
use text::SourceText;
pub use text::{former_hashes, source_hash};
pub use tokens::lex;
pub use unit::{Edit, TranslationUnit, edited, relative_name};

/// CUDA source, and how to compile it. `Device::load` also takes a path.
///
/// ```
/// # use branchstat::prelude::*;
/// let source = Source::code("#include <branchstat.cuh>
///     __global__ void small() { COUNT_IF(\"small\", threadIdx.x < LIMIT); }")
///     .define("LIMIT", 3);
/// let device = Device::cpu()?;
/// let counts = device.launch(&device.load(source)?, "small", 32, ())?;
/// assert_eq!(counts["hits"].u64()?.get(0), Some(3));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    text: Option<String>,
    defines: Vec<String>,
    include_dirs: Vec<PathBuf>,
    auto: Option<Auto>,
    may_fuse: bool,
    limits: MemoryLimits,
}

impl Source {
    /// The source in a file. It is read when it is loaded.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            text: None,
            defines: Vec::new(),
            include_dirs: Vec::new(),
            auto: None,
            may_fuse: true,
            limits: MemoryLimits::default(),
        }
    }

    /// Source given as text. Messages call it `code.cu`.
    pub fn code(text: impl Into<String>) -> Self {
        Self {
            text: Some(text.into()),
            ..Self::file("code.cu")
        }
    }

    /// Defines a macro, as `-Dname=value` does.
    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.defines.push(format!("{name}={value}"));
        self
    }

    /// Looks for headers in `folder` too, as `-I` does.
    pub fn include_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.include_dirs.push(folder.as_ref().to_owned());
        self
    }

    /// Adds automatic probes to what is compiled. No file is changed.
    pub fn auto(mut self, choice: Auto) -> Self {
        self.auto = Some(choice);
        self
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of its main file, and every hash that results may have for that.
    pub fn read(&self) -> branchstat_base::Result<(String, Vec<String>)> {
        let SourceText { clean, raw_hash } = self.text()?;
        let hash = branchstat_base::files::content_hash(clean.as_bytes());
        let hashes = former_hashes(&clean)
            .chain(raw_hash)
            .chain([hash])
            .collect();
        Ok((clean, hashes))
    }

    fn text(&self) -> branchstat_base::Result<SourceText> {
        let Some(text) = &self.text else {
            return SourceText::read(&self.path);
        };
        limits::check_size(&self.path, text.len() as u64).map(|()| SourceText::of(text))
    }

    /// Keeps a GPU from fusing multiplies and adds, as `--fmad=false` does. Results then do not
    /// depend on where the probes are. The CPU back end never fuses.
    pub fn unfused(mut self) -> Self {
        self.may_fuse = false;
        self
    }

    /// Gives each thread this much stack for recursion, as `cudaLimitStackSize` does. The default is
    /// what the source's own `cudaDeviceSetLimit` asks for, or else 1 KiB.
    pub fn stack_bytes(mut self, bytes: usize) -> Self {
        self.limits.stack_bytes = Some(bytes);
        self
    }

    /// Sets the size of the heap for `malloc` and `new`, as `cudaLimitMallocHeapSize` does. The
    /// default is what the source's own `cudaDeviceSetLimit` asks for, or else 8 MiB.
    pub fn heap_bytes(mut self, bytes: usize) -> Self {
        self.limits.heap_bytes = Some(bytes);
        self
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}
