// Functions of the C library whose results in edge cases differ from a GPU's.
#pragma once

#include "casts.h"
#include "standard.h"

// The overloads in `std` reach these by symbol, so a copy is kept under a name that libm lacks.
#define BRANCHSTAT_REPLACE(Result, name, parameters, ...)                                  \
  extern "C" Result name parameters noexcept __asm__("branchstat_" #name);                 \
  extern "C" inline __attribute__((used, always_inline)) Result name parameters noexcept { \
    return __VA_ARGS__;                                                                    \
  }

#define BRANCHSTAT_SATURATED(round, Real)                                                         \
  BRANCHSTAT_REPLACE(long, l##round, (Real x), branchstat::cpu::saturate_to<long>(round(x)))      \
  BRANCHSTAT_REPLACE(long long, ll##round, (Real x), branchstat::cpu::saturate_to<long>(round(x)))
BRANCHSTAT_SATURATED(rint, double)
BRANCHSTAT_SATURATED(rintf, float)
BRANCHSTAT_SATURATED(round, double)
BRANCHSTAT_SATURATED(roundf, float)
#undef BRANCHSTAT_SATURATED

BRANCHSTAT_REPLACE(double, fabs, (double x), branchstat::cpu::magnitude(x))
BRANCHSTAT_REPLACE(float, fmodf, (float x, float y), branchstat::cpu::float_fmod(x, y))
BRANCHSTAT_REPLACE(float, remainderf, (float x, float y), branchstat::cpu::float_remainder(x, y))

// The compiler joins sinf and cosf into this, whose results `cpu/nan.rs` cannot reach. The
// linker puts the wrapper in its place.
extern "C" void __real_sincosf(float, float*, float*);
extern "C" [[gnu::used]] inline void __wrap_sincosf(float x, float* sine, float* cosine) {
  if (__builtin_isfinite(x)) return __real_sincosf(x, sine, cosine);
  *sine = *cosine = branchstat::cpu::as_computed(NAN);
}
