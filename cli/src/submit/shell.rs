//! Text as words of a bash script.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// One word, on one line. Quotes around a line break would do for bash, but sbatch refuses a
/// script with CR LF in it, and takes options from a line that starts with `#PBS`.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        Some(text) if !text.contains(|c: char| c == '\'' || c.is_control()) => format!("'{text}'"),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}

pub fn joined(words: &[impl AsRef<OsStr>]) -> String {
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
