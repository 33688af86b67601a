// What a GPU gives where C++ leaves the result undefined. `cpu/undefined.rs` routes each
// such operation here, and the compiler's sanitizer fails the run at any that it could not.
#pragma once

#include <stdio.h>

#include <type_traits>

#include "casts.h"
#include "threads.h"

namespace branchstat::cpu {

// Mirrors the sanitizer's own record.
struct SourceLine {
  const char* file;
  unsigned line;
};

[[noreturn, gnu::cold]] inline void fault_at(SourceLine where, const char* cause) {
  static thread_local char message[1024];
  // The high bits number the pieces of a long line. See `cpu/preprocessed.rs`.
  snprintf(message, sizeof message, "%s:%u: %s", where.file, where.line % (1 << 24), cause);
  fault(message);
}

template <class T, class Plain = std::decay_t<T>>
constexpr bool is_integer = std::is_integral_v<Plain> ||
                            (std::is_enum_v<Plain> && std::is_convertible_v<Plain, int>);

// A number is read at once, as a built-in operator would. Anything else is passed on.
template <class T>
using Operand = std::conditional_t<std::is_arithmetic_v<std::decay_t<T>> || is_integer<T>,
                                   std::decay_t<T>, T&&>;

// A float on its way to whatever type is wanted of it.
template <class Real>
struct Converted {
  Real value;

  template <class To, std::enable_if_t<std::is_arithmetic_v<To> || std::is_enum_v<To>, int> = 0>
  constexpr operator To() const {
    if constexpr (std::is_enum_v<To>) {
      return To(operator std::underlying_type_t<To>());
    } else if constexpr (std::is_floating_point_v<To> || std::is_same_v<To, bool>) {
      return To(value);
    } else if constexpr (sizeof(To) < sizeof(int)) {
      // A GPU saturates at 32 bits, and keeps the low ones.
      return To(saturate_to<std::conditional_t<std::is_signed_v<To>, int, unsigned>>(value));
    } else {
      return saturate_to<To>(value);
    }
  }
};

// A template may have another type here in each of its instances.
template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
constexpr auto converted(T value) {
  if constexpr (std::is_floating_point_v<T>) return Converted<T>{value};
  else return value;
}
template <class T, std::enable_if_t<!std::is_arithmetic_v<std::decay_t<T>>, int> = 0>
constexpr T&& converted(T&& value) {
  return static_cast<T&&>(value);
}

#define BRANCHSTAT_UNLESS_INTEGERS(operation)                         \
  if constexpr (!is_integer<A> || !is_integer<B>)                     \
    return static_cast<A&&>(a) operation static_cast<B&&>(b);         \
  else
#define BRANCHSTAT_CALLER SourceLine where = {__builtin_FILE(), __builtin_LINE()}

// `a << b` becomes `Operands{a, b}.shifted_left()`. The braces keep the order of evaluation.
template <class A, class B>
struct Operands {
  A a;
  B b;

  // PTX takes the count as 32 unsigned bits, and clamps it to the width.
  constexpr decltype(auto) shifted_left() {
    BRANCHSTAT_UNLESS_INTEGERS(<<) {
      using Result = decltype(+a);
      constexpr unsigned width = 8 * sizeof(Result);
      const auto shifted = std::make_unsigned_t<Result>(a) << unsigned(b) % width;
      return Result(unsigned(b) < width ? shifted : 0);
    }
  }

  constexpr decltype(auto) shifted_right() {
    BRANCHSTAT_UNLESS_INTEGERS(>>) {
      using Result = decltype(+a);
      constexpr unsigned width = 8 * sizeof(Result);
      const Result filling = std::is_signed_v<Result> ? a >> (width - 1) : 0;
      const Result shifted = a >> unsigned(b) % width;
      return Result(unsigned(b) < width ? shifted : filling);
    }
  }

  // An H100 gives all ones for a quotient of 32 bits. Every other result of a zero divisor
  // depends on how nvcc arranged the division, and so does that of `1 / b`.
  constexpr decltype(auto) quotient(BRANCHSTAT_CALLER) {
    BRANCHSTAT_UNLESS_INTEGERS(/) {
      using Result = decltype(a / b);
      if (__builtin_expect(!is_special<Result>(), true)) return Result(a / b);
      if (b != 0) return Result(-std::make_unsigned_t<Result>(a));
      constexpr bool has_32_bits = sizeof(Result) == 4 && (sizeof(A) == 4 || sizeof(B) == 4);
      if (!has_32_bits || (__builtin_constant_p(a) && a == 1)) fault_at(where, by_zero);
      return Result(-1);
    }
  }

