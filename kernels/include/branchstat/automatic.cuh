// What automatic probes are rewritten into. `crates/source/src/automatic/` writes the uses, and
// gives each a short key in place of its name.
//
// Each form leaves an expression's type and value alone, and evaluates every operand once. Operands
// that are not plain numbers pass through uncounted. Numbers go by value, because device code may
// not take the address of a host constant, nor any code that of a bit field.
#ifndef BRANCHSTAT_AUTOMATIC_CUH
#define BRANCHSTAT_AUTOMATIC_CUH

#include <branchstat.cuh>

// nvcc would otherwise object to a function for both sides calling an operator meant for one.
#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
#define BRANCHSTAT_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define BRANCHSTAT_EITHER_SIDE
#endif

namespace branchstat {
namespace automatic {

enum Sort { other, whole, real };

template <class T>
struct SortOf {
  static constexpr Sort value = __is_enum(T) && !__is_class(T) ? whole : other;
};
template <class T>
struct SortOf<T&> : SortOf<T> {};
template <class T>
struct SortOf<const T> : SortOf<T> {};
template <class T>
struct SortOf<volatile T> : SortOf<T> {};
template <class T>
struct SortOf<const volatile T> : SortOf<T> {};

#define BRANCHSTAT_SORT(T, sort)        \
  template <>                           \
  struct SortOf<T> {                    \
    static constexpr Sort value = sort; \
  };
#define BRANCHSTAT_SIGNS(T) BRANCHSTAT_SORT(signed T, whole) BRANCHSTAT_SORT(unsigned T, whole)
BRANCHSTAT_SORT(float, real)
BRANCHSTAT_SORT(double, real)
BRANCHSTAT_SORT(bool, whole)
BRANCHSTAT_SORT(char, whole)
BRANCHSTAT_SIGNS(char)
BRANCHSTAT_SIGNS(short)
BRANCHSTAT_SIGNS(int)
BRANCHSTAT_SIGNS(long)
BRANCHSTAT_SIGNS(long long)
#undef BRANCHSTAT_SIGNS
#undef BRANCHSTAT_SORT

template <bool>
struct Only {};
template <>
struct Only<true> {
  using Type = int;
};
template <class T>
using IfNumber = typename Only<SortOf<T>::value != other>::Type;
template <class T>
using IfOther = typename Only<SortOf<T>::value == other>::Type;
template <class T, Sort Wanted>
using IfSort = typename Only<SortOf<T>::value == Wanted>::Type;

// Comparisons, since they also serve in a constant expression, and fast-math keeps them.
BRANCHSTAT_INLINE constexpr bool is_finite(float x) { return (x < 0 ? -x : x) <= 3.402823466e38f; }
BRANCHSTAT_INLINE constexpr bool is_finite(double x) {
  return (x < 0 ? -x : x) <= 1.7976931348623157e308;
}
template <class T>
BRANCHSTAT_INLINE constexpr bool is_finite(const T&) {
  return true;
}

BRANCHSTAT_INLINE constexpr bool are_finite() { return true; }
template <class First, class... Rest>
BRANCHSTAT_INLINE constexpr bool are_finite(const First& first, const Rest&... rest) {
  return int(is_finite(first)) & int(are_finite(rest...));
}

// What a witness can keep of an operand.
template <class T, IfNumber<T> = 0>
BRANCHSTAT_INLINE constexpr auto kept(const T& number) {
  return +number;
}
template <class T, IfOther<T> = 0>
BRANCHSTAT_INLINE constexpr int kept(const T&) {
  return 0;
}

template <u64... ProbeId>
struct Site {
  template <class... Operands>
  static BRANCHSTAT_INLINE constexpr bool count(bool hit, const Operands&... operands) {
#ifdef BRANCHSTAT_FOR_PASS
    probe<ProbeId...>(hit);
    return counting() ? mark<ProbeId...>(list_if(hit, kept(operands)...)) : hit;
#else
    return probe<ProbeId...>(hit) && (!counting() || witness<ProbeId...>(kept(operands)...));
#endif
  }

