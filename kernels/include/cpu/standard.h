// The C headers that a kernel may use without including them. nvrtc/standard.h is the counterpart
// on the GPU.
#pragma once

namespace branchstat::cpu {

// A GPU leaves the sign of a double's NaN alone.
constexpr double magnitude(double x) { return x != x ? x : __builtin_fabs(x); }

}  // namespace branchstat::cpu

// <cmath> would go past `replaced.h` to the host's own instructions.
#define __builtin_fabs ::branchstat::cpu::magnitude
#define __builtin_lrint ::lrint
#define __builtin_lrintf ::lrintf
#define __builtin_llrint ::llrint
#define __builtin_llrintf ::llrintf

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
