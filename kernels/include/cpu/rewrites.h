// What `cpu/rewrite.rs` and `order.rs` turn CUDA into where a macro cannot.
#pragma once

#include <time.h>

#include <type_traits>

#include "shared.h"
#include "warp.h"

#define BRANCHSTAT_STILL_WAITS(...)                                                       \
  ::branchstat::cpu::still_waits(                                                         \
      (__VA_ARGS__) ? true : false,                                                       \
      __FILE__ ":" BRANCHSTAT_LINE(__LINE__) ": this loop has waited for 10 s. The CPU "  \
      "back end lacks grid barriers: a block cannot wait for one that has not started")

#define BRANCHSTAT_ALIGNAS(...) __attribute__((aligned(::branchstat::cpu::alignment<__VA_ARGS__>())))

namespace branchstat::cpu {

// `alignas` takes a type or a number.
template <class T>
constexpr size_t alignment() {
  return alignof(T);
}
template <size_t bytes>
constexpr size_t alignment() {
  return bytes;
}

// The condition of a loop that reads what other threads write. It gives them their turn, and fails
// the run if no such loop has ended for 10 s.
inline bool still_waits(bool waits, const char* complaint) {
  static thread_local unsigned polls;
  static thread_local long first_second, last_second;
  if (!waits) return polls = last_second = 0;
  may_spin();
  if (++polls % 65536 == 0) {
    const long now = time(nullptr);
    if (now - last_second > 2) first_second = now;
    last_second = now;
    if (now - first_second > 10) last_second = 0, fault(complaint);
  }
  return true;
}

// The value for a store to volatile memory, once the whole warp has read what it needs.
template <class T>
inline T in_step(T value) {
  __activemask();
  return value;
}

// An argument that a later one may change. Only a number or a pointer is copied.
template <class T, std::enable_if_t<std::is_scalar_v<T>, int> = 0>
constexpr T as_it_is_now(T value) {
  return value;
}
template <class T, std::enable_if_t<!std::is_scalar_v<std::decay_t<T>>, int> = 0>
constexpr T&& as_it_is_now(T&& value) {
  return static_cast<T&&>(value);
}

// Braces evaluate left to right, as CUDA does a call's arguments and g++ does not. Calls where
// that could matter are rewritten to pass through this.
template <class Result>
struct InOrder {
  Result result;

  template <class Call, class... Arguments>
  constexpr InOrder(Call call, Arguments&&... arguments)
      : result(call(static_cast<Arguments&&>(arguments)...)) {}

  constexpr Result get() && { return static_cast<Result&&>(result); }
};

template <>
struct InOrder<void> {
  template <class Call, class... Arguments>
  constexpr InOrder(Call call, Arguments&&... arguments) {
    call(static_cast<Arguments&&>(arguments)...);
  }

  constexpr void get() && {}
};

template <class Call, class... Arguments>
InOrder(Call call, Arguments&&... arguments)
    -> InOrder<decltype(call(static_cast<Arguments&&>(arguments)...))>;

}  // namespace branchstat::cpu
