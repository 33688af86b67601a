//! Keeps a build's temporary files out of the lists of dependencies that nvcc writes.
//!
//! A rewritten file needs no entry of its own: its `#line` already makes nvcc list the original.

use std::io::Write;
use std::path::Path;

use branchstat_base::whole_file::write_whole;
use regex::bytes::Regex;

use crate::{Error, Result};

/// `rules` without any path that passes through the folder called `scratch`.
pub(super) fn without(scratch: &str, rules: &[u8]) -> Result<Vec<u8>> {
    let path = format!(r"(?:\\ |[^\s:])*{}(?:\\ |[^\s:])*", regex::escape(scratch));
    // The empty rule that `-MP` adds for it, or the path and what sets it off from the one before.
    let pattern = format!(r"(?m-u)^{path}:\n|[ \t]*(?:\\\n[ \t]*)?{path}");
    let pattern = Regex::new(&pattern).map_err(Error::other)?;
    Ok(pattern.replace_all(rules, b"").into_owned())
}

/// Leaves alone a file that nvcc did not write just now, since that cannot name `scratch`.
pub(super) fn clean_file(scratch: &str, file: &Path) -> Result<()> {
    let rules = file.is_file().then(|| std::fs::read(file).ok()).flatten();
    let Some(rules) = rules else {
        return Ok(());
    };
    let cleaned = without(scratch, &rules)?;
    if cleaned == rules {
        return Ok(());
    }
    write_whole(file, |file| Ok(file.write_all(&cleaned)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_users_files_are_left() {
        let rules = "a.o : /t\\ mp/bs-1/a.cu \\\n    my\\ a.cu \\\n    /t\\ mp/bs-1/b.h\n\n\
                     my\\ a.cu:\n/t\\ mp/bs-1/b.h:\n";
        let cleaned = super::without("bs-1", rules.as_bytes()).unwrap();
        assert_eq!(
            String::from_utf8(cleaned).unwrap(),
            "a.o : \\\n    my\\ a.cu\n\nmy\\ a.cu:\n"
        );
    }
}
