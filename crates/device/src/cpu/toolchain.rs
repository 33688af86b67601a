//! The host's C++ compiler: which it is, and what the user has added to it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use branchstat_base::cleanup::Scratch;
use branchstat_base::files::content_hash;
use branchstat_base::{Error, Result, settings, unavailable};
use regex::Regex;

use crate::cache::dependency::{Dependency, Stamp};

/// These make a compiler print its macros, its options and the folders that it searches.
const INQUIRY: [&str; 6] = ["-v", "-dM", "-E", "-x", "c++", "-"];
/// What g++ adds to its own options, on x86-64 and on AArch64.
const ADDED_BY_GCC: [&str; 3] = ["-shared-libgcc", "-mlittle-endian", "-mabi=lp64"];
/// An executable in `CXX` that is at most this large may be a script, and is known by its contents.
const MAX_SCRIPT_BYTES: u64 = 1 << 16;

pub(super) struct Toolchain {
    /// The executable and any arguments, as in `CXX="ccache g++"`, and then our own options.
    command: Vec<String>,
    pub version: String,
    /// A hash of all that it says of itself, which includes what `-march=native` means here.
    pub identity: String,
    /// Its predefined macros, as `#define` lines.
    macros: String,
    /// The options that `CXX` or a wrapper script adds, without any absolute paths.
    pub user_options: Vec<String>,
    /// Where it looks for headers, in order.
    pub include_folders: Vec<PathBuf>,
    /// Those of the folders that came with it or with the system.
    system_folders: Vec<PathBuf>,
}

impl Toolchain {
    /// The compiler in `CXX`, or else `c++`. It is always given `options`.
    pub fn find(options: &[&str]) -> Result<Self> {
        let chosen = settings::CXX.text().unwrap_or_default();
        let name = Some(chosen.trim()).filter(|name| !name.is_empty());
        let name = name.unwrap_or("c++");
        let unusable = |cause: &dyn std::fmt::Display| {
            unavailable!(
                "the CPU back end needs a C++ compiler, and `{name}` does not run: {cause}. \
                 Install one (on Debian, `apt install g++`), or set CXX to yours"
            )
        };
        let words = Vec::from_iter(name.split_whitespace().map(str::to_owned));
        let mut command = words.clone();
        // The compiler works in a folder of its own, where a relative path would lead nowhere.
        if command[0].contains('/') {
            command[0] = std::path::absolute(&command[0])?.display().to_string();
        }
        command.extend(options.iter().map(|&option| option.to_owned()));
        let scratch = Scratch::new()?;
        let output = scratch.output_of(start(&command, &scratch).args(INQUIRY));
        let output = output.map_err(|error| unusable(&error))?;
        let log = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            // Without `-v`, the compiler says only what is wrong.
            let output = scratch.output_of(start(&command, &scratch).args(&INQUIRY[1..]))?;
            return Err(unusable(&String::from_utf8_lossy(&output.stderr).trim()));
        }

        let macros = String::from_utf8_lossy(&output.stdout);
        let mut macros: Vec<_> = macros.lines().collect();
        macros.sort_unstable();
        let executables = words.iter().filter_map(|word| which::which(word).ok());
        let executables = Vec::from_iter(executables.filter_map(|path| Executable::at(&path)));
        let identity = (&words, &executables, &macros, without_working_folder(&log));
        let added = added_options(&log, options).unwrap_or_else(|| {
            let scripts = executables.iter().filter_map(Executable::as_option);
            let given = words.iter().skip_while(|word| !word.starts_with('-'));
            scripts.chain(given.cloned()).collect()
        });

        // The folders of options and of the environment come before that of the C++ library.
        let include_folders = include_folders(&log);
        let folders = include_folders.iter();
        let built_in = folders.skip_while(|folder| !folder.join("cstdio").is_file());
        let is_system = |folder: &&PathBuf| {
            let is_given = added.iter().any(|option| Path::new(option) == *folder);
            !is_given && !folder.ends_with("local/include")
        };
        Ok(Self {
            version: version(&macros).unwrap_or(name.to_owned()),
            identity: content_hash(&serde_json::to_vec(&identity).map_err(Error::other)?),
            macros: macros.join("\n"),
            user_options: added.iter().map(|option| without_paths(option)).collect(),
            system_folders: built_in.filter(is_system).cloned().collect(),
            include_folders,
            command,
        })
    }

    pub fn start(&self, scratch: &Scratch) -> Command {
        start(&self.command, scratch)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.macros.contains(&format!("#define {name} "))
    }

    /// Notes a header that the compiler has read.
    pub fn dependency(&self, path: PathBuf) -> Result<Dependency> {
        let searched = self.include_folders.iter();
        let holders = searched.filter(|folder| path.starts_with(folder));
        match holders.max_by_key(|folder| folder.as_os_str().len()) {
            Some(folder) if self.system_folders.contains(folder) => Dependency::installed(path),
            _ => Dependency::own(path),
        }
    }
}

