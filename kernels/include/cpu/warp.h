// Shuffles, votes, matches and reductions among the 32 lanes of a warp.
#pragma once

#include "call_path.h"
#include "threads.h"

namespace branchstat::cpu {

// What the lanes of `mask` brought to a meeting. Lanes that have exited are not waited for.
template <class T>
struct Exchange {
  static_assert(sizeof(T) <= 8, "a warp exchanges values of at most 8 bytes");

  Exchange(unsigned mask, T own)
      : meeting(meet(&Warp::at_lanes, mask, bits(own))), lanes(meeting.met[lane()]) {}

  static unsigned long long bits(T value) {
    unsigned long long packed = 0;
    __builtin_memcpy(&packed, &value, sizeof value);
    return packed;
  }

  bool met(unsigned other) const { return lanes >> other & 1; }

  // CUDA leaves the value of an absent lane undefined. Here it is 0.
  T from(unsigned other) const {
    T value = {};
    if (met(other)) __builtin_memcpy(&value, &meeting.values[other], sizeof value);
    return value;
  }

  unsigned lanes_holding(T value) const {
    unsigned holding = 0;
    for (unsigned other = 0; other < 32; ++other)
      holding |= unsigned(meeting.values[other] == bits(value)) << other;
    return holding & lanes;
  }

  template <class Combine>
  T reduce(Combine combine) const {
    T total = from(__builtin_ctz(lanes));
    for (unsigned rest = lanes & (lanes - 1); rest; rest &= rest - 1)
      total = combine(total, from(__builtin_ctz(rest)));
    return total;
  }

  const Warp& meeting;
  const unsigned lanes;
};

// Small integers are promoted, as CUDA's overloads do.
template <class T>
inline auto shuffle(unsigned mask, T value, unsigned source) {
  return Exchange(mask, +value).from(source);
}

inline unsigned group_start(int width) { return lane() & ~unsigned(width - 1); }

inline unsigned within_group(unsigned source, int width) {
  return source < group_start(width) + width ? source : lane();
}

}  // namespace branchstat::cpu

template <class T>
inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  using namespace branchstat::cpu;
  return shuffle(mask, value, group_start(width) + (source & (width - 1)));
}

template <class T>
inline auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  using namespace branchstat::cpu;
  delta %= 32;
  return shuffle(mask, value, lane() >= group_start(width) + delta ? lane() - delta : lane());
}

template <class T>
inline auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  using namespace branchstat::cpu;
  return shuffle(mask, value, within_group(lane() + delta % 32, width));
}

template <class T>
inline auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  using namespace branchstat::cpu;
  return shuffle(mask, value, within_group(lane() ^ (flip & 31), width));
}

inline void __syncwarp(unsigned mask = ~0u) { branchstat::cpu::Exchange(mask, 0); }

// The lanes that get here by the same calls, once the rest of the warp waits elsewhere or has exited.
inline unsigned __activemask() {
  using namespace branchstat::cpu;
  const unsigned thread = scheduler().self();
  scheduler().warps[thread / 32].paths[thread % 32] = call_path();
  return meet(&Warp::at_convergence, 0, 0).met[lane()];
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return branchstat::cpu::Exchange(mask, predicate != 0).lanes_holding(true);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return !__any_sync(mask, !predicate); }

template <class T>
inline unsigned __match_any_sync(unsigned mask, T value) {
  return branchstat::cpu::Exchange(mask, value).lanes_holding(value);
}

template <class T>
inline unsigned __match_all_sync(unsigned mask, T value, int* same) {
  const branchstat::cpu::Exchange exchange(mask, value);
  *same = exchange.lanes_holding(value) == exchange.lanes;
  return *same ? exchange.lanes : 0;
}

inline int __uni_sync(unsigned mask, int predicate) {
  int same;
  __match_all_sync(mask, predicate != 0, &same);
  return same;
}

#define BRANCHSTAT_REDUCE(name, T, combined)                                               \
  inline T __reduce_##name##_sync(unsigned mask, T value) {                                \
    return branchstat::cpu::Exchange(mask, value).reduce([](T a, T b) { return combined; }); \
  }
BRANCHSTAT_REDUCE(add, unsigned, a + b)
BRANCHSTAT_REDUCE(add, int, int(unsigned(a) + unsigned(b)))
BRANCHSTAT_REDUCE(min, unsigned, a < b ? a : b)
BRANCHSTAT_REDUCE(min, int, a < b ? a : b)
BRANCHSTAT_REDUCE(max, unsigned, a > b ? a : b)
BRANCHSTAT_REDUCE(max, int, a > b ? a : b)
BRANCHSTAT_REDUCE(and, unsigned, a & b)
BRANCHSTAT_REDUCE(or, unsigned, a | b)
BRANCHSTAT_REDUCE(xor, unsigned, a ^ b)
#undef BRANCHSTAT_REDUCE
