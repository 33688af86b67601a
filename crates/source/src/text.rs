//! The text of a source file, which is the same however an editor has ended its lines.

use std::path::Path;

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use branchstat_base::files::content_hash;

use crate::limits;

pub(crate) struct SourceText {
    /// With no byte-order mark, and with each line ended by a line feed.
    pub clean: String,
    /// The hash of the text with its line ends as they were, if any has changed.
    pub raw_hash: Option<String>,
}

impl SourceText {
    /// Bytes that are not UTF-8 are let through, since old comments often have them.
    pub fn read(path: &Path) -> Result<Self> {
        limits::check_size(path, path.metadata().at("read", path)?.len())?;
        let bytes = std::fs::read(path).at("read", path)?;
        Ok(Self::of(&encoding_rs::UTF_8.decode(&bytes).0))
    }

    pub fn of(raw: &str) -> Self {
        let clean = raw.trim_start_matches('\u{feff}');
        let clean = clean.replace("\r\n", "\n").replace('\r', "\n");
        Self {
            raw_hash: (clean != raw).then(|| content_hash(raw.as_bytes())),
            clean,
        }
    }
}

/// The hash that results record for a source file.
pub fn source_hash(path: &Path) -> Result<String> {
    Ok(content_hash(SourceText::read(path)?.clean.as_bytes()))
}

/// The hashes of a clean text with CRLF and with CR line ends, as older results may have them.
pub fn former_hashes(clean: &str) -> impl Iterator<Item = String> {
    let ends = ["\r\n", "\r"].into_iter();
    ends.map(|end| content_hash(clean.replace('\n', end).as_bytes()))
}
