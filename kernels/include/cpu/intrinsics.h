// CUDA's intrinsics: fast maths, cache hints and the clock here, and the rest by kind.
#pragma once

#include <time.h>

#include <type_traits>

#include "casts.h"
#include "integers.h"
#include "rounding.h"
#include "standard.h"

// The fast functions are more accurate here than on the GPU, but give NaN in the same places. With
// C linkage and noexcept they define the names that glibc declares for its own use.
extern "C" {
inline float __expf(float x) noexcept { return expf(x); }
inline float __exp10f(float x) noexcept { return exp10f(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float __log10f(float x) noexcept { return log10f(x); }
inline float __sinf(float x) noexcept { return sinf(x); }
inline float __cosf(float x) noexcept { return cosf(x); }
inline float __tanf(float x) noexcept { return tanf(x); }
inline float __tanhf(float x) noexcept { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }
// Unlike powf, this is NaN for any negative base, and for 0 to the power 0.
inline float __powf(float x, float y) noexcept { return exp2f(y * log2f(x)); }
}

// The GPU multiplies by a reciprocal, which it flushes to zero for a huge divisor.
inline float __fdividef(float x, float y) {
  return fabsf(y) > 0x1p126f ? x * copysignf(0.f, y) : x / y;
}

inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1.f) : 0.f; }

#define BRANCHSTAT_LOAD(name)       \
  template <class T>                \
  inline T name(const T* address) { \
    return *address;                \
  }
// Loads that bypass the GPU's first cache are used to poll, so they must not leave a loop.
#define BRANCHSTAT_FRESH_LOAD(name)          \
  template <class T>                         \
  inline T name(const T* address) {          \
    __atomic_signal_fence(__ATOMIC_SEQ_CST); \
    return *address;                         \
  }
// The stored value takes no part in deducing T, so that it converts to the pointer's type.
#define BRANCHSTAT_STORE(name)                              \
  template <class T>                                        \
  inline void name(T* address, std::remove_cv_t<T> value) { \
    *address = value;                                       \
  }
BRANCHSTAT_LOAD(__ldg)
BRANCHSTAT_LOAD(__ldca)
BRANCHSTAT_LOAD(__ldcs)
BRANCHSTAT_LOAD(__ldlu)
BRANCHSTAT_FRESH_LOAD(__ldcg)
BRANCHSTAT_FRESH_LOAD(__ldcv)
BRANCHSTAT_STORE(__stwb)
BRANCHSTAT_STORE(__stcg)
BRANCHSTAT_STORE(__stcs)
BRANCHSTAT_STORE(__stwt)
#undef BRANCHSTAT_STORE
#undef BRANCHSTAT_FRESH_LOAD
#undef BRANCHSTAT_LOAD

// Nanoseconds, as if the GPU ran at 1 GHz.
inline long long clock64() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}
