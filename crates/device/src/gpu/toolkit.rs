//! Finds what NVIDIA software and hardware this machine has.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use branchstat_base::files::folder_of;
use branchstat_base::settings::Setting;

/// The CUDA releases that work, newest first.
pub(super) const CUDA_MAJORS: [i32; 2] = [13, 12];

/// Whether an NVIDIA card is plugged in, whatever the state of its driver.
pub(super) fn has_card() -> bool {
    let starts =
        |file: PathBuf, prefix| fs::read_to_string(file).is_ok_and(|id| id.starts_with(prefix));
    let mut devices = fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten();
    devices.any(|d| {
        starts(d.path().join("vendor"), "0x10de") && starts(d.path().join("class"), "0x03")
    })
}

/// The folders that CUDA may be installed in. NVRTC, its headers and nvcc all come from these.
pub struct Toolkit {
    /// `PATH`, which comes first for nvcc.
    program_path: Vec<PathBuf>,
    /// `LD_LIBRARY_PATH`, which comes first for NVRTC.
    library_path: Vec<PathBuf>,
    /// Whole installs, with `bin`, `include` and `lib` or `lib64`, the most wanted first.
    installs: Vec<PathBuf>,
    /// The folders whose `lib/python*/site-packages` may have pip's packages.
    python_prefixes: Vec<PathBuf>,
    /// Gives any other such `site-packages`.
    ask_python: fn() -> Vec<PathBuf>,
}

impl Toolkit {
    /// The folders that the environment names, and the usual ones.
    pub fn find() -> Self {
        let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
        let mut toolkit = Self::from_settings(Setting::paths, &usual, python_path);
        let user = dirs::home_dir().map(|home| home.join(".local"));
        toolkit.python_prefixes.extend(user);
        toolkit
    }

    fn from_settings(
        paths: impl Fn(Setting) -> Vec<PathBuf>,
        usual: &[PathBuf],
        ask_python: fn() -> Vec<PathBuf>,
    ) -> Self {
        let listed =
            |names: &[&'static str]| Vec::from_iter(names.iter().flat_map(|it| paths(Setting(it))));
        let program_path = listed(&["PATH"]);
        let mut installs = listed(&["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]);
        installs.extend_from_slice(usual);
        let nvcc = nvcc_in(program_path.iter().cloned()).and_then(|it| it.canonicalize().ok());
        installs.extend(nvcc.and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())));
        Self {
            program_path,
            library_path: listed(&["LD_LIBRARY_PATH"]),
            installs,
            python_prefixes: listed(&["VIRTUAL_ENV", "CONDA_PREFIX"]),
            ask_python,
        }
    }

    /// The whole installs, and then pip's packages. Python is slow to start, so it is asked last.
    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let libraries = self.python_prefixes.iter().map(|it| it.join("lib"));
        let versions = libraries.flat_map(fs::read_dir).flatten().flatten();
        let usual = versions.map(|python| python.path().join("site-packages"));
        let packages = usual.chain(std::iter::once_with(self.ask_python).flatten());
        let of_pip =
            packages.flat_map(|it| ["nvidia/cu13", "nvidia/cuda_nvrtc"].map(|p| it.join(p)));
        self.installs.iter().cloned().chain(of_pip)
    }

    pub fn nvcc(&self) -> Option<PathBuf> {
        let in_roots = self.roots().map(|root| root.join("bin"));
        nvcc_in(self.program_path.iter().cloned().chain(in_roots))
    }

    /// The NVRTC libraries to try for a CUDA release. The last is a bare name, for the loader.
    pub(super) fn nvrtc_libraries(&self, major: i32) -> impl Iterator<Item = PathBuf> {
        let name = move || PathBuf::from(format!("libnvrtc.so.{major}"));
        let in_roots = self
            .roots()
            .flat_map(|it| [it.join("lib64"), it.join("lib")]);
        let folders = self.library_path.iter().cloned().chain(in_roots);
        let files = folders.map(move |folder| folder.join(name()));
        files.filter(|path| path.is_file()).chain([name()])
    }

