//! `branchstat doctor`: what is installed, what is missing, and how to get it.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, ensure};
use branchstat::{Device, DeviceKind, GpuSetup};
use walkdir::WalkDir;

use crate::output::print;

struct Finding {
    name: &'static str,
    /// What was found, or what is wrong and its fix.
    outcome: Result<String, String>,
    /// Whether kernels cannot run on this machine without it.
    is_needed: bool,
}

impl Finding {
    fn new(name: &'static str, outcome: Result<String, impl Display>) -> Self {
        Self {
            name,
            outcome: outcome.map_err(|error| format!("{error:#}")),
            is_needed: false,
        }
    }

    fn needed_if(self, is_needed: bool) -> Self {
        Self { is_needed, ..self }
    }

    fn is_problem(&self) -> bool {
        self.is_needed && self.outcome.is_err()
    }

    fn line(&self) -> String {
        let (state, words) = match &self.outcome {
            Ok(found) => ("ok", found),
            Err(fix) if self.is_needed => ("NEEDED", fix),
            Err(fix) => ("missing", fix),
        };
        let words = words.replace(char::is_control, " ");
        format!("  {:<13}{state:<9}{words}", self.name)
    }
}

pub fn doctor() -> Result<()> {
    let gpu = GpuSetup::find();
    let device = DeviceKind::auto()?;
    let wants_gpu = device == DeviceKind::Gpu;
    let cpu = Device::cpu().map(|device| device.info().compiler.clone());
    let sections = [
        (
            "Kernels on a GPU",
            vec![
                Finding::new("driver", gpu.driver).needed_if(wants_gpu),
                Finding::new("card", gpu.card).needed_if(wants_gpu),
                Finding::new("NVRTC", gpu.nvrtc).needed_if(wants_gpu),
                Finding::new("headers", gpu.headers),
            ],
        ),
        (
            "Kernels on the CPU",
            vec![Finding::new("C++", cpu).needed_if(!wants_gpu)],
        ),
        ("Your own program", vec![Finding::new("nvcc", nvcc())]),
        ("Notebooks", notebooks()),
        (
            "Compiled kernels and notebook builds",
            vec![Finding::new("cache", cache(&branchstat::cache_dir()))],
        ),
    ];
    for (heading, findings) in &sections {
        let lines = Vec::from_iter(findings.iter().map(Finding::line));
        print(format_args!("{heading}\n{}", lines.join("\n")))?;
    }

    let mut findings = sections.iter().flat_map(|(_, findings)| findings);
    ensure!(
        !findings.any(Finding::is_problem),
        "kernels cannot run on the {device} until it has what is marked NEEDED"
    );
    print(format_args!("\nKernels will run on the {device}."))
}

fn nvcc() -> branchstat::Result<String> {
    Ok(branchstat::Nvcc::find()?.path().display().to_string())
}

#[cfg(not(feature = "notebook"))]
fn notebooks() -> Vec<Finding> {
    vec![Finding::new("notebooks", Err(crate::notebook::LEFT_OUT))]
}

#[cfg(feature = "notebook")]
fn notebooks() -> Vec<Finding> {
    use branchstat_notebook::{self as notebook, Toolchain};

    let toolchain = Toolchain::find();
    let toolchain = (toolchain.as_ref())
        .map_err(|error| format!("{error:#}. Install Rust from https://rustup.rs"));
    let source = toolchain.clone().map_err(|_| "it comes with Rust");
    let source = source.and_then(|toolchain| {
        let found = notebook::std_source_of(toolchain).map(|path| path.display().to_string());
        found.ok_or("the first notebook installs it, as does `rustup component add rust-src`")
    });
    let jupyter = notebook::installed_jupyter().map(|path| path.display().to_string());
    let jupyter = jupyter.ok_or(match which::which("python3") {
        Ok(_) => "`branchstat lab` installs it in the cache, and `notebook` needs none",
        Err(_) => {
            "for `branchstat lab`, install Python 3 with its venv module. `notebook` needs none"
        }
    });
    vec![
        Finding::new("Rust", toolchain.map(|found| found.version.clone())),
        Finding::new("rust-src", source),
        Finding::new("JupyterLab", jupyter),
    ]
}

fn cache(folder: &Path) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|path| path.exists());
    // The file has no name, so nothing is left of it.
    tempfile::tempfile_in(nearest.unwrap_or(&folder)).map_err(|error| {
        anyhow::anyhow!(
            "cannot write to {}: {}. Set BRANCHSTAT_CACHE_DIR to another folder",
            folder.display(),
            error.kind()
        )
    })?;
    // The rest of the folder may be the user's.
    let parts = ["branchstat-kernels", "cells", "jupyter"];
    let files = parts
        .iter()
        .flat_map(|part| WalkDir::new(folder.join(part)))
        .flatten();
    let files = files.filter(|entry| entry.file_type().is_file());
    let bytes: u64 = files
        .flat_map(|file| file.metadata())
        .map(|file| file.len())
        .sum();
    Ok(format!(
        "{}, with {} MB in {}. What branchstat keeps there can be deleted while nothing runs",
        folder.display(),
        bytes.div_ceil(1_000_000),
        parts.map(|part| format!("{part}/")).join(", ")
    ))
}
