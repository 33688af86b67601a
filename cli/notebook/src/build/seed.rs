//! Fills a cold build folder with crates that are already compiled: by another kernel, or by cargo
//! when it built this command.
//!
//! Cargo still judges every crate, so a seed that does not fit costs time and nothing else.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use super::files::{self, entries, files_under, holds, modified, remove, set_modified};
use super::folder::BuildFolder;
use super::library::{CODE_FOLDERS, LIBRARY};
use super::pool;

/// What to tell someone who is about to wait for the library's dependencies.
pub const FIRST_BUILD_NOTICE: &str = "The first `:dep branchstat` compiles polars for notebooks. \
    That takes about 9 minutes on 2 cores, once; later starts take seconds.";

/// The variable that says where this command's `target/debug` or `target/release` is now.
const BUILT_IN: &str = "BRANCHSTAT_BUILT_IN";

/// A folder of cargo's artefacts, and the checkout whose library was compiled there.
struct Donor {
    artefacts: PathBuf,
    checkout: PathBuf,
}

/// Where this command was built, if that is still there, and a stamp that changes with it.
fn origin(compiler: &str) -> Option<(Donor, String)> {
    let chosen = env::var_os(BUILT_IN).filter(|value| !value.is_empty());
    let artefacts = PathBuf::from(chosen.unwrap_or(env!("BUILT_ARTEFACTS").into()));
    if compiler != env!("BUILT_RUSTC") || !has_our_owner(&artefacts).ok()? {
        return None;
    }
    let libraries = entries(&artefacts.join("deps"), &format!("lib{LIBRARY}"));
    let linkable = libraries.filter(|path| path.extension().is_some_and(|kind| kind == "rlib"));
    let built = linkable.filter_map(|path| modified(&path).ok()).max()?;
    let stamp = format!("{artefacts:?} {built:?}");
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    Some((
        Donor {
            artefacts,
            checkout,
        },
        stamp,
    ))
}

