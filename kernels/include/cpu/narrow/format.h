// The two 16-bit float formats: half has 5 bits of exponent, and bfloat16 has 8.
//
// Arithmetic is done in double, which is so much wider that rounding twice changes nothing.
#pragma once

#include <cuda_on_cpu.h>

namespace branchstat::cpu {

// The suffixes of CUDA's conversions.
enum class Rounding { rn, rz, ru, rd };

inline double whole(double x, Rounding mode) {
  if (mode == Rounding::rn) return rint(x);
  return mode == Rounding::rz ? trunc(x) : mode == Rounding::ru ? ceil(x) : floor(x);
}

// Stands for `nearest + error` in a later rounding, by being odd wherever it is not exact.
inline double sticky(double nearest, double error) {
  const bool is_settled = !(error < 0 || error > 0) || same_bits<uint64_t>(nearest) & 1;
  return is_settled ? nearest : nextafter(nearest, error * HUGE_VAL);
}

template <class Integer>
inline double sticky_integer(Integer x) {
  return sticky(double(x), double(Extended(x) - double(x)));
}

// The product of two narrow numbers is exact, and Knuth's two-sum finds what the addition loses.
inline double sticky_fma(double a, double b, double c) {
  const double product = a * b, sum = product + c, part = sum - product;
  return sticky(sum, (product - (sum - part)) + (c - part));
}

template <class Integer>
inline Integer narrow_to_integer(float x, Rounding mode) {
  return x != x && sizeof(Integer) < 8 ? 0 : saturate_to<Integer>(whole(x, mode));
}

template <int exponent_bits>
struct NarrowFormat {
  static constexpr int fraction_bits = 15 - exponent_bits, bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr unsigned short sign = 0x8000, nan = 0x7fff;
  static constexpr unsigned short infinity = nan >> fraction_bits << fraction_bits;

  static double power_of_two(int power) { return same_bits<double>(uint64_t(1023 + power) << 52); }

  static unsigned short encode(double x, Rounding mode = Rounding::rn) {
    if (x != x) return nan;
    const unsigned negative = __builtin_signbit(x) ? sign : 0;
    if (__builtin_isinf(x)) return negative | infinity;
    // Subnormal numbers share the lowest exponent. A carry out of the fraction raises it.
    const int power = max(int(same_bits<uint64_t>(x) >> 52 & 0x7ff) - 1023, 1 - bias);
    const unsigned steps = fabs(whole(x * power_of_two(fraction_bits - power), mode));
    const unsigned magnitude = ((power + bias - 1) << fraction_bits) + steps;
    if (magnitude < infinity) return negative | magnitude;
    const bool is_inwards = mode == Rounding::rz || mode == (negative ? Rounding::ru : Rounding::rd);
    return negative | (infinity - is_inwards);
  }

  static float decode(unsigned bits) {
    if (exponent_bits == 8) return same_bits<float>(bits << 16);
    const int magnitude = bits & nan, exponent = max(magnitude >> fraction_bits, 1);
    if (magnitude > infinity) return same_bits<float>(0x7fffffff);
    const int steps = magnitude - ((exponent - 1) << fraction_bits);
    const double finite = steps * power_of_two(exponent - bias - fraction_bits);
    return copysign(magnitude == infinity ? HUGE_VAL : finite, bits & sign ? -1. : 1.);
  }
};

}  // namespace branchstat::cpu