  constexpr decltype(auto) remainder(BRANCHSTAT_CALLER) {
    BRANCHSTAT_UNLESS_INTEGERS(%) {
      using Result = decltype(a % b);
      if (__builtin_expect(!is_special<Result>(), true)) return Result(a % b);
      if (b == 0) fault_at(where, by_zero);
      return Result(0);
    }
  }

  static constexpr const char* by_zero =
      "it divided an integer by zero, and a GPU's result for that depends on how it was compiled; "
      "test the divisor, or count such divisions with a `nonfinite` probe";

  // The divisors at which a processor may trap.
  template <class Result>
  constexpr bool is_special() const {
    return b == 0 || (std::is_signed_v<Result> && Result(b) == Result(-1));
  }
};

template <class A, class B>
Operands(A&&, B&&) -> Operands<Operand<A>, Operand<B>>;

#define BRANCHSTAT_ASSIGNMENT(operation, ...)                      \
  template <class B, std::enable_if_t<std::is_scalar_v<B>, int> = 0> \
  constexpr decltype(auto) operator operation(B b) {               \
    if constexpr (std::is_volatile_v<Integer>) {                   \
      const std::remove_volatile_t<Integer> result = converted(__VA_ARGS__); \
      return a = result, +result;                                  \
    } else {                                                       \
      return a = converted(__VA_ARGS__);                           \
    }                                                              \
  }

// `a <<= b` becomes `in_place(a) <<= b`.
template <class Integer>
struct InPlace {
  Integer& a;
  SourceLine where;

  BRANCHSTAT_ASSIGNMENT(+=, a + b)
  BRANCHSTAT_ASSIGNMENT(-=, a - b)
  BRANCHSTAT_ASSIGNMENT(*=, a * b)
  BRANCHSTAT_ASSIGNMENT(/=, Operands{a, b}.quotient(where))
  BRANCHSTAT_ASSIGNMENT(%=, Operands{a, b}.remainder(where))
  BRANCHSTAT_ASSIGNMENT(<<=, Operands{a, b}.shifted_left())
  BRANCHSTAT_ASSIGNMENT(>>=, Operands{a, b}.shifted_right())
};

template <class T>
constexpr decltype(auto) in_place(T&& target, BRANCHSTAT_CALLER) {
  if constexpr (std::is_integral_v<std::decay_t<T>>)
    return InPlace<std::remove_reference_t<T>>{target, where};
  else
    return static_cast<T&&>(target);
}

constexpr const char* no_result =
    "this function ended with no `return`, so its result is undefined; add one";

// It claims to have no effect, so the compiler drops the call if nothing uses the result.
#if __has_attribute(noipa)
[[gnu::const, gnu::noipa]]
#endif
inline void* missing_result(const char* file, unsigned line) noexcept {
  fault_at({file, line}, no_result);
}

// What a function returns if it reaches its end. A GPU goes on, with no particular value.
struct MissingResult {
  SourceLine where;

  constexpr MissingResult(BRANCHSTAT_CALLER) : where(where) {}

  template <class T>
  operator T&() const {
    return *static_cast<T*>(missing_result(where.file, where.line));
  }
};

#undef BRANCHSTAT_ASSIGNMENT
#undef BRANCHSTAT_CALLER
#undef BRANCHSTAT_UNLESS_INTEGERS

}  // namespace branchstat::cpu

// The sanitizer calls these in place of its library's. Their first argument begins with the line.
#define BRANCHSTAT_HANDLER(name, cause, ...)                                          \
  extern "C" [[gnu::used]] inline void __ubsan_handle_##name(void* where, ##__VA_ARGS__) { \
    branchstat::cpu::fault_at(*static_cast<branchstat::cpu::SourceLine*>(where), cause);   \
  }
BRANCHSTAT_HANDLER(shift_out_of_bounds_abort,
                   "it shifted by a count that is negative or not less than the width, in a form "
                   "whose result on a GPU the CPU cannot tell; test the count first",
                   void*, void*)
BRANCHSTAT_HANDLER(float_cast_overflow_abort,
                   "it converted a NaN or a float out of range to an integer, in a form whose "
                   "result on a GPU the CPU cannot tell; use `__float2int_rz` or its kin",
                   void*)
BRANCHSTAT_HANDLER(divrem_overflow_abort, "it divided an integer by zero", void*, void*)
BRANCHSTAT_HANDLER(missing_return, branchstat::cpu::no_result)
#undef BRANCHSTAT_HANDLER
