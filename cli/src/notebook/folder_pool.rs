//! Gives each live kernel a build folder of its own, as warm as the warmest that there is.
//!
//! Folders are numbered, each with a lock file beside it. The system drops a lock when its process
//! ends, however it ends, so no claim goes stale.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::build_folder::{BuildFolder, remove, unless_missing};
use super::toolchain::Toolchain;

/// What to tell someone who is about to wait for the library's dependencies.
pub const FIRST_BUILD_NOTICE: &str = "The first `:dep branchstat` compiles polars for notebooks. \
    That takes about 10 minutes on 2 cores, once; later starts take seconds.";

/// Sole use of a build folder, until dropped.
pub struct Claim {
    pub folder: BuildFolder,
    _lock: File,
}

/// Claims a folder and deletes the other idle ones, so that the pool holds no more folders than
/// there were live kernels at the last start.
pub fn claim(toolchain: &Toolchain) -> Result<Claim> {
    let pool = pool_dir()?;
    // evcxr passes the path of a compiled cell in a line that it splits at spaces.
    ensure!(
        pool.to_str().is_some_and(|path| !path.contains(' ')),
        "notebooks cannot be built under {}. Set BRANCHSTAT_CACHE_DIR to a path with no space \
         in it",
        pool.display()
    );
    claim_in(&pool, toolchain).with_context(|| {
        format!(
            "cannot set up a build folder in {}. Set BRANCHSTAT_CACHE_DIR to a folder that you \
             can write to",
            pool.display()
        )
    })
}

/// Whether a kernel started now would have to compile polars.
pub fn first_build_is_due(toolchain: &Toolchain) -> Result<bool> {
    let pool = pool_dir()?;
    Ok(!folders(&pool, toolchain).any(|folder| folder.has_polars(toolchain)))
}

fn pool_dir() -> io::Result<PathBuf> {
    std::path::absolute(branchstat::cache_dir().join("notebook"))
}

fn numbered(pool: &Path, number: usize, toolchain: &Toolchain) -> BuildFolder {
    BuildFolder::new(pool.join(number.to_string()), &toolchain.host)
}

fn lock_path(folder: &BuildFolder) -> PathBuf {
    folder.root.with_extension("lock")
}

/// Every folder that was ever claimed. Lock files are never deleted, so the numbers have no gaps.
fn folders(pool: &Path, toolchain: &Toolchain) -> impl Iterator<Item = BuildFolder> {
    (0..)
        .map(|number| numbered(pool, number, toolchain))
        .take_while(|folder| lock_path(folder).exists())
}

fn claim_in(pool: &Path, toolchain: &Toolchain) -> io::Result<Claim> {
    fs::create_dir_all(pool)?;
    // Kernels start in turn, so that none deletes or tidies a folder that another is copying.
    let turn = File::create(pool.join("turn.lock"))?;
    lock_or_wait(&turn, "another notebook to start")?;

    let (mut idle, mut busy) = (Vec::new(), Vec::new());
    for folder in folders(pool, toolchain) {
        let lock = File::create(lock_path(&folder))?;
        match lock.try_lock() {
            Ok(()) => idle.push(Claim {
                folder,
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => busy.push(folder),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    idle.reverse();
    idle.sort_by_cached_key(|claim| claim.folder.warmth(toolchain));
    let claim = match idle.pop() {
        Some(warmest) => warmest,
        None => {
            let folder = numbered(pool, busy.len(), toolchain);
            let lock = File::create(lock_path(&folder))?;
            lock.lock()?;
            Claim {
                folder,
                _lock: lock,
            }
        }
    };
    for spare in idle {
        remove(&spare.folder.root)?;
    }

    let warmest_busy = busy.iter().max_by_key(|folder| folder.warmth(toolchain));
    if let Some(source) = warmest_busy
        && source.warmth(toolchain) > claim.folder.warmth(toolchain)
    {
        copy_build(source, &claim.folder)?;
    }
    claim.folder.prepare(toolchain)?;
    Ok(claim)
}

fn lock_or_wait(file: &File, awaited: &str) -> io::Result<()> {
    if file.try_lock().is_err() {
        eprintln!("Waiting for {awaited}");
        file.lock()?;
    }
    Ok(())
}

/// Replaces what `to` has built with what `from` has, between two of `from`'s builds.
fn copy_build(from: &BuildFolder, to: &BuildFolder) -> io::Result<()> {
    let no_build = File::create(from.cargo_build_lock())?;
    lock_or_wait(&no_build, "another notebook's build, to share its result")?;

    let (source, partial) = (from.target(), to.root.join("partial-copy"));
    remove(&partial)?;
    let wanted = WalkDir::new(&source).into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        name != "incremental" && !name.starts_with("libcode_")
    });
    for entry in wanted {
        let entry = entry?;
        let relative = entry.path().strip_prefix(&source);
        let copy = partial.join(relative.map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            // evcxr renames a compiled cell after cargo has let go of its lock.
            unless_missing(copy_with_time(entry.path(), &copy))?;
        }
    }
    remove(&to.target())?;
    fs::create_dir_all(to.cell_crate())?;
    fs::rename(partial, to.target())
}

/// Cargo judges freshness by modification times.
fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let modified = fs::metadata(from)?.modified()?;
    fs::copy(from, to)?;
    File::open(to)?.set_modified(modified)
}