fn start(words: &[String], scratch: &Scratch) -> Command {
    let mut command = Command::new(&words[0]);
    command.current_dir(scratch.path());
    // A worker may have been given this library to preload.
    command.env_remove("LD_PRELOAD");
    // The compiler's messages are parsed, so they must not be translated.
    command
        .args(&words[1..])
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
    command
}

/// An executable that `CXX` names.
#[derive(serde::Serialize)]
enum Executable {
    /// The hash of its text.
    Script(String),
    Binary(Stamp),
}

impl Executable {
    fn at(path: &Path) -> Option<Self> {
        let is_small = path.metadata().ok()?.len() <= MAX_SCRIPT_BYTES;
        match is_small.then(|| std::fs::read(path)) {
            Some(Ok(text)) if text.starts_with(b"#!") => Some(Self::Script(content_hash(&text))),
            _ => Stamp::of(path).ok().map(Self::Binary),
        }
    }

    /// What stands for a script's options where the compiler does not list them.
    fn as_option(&self) -> Option<String> {
        match self {
            Self::Script(hash) => Some(format!("(script {})", &hash[..16])),
            Self::Binary(_) => None,
        }
    }
}

fn version(macros: &[&str]) -> Option<String> {
    let mut lines = macros.iter();
    let version = lines.find_map(|line| line.strip_prefix("#define __VERSION__ "))?;
    let version = version.trim_matches('"');
    Some(match version.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!("g++ {version}"),
        false => version.to_owned(),
    })
}

/// The options that g++ says it was given, beyond `ours`. Other compilers do not say.
fn added_options(log: &str, ours: &[&str]) -> Option<Vec<String>> {
    let mut lines = log.lines();
    let list = lines.find_map(|line| line.strip_prefix("COLLECT_GCC_OPTIONS="))?;
    let mut options = shlex::split(list)?;
    for &own in ours.iter().chain(&INQUIRY).chain(&ADDED_BY_GCC) {
        // g++ lists `-DNAME` and `-Ifolder` as two words.
        let words = match own.split_at_checked(2) {
            Some((flag @ ("-D" | "-I" | "-U"), value)) => vec![flag, value],
            _ => vec![own],
        };
        if let Some(at) = options.windows(words.len()).rposition(|it| it == words) {
            options.drain(at..at + words.len());
        }
    }
    Some(options)
}

fn include_folders(log: &str) -> Vec<PathBuf> {
    let lines = log.lines();
    let lines = lines.skip_while(|line| !line.ends_with("search starts here:"));
    let lines = lines.take_while(|&line| line != "End of search list.");
    let folders = lines.filter_map(|line| line.strip_prefix(' '));
    folders
        .map(PathBuf::from)
        .filter(|it| it.is_absolute())
        .collect()
}

/// clang names the working folder among its options, though the code does not depend on it.
fn without_working_folder(log: &str) -> Vec<&str> {
    let words = log.split_whitespace();
    words
        .filter(|word| !word.contains("-compilation-dir"))
        .collect()
}

/// An option with `...` for each absolute path in it. The headers found there are recorded apart.
fn without_paths(option: &str) -> String {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(^(?:-\w+|@)?|[=,"])/[^=,"]*"#).expect("a valid pattern"));
    PATH.replace_all(option, "${1}...").into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_are_recorded_without_paths() {
        let given = [
            "-I/home/a",
            "/home/a b/c.h",
            "--sysroot=/a/b",
            "-DX=1/2",
            "-O2",
        ];
        let recorded = ["-I...", "...", "--sysroot=...", "-DX=1/2", "-O2"];
        assert_eq!(given.map(super::without_paths), recorded);
    }
}
