// Casts between bit patterns, and from floating point to integers. Conversions that round to a
// floating-point type are in rounding.h.
#pragma once

namespace branchstat::cpu {

// For the headers that a program includes, where `long double` would be rewritten as `double`.
using Extended = long double;

template <class To, class From>
inline To same_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

// Converts as PTX's cvt.rzi does: it saturates, and NaN gives 0 from float to 32 bits and otherwise
// only the top bit. It has no branch and no check by the sanitizer, so that it vectorises.
template <class Integer, class Real>
__attribute__((always_inline, no_sanitize("float-cast-overflow")))
constexpr Integer saturate_to(Real x) {
  constexpr bool is_signed = Integer(-1) < 0;
  constexpr unsigned long long top_bit = 1ull << (8 * sizeof(Integer) - 1);
  constexpr Integer lowest = is_signed ? Integer(top_bit) : 0;
  constexpr Integer of_nan = sizeof(Integer) == 4 && sizeof(Real) == 4 ? 0 : Integer(top_bit);
  constexpr Real past_highest = Real(top_bit) * (is_signed ? 1 : 2);
  const bool is_high = x >= past_highest, is_low = x <= Real(lowest), is_nan = x != x;
  const Integer outside = (-Integer(is_high) & ~lowest) | (-Integer(is_low) & lowest) |
                          (-Integer(is_nan) & of_nan);
  return Integer((is_high | is_low | is_nan) ? Real(0) : x) | outside;
}

// The only NaN that a GPU's single-precision arithmetic gives. `cpu/nan.rs` corrects the NaN of
// the host's own instructions. This is for floats that our headers compute in double precision.
constexpr float as_computed(float x) { return x != x ? __builtin_nanf("0x3fffff") : x; }

}  // namespace branchstat::cpu

inline int __float_as_int(float x) { return branchstat::cpu::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return branchstat::cpu::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return branchstat::cpu::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return branchstat::cpu::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return branchstat::cpu::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return branchstat::cpu::same_bits<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double((unsigned long long)unsigned(high) << 32 | unsigned(low));
}

#define BRANCHSTAT_TO_INTEGER(name, Real, Integer, round) \
  inline Integer name(Real x) { return branchstat::cpu::saturate_to<Integer>(round(x)); }
#define BRANCHSTAT_TO_INTEGER_MODES(name, Real, Integer, f)           \
  BRANCHSTAT_TO_INTEGER(name##_rn, Real, Integer, __builtin_rint##f)  \
  BRANCHSTAT_TO_INTEGER(name##_rz, Real, Integer, __builtin_trunc##f) \
  BRANCHSTAT_TO_INTEGER(name##_ru, Real, Integer, __builtin_ceil##f)  \
  BRANCHSTAT_TO_INTEGER(name##_rd, Real, Integer, __builtin_floor##f)

BRANCHSTAT_TO_INTEGER_MODES(__float2int, float, int, f)
BRANCHSTAT_TO_INTEGER_MODES(__float2uint, float, unsigned, f)
BRANCHSTAT_TO_INTEGER_MODES(__float2ll, float, long long, f)
BRANCHSTAT_TO_INTEGER_MODES(__float2ull, float, unsigned long long, f)
BRANCHSTAT_TO_INTEGER_MODES(__double2int, double, int, )
BRANCHSTAT_TO_INTEGER_MODES(__double2uint, double, unsigned, )
BRANCHSTAT_TO_INTEGER_MODES(__double2ll, double, long long, )
BRANCHSTAT_TO_INTEGER_MODES(__double2ull, double, unsigned long long, )

#undef BRANCHSTAT_TO_INTEGER_MODES
#undef BRANCHSTAT_TO_INTEGER