/// `cargo install` builds in a temporary folder and deletes it, so anyone could make it again.
fn has_our_owner(folder: &Path) -> io::Result<bool> {
    #[cfg(unix)]
    let owner = |path: &Path| fs::metadata(path).map(|m| std::os::unix::fs::MetadataExt::uid(&m));
    #[cfg(not(unix))]
    let owner = |path: &Path| fs::metadata(path).map(drop);
    let ours = owner(&env::current_exe()?)?;
    for path in folder.ancestors().take(2) {
        if owner(path)? != ours {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Exists once the folder has the library's dependencies, and holds the stamp of their origin.
fn mark(folder: &BuildFolder) -> PathBuf {
    folder.artefacts().join("warm")
}

/// A command that was built again brings a library that is newer than the folder's.
fn is_warm(folder: &BuildFolder, compiler: &str, stamp: Option<&str>) -> bool {
    let (mark, suits) = (
        mark(folder),
        folder.compiler().is_ok_and(|used| used == compiler),
    );
    suits && stamp.map_or(mark.exists(), |stamp| holds(&mark, stamp))
}

/// Whether a kernel started now would have to compile polars.
pub fn first_build_is_due(compiler: &str) -> io::Result<bool> {
    let any_warm = pool::folders(&pool::location()?).any(|other| is_warm(&other, compiler, None));
    Ok(!any_warm && origin(compiler).is_none())
}

/// Runs `build` with the folder held still, after seeding it with `packages` if it is cold.
pub fn warm_up(
    folder: &BuildFolder,
    packages: &BTreeSet<&str>,
    build: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let compiler = folder.compiler()?;
    let origin = origin(&compiler);
    let stamp = origin.as_ref().map(|(_, stamp)| stamp.as_str());
    let fits = |folder: &BuildFolder| is_warm(folder, &compiler, stamp);
    // A live kernel keeps the library that it has, even if the command is built again.
    let settled = folder.scratch().join("settled");
    if packages.contains(LIBRARY) && fits(folder) {
        File::create(&settled)?;
    }
    if !packages.contains(LIBRARY) || settled.exists() {
        let _still = folder.hold_still()?;
        return build();
    }

    // Kernels that start cold together, as shards do, leave the work to the first. Only the holder
    // of this lock waits for another's folder, so no two wait for each other.
    let pool = folder.root.parent().expect("a folder is in its pool");
    let _first = files::lock(&pool.join("first-build.lock"))?;
    let _still = folder.hold_still()?;
    let finish = || {
        File::create(&settled)?;
        fs::write(mark(folder), stamp.unwrap_or_default())
    };
    if seed_from_sibling(folder, packages, pool, fits)? {
        finish()?;
    } else if let Some((origin, _)) = &origin {
        // Read-only, since the command may be another user's.
        let no_build = File::open(origin.artefacts.join(".cargo-lock"))?;
        no_build.lock_shared()?;
        origin.seed(folder, packages)?;
        finish()?;
    }
    build()?;
    Ok(finish()?)
}

fn seed_from_sibling(
    folder: &BuildFolder,
    packages: &BTreeSet<&str>,
    pool: &Path,
    fits: impl Fn(&BuildFolder) -> bool,
) -> io::Result<bool> {
    for sibling in pool::folders(pool).filter(&fits) {
        let still = sibling.hold_still();
        let _no_deletion = pool::hold_starts(pool)?;
        if still.is_ok() && fits(&sibling) {
            let (artefacts, checkout) = (sibling.artefacts(), sibling.workspace());
            Donor {
                artefacts,
                checkout,
            }
            .seed(folder, packages)?;
            return Ok(true);
        }
    }
    Ok(false)
}

impl Donor {
    /// Replaces all that `folder` has built: crates from two builds need not fit together.
    fn seed(&self, folder: &BuildFolder, packages: &BTreeSet<&str>) -> io::Result<()> {
        let to = folder.artefacts();
        for old in entries(&to, "")
            .filter(|path| path.is_dir())
            .chain([mark(folder)])
        {
            remove(&old)?;
        }
        fs::create_dir_all(folder.dependencies())?;
        for file in self.files_of(packages) {
            share(&self.artefacts.join(&file), &to.join(&file))?;
        }

        // Cargo is to see as edited exactly the files that differ from the donor's.
        let ours = folder.workspace();
        for name in CODE_FOLDERS
            .iter()
            .flat_map(|part| files_under(&ours, part))
        {
            let (own, original) = (ours.join(&name), self.checkout.join(&name));
            let same = holds(&original, fs::read(&own)?);
            let time = if same {
                modified(&original)?
            } else {
                SystemTime::now()
            };
            set_modified(&own, time)?;
        }
        Ok(())
    }

    /// Cargo names a unit's folders `PACKAGE-HASH`, and what it compiles `libCRATE-HASH.*`.
    fn files_of(&self, packages: &BTreeSet<&str>) -> Vec<PathBuf> {
        let (mut files, mut hashes) = (Vec::new(), BTreeSet::new());
        for kind in [".fingerprint", "build"] {
            for unit in entries(&self.artefacts.join(kind), "") {
                let name = unit.file_name().unwrap_or_default().to_string_lossy();
                if let Some((package, hash)) = name.rsplit_once('-')
                    && packages.contains(package)
                {
                    hashes.insert(hash.to_owned());
                    files.extend(files_under(&self.artefacts, &unit));
                }
            }
        }
        for compiled in entries(&self.artefacts.join("deps"), "lib") {
            let stem = compiled.file_stem().unwrap_or_default().to_string_lossy();
            // A dylib has no hash.
            if (stem.rsplit_once('-')).is_none_or(|(_, hash)| hashes.contains(hash)) {
                files.extend(files_under(&self.artefacts, &compiled));
            }
        }
        files
    }
}

/// Links what rustc made, which it replaces and never rewrites. Copies the rest, with its time.
fn share(from: &Path, to: &Path) -> io::Result<()> {
    files::create_parent(to)?;
    let name = from.file_name().unwrap_or_default().to_string_lossy();
    let by_rustc = [".rlib", ".rmeta", ".so"]
        .iter()
        .any(|end| name.ends_with(end));
    if by_rustc && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    fs::copy(from, to)?;
    set_modified(to, modified(from)?)
}
