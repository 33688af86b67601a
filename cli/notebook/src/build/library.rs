//! The library's source: the one that this command carries, or a checkout's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::Table;

use super::files::files_under;

/// The crate that notebooks name in their first `:dep`.
pub const LIBRARY: &str = "branchstat";

/// What the library is compiled from. These and the manifests below are the links in `library/`.
pub const CODE: [&str; 2] = ["src", "crates"];
pub const MANIFEST: &str = "Cargo.toml";
pub const LOCK: &str = "Cargo.lock";
/// The manifests of the command's own crates.
pub const COMMAND_MANIFESTS: [&str; 2] = ["cli/Cargo.toml", "cli/notebook/Cargo.toml"];

const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// Whether a package is the library or another of this project's crates.
pub fn is_ours(package: &str) -> bool {
    package.split('-').next() == Some(LIBRARY)
}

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
        let parts = CODE
            .iter()
            .chain(&COMMAND_MANIFESTS)
            .chain(&[MANIFEST, LOCK]);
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

    /// The manifest at `name`, which is empty if there is no such file.
    pub fn manifest(&self, name: &str) -> Result<Table> {
        toml::from_slice(self.file(name).unwrap_or_default())
            .with_context(|| format!("the library's {name} is malformed"))
    }

    pub fn code(&self) -> impl Iterator<Item = (&PathBuf, &Vec<u8>)> {
        let is_code = |name: &Path| CODE.iter().any(|part| name.starts_with(part));
        self.0.iter().filter(move |(name, _)| is_code(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_carries_every_file_that_the_library_is_built_from() -> Result<()> {
        let checkout = LibrarySource::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))?;
        let carried = LibrarySource::carried();
        for name in checkout.0.keys() {
            let is_for_tests = name.iter().nth(2).is_some_and(|part| part == "tests");
            let is_carried = carried.0.contains_key(name);
            assert!(
                is_carried || is_for_tests,
                "library/ has no link to {name:?}"
            );
        }
        Ok(())
    }
}
