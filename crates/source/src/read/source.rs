//! The [`Source`] that a user names, and the text of its files.

use std::path::{Path, PathBuf};

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use branchstat_base::files::{content_hash, read_text};

use super::limits;
use crate::Auto;
use crate::device_code::memory_limits::MemoryLimits;

// `branchstat` puts an example in front of this comment, since running one takes a device.
/// Nothing is read until the source is loaded.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) path: PathBuf,
    text: Option<String>,
    pub(super) defines: Vec<String>,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) auto: Option<Auto>,
    pub(super) may_fuse: bool,
    pub(super) limits: MemoryLimits,
}

impl Source {
    /// The source in a file.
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

    #[doc(hidden)]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of the main file, and every hash that stored results may have for that text.
    #[doc(hidden)]
    pub fn read(&self) -> Result<(String, Vec<String>)> {
        let SourceText { clean, raw_hash } = self.text()?;
        let hash = content_hash(clean.as_bytes());
        let hashes = former_hashes(&clean)
            .chain(raw_hash)
            .chain([hash])
            .collect();
        Ok((clean, hashes))
    }

    pub(super) fn text(&self) -> Result<SourceText> {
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

/// The text of a source file, which is the same however an editor has ended its lines.
pub(super) struct SourceText {
    /// With no byte-order mark, and with each line ended by a line feed.
    pub clean: String,
    /// The hash of the text with its line ends as they were, if any has changed.
    pub raw_hash: Option<String>,
}

impl SourceText {
    /// Bytes that are not UTF-8 are let through, since old comments often have them.
    pub fn read(path: &Path) -> Result<Self> {
        limits::check_size(path, path.metadata().at("read", path)?.len())?;
        Ok(Self::of(&read_text(path)?))
    }

    fn of(raw: &str) -> Self {
        let clean = raw.trim_start_matches('\u{feff}');
        let clean = clean.replace("\r\n", "\n").replace('\r', "\n");
        Self {
            raw_hash: (clean != raw).then(|| content_hash(raw.as_bytes())),
            clean,
        }
    }
}

/// The hash that results record for a source file.
pub fn source_hash(path: &Path) -> Result<String> {
    Ok(content_hash(SourceText::read(path)?.clean.as_bytes()))
}

/// The hashes of a clean text with CRLF and with CR line ends, as older results may have them.
pub fn former_hashes(clean: &str) -> impl Iterator<Item = String> {
    let ends = ["\r\n", "\r"].into_iter();
    ends.map(|end| content_hash(clean.replace('\n', end).as_bytes()))
}