  // Hits where a NaN or an infinity is born. `&` keeps a branch out of the common path.
  template <class Result, class... Operands, IfSort<Result, real> = 0>
  static BRANCHSTAT_INLINE constexpr void check(const Result& result, const Operands&... operands) {
    count(int(!is_finite(result)) & int(are_finite(operands...)), operands...);
  }
  template <class Result, class... Operands, typename Only<SortOf<Result>::value != real>::Type = 0>
  static BRANCHSTAT_INLINE constexpr void check(const Result&, const Operands&...) {}

  // Hits where an integer is divided by zero. The CPU, which might fail the run, is then to give all
  // ones, as a GPU usually does.
  template <class A, class B, IfSort<decltype(A() * B()), whole> = 0>
  static BRANCHSTAT_INLINE constexpr bool skips_division(A a, B b) {
#ifdef BRANCHSTAT_CPU
    return count(b == 0, a, b);
#else
    return count(b == 0, a, b), false;
#endif
  }
  template <class A, class B, IfSort<decltype(A() * B()), real> = 0>
  static BRANCHSTAT_INLINE constexpr bool skips_division(A, B) {
    return false;
  }

  template <class A, class B>
  static BRANCHSTAT_INLINE constexpr auto remainder(A a, B b) {
    return skips_division(a, b) ? ~decltype(a % b)() : a % b;
  }

  template <class A, class B>
  static BRANCHSTAT_INLINE constexpr auto quotient(A a, B b) {
    const auto result = skips_division(a, b) ? decltype(a / b)(-1) : a / b;
    check(result, a, b);
    return result;
  }

  // A NaN is outside any bounds, and `fmaxf` and `fminf` do give the bound for one.
  template <class Low, class High, class T, IfNumber<T> = 0>
  static BRANCHSTAT_INLINE constexpr T between(Low low, High high, T value) {
    count(!(int(low.admits(value)) & int(high.admits(value))), value);
    return value;
  }
  template <class Low, class High, class T, IfOther<T> = 0>
  static BRANCHSTAT_INLINE constexpr T&& between(Low, High, T&& value) {
    return static_cast<T&&>(value);
  }
};

struct Unbounded {
  template <class T>
  BRANCHSTAT_INLINE constexpr bool admits(T) const {
    return true;
  }
};

template <bool IsLow, class Limit>
struct Bound {
  Limit limit;

  template <class T>
  BRANCHSTAT_INLINE constexpr bool admits(T value) const {
    using Common = decltype(true ? value : Limit());
    return IsLow ? Common(value) >= Common(limit) : Common(value) <= Common(limit);
  }
};

template <bool IsLow, class Limit>
BRANCHSTAT_INLINE constexpr Bound<IsLow, Limit> bound(Limit limit) {
  return {limit};
}

// `sqrtf(x)` becomes `Checked(x)`, where `function` calls whatever `sqrtf` meant at that point.
template <class Site, class Function>
struct Checked {
  Function function;

  BRANCHSTAT_EITHER_SIDE
  template <class... Operands>
  BRANCHSTAT_INLINE constexpr auto operator()(Operands... operands) const {
    auto result = function(operands...);
    Site::check(result, operands...);
    return result;
  }
};

template <class Site, class Function>
BRANCHSTAT_INLINE constexpr Checked<Site, Function> checked(Function function) {
  return {function};
}

// `a / b` becomes `a % Divided() / b`, and `a /= b` becomes `a % DividedInPlace() /= b`. The
// operators bind as they did, so nothing needs to know where `a` begins or `b` ends.
template <class Site>
struct Divided {};
template <class Site>
struct DividedInPlace {};

#define BRANCHSTAT_PASS_ON(operation)                                  \
  BRANCHSTAT_EITHER_SIDE                                               \
  template <class B, IfOther<B> = 0>                                   \
  BRANCHSTAT_INLINE constexpr decltype(auto) operator operation(B&& b) { \
    return a operation static_cast<B&&>(b);                            \
  }

template <class Site, class A>
struct Dividend {
  A a;

