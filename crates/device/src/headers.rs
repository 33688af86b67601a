//! The headers under `kernels/include`, embedded so that the library needs no files.

use branchstat_source::DeviceCode;

/// The name that a compiler knows a header by, and its text.
type Header = (&'static str, &'static str);

macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../include/", $folder, $name)))),*]
    };
}

/// Headers of libcu++ that the host's own library can stand for.
macro_rules! in_cuda_std {
    ($($name:literal),* $(,)?) => {
        [$((
            concat!("cuda/std/", $name),
            concat!("#include <", $name, ">\nnamespace cuda::std { using namespace ::std; }"),
        )),*]
    };
}

const COMMON: [Header; 4] = embed!("": "branchstat.cuh", "branchstat/automatic.cuh", "branchstat/signature.h", "branchstat/witness.cuh");

pub(crate) const HEAP_SOURCE: &str = include_str!("../include/branchstat/heap.cuh");

/// cuFFT is a host library, but kernels take its types.
const FFT: [Header; 2] = [
    ("cufft.h", include_str!("../include/branchstat/fft_types.h")),
    ("cufftXt.h", "#include <cufft.h>"),
];

/// Headers of CUDA's host side, which kernel files include out of habit.
const RUNTIME: [&str; 7] = [
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "vector_functions.h",
    "vector_types.h",
];

pub(crate) fn for_cpu() -> impl Iterator<Item = Header> {
    let own = embed!("cpu/":
        "assert.h", "atomics.h", "casts.h", "counters.h", "cuda_on_cpu.h", "curand_kernel.h",
        "curand_philox.h", "curand_xorwow.h", "integers.h", "intrinsics.h",
        "fiber.h", "heap.h", "launch.h", "scheduler.h", "math_constants.h", "maths.h", "minmax.h", "printf.h", "rewrites.h",
        "rounding.h", "special.h", "standard.h", "threads.h",
        "vectors.h", "warp.h", "cuComplex.h", "cooperative_groups.h", "cooperative_groups/reduce.h",
        "cooperative_groups/scan.h",
    );
    let heap = [("branchstat/heap.cuh", HEAP_SOURCE)];
    let libraries = embed!("cpu/":
        "cooperative_groups/memcpy_async.h", "cub/cub.cuh",
        "cuda/aligned_size.h", "cuda/atomic", "cuda/barrier",
        "cuda/functional", "cuda/pipeline", "cuda_bf16.h", "cuda_fp16.h", "cuda_pipeline.h",
        "mma.h", "narrow/format.h",
        "narrow/types.h", "ptx.h", "team.h", "call_path.h", "replaced.h", "shared.h", "undefined.h",
    );
    let aliases = [
        ("cassert", "#include <assert.h>"),
        ("curand.h", ""),
        ("cuda/std/atomic", "#include <cuda/atomic>"),
        ("cuda/std/functional", "#include <cuda/functional>"),
    ];
    let from_the_host = in_cuda_std!(
        "algorithm",
        "array",
        "cassert",
        "cfloat",
        "climits",
        "cmath",
        "complex",
        "cstddef",
        "cstdint",
        "cstdlib",
        "cstring",
        "initializer_list",
        "limits",
        "numeric",
        "optional",
        "ratio",
        "tuple",
        "type_traits",
        "utility",
    );
    let cub = "cub/block/block_load.cuh cub/block/block_radix_sort.cuh cub/block/block_reduce.cuh \
        cub/block/block_scan.cuh cub/block/block_store.cuh cub/thread/thread_operators.cuh \
        cub/util_type.cuh cub/version.cuh cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh";
    let cub = cub.split_whitespace();
    let runtime = RUNTIME.map(|name| (name, ""));
    COMMON
        .into_iter()
        .chain(own)
        .chain(FFT)
        .chain(libraries)
        .chain(heap)
        .chain(aliases)
        .chain(from_the_host)
        .chain(cub.map(|name| (name, "#include <cub/cub.cuh>")))
        .chain(runtime)
}

