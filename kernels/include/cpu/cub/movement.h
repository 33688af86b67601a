// CUB's loads, stores and radix sort. A thread's items are consecutive, unless they are striped.
#pragma once

#include <algorithm>

#include "collective.h"

namespace cub {

enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

#define BRANCHSTAT_ARRANGEMENT(name, position, ...)                                              \
  template <__VA_ARGS__ class Source, class T, int items>                                        \
  void LoadDirect##name(int rank, Source from, T (&values)[items], int valid = INT_MAX) {        \
    for (int item = 0; item < items; ++item)                                                     \
      if (position < valid) values[item] = from[position];                                       \
  }                                                                                              \
  template <__VA_ARGS__ class Source, class T, int items, class Default>                         \
  void LoadDirect##name(int rank, Source from, T (&values)[items], int valid, Default beyond) {  \
    for (int item = 0; item < items; ++item)                                                     \
      values[item] = position < valid ? T(from[position]) : T(beyond);                           \
  }                                                                                              \
  template <__VA_ARGS__ class Target, class T, int items>                                        \
  void StoreDirect##name(int rank, Target to, T (&values)[items], int valid = INT_MAX) {         \
    for (int item = 0; item < items; ++item)                                                     \
      if (position < valid) to[position] = values[item];                                         \
  }
BRANCHSTAT_ARRANGEMENT(Blocked, rank * items + item, )
BRANCHSTAT_ARRANGEMENT(Striped, item * threads + rank, int threads, )
#undef BRANCHSTAT_ARRANGEMENT

// The block meets where a GPU's would, to transpose, since code may lean on that barrier.
#define BRANCHSTAT_MOVER(name, NAME)                                                             \
  template <class T, int x, int items, Block##name##Algorithm how = BLOCK_##NAME##_DIRECT,       \
            int y = 1, int z = 1>                                                                \
  struct Block##name : branchstat::cpu::Collective<true, x * y * z> {                            \
    using branchstat::cpu::Collective<true, x * y * z>::Collective;                              \
    template <class Memory, class... Bounds>                                                     \
    void name(Memory memory, T (&values)[items], Bounds... bounds) {                             \
      const int rank = this->team().rank();                                                      \
      if (how == BLOCK_##NAME##_TRANSPOSE) __syncthreads();                                      \
      if (how == BLOCK_##NAME##_STRIPED) name##DirectStriped<x * y * z>(rank, memory, values, bounds...); \
      else name##DirectBlocked(rank, memory, values, bounds...);                                 \
      if (how == BLOCK_##NAME##_TRANSPOSE) __syncthreads();                                      \
    }                                                                                            \
  };
BRANCHSTAT_MOVER(Load, LOAD)
BRANCHSTAT_MOVER(Store, STORE)
#undef BRANCHSTAT_MOVER

template <class Key, int x, int items, class Value = NullType, int radix_bits = 4, bool memoizes = true,
          int scan_algorithm = 0, int bank_size = 0, int y = 1, int z = 1>
class BlockRadixSort : public branchstat::cpu::Collective<true, x * y * z> {
  static constexpr int threads = x * y * z, key_bits = 8 * sizeof(Key);

  // Bits whose order as a whole number is that of the keys. The two zeros are equal.
  static unsigned long long digits(Key key, int begin, int end) {
    unsigned long long bits = 0, sign = 1ull << (key_bits - 1);
    __builtin_memcpy(&bits, &key, sizeof key);
    if constexpr (!std::is_integral_v<Key>) bits = bits > sign ? ~bits : bits | sign;
    else if constexpr (std::is_signed_v<Key>) bits ^= sign;
    return end > begin ? bits << (64 - end) >> (64 - end + begin) : 0;
  }

  void sort(bool descends, bool stripes, Key* keys, Value* values, int begin, int end) {
    struct Entry {
      unsigned long long digits;
      Key key;
      Value value;
      int rank;
    } own[items];
    for (int item = 0; item < items; ++item) {
      const unsigned long long order = digits(keys[item], begin, end);
      own[item] = {descends ? ~order : order, keys[item], values ? values[item] : Value()};
    }
    this->team().pool(own, [&](auto of) {
      // A vector or a stable sort would take memory from the run's heap.
      Entry all[threads * items];
      for (int at = 0; at < threads * items; ++at) all[at] = of(at / items)[at % items], all[at].rank = at;
      std::sort(all, all + threads * items, [](auto& a, auto& b) {
        return a.digits != b.digits ? a.digits < b.digits : a.rank < b.rank;
      });
      for (int at = 0; at < threads * items; ++at)
        (stripes ? of(at % threads)[at / threads] : of(at / items)[at % items]) = all[at];
    });
    for (int item = 0; item < items; ++item) {
      keys[item] = own[item].key;
      if (values) values[item] = own[item].value;
    }
  }

 public:
  using branchstat::cpu::Collective<true, threads>::Collective;

#define BRANCHSTAT_SORTING(name, descends, stripes)                                          \
  void name(Key (&keys)[items], int begin = 0, int end = key_bits) {                         \
    sort(descends, stripes, keys, nullptr, begin, end);                                      \
  }                                                                                          \
  void name(Key (&keys)[items], Value (&values)[items], int begin = 0, int end = key_bits) { \
    sort(descends, stripes, keys, values, begin, end);                                       \
  }
  BRANCHSTAT_SORTING(Sort, false, false)
  BRANCHSTAT_SORTING(SortDescending, true, false)
  BRANCHSTAT_SORTING(SortBlockedToStriped, false, true)
  BRANCHSTAT_SORTING(SortDescendingBlockedToStriped, true, true)
#undef BRANCHSTAT_SORTING
};

}  // namespace cub
