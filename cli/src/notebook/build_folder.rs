//! One kernel's build folder: its layout, its settings, and keeping it small.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::toolchain::Toolchain;

/// The crate that notebooks name in their first `:dep`.
pub const LIBRARY: &str = "branchstat";

/// Cargo never deletes what an old dependency left behind, so past this size we start again.
const SIZE_LIMIT_BYTES: u64 = 8 << 30;

/// evcxr's crate is a member of this workspace. That overrides evcxr's profile, and stops cargo
/// from adopting the crate into a workspace that happens to surround the cache.
const WORKSPACE: &str = r#"[workspace]
members = ["cell"]
resolver = "3"

[profile.dev]
opt-level = 2
debug = false
strip = "debuginfo"
rpath = true

[profile.dev.package."*"]
debug-assertions = false
overflow-checks = false
"#;

/// Cells only call into optimised dependencies, and compile twice as fast unoptimised.
const CARGO_CONFIG: &str = "[profile.dev.package.ctx]\nopt-level = 0\n";

/// The cargo proxy goes online when a `:dep` needs it, and nothing else has to.
const EVCXR_CONFIG: &str = "[evcxr]\noffline_mode = true\n";

/// The paths of a build folder. Only the holder of its claim may change it.
pub struct BuildFolder {
    pub root: PathBuf,
    host: String,
}

impl BuildFolder {
    pub fn new(root: PathBuf, host: &str) -> Self {
        let host = host.to_owned();
        Self { root, host }
    }

    /// The crate that evcxr writes each cell into.
    pub fn cell_crate(&self) -> PathBuf {
        self.root.join("cell")
    }

    pub fn target(&self) -> PathBuf {
        self.cell_crate().join("target")
    }

    fn artefacts(&self) -> PathBuf {
        self.target().join(&self.host).join("debug")
    }

    pub fn dependencies(&self) -> PathBuf {
        self.artefacts().join("deps")
    }

    /// Files that last only as long as one kernel.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// The file that cargo locks while it builds here.
    pub fn cargo_build_lock(&self) -> PathBuf {
        self.artefacts().join(".cargo-lock")
    }

    /// Records the compiler and settings that `target` was built with.
    fn stamp(&self) -> PathBuf {
        self.target().join("built-with")
    }

    fn suits(&self, toolchain: &Toolchain) -> bool {
        fs::read_to_string(self.stamp()).is_ok_and(|stamp| stamp == stamp_for(toolchain))
    }

    /// How many crates `toolchain` would find already compiled.
    pub fn warmth(&self, toolchain: &Toolchain) -> usize {
        if !self.suits(toolchain) {
            return 0;
        }
        entries(&self.dependencies(), "lib")
            .filter(|path| path.extension().is_some_and(|kind| kind == "rlib"))
            .count()
    }

    /// Whether the long build of the library's dependencies has been done, polars being its bulk.
    pub fn has_polars(&self, toolchain: &Toolchain) -> bool {
        self.suits(toolchain) && entries(&self.dependencies(), "libpolars-").next().is_some()
    }

    /// Drops what earlier kernels left that is of no more use, and writes the settings.
    pub fn prepare(&self, toolchain: &Toolchain) -> io::Result<()> {
        if !self.suits(toolchain) {
            remove(&self.target())?;
        } else if size_in_bytes(&self.target()) > SIZE_LIMIT_BYTES {
            eprintln!(
                "Emptying {}, which has grown too large",
                self.root.display()
            );
            remove(&self.target())?;
        }
        self.forget_crate("ctx")?;
        for compiled_cell in entries(&self.artefacts(), "libcode_") {
            remove(&compiled_cell)?;
        }
        remove(&self.scratch())?;
        remove(&self.root.join("Cargo.lock"))?;

        // The loader ignores a folder on the library path that was missing when it first looked.
        for folder in [
            self.dependencies(),
            self.scratch(),
            self.root.join(".cargo"),
        ] {
            fs::create_dir_all(folder)?;
        }
        fs::write(self.stamp(), stamp_for(toolchain))?;
        fs::write(self.root.join("Cargo.toml"), WORKSPACE)?;
        fs::write(self.root.join(".cargo/config.toml"), CARGO_CONFIG)?;
        fs::write(self.root.join("evcxr.toml"), EVCXR_CONFIG)
    }

    /// Notes which checkout the library comes from, and has it rebuilt if that changed.
    ///
    /// Every checkout's dylib gets the same file name, so on a return to an earlier checkout cargo
    /// would take the other's for up to date.
    pub fn use_checkout(&self, checkout: &str) -> io::Result<()> {
        let record = self.target().join("library-checkout");
        if fs::read_to_string(&record).is_ok_and(|last| last == checkout) {
            return Ok(());
        }
        self.forget_crate(LIBRARY)?;
        fs::write(record, checkout)
    }

    fn forget_crate(&self, name: &str) -> io::Result<()> {
        for records in [".fingerprint", "incremental"] {
            for path in entries(&self.artefacts().join(records), &format!("{name}-")) {
                remove(&path)?;
            }
        }
        Ok(())
    }
}

fn stamp_for(toolchain: &Toolchain) -> String {
    format!("{}\n{WORKSPACE}", toolchain.version)
}

/// The entries of `folder` whose names begin with `prefix`; none if there is no such folder.
fn entries(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let prefix = prefix.to_owned();
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        .map(|entry| entry.path())
}

fn size_in_bytes(folder: &Path) -> u64 {
    let all = WalkDir::new(folder).into_iter().flatten();
    all.filter_map(|entry| Some(entry.metadata().ok()?.len()))
        .sum()
}

/// Removes a file or a folder, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        unless_missing(fs::remove_dir_all(path))
    } else {
        unless_missing(fs::remove_file(path))
    }
}

/// Treats "no such file" as success.
pub fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
