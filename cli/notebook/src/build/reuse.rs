//! Fills a new build folder with crates that are already compiled: by another kernel, or by cargo
//! when it built this command.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use branchstat_base::settings::Setting;

use super::files::{self, holds, remove};
use super::folder::BuildFolder;
use super::library::{CODE, LIBRARY};
use super::pool;
use super::target_layout::{ProfileFolder, match_times};

/// Where this command's `target/debug` or `target/release` has been moved to.
const BUILT_IN: Setting = Setting("BRANCHSTAT_BUILT_IN");

/// Compiled crates, and the checkout from which the library among them was compiled.
struct EarlierBuild {
    compiled: ProfileFolder,
    checkout: PathBuf,
}

impl EarlierBuild {
    /// The build of this command, and a stamp that changes when the library is built there again.
    /// The error says why that build cannot be used.
    fn of_command(compiler: &str) -> Result<(Self, String), String> {
        let built_with = env!("BUILT_RUSTC");
        if compiler != built_with {
            return Err(format!(
                "this command was built with {built_with}, not {compiler}"
            ));
        }
        let compiled = (BUILT_IN.path()).map_or_else(ProfileFolder::of_command, ProfileFolder);
        let folder = compiled.0.display();
        let Some(built) = compiled.compiled_at(LIBRARY) else {
            return Err(format!(
                "this command's build is not in {folder} (if it has moved, set {})",
                BUILT_IN.0
            ));
        };
        if !has_owner_of_command(&compiled.0).unwrap_or(false) {
            return Err(format!("{folder} does not belong to this command's owner"));
        }
        let stamp = format!("{folder} {built:?}");
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        Ok((Self { compiled, checkout }, stamp))
    }

    fn copy_to(&self, folder: &BuildFolder, packages: &BTreeSet<&str>) -> Result<()> {
        remove(&stamp_file(folder))?;
        (folder.compiled().replace_with(&self.compiled, packages))
            .and_then(|()| match_times(&folder.workspace(), &self.checkout, &CODE))
            .with_context(|| format!("cannot reuse the crates in {}", self.compiled.0.display()))
    }
}

/// `cargo install` may build in a temporary folder and delete it. Another user could then put
/// their own crates at that path.
fn has_owner_of_command(folder: &Path) -> io::Result<bool> {
    let owner = fs::metadata(env::current_exe()?)?.uid();
    let is_owned = |path| fs::metadata(path).is_ok_and(|found| found.uid() == owner);
    Ok(folder.ancestors().take(2).all(is_owned))
}

/// Exists once the folder has the library's dependencies, and holds the command's build stamp.
fn stamp_file(folder: &BuildFolder) -> PathBuf {
    folder.target().join("filled")
}

/// Whether the folder has the library's dependencies, and if a `stamp` is given, from that build.
fn is_filled(folder: &BuildFolder, compiler: &str, stamp: Option<&str>) -> bool {
    let file = stamp_file(folder);
    folder.compiler().is_ok_and(|used| used == compiler)
        && stamp.map_or(file.exists(), |stamp| holds(&file, stamp))
}

/// The notice for a kernel that would have to compile polars if it started now.
pub fn first_build_notice(compiler: &str) -> io::Result<Option<String>> {
    let is_done = pool::folders(&pool::location()?).any(|other| is_filled(&other, compiler, None));
    let reason = EarlierBuild::of_command(compiler)
        .err()
        .filter(|_| !is_done);
    Ok(reason.map(|reason| {
        format!("The first `:dep {LIBRARY}` compiles polars, which takes minutes, once: {reason}.")
    }))
}

/// Runs `build` with the folder locked, after filling it with `packages` if it lacks them.
///
/// `build` is given the reason to report if the library's dependencies are compiled after all.
pub fn fill_and_build<T>(
    folder: &BuildFolder,
    packages: &BTreeSet<&str>,
    build: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    const DIFFERS: &str = "cargo cannot use the earlier build. A `:dep` may have turned on a \
        feature, or the library's lock file or cargo's settings may differ";
    let compiler = folder.compiler()?;
    let command = EarlierBuild::of_command(&compiler);
    let stamp = command.as_ref().ok().map(|(_, stamp)| stamp.as_str());
    let fits = |folder: &BuildFolder| is_filled(folder, &compiler, stamp);
    // A live kernel keeps the library that it has, even if the command is built again.
    let in_use = folder.scratch().join("library-in-use");
    if packages.contains(LIBRARY) && fits(folder) {
        File::create(&in_use)?;
    }
    if !packages.contains(LIBRARY) || in_use.exists() {
        let _contents = folder.lock_contents()?;
        return build(DIFFERS);
    }

    // Kernels that start together, as shards do, leave the first build to one of them. Only the
    // holder of this lock waits for another kernel's folder, so no two wait for each other.
    let pool = folder.root.parent().expect("a folder is in its pool");
    let _first = files::lock(&pool.join("first-build.lock"))?;
    let _contents = folder.lock_contents()?;
    let mark_filled = || {
        File::create(&in_use)?;
        fs::write(stamp_file(folder), stamp.unwrap_or_default())
    };
    if !copy_from_sibling(folder, packages, pool, fits)? {
        match &command {
            Ok((earlier, _)) => earlier.copy_to(folder, packages)?,
            Err(reason) => {
                let built = build(reason)?;
                mark_filled()?;
                return Ok(built);
            }
        }
    }
    mark_filled()?;
    build(DIFFERS)
}

/// Returns whether another kernel's folder `fits`, and was copied.
fn copy_from_sibling(
    folder: &BuildFolder,
    packages: &BTreeSet<&str>,
    pool: &Path,
    fits: impl Fn(&BuildFolder) -> bool,
) -> Result<bool> {
    for sibling in pool::folders(pool).filter(&fits) {
        let contents = sibling.lock_contents();
        let _no_deletion = pool::lock_starts(pool)?;
        if contents.is_ok() && fits(&sibling) {
            let (compiled, checkout) = (sibling.compiled(), sibling.workspace());
            EarlierBuild { compiled, checkout }.copy_to(folder, packages)?;
            return Ok(true);
        }
    }
    Ok(false)
}
