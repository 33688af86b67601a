//! Compiled kernels, kept on disk under a hash of everything that went into them.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde::Serialize;

use crate::files::{cache_dir, content_hash, write_whole};
use crate::{Error, Result};

/// The least recently written entries go when there are more than this many bytes.
const MAX_BYTES: u64 = 1 << 30;

/// Gives what `compile` gave for these inputs before, or else calls it.
pub(super) fn cached(
    inputs: &impl Serialize,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let inputs = (env!("CARGO_PKG_VERSION"), inputs);
    let key = content_hash(&serde_json::to_vec(&inputs).map_err(Error::other)?);
    let folder = cache_dir().join("kernels");
    let path = folder.join(key);

    // Each entry starts with its own hash, since a truncated one would be loaded as code.
    let stored = fs::read(&path).unwrap_or_default();
    if let Some((hash, compiled)) = stored.split_first_chunk()
        && blake3::hash(compiled) == *hash
    {
        return Ok(compiled.to_vec());
    }

    let compiled = compile()?;
    // A read-only or full cache costs only time.
    _ = trim(&folder);
    _ = write_whole(&path, |file| {
        file.write_all(blake3::hash(&compiled).as_bytes())?;
        Ok(file.write_all(&compiled)?)
    });
    Ok(compiled)
}

fn trim(folder: &Path) -> std::io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        entries.push((metadata.modified()?, metadata.len(), entry.path()));
    }
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > MAX_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
