// CUDA's atomics. Blocks run on different threads of the host, so every scope is a real atomic.
//
// They are overloads and not templates, so that values convert as they do in CUDA.
#pragma once

#include "shared.h"
#include "threads.h"
#include "vectors.h"

namespace branchstat::cpu {

// Stronger than the GPU's relaxed atomics, and no dearer on x86.
constexpr int atomic_order = __ATOMIC_SEQ_CST;

// Replaces *address by next(*address) and returns the old value. Bits are compared, so a NaN does
// not make it spin.
template <class T, class Next>
inline T atomic_update(T* address, Next next) {
  T old, updated;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do {
    updated = next(old);
  } while (!__atomic_compare_exchange(address, &old, &updated, true, atomic_order,
                                      __ATOMIC_RELAXED));
  return old;
}

template <class T>
inline T atomic_exchange(T* address, T value) {
  T old;
  __atomic_exchange(address, &value, &old, atomic_order);
  return old;
}

template <class T>
inline T atomic_compare_exchange(T* address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, atomic_order, atomic_order);
  return expected;
}

template <class T, class Step>
inline auto atomic_sum(const T*, T old, Step value) {
  return old + value;
}

// In global memory, a GPU's atomic sum takes subnormal operands and results as zero.
inline float atomic_sum(const float* address, float old, float value) {
  const auto is_subnormal = [](float x) { return x != 0 && __builtin_fabsf(x) < 0x1p-126f; };
  const auto flushed = [&](float x) { return is_subnormal(x) ? __builtin_copysignf(0, x) : x; };
  const float sum = old + value;
  if (!(is_subnormal(old) || is_subnormal(value) || is_subnormal(sum)) || is_shared(address))
    return sum;
  return flushed(flushed(old) + flushed(value));
}

}  // namespace branchstat::cpu

#define BRANCHSTAT_SCOPE(name, T, parameters, ...) \
  inline T name parameters {                       \
    branchstat::cpu::may_spin();                   \
    return __VA_ARGS__;                            \
  }
#define BRANCHSTAT_SCOPES(name, ...)          \
  BRANCHSTAT_SCOPE(name, __VA_ARGS__)         \
  BRANCHSTAT_SCOPE(name##_block, __VA_ARGS__) \
  BRANCHSTAT_SCOPE(name##_system, __VA_ARGS__)
#define BRANCHSTAT_ATOMIC(name, T, ...) \
  BRANCHSTAT_SCOPES(name, T, (T* address, T value), __VA_ARGS__)
#define BRANCHSTAT_FETCH(name, T, builtin) \
  BRANCHSTAT_ATOMIC(name, T, builtin(address, value, branchstat::cpu::atomic_order))
#define BRANCHSTAT_UPDATE(name, T, next) \
  BRANCHSTAT_ATOMIC(name, T, branchstat::cpu::atomic_update(address, [=](T old) { return next; }))
#define BRANCHSTAT_EXCHANGE(T) \
  BRANCHSTAT_ATOMIC(atomicExch, T, branchstat::cpu::atomic_exchange(address, value))
#define BRANCHSTAT_COMPARE_EXCHANGE(T)                               \
  BRANCHSTAT_SCOPES(atomicCAS, T, (T* address, T expected, T value), \
                    branchstat::cpu::atomic_compare_exchange(address, expected, value))
#define BRANCHSTAT_ORDER_AND_BITS(T)                         \
  BRANCHSTAT_UPDATE(atomicMin, T, value < old ? value : old) \
  BRANCHSTAT_UPDATE(atomicMax, T, value > old ? value : old) \
  BRANCHSTAT_FETCH(atomicAnd, T, __atomic_fetch_and)         \
  BRANCHSTAT_FETCH(atomicOr, T, __atomic_fetch_or)           \
  BRANCHSTAT_FETCH(atomicXor, T, __atomic_fetch_xor)

BRANCHSTAT_FETCH(atomicAdd, int, __atomic_fetch_add)
BRANCHSTAT_FETCH(atomicAdd, unsigned, __atomic_fetch_add)
BRANCHSTAT_FETCH(atomicAdd, unsigned long long, __atomic_fetch_add)
BRANCHSTAT_UPDATE(atomicAdd, float, branchstat::cpu::atomic_sum(address, old, value))
BRANCHSTAT_UPDATE(atomicAdd, double, old + value)
// As on the GPU, a vector is atomic one member at a time.
BRANCHSTAT_ATOMIC(atomicAdd, float2,
                  {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)})
BRANCHSTAT_ATOMIC(atomicAdd, float4,
                  {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
                   atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)})

BRANCHSTAT_FETCH(atomicSub, int, __atomic_fetch_sub)
BRANCHSTAT_FETCH(atomicSub, unsigned, __atomic_fetch_sub)

BRANCHSTAT_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
BRANCHSTAT_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)

BRANCHSTAT_EXCHANGE(int)
BRANCHSTAT_EXCHANGE(unsigned)
BRANCHSTAT_EXCHANGE(unsigned long long)
BRANCHSTAT_EXCHANGE(float)

BRANCHSTAT_COMPARE_EXCHANGE(int)
BRANCHSTAT_COMPARE_EXCHANGE(unsigned)
BRANCHSTAT_COMPARE_EXCHANGE(unsigned long long)
BRANCHSTAT_COMPARE_EXCHANGE(unsigned short)

BRANCHSTAT_ORDER_AND_BITS(int)
BRANCHSTAT_ORDER_AND_BITS(unsigned)
BRANCHSTAT_ORDER_AND_BITS(long long)
BRANCHSTAT_ORDER_AND_BITS(unsigned long long)

// The 128-bit forms of compute capability 9.0 would need libatomic.
#define BRANCHSTAT_REFUSE_WIDE(name)                                                \
  template <class T, class... Values, char (*)[sizeof(T) == 16 ? 1 : -1] = nullptr> \
  T name(T* address, Values...) {                                                   \
    static_assert(sizeof(T) != 16, "the CPU back end lacks 128-bit atomics (" #name \
                                   "); run this kernel on a GPU");                  \
    return *address;                                                                \
  }
BRANCHSTAT_REFUSE_WIDE(atomicCAS)
BRANCHSTAT_REFUSE_WIDE(atomicCAS_block)
BRANCHSTAT_REFUSE_WIDE(atomicCAS_system)
BRANCHSTAT_REFUSE_WIDE(atomicExch)
BRANCHSTAT_REFUSE_WIDE(atomicExch_block)
BRANCHSTAT_REFUSE_WIDE(atomicExch_system)

#undef BRANCHSTAT_REFUSE_WIDE
#undef BRANCHSTAT_ORDER_AND_BITS
#undef BRANCHSTAT_COMPARE_EXCHANGE
#undef BRANCHSTAT_EXCHANGE
#undef BRANCHSTAT_UPDATE
#undef BRANCHSTAT_FETCH
#undef BRANCHSTAT_ATOMIC
#undef BRANCHSTAT_SCOPES
