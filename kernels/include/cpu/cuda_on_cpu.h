// CUDA for the host compiler. The CPU back end puts this in front of the user's file.
//
// A file such as `cpu/nan.rs`, where these headers name one, is in `crates/device/src`.
#pragma once

#include <new>

#include "atomics.h"
#include "intrinsics.h"
#include "maths.h"
#include "vectors.h"

#include "counters.h"
#include "launch.h"
#include "printf.h"
#include "ptx.h"
#include "rewrites.h"
#include "threads.h"
#include "undefined.h"
#include "warp.h"

#define BRANCHSTAT_CPU 1
// Kernels take the paths that they would take on a card with independently scheduled threads.
#define __CUDACC__ 1
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 700
#endif
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000

// C++17 dropped this keyword, and nvcc still takes it.
#define register
#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// Not always_inline, which refuses recursion that nvcc accepts.
#define __forceinline__ inline
// Empty, because libstdc++ spells its own attribute this way.
#define __noinline__
// A system thread runs one block at a time.
#define __shared__ thread_local

#include "assert.h"
#include "heap.h"

// Inline PTX is refused here, and other features in `cpu/lacking.rs`. The system's
// headers use two of its spellings, so those are warnings, which are silent in such headers.
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define asm _Pragma("GCC error \"the CPU back end lacks inline PTX (asm); run this kernel on a GPU\"") asm
#define BRANCHSTAT_WARN_OF_PTX \
  _Pragma("GCC warning \"the CPU back end lacks inline PTX; run this kernel on a GPU\"")
#define __asm__ BRANCHSTAT_WARN_OF_PTX __asm__
#define __asm BRANCHSTAT_WARN_OF_PTX __asm
#ifdef __clang__
#pragma clang diagnostic pop
#endif