/// `has_libcu` tells whether the code uses libcu++, which stands in for nothing then.
pub(crate) fn for_nvrtc(has_libcu: bool) -> impl Iterator<Item = Header> {
    const STANDARD: &str = "assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib \
        cstring float.h limits.h math.h memory.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h";
    let own =
        embed!("": "nvrtc/standard.h", "nvrtc/type_traits.h", "nvrtc/cub.h", "nvrtc/algorithm.h");
    let names = STANDARD.split_whitespace().chain(RUNTIME);
    let stand_ins = names.map(|name| (name, "#include <nvrtc/standard.h>"));
    let traits = ("cuda/std/type_traits", "#include <nvrtc/type_traits.h>");
    let cub = ("cub/cub.cuh", "#include <nvrtc/cub.h>");
    let own = COMMON
        .into_iter()
        .chain(own)
        .chain(stand_ins)
        .chain(FFT)
        .chain([cub]);
    own.chain((!has_libcu).then_some(traits))
}

/// A hash that tells when these headers have changed.
pub(crate) fn hash(headers: impl Iterator<Item = Header>) -> String {
    let mut hash = blake3::Hasher::new();
    for (name, text) in headers {
        hash.update(name.as_bytes()).update(text.as_bytes());
    }
    hash.finalize().to_hex().to_string()
}

/// The parts of the C++ library that device code can use, and the names in each. Both back ends
/// always have `move`, `forward` and `initializer_list`.
const STANDARD_LIBRARY: [(&str, &str); 8] = [
    ("algorithm", "clamp max min"),
    ("array", "array"),
    ("complex", "arg complex conj imag norm polar real"),
    (
        "functional",
        "divides equal_to greater less minus multiplies plus",
    ),
    ("limits", "numeric_limits"),
    ("tuple", "get make_tuple tie tuple"),
    (
        "type_traits",
        "bool_constant common_type conditional decay enable_if false_type integral_constant \
         is_arithmetic is_base_of is_const is_convertible is_enum is_floating_point is_integral \
         is_pointer is_same is_signed is_trivially_copyable is_unsigned is_void make_signed \
         make_unsigned remove_const remove_cv remove_pointer remove_reference true_type \
         underlying_type void_t",
    ),
    (
        "utility",
        "declval index_sequence integer_sequence make_index_sequence make_pair pair swap",
    ),
];

/// The standard headers that this code needs, whatever it includes, and the names that it uses.
pub(crate) fn standard_library(
    code: &DeviceCode,
) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let headers = STANDARD_LIBRARY.into_iter().map(|(header, names)| {
        let names = names.split_whitespace();
        let names = names.flat_map(|name| ["", "_t", "_v"].map(|suffix| format!("{name}{suffix}")));
        (
            header,
            names
                .filter(|name| code.takes_from_std(name))
                .collect::<Vec<_>>(),
        )
    });
    headers.filter(|(_, names)| !names.is_empty())
}

/// The headers that a user's own code includes.
pub fn for_users() -> impl Iterator<Item = Header> {
    embed!("": "branchstat.cuh", "branchstat/marks.h").into_iter()
}

/// What a user's own build is given.
pub fn for_programs() -> impl Iterator<Item = Header> {
    COMMON.into_iter().chain(embed!("": "branchstat/marks.h"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn every_header_is_embedded() -> std::io::Result<()> {
        let embedded = for_cpu().chain(for_nvrtc(false)).chain(for_programs());
        let embedded = Vec::from_iter(embedded.map(|(_, text)| text));
        let mut paths = vec![PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("include")];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                for entry in fs::read_dir(path)? {
                    paths.push(entry?.path());
                }
            } else if path.extension().is_none_or(|extension| extension != "cu") {
                let is_embedded = embedded.contains(&fs::read_to_string(&path)?.as_str());
                assert!(is_embedded, "headers.rs does not list {path:?}");
            }
        }
        Ok(())
    }
}
