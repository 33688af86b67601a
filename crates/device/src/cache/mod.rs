//! Compiled kernels, kept on disk under a hash of what the compiler was given.
//!
//! An entry also lists the files that the compiler read by itself, and serves only while those are
//! unchanged. It holds [`MAGIC`], a hash of the rest, that list as a line of JSON, and the code.

pub(crate) mod dependency;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use branchstat_base::files::{content_hash, create_private_folder};
use branchstat_base::settings::cache_dir;
use branchstat_base::whole_file::WholeFile;
use branchstat_base::{Error, Result};
use dependency::Dependency;
use serde::Serialize;

/// The least recently written entries go when there are more than this many bytes.
const MAX_BYTES: u64 = 1 << 30;
/// The cache may have been put in a project, so this is a name that no project uses.
const FOLDER: &str = "branchstat-kernels";
/// How each entry begins. A file that begins otherwise is not ours, and is never removed.
const MAGIC: &[u8] = b"branchstat kernel cache\n";

/// What one compile gave.
pub(crate) struct Entry {
    pub code: Vec<u8>,
    pub dependencies: Vec<Dependency>,
}

/// Gives what `compile` gave for these inputs before, or else calls it.
pub(crate) fn cached(
    inputs: &impl Serialize,
    compile: impl Fn() -> Result<Entry>,
) -> Result<Entry> {
    let inputs = (env!("CARGO_PKG_VERSION"), inputs);
    let key = content_hash(&serde_json::to_vec(&inputs).map_err(Error::other)?);
    let folder = cache_dir().join(FOLDER);
    let stored = Entry::read(&folder.join(&key));
    if let Some(entry) = stored.filter(|it| it.dependencies.iter().all(Dependency::is_unchanged)) {
        return Ok(entry);
    }

    let entry = loop {
        let start = SystemTime::now();
        let entry = compile()?;
        // The compiler may have read a header before an edit, and the entry lists it as it is after.
        if !entry
            .dependencies
            .iter()
            .any(|it| it.was_edited_since(start))
        {
            break entry;
        }
    };
    // A read-only or full cache costs only time.
    _ = trim(&folder, MAX_BYTES);
    _ = entry.write(&folder, &key);
    Ok(entry)
}

impl Entry {
    fn read(path: &Path) -> Option<Self> {
        let stored = fs::read(path).ok()?;
        let (hash, rest) = stored.strip_prefix(MAGIC)?.split_first_chunk()?;
        // A truncated entry would be loaded as code.
        let rest = (blake3::hash(rest) == *hash).then_some(rest)?;
        let (list, code) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
        Some(Self {
            dependencies: serde_json::from_slice(list).ok()?,
            code: code.to_vec(),
        })
    }

    fn write(&self, folder: &Path, key: &str) -> Result<()> {
        let list = serde_json::to_vec(&self.dependencies).map_err(io::Error::from)?;
        let rest = [&list[..], b"\n", &self.code].concat();
        create_private_folder(folder)?;
        let options = WholeFile {
            is_private: true,
            draft_prefix: Some(key),
            ..WholeFile::default()
        };
        let bytes = [MAGIC, blake3::hash(&rest).as_bytes(), &rest].concat();
        options.write(&folder.join(key), |file| Ok(file.write_all(&bytes)?))
    }
}

/// Removes the oldest entries, until the rest have at most `limit` bytes.
fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let metadata = file.metadata()?;
        if metadata.is_file() && starts_with_key(&file.file_name().to_string_lossy()) {
            files.push((metadata.modified()?, metadata.len(), file.path()));
        }
    }
    files.sort();
    let mut kept = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        if kept + bytes <= limit {
            kept += bytes;
        } else if is_entry(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn starts_with_key(name: &str) -> bool {
    let start = name.get(..2 * blake3::OUT_LEN);
    start.is_some_and(|start| blake3::Hash::from_hex(start).is_ok())
}

fn is_entry(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == MAGIC
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn trimming_removes_the_oldest_entries_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let [like_a_key, old, new] = [b"0", b"1", b"2"].map(|seed| content_hash(seed));
        let entry = Entry {
            code: vec![7; 1000],
            dependencies: Vec::new(),
        };
        for name in ["kernel.cu", &like_a_key] {
            fs::write(folder.join(name), [0; 5000]).unwrap();
        }
        for (key, second) in [(&old, 1), (&new, 2)] {
            entry.write(folder, key).unwrap();
            let file = File::options().write(true).open(folder.join(key)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(second))
                .unwrap();
        }

        trim(folder, 1500).unwrap();
        let left = ["kernel.cu", &like_a_key, &old, &new].map(|name| folder.join(name).exists());
        assert_eq!(left, [true, true, false, true]);
        assert_eq!(Entry::read(&folder.join(new)).unwrap().code, entry.code);
    }
}
