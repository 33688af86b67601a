//! The headers under `kernels/include`, embedded so that the library needs no files.

/// The name that a compiler knows a header by, and its text.
type Header = (&'static str, &'static str);

macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../kernels/include/", $folder, $name)))),*]
    };
}

const COMMON: [Header; 2] = embed!("": "branchstat.cuh", "branchstat/signature.h");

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

#[cfg(target_os = "linux")]
pub(super) fn for_cpu() -> impl Iterator<Item = Header> {
    let own = embed!("cpu/":
        "assert.h", "atomics.h", "casts.h", "counters.h", "cuda_on_cpu.h", "curand_kernel.h",
        "curand_philox.h", "curand_xorwow.h", "curand_xorwow_jumps.h", "integers.h", "intrinsics.h",
        "fiber.h", "launch.h", "scheduler.h", "math_constants.h", "maths.h", "minmax.h", "refuse.h", "rewrites.h",
        "rounding.h", "special.h", "standard.h", "threads.h", "unsupported.h", "unsupported_simd.h",
        "vectors.h", "warp.h",
    );
    let aliases = [("cassert", "#include <assert.h>"), ("curand.h", "")];
    let runtime = RUNTIME.map(|name| (name, ""));
    COMMON.into_iter().chain(own).chain(aliases).chain(runtime)
}

pub(super) fn for_nvrtc() -> impl Iterator<Item = Header> {
    const STANDARD: &str = "assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib \
        cstring float.h limits.h math.h memory.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h";
    let own = embed!("": "nvrtc/standard.h", "nvrtc/type_traits.h");
    let names = STANDARD.split_whitespace().chain(RUNTIME);
    let stand_ins = names.map(|name| (name, "#include <nvrtc/standard.h>"));
    let traits = ("cuda/std/type_traits", "#include <nvrtc/type_traits.h>");
    COMMON
        .into_iter()
        .chain(own)
        .chain(stand_ins)
        .chain([traits])
}

/// The headers that a user's own code includes.
#[cfg(target_os = "linux")]
pub(crate) fn for_users() -> impl Iterator<Item = Header> {
    embed!("": "branchstat.cuh", "branchstat/marks.h").into_iter()
}

#[cfg(target_os = "linux")]
pub(crate) fn for_nvcc() -> impl Iterator<Item = Header> {
    let recorder = embed!("":
        "branchstat/program/channel.h", "branchstat/program/detour.h",
        "branchstat/program/driver.h", "branchstat/program/hooks.h",
        "branchstat/program/recorder.h",
    );
    COMMON.into_iter().chain(for_users()).chain(recorder)
}