    /// The folders of CUDA's own headers, such as cuRAND's, that go with an NVRTC library.
    pub(super) fn include_folders(&self, nvrtc: &Path) -> Vec<PathBuf> {
        let roots = match nvrtc.canonicalize() {
            Ok(library) => {
                let root = folder_of(folder_of(&library));
                // pip's packages for CUDA 12 stand side by side.
                let packages = ["curand", "cuda_runtime", "cuda_nvcc", "cuda_cccl"];
                let beside = packages.map(|package| root.with_file_name(package));
                [&[root.to_owned()], &beside[..]].concat()
            }
            Err(_) => self.installs.clone(),
        };
        let folders = roots
            .iter()
            .flat_map(|it| [it.join("include"), it.join("include/cccl")]);
        Vec::from_iter(folders.flat_map(fs::canonicalize))
    }
}

fn nvcc_in(mut folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    folders.find_map(|folder| which::which(folder.join("nvcc")).ok())
}

/// The folders that `python3` imports from.
fn python_path() -> Vec<PathBuf> {
    static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let mut python = Command::new("python3");
        python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
        let listed = python
            .env_remove("LD_PRELOAD")
            .output()
            .map(|output| output.stdout);
        let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
        let folders = listed.lines().map(PathBuf::from);
        folders.filter(|folder| folder.is_absolute()).collect()
    });
    FOLDERS.clone()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const PIP: &str = "VIRTUAL_ENV/lib/python3.12/site-packages/nvidia";

    /// Each variable names a folder of its own name under `top`, and `usual` is the system's.
    fn toolkit(top: &Path) -> Toolkit {
        let paths = |setting: Setting| vec![top.join(setting.0)];
        Toolkit::from_settings(paths, &[top.join("usual")], Vec::new)
    }

    fn install(file: PathBuf) -> PathBuf {
        fs::create_dir_all(folder_of(&file)).unwrap();
        fs::write(&file, "").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        file
    }

    #[test]
    fn nvcc_nvrtc_and_headers_come_from_the_first_root_that_has_them() {
        let scratch = tempfile::tempdir().unwrap();
        let top = &scratch.path().canonicalize().unwrap();
        assert_eq!(toolkit(top).nvcc(), None);
        let pip = format!("{PIP}/cu13");
        for root in [&pip, "usual", "CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME"] {
            let root = top.join(root);
            let nvcc = install(root.join("bin/nvcc"));
            let nvrtc = install(root.join("lib/libnvrtc.so.13"));
            install(root.join("include/curand.h"));
            let toolkit = toolkit(top);
            assert_eq!(toolkit.nvcc(), Some(nvcc));
            assert_eq!(toolkit.include_folders(&nvrtc), [root.join("include")]);
            assert_eq!(toolkit.nvrtc_libraries(13).next(), Some(nvrtc));
        }
    }

    #[test]
    fn the_search_paths_come_first_and_the_loader_last() {
        let scratch = tempfile::tempdir().unwrap();
        let top = &scratch.path().canonicalize().unwrap();
        install(top.join("CUDA_HOME/bin/nvcc"));
        install(top.join("CUDA_HOME/include/curand.h"));
        fs::create_dir(top.join("PATH")).unwrap();
        let nvcc = top.join("PATH/nvcc");
        std::os::unix::fs::symlink(install(top.join("linked/bin/nvcc")), &nvcc).unwrap();
        let pip = format!("{PIP}/cuda_nvrtc/lib");
        let libraries = ["LD_LIBRARY_PATH", "CUDA_HOME/lib64", "linked/lib64", &pip]
            .map(|folder| install(top.join(folder).join("libnvrtc.so.12")));
        install(top.join(PIP).join("curand/include/curand.h"));

        let toolkit = toolkit(top);
        assert_eq!(toolkit.nvcc(), Some(nvcc));
        let found = Vec::from_iter(toolkit.nvrtc_libraries(12));
        assert_eq!(found, [&libraries[..], &["libnvrtc.so.12".into()]].concat());
        let headers = |library: usize| toolkit.include_folders(&found[library]);
        assert_eq!(headers(3), [top.join(PIP).join("curand/include")]);
        assert_eq!(headers(4), [top.join("CUDA_HOME/include")]);
    }
}