  template <class B, IfNumber<B> = 0>
  BRANCHSTAT_INLINE constexpr auto operator/(B b) {
    return Site::quotient(a, b);
  }
  template <class B, IfNumber<B> = 0>
  BRANCHSTAT_INLINE constexpr auto operator%(B b) {
    return Site::remainder(a, b);
  }
  BRANCHSTAT_PASS_ON(/)
  BRANCHSTAT_PASS_ON(%)
};

template <class Site, class A>
struct DividendInPlace {
  A& a;

  template <class B, IfNumber<B> = 0>
  BRANCHSTAT_INLINE constexpr auto operator/=(B b) {
    return a = Site::quotient(+a, b);
  }
  template <class B, IfNumber<B> = 0>
  BRANCHSTAT_INLINE constexpr auto operator%=(B b) {
    return a = Site::remainder(+a, b);
  }
  BRANCHSTAT_PASS_ON(/=)
  BRANCHSTAT_PASS_ON(%=)
};
#undef BRANCHSTAT_PASS_ON

template <class A, class Site, IfNumber<A> = 0>
BRANCHSTAT_INLINE constexpr Dividend<Site, A> operator%(A a, Divided<Site>) {
  return {a};
}
template <class A, class Site, IfOther<A> = 0>
BRANCHSTAT_INLINE constexpr A&& operator%(A&& a, Divided<Site>) {
  return static_cast<A&&>(a);
}
template <class A, class Site, IfNumber<A> = 0>
BRANCHSTAT_INLINE constexpr DividendInPlace<Site, A> operator%(A& a, DividedInPlace<Site>) {
  return {a};
}
template <class A, class Site, IfOther<A> = 0>
BRANCHSTAT_INLINE constexpr A&& operator%(A&& a, DividedInPlace<Site>) {
  return static_cast<A&&>(a);
}

}  // namespace automatic
}  // namespace branchstat

#define BRANCHSTAT_SITE(kind, key) ::branchstat::automatic::Site<BRANCHSTAT_ID(kind, key)>

// In parentheses, since the commas of a probe's id must not split the arguments of a user's macro.
#define BRANCHSTAT_IF(key, ...) (BRANCHSTAT_SITE(branch, key)::count((__VA_ARGS__) ? true : false))
#define BRANCHSTAT_TERNARY(key, ...) \
  (BRANCHSTAT_SITE(ternary, key)::count((__VA_ARGS__) ? true : false))

#define BRANCHSTAT_LOW(limit) ::branchstat::automatic::bound<true>(limit)
#define BRANCHSTAT_HIGH(limit) ::branchstat::automatic::bound<false>(limit)
#define BRANCHSTAT_NO_BOUND ::branchstat::automatic::Unbounded()
#define BRANCHSTAT_AT_LEAST(key, low, ...) \
  (BRANCHSTAT_SITE(clamp, key)::between(BRANCHSTAT_LOW(low), BRANCHSTAT_NO_BOUND, __VA_ARGS__))
#define BRANCHSTAT_AT_MOST(key, high, ...) \
  (BRANCHSTAT_SITE(clamp, key)::between(BRANCHSTAT_NO_BOUND, BRANCHSTAT_HIGH(high), __VA_ARGS__))
#define BRANCHSTAT_BETWEEN(key, low, high, ...) \
  (BRANCHSTAT_SITE(clamp, key)::between(BRANCHSTAT_LOW(low), BRANCHSTAT_HIGH(high), __VA_ARGS__))

#define BRANCHSTAT_NONFINITE(key, ...)                                \
  (::branchstat::automatic::checked<BRANCHSTAT_SITE(nonfinite, key)>( \
      [&](auto... branchstat_operands) { return __VA_ARGS__(branchstat_operands...); }))
#define BRANCHSTAT_DIVIDED(key) (::branchstat::automatic::Divided<BRANCHSTAT_SITE(nonfinite, key)>{})
#define BRANCHSTAT_DIVIDED_IN_PLACE(key) \
  (::branchstat::automatic::DividedInPlace<BRANCHSTAT_SITE(nonfinite, key)>{})

#endif  // BRANCHSTAT_AUTOMATIC_CUH
