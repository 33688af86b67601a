// The C headers that a kernel may use without including them. nvrtc/standard.h is the counterpart
// on the GPU.
#pragma once

#include "casts.h"

namespace branchstat::cpu {

// A GPU leaves the sign of a double's NaN alone.
constexpr double magnitude(double x) { return x != x ? x : __builtin_fabs(x); }

template <class Real>
constexpr long nearest_long(Real x) {
  return saturate_to<long>(__builtin_rint(x));
}

// g++ 13 computes these on the x87, whose NaN `cpu/nan.rs` does not see. Both are exact.
template <class Real>
constexpr float float_fmod(Real x, Real y) {
  return as_computed(__builtin_fmod(x, y));
}
template <class Real>
constexpr float float_remainder(Real x, Real y) {
  return as_computed(__builtin_remainder(x, y));
}

}  // namespace branchstat::cpu

// <cmath> would go past `replaced.h` to the host's own instructions.
#define __builtin_fabs ::branchstat::cpu::magnitude
#define __builtin_fmodf ::branchstat::cpu::float_fmod
#define __builtin_remainderf ::branchstat::cpu::float_remainder
#define __builtin_lrint ::branchstat::cpu::nearest_long
#define __builtin_lrintf ::branchstat::cpu::nearest_long
#define __builtin_llrint ::branchstat::cpu::nearest_long
#define __builtin_llrintf ::branchstat::cpu::nearest_long

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
