// Keeps the values that a probe lists, for its first BRANCHSTAT_WITNESSES hits in a launch.
//
// Each place that does so is a keeper. Its words are those of its probe, marked as a keeper's, then
// the limit and the types of its values. `source/role.rs` reads them.
#pragma once

namespace branchstat {

enum Type : u64 { real_type = 1, signed_type, unsigned_type };

// Reals are widened to double and integers to 64 bits, which loses nothing.
#define BRANCHSTAT_VALUE(T, Wide, type)                     \
  Int<type> type_of(T);                                     \
  __device__ __forceinline__ u64 bits_of(T value) {         \
    const Wide wide = value;                                \
    u64 bits;                                               \
    memcpy(&bits, &wide, sizeof bits);                      \
    return bits;                                            \
  }

template <u64 N>
struct Int {
  static constexpr u64 value = N;
};

BRANCHSTAT_VALUE(float, double, real_type)
BRANCHSTAT_VALUE(double, double, real_type)
BRANCHSTAT_VALUE(int, long long, signed_type)
BRANCHSTAT_VALUE(long, long long, signed_type)
BRANCHSTAT_VALUE(long long, long long, signed_type)
BRANCHSTAT_VALUE(unsigned, u64, unsigned_type)
BRANCHSTAT_VALUE(unsigned long, u64, unsigned_type)
BRANCHSTAT_VALUE(unsigned long long, u64, unsigned_type)
#undef BRANCHSTAT_VALUE

// Small integers and enums become the integers that they stand for, and pointers their addresses.
template <class T>
__device__ __forceinline__ auto as_number(T value) {
  if constexpr (__is_enum(T)) {
    return +static_cast<__underlying_type(T)>(value);
  } else {
    static_assert(!__is_class(T), "a probe's values must be numbers; list the fields one by one");
    return +value;
  }
}
template <class T>
__device__ __forceinline__ u64 as_number(T* pointer) {
  return reinterpret_cast<u64>(pointer);
}

// Two bits for each value, the first lowest.
template <class... Numbers>
__device__ constexpr u64 types_of() {
  u64 types = 0, shift = 0;
  ((types |= decltype(type_of(Numbers()))::value << shift, shift += 2), ...);
  return types;
}

#ifdef BRANCHSTAT_CPU

template <u64... Keeper, class... Bits>
inline void keep(Bits... bits) {
  cpu::Keeper<Keeper...>::keep(BRANCHSTAT_WITNESSES, bits...);
}

#else

// Mirrors `Journal` in `device/gpu/journal.rs`.
struct Journal {
  static constexpr u64 capacity = (1 << 21) - 1;
  u64 used, words[capacity];
};

// The host sets these. The pass gives each launch its own `tickets` with no help from the host.
__device__ Journal* journal;
__device__ u64* tickets;
template <u64... Keeper>
__device__ u32 keeper;

// Each keeper hands out its own tickets, so a flood at one never crowds out another.
template <u64... Keeper, class... Bits>
__device__ __forceinline__ void keep(Bits... bits) {
  u64* const taken = tickets + keeper<Keeper...>;
  __builtin_assume(__isGlobal(taken));
  // A flood reads a cached copy, and never queues for the atomic.
  if (*taken >= BRANCHSTAT_WITNESSES || atomicAdd(taken, 1) >= BRANCHSTAT_WITNESSES) return;

  const u64 block = blockIdx.x + gridDim.x * (blockIdx.y + u64(gridDim.y) * blockIdx.z);
  const u64 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const u64 record[] = {reinterpret_cast<u64>(taken), block, thread, bits...};
  constexpr u64 size = 3 + sizeof...(bits);
  const u64 start = atomicAdd(&journal->used, size);
  if (start + size > Journal::capacity) return;
  for (u64 word = 0; word < size; ++word) journal->words[start + word] = record[word];
}

#endif

template <u64 Kind, u64... Place, class... Numbers>
__device__ __forceinline__ void keep_numbers([[maybe_unused]] Numbers... numbers) {
  static_assert(sizeof...(numbers) <= 16, "a probe can list at most 16 values");
#ifndef BRANCHSTAT_EVERY_SITE
  // Automatic probes keep values only in a replay, since there are so many of them.
  if constexpr (sizeof...(numbers) > 0 && Kind <= event)
#endif
    keep<Kind | keeper_role, Place..., BRANCHSTAT_WITNESSES, types_of<Numbers...>()>(
        bits_of(numbers)...);
}

template <u64... Place, class... Values>
BRANCHSTAT_INLINE bool witness(Values... values) {
  keep_numbers<Place...>(as_number(values)...);
  return true;
}

}  // namespace branchstat
