//! Finds what NVIDIA software and hardware this machine has.

use std::env::{split_paths, var_os};
use std::fs;
use std::path::{Path, PathBuf};

use crate::files::folder_of;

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
pub(super) fn nvrtc_libraries(major: i32) -> Vec<PathBuf> {
    let name = format!("libnvrtc.so.{major}");
    let library_path = var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let in_roots = roots().flat_map(|root| ["lib64", "lib"].map(|lib| root.join(lib)));
    let folders = split_paths(&library_path)
        .chain(in_roots)
        .chain(pip_folders());
    let found = folders
        .map(|folder| folder.join(&name))
        .filter(|path| path.is_file());
    let mut libraries: Vec<_> = found.collect();
    libraries.push(name.into());
    libraries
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

fn roots() -> impl Iterator<Item = PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(var_os);
    chosen
        .map(PathBuf::from)
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from))
}

/// Where `pip install nvidia-cuda-nvrtc` puts it, in the active environment or for the user.
fn pip_folders() -> impl Iterator<Item = PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(var_os)
        .map(PathBuf::from);
    let prefixes = active.chain(dirs::home_dir().map(|home| home.join(".local")));
    let pythons = prefixes
        .flat_map(|prefix| fs::read_dir(prefix.join("lib")))
        .flatten()
        .flatten();
    pythons.flat_map(|python| {
        ["cu13", "cuda_nvrtc"].map(|package| {
            python
                .path()
                .join(format!("site-packages/nvidia/{package}/lib"))
        })
    })
}
