// Arithmetic and conversions with a named rounding mode: _rn to nearest, _rz towards zero, _ru up
// and _rd down.
#pragma once

#include <fenv.h>

#include "standard.h"

namespace branchstat::cpu {

template <class T>
inline T through_volatile(T value) {
  volatile T copy = value;
  return copy;
}

// The compiler assumes rounding to nearest. Volatile operands and a volatile result keep it from
// folding the operation or moving it out from between the two changes of mode.
template <class Result, class... Operands>
Result rounded(int mode, Result (*operation)(Operands...), Operands... operands) {
  fesetround(mode);
  Result result = through_volatile(operation(through_volatile(operands)...));
  fesetround(FE_TONEAREST);
  return result;
}

}  // namespace branchstat::cpu

#define BRANCHSTAT_DIRECTED(Result, name, suffix, mode, parameters, ...) \
  inline Result name##suffix parameters {                                \
    return branchstat::cpu::rounded(mode, name##_rn, __VA_ARGS__);       \
  }
#define BRANCHSTAT_MODES(Result, name, expression, parameters, ...)              \
  inline Result name##_rn parameters { return expression; }                      \
  BRANCHSTAT_DIRECTED(Result, name, _rz, FE_TOWARDZERO, parameters, __VA_ARGS__) \
  BRANCHSTAT_DIRECTED(Result, name, _ru, FE_UPWARD, parameters, __VA_ARGS__)     \
  BRANCHSTAT_DIRECTED(Result, name, _rd, FE_DOWNWARD, parameters, __VA_ARGS__)

BRANCHSTAT_MODES(float, __fadd, x + y, (float x, float y), x, y)
BRANCHSTAT_MODES(float, __fsub, x - y, (float x, float y), x, y)
BRANCHSTAT_MODES(float, __fmul, x * y, (float x, float y), x, y)
BRANCHSTAT_MODES(float, __fdiv, x / y, (float x, float y), x, y)
BRANCHSTAT_MODES(float, __frcp, 1 / x, (float x), x)
BRANCHSTAT_MODES(float, __fsqrt, sqrtf(x), (float x), x)
BRANCHSTAT_MODES(float, __fmaf, fmaf(x, y, z), (float x, float y, float z), x, y, z)
BRANCHSTAT_MODES(float, __fmaf_ieee, fmaf(x, y, z), (float x, float y, float z), x, y, z)

BRANCHSTAT_MODES(double, __dadd, x + y, (double x, double y), x, y)
BRANCHSTAT_MODES(double, __dsub, x - y, (double x, double y), x, y)
BRANCHSTAT_MODES(double, __dmul, x * y, (double x, double y), x, y)
BRANCHSTAT_MODES(double, __ddiv, x / y, (double x, double y), x, y)
BRANCHSTAT_MODES(double, __drcp, 1 / x, (double x), x)
BRANCHSTAT_MODES(double, __dsqrt, sqrt(x), (double x), x)
BRANCHSTAT_MODES(double, __fma, fma(x, y, z), (double x, double y, double z), x, y, z)

BRANCHSTAT_MODES(float, __double2float, float(x), (double x), x)
BRANCHSTAT_MODES(float, __int2float, float(x), (int x), x)
BRANCHSTAT_MODES(float, __uint2float, float(x), (unsigned x), x)
BRANCHSTAT_MODES(float, __ll2float, float(x), (long long x), x)
BRANCHSTAT_MODES(float, __ull2float, float(x), (unsigned long long x), x)
BRANCHSTAT_MODES(double, __ll2double, double(x), (long long x), x)
// Through long double, since clang's direct conversion turns 0 into -0 when rounding down.
BRANCHSTAT_MODES(double, __ull2double, (long double)x, (unsigned long long x), x)

#undef BRANCHSTAT_MODES
#undef BRANCHSTAT_DIRECTED

inline double __int2double_rn(int x) { return x; }
inline double __uint2double_rn(unsigned x) { return x; }
inline float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }
