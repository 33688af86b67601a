//! Finds what NVIDIA software and hardware this machine has.

use std::env::{split_paths, var_os};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use branchstat_base::files::folder_of;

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

/// The NVRTC libraries to try for a CUDA release: those chosen by the environment, then those in
/// the usual places, then whatever the loader finds.
pub(super) fn nvrtc_libraries(major: i32) -> impl Iterator<Item = PathBuf> {
    let name = PathBuf::from(format!("libnvrtc.so.{major}"));
    let toolkits = roots().chain(toolkit_of_nvcc());
    let in_toolkits = toolkits.flat_map(|root| ["lib64", "lib"].map(|lib| root.join(lib)));
    let of_pip = python_folders().flat_map(|packages| {
        ["cu13", "cuda_nvrtc"].map(|package| packages.join(format!("nvidia/{package}/lib")))
    });
    let folders = listed_in("LD_LIBRARY_PATH")
        .chain(in_toolkits)
        .chain(of_pip);
    let by_loader = name.clone();
    let files = folders.map(move |folder| folder.join(&name));
    files.filter(|path| path.is_file()).chain([by_loader])
}

/// The folders of CUDA's own headers, such as cuRAND's, that go with an NVRTC library.
pub(super) fn include_folders(nvrtc: &Path) -> Vec<PathBuf> {
    let installs: Vec<_> = match nvrtc.canonicalize() {
        // pip's packages for CUDA 12 stand side by side.
        Ok(library) => [
            "..",
            "../../curand",
            "../../cuda_runtime",
            "../../cuda_nvcc",
            "../../cuda_cccl",
        ]
        .map(|relative| folder_of(&library).join(relative))
        .into(),
        Err(_) => roots().collect(),
    };
    let folders = installs
        .iter()
        .flat_map(|root| ["include", "include/cccl"].map(|i| root.join(i)));
    folders
        .filter_map(|folder| folder.canonicalize().ok())
        .collect()
}

/// An empty entry is left out, so that no library is loaded from the working folder by accident.
fn listed_in(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths = Vec::from_iter(split_paths(&var_os(variable).unwrap_or_default()));
    paths.retain(|path| !path.as_os_str().is_empty());
    paths.into_iter()
}

fn roots() -> impl Iterator<Item = PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter();
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    chosen.flat_map(listed_in).chain(usual)
}

fn toolkit_of_nvcc() -> Option<PathBuf> {
    let nvcc = listed_in("PATH").find_map(|folder| folder.join("nvcc").canonicalize().ok())?;
    Some(nvcc.parent()?.parent()?.to_owned())
}

/// Where pip puts packages: in the active environment, for the user, or wherever else `python3`
/// looks. That is slow to start, so it is asked last, and once.
fn python_folders() -> impl Iterator<Item = PathBuf> {
    static OF_PYTHON: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let mut python = Command::new("python3");
        python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
        let listed = python.output().map(|output| output.stdout);
        let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
        let folders = listed.lines().map(PathBuf::from);
        folders.filter(|folder| folder.is_absolute()).collect()
    });
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter();
    let user = dirs::home_dir().map(|home| home.join(".local"));
    let prefixes = active.flat_map(listed_in).chain(user);
    let versions = prefixes.flat_map(|prefix| fs::read_dir(prefix.join("lib")));
    let usual = (versions.flatten().flatten()).map(|python| python.path().join("site-packages"));
    usual.chain(std::iter::once_with(|| OF_PYTHON.clone()).flatten())
}
