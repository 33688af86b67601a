//! The library's source: the one that this command carries, or a checkout's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::Table;

use super::files::files_under;

/// The crate that notebooks name in their first `:dep`.
pub const LIBRARY: &str = "branchstat";

/// What the library is compiled from. These and the manifests are also the links in `library/`.
pub const CODE_FOLDERS: [&str; 2] = ["src", "crates"];
pub const MANIFEST: &str = "Cargo.toml";
pub const COMMAND_MANIFEST: &str = "cli/Cargo.toml";
pub const LOCK: &str = "Cargo.lock";

const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// The contents of each file, by its path in a checkout.
#[derive(Default)]
pub struct LibrarySource(pub BTreeMap<PathBuf, Vec<u8>>);

impl LibrarySource {
    pub fn carried() -> Self {
        let files = CARRIED.iter();
        Self(
            files
                .map(|&(name, bytes)| (name.into(), bytes.into()))
                .collect(),
        )
    }

    pub fn read(checkout: &Path) -> Result<Self> {
        ensure!(
            checkout.join(MANIFEST).is_file(),
            "{} has no {MANIFEST}. Give the path of a checkout, or write `:dep {LIBRARY}` alone \
             for the library that this command carries",
            checkout.display()
        );
        let parts = CODE_FOLDERS
            .iter()
            .chain(&[MANIFEST, COMMAND_MANIFEST, LOCK]);
        let files = parts
            .flat_map(|part| files_under(checkout, part))
            .map(|name| {
                let path = checkout.join(&name);
                let bytes =
                    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
                Ok((name, bytes))
            });
        files.collect::<Result<_>>().map(Self)
    }

    pub fn file(&self, name: &str) -> Option<&[u8]> {
        self.0.get(Path::new(name)).map(Vec::as_slice)
    }

    /// Empty if there is no such file.
    pub fn manifest(&self, name: &str) -> Result<Table> {
        toml::from_slice(self.file(name).unwrap_or_default())
            .with_context(|| format!("the library's {name} is malformed"))
    }

    pub fn code(&self) -> impl Iterator<Item = (&PathBuf, &Vec<u8>)> {
        let is_code = |name: &Path| CODE_FOLDERS.iter().any(|folder| name.starts_with(folder));
        self.0.iter().filter(move |(name, _)| is_code(name))
    }
}
