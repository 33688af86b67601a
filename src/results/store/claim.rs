//! Who may write which runs.
//!
//! A writer holds the lock of a file that names its runs. The system lets go of it however the
//! writer ends, so nothing here depends on clocks or on process ids. Where the file system has no
//! locks, the file alone is the claim, and a folder takes one writer at a time.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use branchstat_base::error::{AtPath, check_stop};
use branchstat_base::notice::inform;

use super::index::{Index, remove_index_drafts, remove_replacement};
use super::{DRAFT, LOCK, MANIFEST, PARTS, REPLACEMENT, remove_draft, remove_file};
use crate::Result;
use crate::results::Shard;

const CLAIM: &str = ".claim-";
const POLL: Duration = Duration::from_millis(100);

/// The sole right to do a shard's runs in a folder, until it is dropped.
pub(super) struct WriterClaim {
    folder: PathBuf,
    /// `REPEATS-N-K-` and random letters. Writers with equal repeats and N split the runs alike.
    id: String,
    /// The claim's file, which stays locked while the claim is held.
    file: Option<File>,
    is_new_folder: bool,
    has_locks: bool,
}

/// The sole right to change a folder.
#[derive(Default)]
pub(super) struct FolderLock {
    /// The locked file. A file system without locks has none, and no other writer either.
    file: Option<File>,
    /// The ids of the other claims that are held.
    others: Vec<String>,
}

impl WriterClaim {
    /// Waits for any writer that may be doing some of the same runs.
    pub fn take(folder: &Path, shard: Shard, repeats: u64) -> Result<Self> {
        let deal = format!("{repeats}-{}-", shard.count());
        let share = format!("{deal}{}-", shard.index());
        let overlaps = |id: &String| !id.starts_with(&deal) || id.starts_with(&share);
        let mut claim = Self {
            folder: folder.to_owned(),
            id: format!("{share}{:016x}", rand::random::<u64>()),
            file: None,
            is_new_folder: !folder.exists(),
            has_locks: has_locks(folder),
        };
        if !claim.has_locks {
            return claim.take_alone();
        }
        let mut waits = 0_u64;
        loop {
            let lock = claim.lock()?;
            if !lock.others.iter().any(overlaps) {
                let path = claim.path();
                let file = File::create_new(&path).at("write to", folder)?;
                file.lock().at("lock", &path)?;
                claim.file = Some(file);
                return Ok(claim);
            }
            drop(lock);
            waits += 1;
            if waits == 5 {
                let folder = folder.display();
                inform(format_args!(
                    "Waiting for another process that is writing these runs to {folder}"
                ));
            }
            for _ in 0..waits.div_ceil(50).min(20) {
                check_stop()?;
                std::thread::sleep(POLL);
            }
        }
    }

    /// Claims a folder that has no locks. The claim's file is made before looking for others, so of
    /// two writers that start together at least one sees the other.
    fn take_alone(mut self) -> Result<Self> {
        let file = File::create_new(self.path()).at("write to", &self.folder)?;
        if let Some(other) = self.other_claims()?.first() {
            remove_file(&self.path())?;
            let cause = format!(
                "its file system has no `flock` locks, so it takes one writer at a time, and another \
                 has claimed it. If that process has ended, remove {}. Give shards a folder each and \
                 merge them, or mount the file system with locks (on Lustre, the option `flock`)",
                self.folder.join(format!("{CLAIM}{other}")).display()
            );
            return Err(cause).at("write to", &self.folder);
        }
        self.file = Some(file);
        Ok(self)
    }

    /// Where this writer prepares a part for the results in `root`.
    pub fn draft(&self, root: &Path) -> PathBuf {
        root.join(format!("{DRAFT}{}", self.id))
    }

    /// Locks the folder for a commit, without looking for the other writers, who may be many.
    pub fn lock_briefly(&self) -> Result<FolderLock> {
        let lock = match self.has_locks {
            true => FolderLock::wait_for(&self.folder)?,
            false => FolderLock::default(),
        };
        if self.file.is_some() && !self.path().exists() {
            let cause = "this writer's claim has gone. Either the folder was removed, or its file \
                         system does not share locks between machines";
            return Err(cause).at("write to", &self.folder);
        }
        self.roots().iter().try_for_each(|it| Index::settle(it))?;
        Ok(lock)
    }

