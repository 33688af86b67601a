// CUDA's maths API: what it adds to the C library's <math.h>.
#pragma once

#include "minmax.h"
#include "replaced.h"
#include "special.h"
#include "standard.h"

inline void sincospi(double x, double* sine, double* cosine) {
  // Both reductions are exact, so whole and half turns give exact zeros.
  double turn = x - 2 * rint(x / 2), quadrant = rint(2 * turn);
  double angle = M_PI * (turn - quadrant / 2), s = sin(angle), c = cos(angle);
  double sine_here = quadrant == 0 ? s : quadrant == 1 ? c : quadrant == -1 ? -c : -s;
  double cosine_here = quadrant == 0 ? c : quadrant == 1 ? -s : quadrant == -1 ? s : -c;
  *sine = sine_here == 0 ? copysign(0., x) : sine_here;
  *cosine = cosine_here == 0 ? 0. : cosine_here;
}

inline void sincospif(float x, float* sine, float* cosine) {
  double s, c;
  sincospi(x, &s, &c);
  *sine = branchstat::cpu::as_computed(float(s));
  *cosine = branchstat::cpu::as_computed(float(c));
}

// C23 has these too. With C linkage and noexcept they define what a newer glibc declares.
extern "C" {
// Without the test, clang 14 takes the result to be positive even for -0.
inline double rsqrt(double x) noexcept { return x == 0 ? 1 / x : 1 / sqrt(x); }
inline float rsqrtf(float x) noexcept { return x == 0 ? 1 / x : 1 / sqrtf(x); }
inline double sinpi(double x) noexcept {
  double sine, cosine;
  sincospi(x, &sine, &cosine);
  return sine;
}
inline double cospi(double x) noexcept {
  double sine, cosine;
  sincospi(x, &sine, &cosine);
  return cosine;
}
inline float sinpif(float x) noexcept { return branchstat::cpu::as_computed(sinpi(double(x))); }
inline float cospif(float x) noexcept { return branchstat::cpu::as_computed(cospi(double(x))); }
}

inline double rcbrt(double x) { return double(1 / cbrtl(x)); }
inline float rcbrtf(float x) { return float(1 / cbrt(double(x))); }
inline float fdividef(float x, float y) { return x / y; }
inline double fdivide(double x, double y) { return x / y; }

namespace branchstat::cpu {

// The Euclidean length, in a type wide enough that no square overflows or underflows. As in hypot,
// an infinity wins over a NaN.
template <class Wide, class Real>
inline Wide length(int count, const Real* values) {
  Wide sum = 0;
  bool infinite = false;
  for (int i = 0; i < count; ++i) {
    sum += Wide(values[i]) * values[i];
    infinite |= isinf(values[i]);
  }
  return infinite ? Wide(INFINITY) : sqrt(sum);
}
static_assert(LDBL_MAX_EXP > 2 * DBL_MAX_EXP, "norm needs a long double wider than double");

}  // namespace branchstat::cpu

#define BRANCHSTAT_NORMS(Real, Wide, f)                                                      \
  inline Real norm##f(int count, const Real* values) {                                       \
    return Real(branchstat::cpu::length<Wide>(count, values));                               \
  }                                                                                          \
  inline Real rnorm##f(int count, const Real* values) {                                      \
    return Real(1 / branchstat::cpu::length<Wide>(count, values));                           \
  }                                                                                          \
  BRANCHSTAT_NORM_OF(rhypot##f, rnorm##f, Real, (Real a, Real b), a, b)                      \
  BRANCHSTAT_NORM_OF(norm3d##f, norm##f, Real, (Real a, Real b, Real c), a, b, c)            \
  BRANCHSTAT_NORM_OF(rnorm3d##f, rnorm##f, Real, (Real a, Real b, Real c), a, b, c)          \
  BRANCHSTAT_NORM_OF(norm4d##f, norm##f, Real, (Real a, Real b, Real c, Real d), a, b, c, d) \
  BRANCHSTAT_NORM_OF(rnorm4d##f, rnorm##f, Real, (Real a, Real b, Real c, Real d), a, b, c, d)
#define BRANCHSTAT_NORM_OF(name, of_array, Real, parameters, ...) \
  inline Real name parameters {                                   \
    const Real values[] = {__VA_ARGS__};                          \
    return of_array(sizeof values / sizeof(Real), values);        \
  }
BRANCHSTAT_NORMS(float, double, f)
BRANCHSTAT_NORMS(double, long double, )
#undef BRANCHSTAT_NORM_OF
#undef BRANCHSTAT_NORMS

#define BRANCHSTAT_THROUGH_DOUBLE(name)                                                   \
  inline float name##f(float x) { return branchstat::cpu::as_computed(name(double(x))); } \
  inline float name(float x) { return name##f(x); }
BRANCHSTAT_THROUGH_DOUBLE(erfinv)
BRANCHSTAT_THROUGH_DOUBLE(erfcinv)
BRANCHSTAT_THROUGH_DOUBLE(erfcx)
BRANCHSTAT_THROUGH_DOUBLE(normcdf)
BRANCHSTAT_THROUGH_DOUBLE(normcdfinv)
BRANCHSTAT_THROUGH_DOUBLE(cyl_bessel_i0)
BRANCHSTAT_THROUGH_DOUBLE(cyl_bessel_i1)
#undef BRANCHSTAT_THROUGH_DOUBLE

// The float overloads that <math.h> does not bring. CUDA has none for the norms and rhypot.
inline float rsqrt(float x) { return rsqrtf(x); }
inline float rcbrt(float x) { return rcbrtf(x); }
inline float sinpi(float x) { return sinpif(x); }
inline float cospi(float x) { return cospif(x); }
inline float exp10(float x) { return exp10f(x); }
inline float j0(float x) { return j0f(x); }
inline float j1(float x) { return j1f(x); }
inline float jn(int order, float x) { return jnf(order, x); }
inline float y0(float x) { return y0f(x); }
inline float y1(float x) { return y1f(x); }
inline float yn(int order, float x) { return ynf(order, x); }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
