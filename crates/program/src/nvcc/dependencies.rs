//! The files that a preprocessor read, and the rule for Make that nvcc would write of them.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use indexmap::IndexMap;
use regex::bytes::{Captures, Regex};

use super::invocation::Invocation;

/// A line that marks the start of a file. Its groups are the path, and the flag of a system header.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m-u)^# [01] "([^<].*[^/])"(?: 1( 3)?(?: 4)?)?$"#).expect("a valid pattern")
});
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\\([0-7]{3}|.)").expect("a valid pattern"));

/// Each file as the preprocessor spelt it, and whether it is a system header. The source comes first.
pub(super) struct Included(IndexMap<String, bool>);

impl Included {
    pub fn in_files<'a>(preprocessed: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut included = IndexMap::new();
        for file in preprocessed.into_iter().map(Path::new) {
            for entry in ENTRY.captures_iter(&std::fs::read(file).at("read", file)?) {
                included
                    .entry(unescaped(&entry[1]))
                    .or_insert(entry.get(2).is_some());
            }
        }
        Ok(Self(included))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Our own headers are left out, since they go with the `scratch` folder.
    pub fn rule(&self, invocation: &Invocation, scratch: &Path) -> String {
        let has_system = !invocation.has_any(&["-MM", "-MMD"]);
        let files = self.0.iter().filter(|&(path, &is_system)| {
            (has_system || !is_system) && !Path::new(path).starts_with(scratch)
        });
        let files = Vec::from_iter(files.map(|(path, _)| path.replace(' ', "\\ ")));
        let mut rule = format!(
            "{} : {}\n",
            self.target(invocation),
            files.join(" \\\n    ")
        );
        if invocation.has_any(&["-MP"]) {
            rule.extend(files.iter().skip(1).map(|header| format!("\n{header}:\n")));
        }
        rule
    }

    fn target(&self, invocation: &Invocation) -> String {
        let object = invocation
            .value("-o")
            .filter(|_| !invocation.has_any(&["-M", "-MM"]));
        let source = Path::new(self.paths().next().unwrap_or_default()).with_extension("o");
        let usual = source.file_name().unwrap_or_default().to_string_lossy();
        let target = invocation.value("-MT").or(object).unwrap_or(&usual);
        match invocation.value("-odir") {
            Some(folder) => format!("{folder}/{target}"),
            None => target.to_owned(),
        }
    }
}

/// Writes a rule where the rest of its step says, which is `> FILE` or nothing.
pub(super) fn write(rule: &str, redirection: &str, stdout: &mut Vec<u8>) -> Result<()> {
    match redirection.trim_start().strip_prefix("> ").map(Path::new) {
        Some(file) => std::fs::write(file, rule).at("write", file),
        None => Ok(stdout.write_all(rule.as_bytes())?),
    }
}

fn unescaped(path: &[u8]) -> String {
    let byte = |escape: &Captures| match escape[1] {
        [a, b, c] => [(a & 7) << 6 | (b & 7) << 3 | (c & 7)],
        _ => [escape[1][0]],
    };
    String::from_utf8_lossy(&ESCAPE.replace_all(path, byte)).into_owned()
}
