// The special functions that CUDA has and the C library lacks, in double precision.
#pragma once

#include "standard.h"

namespace branchstat::cpu {

constexpr double half_root_pi = 0.88622692545275801365;

// exp(x^2) erfc(x) for x >= 26, by its asymptotic series (Abramowitz and Stegun 7.1.23).
inline double erfcx_far(double x) {
  double step = 0.5 / x / x, sum = 1;
  for (int odd = 17; odd > 0; odd -= 2) sum = 1 - odd * step * sum;
  return sum * (M_2_SQRTPI / 2) / x;
}

// Halley's step for erf or erfc, both of which have f'' = -2x f'. `newton` is f / f'.
inline double refine_erf_root(double x, double newton) { return x - newton / (1 + x * newton); }

// erfinv for |y| <= 1/2. The Maclaurin series gives three digits, and each step triples them.
inline double erfinv_centre(double y) {
  double z = half_root_pi * y;
  if (fabs(y) < 1e-9) return z;
  double x = z * (1 + z * z * (1. / 3 + z * z * (7. / 30)));
  for (int step = 0; step < 2; ++step) {
    x = refine_erf_root(x, (erf(x) - y) * half_root_pi * exp(x * x));
  }
  return x;
}

// erfcinv for y < 1/2, from the three digits of Abramowitz and Stegun 26.2.23.
inline double erfcinv_tail(double y) {
  if (y == 0) return INFINITY;
  double log_y = log(y), t = sqrt(2 * (M_LN2 - log_y));
  double x = M_SQRT1_2 * (t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                                  (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))));
  for (int step = 0; step < 2; ++step) {
    // Far out, erfc underflows and exp(x^2) overflows.
    double excess = x < 26 ? (erfc(x) - y) * exp(x * x) : erfcx_far(x) - exp(fma(x, x, log_y));
    x = refine_erf_root(x, -half_root_pi * excess);
  }
  return x;
}

// The modified Bessel function of order 0 or 1 for x >= 0, by its power series or its asymptotic
// series (Abramowitz and Stegun 9.6.10 and 9.7.1). Long double absorbs the rounding of the terms.
inline double bessel_i(int order, long double x) {
  if (!(x < 720)) return double(x * INFINITY);
  long double term = 1, sum = 1;
  if (x < 25) {
    for (int k = 1; term > 1e-19L * sum; ++k) sum += term *= x * x / (4 * k * (k + order));
    return double(order ? sum * x / 2 : sum);
  }
  for (int k = 1; fabsl(term) > 1e-19L; ++k) {
    sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
  }
  long double root_of_growth = expl(x / 2);
  return double(root_of_growth * sum / sqrtl(6.283185307179586476925L * x) * root_of_growth);
}

}  // namespace branchstat::cpu

inline double erfinv(double y) {
  if (fabs(y) <= 0.5) return branchstat::cpu::erfinv_centre(y);
  return copysign(branchstat::cpu::erfcinv_tail(1 - fabs(y)), y);
}

inline double erfcinv(double y) {
  if (y < 0.5) return branchstat::cpu::erfcinv_tail(y);
  if (y > 1.5) return -branchstat::cpu::erfcinv_tail(2 - y);
  return branchstat::cpu::erfinv_centre(1 - y);
}

inline double erfcx(double x) {
  if (x >= 26) return branchstat::cpu::erfcx_far(x);
  if (x < -27) return INFINITY;
  // exp would magnify the rounding of the square, so it is put back to first order.
  double square = x * x, result = exp(square) * erfc(x);
  return isinf(result) ? result : fma(result, fma(x, x, -square), result);
}

inline double normcdf(double x) {
  double z = -x * M_SQRT1_2, result = 0.5 * erfc(z);
  if (!(z > 1 && z < 28)) return result;
  // The lower tail would magnify the rounding of z, so it is put back to first order.
  constexpr double root_half_remainder = -4.8336466567264565e-17;
  double lost = fma(-x, M_SQRT1_2, -z) - x * root_half_remainder;
  return fma(result, -2 * z * lost, result);
}

inline double normcdfinv(double p) { return -M_SQRT2 * erfcinv(2 * p); }

inline double cyl_bessel_i0(double x) { return branchstat::cpu::bessel_i(0, fabs(x)); }
inline double cyl_bessel_i1(double x) { return copysign(branchstat::cpu::bessel_i(1, fabs(x)), x); }
