//! One kernel's build folder: its layout, its settings, and keeping it small.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::files::{self, entries, files_under, holds, modified, remove};
use super::target_layout::ProfileFolder;

/// Cargo never deletes what an old dependency left behind, so past this size we start again.
const SIZE_LIMIT_BYTES: u64 = 8 << 30;

/// Cells mostly call into optimised dependencies, and compile twice as fast unoptimised.
const EVCXR_CONFIG: &str = "[evcxr]\nopt_level = \"0\"\n";

/// The paths of a build folder. Only the holder of its lease may change it.
pub struct BuildFolder {
    pub root: PathBuf,
}

impl BuildFolder {
    /// The crate that evcxr writes each cell into.
    pub fn cell_crate(&self) -> PathBuf {
        self.root.join("cell")
    }

    /// Where cargo builds the `:dep`s.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// What cargo has built here. The profile is the command's, so that its crates can be reused.
    pub fn compiled(&self) -> ProfileFolder {
        let name = ProfileFolder::of_command().0;
        ProfileFolder(self.target().join(name.file_name().unwrap_or_default()))
    }

    /// Holds the library in the form that cells load.
    pub fn shared(&self) -> PathBuf {
        self.root.join("shared")
    }

    /// Files that last only as long as one kernel.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// Take this lock to change the workspace or the target, or to copy them for another kernel.
    pub fn lock_contents(&self) -> io::Result<File> {
        files::lock(&self.root.join("work.lock"))
    }

    fn stamp(&self) -> PathBuf {
        self.target().join("built-with")
    }

    /// The version of rustc that the folder was prepared for.
    pub fn compiler(&self) -> io::Result<String> {
        fs::read_to_string(self.stamp())
    }

    /// The size of what this version of rustc has compiled here.
    pub fn reusable_bytes(&self, compiler: &str) -> u64 {
        if !holds(&self.stamp(), compiler) {
            return 0;
        }
        let files = files_under(&self.root, "target").map(|file| self.root.join(file));
        files.flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    /// Deletes earlier kernels' leftovers, and writes evcxr's settings.
    pub fn prepare(&self, compiler: &str) -> io::Result<()> {
        if !(1..=SIZE_LIMIT_BYTES).contains(&self.reusable_bytes(compiler)) {
            remove(&self.root)?;
        }
        let mut libraries: Vec<PathBuf> = entries(&self.shared()).collect();
        libraries.sort_by_key(|path| modified(path).ok());
        libraries.pop();
        for unwanted in libraries.into_iter().chain([self.scratch()]) {
            remove(&unwanted)?;
        }
        // The loader ignores a folder on the library path that was missing when it first looked.
        for folder in [self.compiled().0, self.shared(), self.scratch()] {
            fs::create_dir_all(folder)?;
        }
        fs::write(self.stamp(), compiler)?;
        fs::write(self.root.join("evcxr.toml"), EVCXR_CONFIG)
    }
}
