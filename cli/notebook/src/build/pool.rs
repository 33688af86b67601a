//! Gives each live kernel a build folder of its own.
//!
//! Folders are numbered, each with a lock file beside it. The system drops a lock when its process
//! ends, however it ends, so no lease goes stale.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use branchstat_base::settings::cache_dir;

use super::files::{self, remove};
use super::folder::BuildFolder;

/// The lock that a starting kernel holds. A folder that has this file is known to be a pool.
const TURN: &str = "turn.lock";

/// Sole use of a build folder, until dropped.
pub struct Lease {
    pub folder: BuildFolder,
    _lock: File,
}

/// Leases the fullest idle folder for this version of rustc and deletes the other idle ones, so
/// that the pool holds no more folders than there were live kernels at the last start.
pub fn lease(compiler: &str) -> Result<Lease> {
    let pool = location()?;
    // evcxr passes the path of a compiled cell in a line that it splits at spaces.
    ensure!(
        pool.to_str().is_some_and(|path| !path.contains(' ')),
        "notebooks cannot be built under {}. Set BRANCHSTAT_CACHE_DIR to a path with no space \
         in it",
        pool.display()
    );
    lease_in(&pool, compiler).with_context(|| {
        format!(
            "cannot set up a build folder in {}. Set BRANCHSTAT_CACHE_DIR to another folder that \
             you can write to",
            pool.display()
        )
    })
}

pub fn location() -> io::Result<PathBuf> {
    std::path::absolute(cache_dir().join("cells"))
}

/// While this is held, no kernel starts, and so no folder is deleted or tidied.
pub fn lock_starts(pool: &Path) -> io::Result<File> {
    files::lock(&pool.join(TURN))
}

fn numbered(pool: &Path, number: usize) -> BuildFolder {
    let root = pool.join(number.to_string());
    BuildFolder { root }
}

fn lock_path(folder: &BuildFolder) -> PathBuf {
    folder.root.with_extension("lock")
}

/// Every folder that was ever leased. Lock files are never deleted, so the numbers have no gaps.
pub fn folders(pool: &Path) -> impl Iterator<Item = BuildFolder> {
    (0..)
        .map(|number| numbered(pool, number))
        .take_while(|folder| lock_path(folder).exists())
}

fn not_ours(folder: &Path) -> io::Error {
    let folder = folder.display();
    io::Error::other(format!("{folder} holds files that are not branchstat's"))
}

/// Build folders hold the code of cells, so only this user may enter the pool.
fn create_private(pool: &Path) -> io::Result<()> {
    fs::create_dir_all(pool)?;
    fs::set_permissions(pool, PermissionsExt::from_mode(0o700))
}

fn lease_in(pool: &Path, compiler: &str) -> io::Result<Lease> {
    // The cache may have been put in a project, with a folder of this name.
    if files::entries(pool).next().is_some() && !pool.join(TURN).exists() {
        return Err(not_ours(pool));
    }
    create_private(pool)?;
    let _turn = lock_starts(pool)?;

    let mut idle = Vec::new();
    for folder in folders(pool) {
        let _lock = File::create(lock_path(&folder))?;
        match _lock.try_lock() {
            Ok(()) => idle.push(Lease { folder, _lock }),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    idle.reverse();
    idle.sort_by_cached_key(|lease| lease.folder.reusable_bytes(compiler));
    let lease = match idle.pop() {
        Some(fullest) => fullest,
        None => {
            let folder = numbered(pool, folders(pool).count());
            if folder.root.exists() {
                return Err(not_ours(&folder.root));
            }
            let _lock = files::lock(&lock_path(&folder))?;
            Lease { folder, _lock }
        }
    };
    for spare in idle {
        remove(&spare.folder.root)?;
    }
    lease.folder.prepare(compiler)?;
    Ok(lease)
}
