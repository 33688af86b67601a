//! Everything that we assume of cargo's target folder and that cargo does not promise.
//!
//! Cargo has no interface for moving compiled crates from one target folder to another, so this
//! module knows where cargo keeps them and how it decides that they are up to date. Cargo still
//! judges each crate afterwards. If these assumptions go out of date, the user is told that polars is
//! being compiled again, and the test `the_real_library_is_not_compiled_again` fails.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::files::{create_parent, entries, files_under, holds, modified, remove};

/// Holds a folder `PACKAGE-HASH` for each unit, with what cargo compares to call it up to date.
const FINGERPRINTS: &str = ".fingerprint";
/// Holds a folder `PACKAGE-HASH` for each build script, and one for its output.
const BUILD_SCRIPTS: &str = "build";
/// Holds `libCRATE-HASH.*`. The files of a local crate that is also a dylib have no hash.
const COMPILED: &str = "deps";

/// What cargo has built with one profile, such as `target/debug`.
pub struct ProfileFolder(pub PathBuf);

impl ProfileFolder {
    /// The folder in which this command was built.
    pub fn of_command() -> Self {
        // `OUT_DIR` is `build/PACKAGE-HASH/out` in that folder.
        let out = Path::new(env!("OUT_DIR"));
        Self(out.ancestors().nth(3).unwrap_or(out).to_owned())
    }

    /// The value for cargo's `--profile` that builds into this folder.
    pub fn profile(&self) -> &str {
        match self.0.file_name().and_then(|name| name.to_str()) {
            Some("debug") | None => "dev",
            Some(name) => name,
        }
    }

    /// When the crate `name` was last compiled here.
    pub fn compiled_at(&self, name: &str) -> Option<SystemTime> {
        let stem = format!("lib{name}");
        let is_its_rlib = |file: &PathBuf| {
            let is_rlib = file.extension().is_some_and(|kind| kind == "rlib");
            is_rlib && name_and_hash(file).0 == stem
        };
        let rlibs = entries(&self.0.join(COMPILED)).filter(is_its_rlib);
        rlibs.flat_map(|rlib| modified(&rlib)).max()
    }

    /// Replaces everything here with `source`'s builds of `packages`. Nothing is kept, because
    /// crates from two builds need not fit together.
    pub fn replace_with(&self, source: &Self, packages: &BTreeSet<&str>) -> io::Result<()> {
        // Waits for a cargo that is building there. The folder may be read-only to this user.
        let no_build = File::open(source.0.join(".cargo-lock"))?;
        no_build.lock_shared()?;
        for part in [FINGERPRINTS, BUILD_SCRIPTS, COMPILED] {
            remove(&self.0.join(part))?;
        }

        let units = [FINGERPRINTS, BUILD_SCRIPTS].map(|part| entries(&source.0.join(part)));
        let units = units.into_iter().flatten();
        let units = Vec::from_iter(units.filter(|unit| packages.contains(name_and_hash(unit).0)));
        let hashes = BTreeSet::from_iter(units.iter().map(|unit| name_and_hash(unit).1));
        let compiled = entries(&source.0.join(COMPILED)).filter(|file| {
            let (name, hash) = name_and_hash(file);
            let is_library = name.starts_with("lib") && file.extension().is_some();
            is_library && (hash.is_empty() || hashes.contains(hash))
        });
        let wanted = compiled.chain(units.iter().cloned());
        let mut files = wanted.flat_map(|path| files_under(&source.0, path));
        files.try_for_each(|file| link_or_copy(&source.0.join(&file), &self.0.join(&file)))
    }
}

fn name_and_hash(path: &Path) -> (&str, &str) {
    let stem = path
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default();
    stem.rsplit_once('-').unwrap_or((stem, ""))
}

/// Links rustc's outputs, which it replaces and never rewrites. Copies the rest, with their times.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    create_parent(to)?;
    let kind = from.extension().and_then(|kind| kind.to_str());
    if matches!(kind, Some("rlib" | "rmeta" | "so")) && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    fs::copy(from, to)?;
    set_modified(to, modified(from)?)
}

/// Makes cargo see as edited only those of `copy`'s `parts` that differ from `original`'s.
///
/// Cargo compares the modification times of sources with those of what it compiled.
pub fn match_times(copy: &Path, original: &Path, parts: &[&str]) -> io::Result<()> {
    let mut edited = Vec::new();
    for name in parts.iter().flat_map(|part| files_under(copy, part)) {
        let (ours, theirs) = (copy.join(&name), original.join(&name));
        match holds(&theirs, fs::read(&ours)?) {
            true => set_modified(&ours, modified(&theirs)?)?,
            false => edited.push(name),
        }
    }
    edited.iter().try_for_each(|name| mark_edited(copy, name))
}

/// Makes cargo compile the crate that has the file `name` of `workspace`.
///
/// The file's own time is not enough. Cargo records a file behind a link, such as a CUDA header, by
/// its absolute path, so for a crate that was built elsewhere it never looks at our copy.
pub fn mark_edited(workspace: &Path, name: &Path) -> io::Result<()> {
    let mut roots = (name.ancestors()).map(|folder| workspace.join(folder).join("src/lib.rs"));
    let mut files = (roots.find(|root| root.is_file()).into_iter()).chain([workspace.join(name)]);
    files.try_for_each(|file| set_modified(&file, SystemTime::now()))
}

fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}
