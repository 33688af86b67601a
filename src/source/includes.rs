//! A file's `#include`s, and which of them device code needs.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::tokens::{Tokens, extent};

pub(super) const PROBE_HEADER: &str = "branchstat.cuh";

/// How the headers of CUDA's device libraries begin, and how a word begins that shows them in use.
const DEVICE_LIBRARIES: [(&str, &[&str]); 16] = [
    ("assert.h", &["assert"]),
    ("cassert", &["assert"]),
    ("cooperative_groups", &["cooperative_groups"]),
    ("cub/", &["cub"]),
    ("cuComplex.h", &["cuC", "cuDoubleC", "cuFloatC", "make_cu"]),
    ("cuda/", &["cuda"]),
    ("cuda_awbarrier", &["nvcuda", "__mbarrier"]),
    (
        "cuda_bf16",
        &["nv_bfloat", "__nv_bfloat", "__bfloat", "__float2bfloat"],
    ),
    (
        "cuda_fp",
        &["half", "__half", "__float2half", "__floats2half", "__nv_fp"],
    ),
    ("cuda_pipeline", &["nvcuda", "__pipeline"]),
    ("cufft", &["cufft"]),
    ("curand_", &["curand"]),
    ("math_constants.h", &["CUDART_"]),
    ("mma.h", &["nvcuda", "half", "__half", "__nv_bfloat"]),
    ("nv/", &["NV_"]),
    ("thrust/", &["thrust"]),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Include {
    /// The whole directive.
    pub range: Range<usize>,
    /// The name with its quotes or brackets.
    pub name_range: Range<usize>,
    pub name: String,
    pub is_quoted: bool,
    /// Whether it is within an `#if` other than an include guard.
    pub is_optional: bool,
    /// The number of the program's file that it names, if it is one.
    pub file: Option<usize>,
}

impl Include {
    pub fn all(text: &str) -> Vec<Self> {
        let directives = Tokens::of(text).directives;
        let is_guarded =
            matches!(&directives[..], [a, b, ..] if a.name == "ifndef" && b.name == "define");
        let mut depth = -i32::from(is_guarded);
        let includes = directives.into_iter().filter_map(|directive| {
            depth +=
                i32::from(directive.name.starts_with("if")) - i32::from(directive.name == "endif");
            if directive.name != "include" {
                return None;
            }
            let name_range = extent(&directive.operands);
            let spelled = &text[name_range.clone()];
            let name = spelled.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])?;
            Some(Self {
                range: directive.range,
                name_range,
                name: name.replace('\\', "/"),
                is_quoted: spelled.starts_with('"'),
                is_optional: depth > 0,
                file: None,
            })
        });
        includes.collect()
    }

    pub fn is_probe_header(&self) -> bool {
        Path::new(&self.name).ends_with(PROBE_HEADER)
    }

    /// Whether it belongs to the system or to the host's side of CUDA.
    fn is_for_host(&self) -> bool {
        const CUDA: &str = "cuda.h cuda_ cudaD3D cudaEGL cudaGL cublas cudnn curand cusolver cusparse device_ \
            driver_ nccl npp nvToolsExt nvml nvrtc nvtx vector_";
        const C: &str = "errno float limits math memory mpi omp stdarg stdbool stddef stdint stdio \
            stdlib string time unistd windows";
        let name = self.name.as_str();
        CUDA.split_whitespace().any(|start| name.starts_with(start))
            || name
                .strip_suffix(".h")
                .is_some_and(|stem| C.split_whitespace().any(|c| c == stem))
            || name.starts_with("sys/")
            || !name.contains('.')
            || Path::new("/usr/include").join(name).is_file()
    }
}

pub(super) enum Fate {
    /// One of the program's own files, or the probe header.
    Local,
    Library,
    Unneeded,
    /// It is nowhere to be found, and is taken to be a library of the host's.
    Missing,
}

/// `mentions` are the words of the device code. Each back end has the standard library that device
/// code can use without any `#include`.
pub(super) fn fate(include: &Include, mentions: &HashSet<&str>) -> Fate {
    let mut libraries = DEVICE_LIBRARIES.iter();
    match libraries.find(|(start, _)| include.name.starts_with(start)) {
        _ if include.file.is_some() || include.is_probe_header() => Fate::Local,
        Some((_, signs)) if is_used(signs, mentions) => Fate::Library,
        Some(_) => Fate::Unneeded,
        None if include.is_for_host() => Fate::Unneeded,
        // The compiler will say that it is missing, unless the preprocessor passes it by.
        None if include.is_quoted => Fate::Library,
        None => Fate::Missing,
    }
}

/// The headers of number types that device code uses, and gets only through a host library's.
pub(super) fn implied(include: &Include, mentions: &HashSet<&str>) -> Vec<&'static str> {
    let libraries = ["cublas", "cudnn", "cusolver", "cusparse"];
    let is_library =
        include.file.is_none() && libraries.iter().any(|l| include.name.starts_with(l));
    let is_needed = |header: &&str| {
        let mut own = DEVICE_LIBRARIES
            .iter()
            .filter(|(start, _)| header.starts_with(start));
        is_library && own.any(|(_, signs)| is_used(signs, mentions))
    };
    ["cuComplex.h", "cuda_bf16.h", "cuda_fp16.h"]
        .into_iter()
        .filter(is_needed)
        .collect()
}

fn is_used(signs: &[&str], mentions: &HashSet<&str>) -> bool {
    // A short word, such as `cub`, begins too many others.
    signs.iter().any(
        |sign| match sign.chars().all(char::is_lowercase) && sign.len() < 5 {
            true => mentions.contains(sign) || mentions.contains(format!("{sign}2").as_str()),
            false => mentions.iter().any(|word| word.starts_with(sign)),
        },
    )
}

pub(super) fn is_device_namespace(name: &str) -> bool {
    [
        "std",
        "cooperative_groups",
        "cub",
        "cuda",
        "nvcuda",
        "wmma",
        "branchstat",
    ]
    .contains(&name)
}

/// A CUDA toolkit's headers are no part of the user's program, though builds often name their folder.
pub(super) fn is_toolkit(folder: &Path) -> bool {
    let signs = ["cuda_runtime_api.h", "../cuda_runtime_api.h"];
    signs.iter().any(|sign| folder.join(sign).is_file())
}
