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

use walkdir::WalkDir;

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

    /// Where rustc and the loader find indirect dependencies.
    pub fn search_path(&self) -> PathBuf {
        self.0.join(COMPILED)
    }

    /// The compiled crates whose names begin with `prefix`.
    pub fn rlibs(&self, prefix: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let files = entries(&self.search_path(), &format!("lib{prefix}"));
        files.filter(|path| path.extension().is_some_and(|kind| kind == "rlib"))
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
        fs::create_dir_all(self.search_path())?;

        let (mut wanted, mut hashes) = (Vec::new(), BTreeSet::new());
        for part in [FINGERPRINTS, BUILD_SCRIPTS] {
            for unit in entries(&source.0.join(part), "") {
                if let Some((package, hash)) = name_and_hash(&unit)
                    && packages.contains(package)
                {
                    hashes.insert(hash.to_owned());
                    wanted.push(unit);
                }
            }
        }
        let is_wanted =
            |file: &PathBuf| name_and_hash(file).is_none_or(|(_, hash)| hashes.contains(hash));
        wanted.extend(entries(&source.search_path(), "lib").filter(is_wanted));
        let mut files = wanted.iter().flat_map(|path| files_under(&source.0, path));
        files.try_for_each(|file| link_or_copy(&source.0.join(&file), &self.0.join(&file)))
    }

    /// Makes cargo compile `package` again.
    pub fn forget(&self, package: &str) -> io::Result<()> {
        entries(&self.0.join(FINGERPRINTS), package)
            .filter(|unit| name_and_hash(unit).is_some_and(|(name, _)| name == package))
            .try_for_each(|unit| remove(&unit))
    }
}

fn name_and_hash(path: &Path) -> Option<(&str, &str)> {
    path.file_stem()?.to_str()?.rsplit_once('-')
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
/// Cargo compares the modification times of sources with those of what it compiled. A build script
/// may watch a folder, so folders get their old times too.
pub fn match_times(copy: &Path, original: &Path, parts: &[&str]) -> io::Result<()> {
    let mut edited = Vec::new();
    for entry in (parts.iter())
        .flat_map(|part| WalkDir::new(copy.join(part)))
        .flatten()
    {
        let name = entry.path().strip_prefix(copy).map_err(io::Error::other)?;
        let theirs = original.join(name);
        if entry.file_type().is_file() && !holds(&theirs, fs::read(entry.path())?) {
            edited.push(name.to_owned());
        } else if let Ok(time) = modified(&theirs) {
            set_modified(entry.path(), time)?;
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
