// min and max as the GPU has them: a NaN loses to a number, and -0 is less than +0.
#pragma once

#include "casts.h"
#include "replaced.h"
#include "standard.h"

namespace branchstat::cpu {

// The two orders of comparison differ only for zeros of opposite sign, so combining their bits
// picks the right zero with no branch.
template <class Bits, class Real>
inline Real lesser(Real a, Real b) {
  Real ordered = same_bits<Real>(same_bits<Bits>(a < b ? a : b) | same_bits<Bits>(b < a ? b : a));
  Real unless_a_is_nan = b != b ? a : ordered;
  return a != a ? b : unless_a_is_nan;
}

template <class Bits, class Real>
inline Real greater(Real a, Real b) {
  Real ordered = same_bits<Real>(same_bits<Bits>(a > b ? a : b) & same_bits<Bits>(b > a ? b : a));
  Real unless_a_is_nan = b != b ? a : ordered;
  return a != a ? b : unless_a_is_nan;
}

}  // namespace branchstat::cpu

// The C library's leave the sign of zero open, and cost a call.
BRANCHSTAT_REPLACE(float, fminf, (float a, float b), branchstat::cpu::lesser<uint32_t>(a, b))
BRANCHSTAT_REPLACE(float, fmaxf, (float a, float b), branchstat::cpu::greater<uint32_t>(a, b))
BRANCHSTAT_REPLACE(double, fmin, (double a, double b), branchstat::cpu::lesser<uint64_t>(a, b))
BRANCHSTAT_REPLACE(double, fmax, (double a, double b), branchstat::cpu::greater<uint64_t>(a, b))

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline double min(float a, double b) { return fmin(double(a), b); }
inline double max(float a, double b) { return fmax(double(a), b); }
inline double min(double a, float b) { return fmin(a, double(b)); }
inline double max(double a, float b) { return fmax(a, double(b)); }

// Plain functions, not templates, so that they win over std::min under `using namespace std`.
#define BRANCHSTAT_MIN_MAX(Result, A, B)                                \
  inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; } \
  inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
// Mixed signs compare as unsigned.
#define BRANCHSTAT_MIN_MAX_SIGNS(T)                      \
  BRANCHSTAT_MIN_MAX(T, T, T)                            \
  BRANCHSTAT_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  BRANCHSTAT_MIN_MAX(unsigned T, unsigned T, T)          \
  BRANCHSTAT_MIN_MAX(unsigned T, T, unsigned T)
BRANCHSTAT_MIN_MAX_SIGNS(int)
BRANCHSTAT_MIN_MAX_SIGNS(long)
BRANCHSTAT_MIN_MAX_SIGNS(long long)
#undef BRANCHSTAT_MIN_MAX_SIGNS
#undef BRANCHSTAT_MIN_MAX

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }
