//! The files that a compiler reads by itself, beyond those that it is handed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use branchstat_source::{DeviceCode, Environment, source_hash};
use indexmap::IndexSet;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// A file as it was when a compiler read it.
#[derive(Serialize, Deserialize)]
pub enum Dependency {
    /// Part of the system or a toolkit. These are many, so only their sizes and times are checked.
    Installed(PathBuf, Stamp),
    /// A header of the user's, with the hash of its text.
    Own(PathBuf, String),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, SystemTime);

impl Stamp {
    pub fn of(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).at("read", path)?;
        Ok(Self(metadata.len(), metadata.modified().at("read", path)?))
    }
}

impl Dependency {
    pub fn installed(path: PathBuf) -> Result<Self> {
        Stamp::of(&path).map(|stamp| Self::Installed(path, stamp))
    }

    pub fn own(path: PathBuf) -> Result<Self> {
        source_hash(&path).map(|hash| Self::Own(path, hash))
    }

    pub fn is_unchanged(&self) -> bool {
        match self {
            Self::Installed(path, stamp) => Stamp::of(path).is_ok_and(|now| now == *stamp),
            Self::Own(path, hash) => source_hash(path).is_ok_and(|now| now == *hash),
        }
    }

    pub fn was_edited_since(&self, start: SystemTime) -> bool {
        let (Self::Installed(path, _) | Self::Own(path, _)) = self;
        Stamp::of(path).is_ok_and(|Stamp(_, time)| (start..=SystemTime::now()).contains(&time))
    }
}

/// What results record of a compile with these dependencies and options.
pub fn environment(dependencies: &[Dependency], options: &[String]) -> Environment {
    let mut environment = Environment::default();
    environment.options = options.to_vec();
    for dependency in dependencies {
        if let Dependency::Own(path, hash) = dependency {
            environment.add_header(path, hash.clone());
        }
    }
    environment
}

/// Where a compiler that searches `folders` would find each header that the code leaves to it. A
/// list of dependencies cannot show that a header has appeared, so a cache's key holds this.
pub fn locations(code: &DeviceCode, folders: &[PathBuf]) -> Vec<Option<String>> {
    let paths = code
        .libraries()
        .chain(code.sought())
        .map(|name| locate(name, folders));
    Vec::from_iter(paths.map(|path| Some(path?.display().to_string())))
}

fn locate(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let mut paths = folders.iter().map(|folder| folder.join(name));
    paths.find(|path| path.is_file())
}

/// The files in `folders` that the `names` may lead to, under any macros. This is for NVRTC, which
/// does not say what it has read. It takes a header from `handed` before it looks in a folder.
pub fn reachable<'a>(
    names: impl Iterator<Item = &'a str>,
    handed: &[(String, String)],
    folders: &[PathBuf],
) -> IndexSet<PathBuf> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)"#).expect("a valid pattern")
    });
    // Each name, with the folder that it is looked for in first.
    let mut wanted: IndexSet<_> = names
        .map(|name| (name.to_owned(), None::<PathBuf>))
        .collect();
    let (mut found, mut next) = (IndexSet::new(), 0);
    while let Some((name, beside)) = wanted.get_index(next).cloned() {
        next += 1;
        let path = locate(&name, beside.as_slice()).or_else(|| locate(&name, folders));
        let path = path.and_then(|path| path.canonicalize().ok());
        let (text, folder) = match (handed.iter().find(|(own, _)| *own == name), path) {
            (Some((_, text)), _) => (text.clone(), None),
            (None, Some(path)) if found.insert(path.clone()) => {
                let bytes = fs::read(&path).unwrap_or_default();
                (
                    String::from_utf8_lossy(&bytes).into(),
                    path.parent().map(Path::to_owned),
                )
            }
            _ => continue,
        };
        for include in INCLUDE.captures_iter(&text) {
            let beside = folder.clone().filter(|_| &include[1] == "\"");
            wanted.insert((include[2].to_owned(), beside));
        }
    }
    found
}