    /// Locks the folder, finds the other writers, and clears up after those that have died.
    pub fn lock(&self) -> Result<FolderLock> {
        let mut lock = self.lock_briefly()?;
        if !self.has_locks {
            return Ok(lock);
        }
        for id in self.other_claims()? {
            let path = self.folder.join(format!("{CLAIM}{id}"));
            let file = File::options().write(true).open(&path).at("open", &path)?;
            match file.try_lock() {
                Ok(()) => self.clear(&id)?,
                Err(TryLockError::WouldBlock) => lock.others.push(id),
                Err(error) => return Err(error).at("lock", &path),
            }
        }
        Ok(lock)
    }

    /// The ids of the other claims, whether their writers are alive or not.
    fn other_claims(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&self.folder).at("read", &self.folder)? {
            let name = entry.at("read", &self.folder)?.file_name();
            let id = name.to_str().and_then(|name| name.strip_prefix(CLAIM));
            ids.extend(id.filter(|&id| id != self.id).map(str::to_owned));
        }
        Ok(ids)
    }

    /// Gives up the claim. With no run stored and no other writer, nothing is left behind.
    pub fn release(&mut self, mut lock: FolderLock) -> Result<()> {
        self.file = None;
        self.clear(&self.id)?;
        if !lock.is_alone() {
            return Ok(());
        }
        let [folder, replacement] = self.roots();
        let is_empty =
            |root: &Path| matches!(Index::find(root), Ok(Some(index)) if index.parts.is_empty());
        if is_empty(&replacement) {
            remove_replacement(&replacement)?;
        }
        _ = fs::remove_dir(replacement);
        if is_empty(&folder) {
            _ = fs::remove_dir(folder.join(PARTS));
            if !folder.join(PARTS).exists() {
                remove_file(&folder.join(MANIFEST))?;
            }
        }
        if !folder.join(MANIFEST).exists() {
            if let Some(file) = &mut lock.file {
                remove_file(&folder.join(LOCK))?;
                _ = file.write_all(b"removed");
            }
            drop(lock);
            if self.is_new_folder {
                _ = fs::remove_dir(folder);
            }
        }
        Ok(())
    }

    fn clear(&self, id: &str) -> Result<()> {
        for root in self.roots() {
            remove_draft(&root.join(format!("{DRAFT}{id}")))?;
            remove_index_drafts(&root)?;
        }
        let path = self.folder.join(format!("{CLAIM}{id}"));
        fs::remove_file(&path).at("remove", &path)
    }

    fn roots(&self) -> [PathBuf; 2] {
        [self.folder.clone(), self.folder.join(REPLACEMENT)]
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{CLAIM}{}", self.id))
    }
}

impl Drop for WriterClaim {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared by the next writer.
        if self.file.is_some() && self.path().exists() {
            _ = self.lock().and_then(|lock| self.release(lock));
        }
    }
}

impl FolderLock {
    fn wait_for(folder: &Path) -> Result<Self> {
        let path = folder.join(LOCK);
        let mut tries = 0;
        loop {
            tries += 1;
            fs::create_dir_all(folder).at("create", folder)?;
            let file = match File::options().append(true).create(true).open(&path) {
                // A writer that failed to start has just taken its new folder away.
                Err(error) if error.kind() == ErrorKind::NotFound && tries < 100 => continue,
                file => file.at("write to", folder)?,
            };
            file.lock().at("lock", &path)?;
            // Whoever removes the file then writes to it, to tell those who were waiting.
            if file.metadata().at("read", &path)?.len() == 0 {
                let (file, others) = (Some(file), Vec::new());
                return Ok(Self { file, others });
            } else if tries > 1000 {
                return Err("it is not ours, since it is not empty").at("lock", &path);
            }
        }
    }

    pub fn is_alone(&self) -> bool {
        self.others.is_empty()
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that has just been forked shares the file.
        _ = self.file.as_ref().map(File::unlock);
    }
}

/// Whether a folder's file system has locks. Other errors are left for the first write to report.
fn has_locks(folder: &Path) -> bool {
    let file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    !file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::Error(_))))
}
