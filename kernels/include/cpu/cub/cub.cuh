// CUB's everyday algorithms for a block or a warp. They need no temporary storage here.
#pragma once

#include <cuda_bf16.h>
#include <team.h>

#include <algorithm>
#include <cuda/functional>

#define CUB_VERSION 200001

namespace cub {

struct NullType {};

template <class Key, class Value>
struct KeyValuePair {
  Key key;
  Value value;

  KeyValuePair() = default;
  KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};

#define BRANCHSTAT_OPERATOR(name, result)                      \
  struct name {                                                \
    template <class First, class Second>                       \
    auto operator()(const First& a, const Second& b) const {   \
      return result;                                           \
    }                                                          \
  };
BRANCHSTAT_OPERATOR(Sum, a + b)
BRANCHSTAT_OPERATOR(Min, b < a ? b : a)
BRANCHSTAT_OPERATOR(Max, b > a ? b : a)
BRANCHSTAT_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
BRANCHSTAT_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef BRANCHSTAT_OPERATOR

}  // namespace cub

namespace branchstat::cpu {

// The threads that take part in an algorithm.
template <bool is_block, int threads>
struct Collective {
  struct TempStorage {};

  Collective() = default;
  Collective(TempStorage&) {}

 protected:
  static Team team() { return is_block ? Team{0, threads, true} : Team::tile(threads); }
};

// Only the first thread has the answer.
template <class T, bool is_block, int threads>
struct Reduction : Collective<is_block, threads> {
  using Collective<is_block, threads>::Collective;

  // Neighbours first, and then warp by warp, as CUB does by default.
  template <class Combine>
  T Reduce(T value, Combine combine, int valid = threads) {
    valid = min(valid, threads);
    this->team().pool(value, [&](auto of) {
      for (int gap = 1; gap < 32; gap *= 2)
        for (int rank = 0; rank + gap < valid; rank += 2 * gap) of(rank) = combine(of(rank), of(rank + gap));
      for (int rank = 32; rank < valid; rank += 32) of(0) = combine(of(0), of(rank));
    });
    return value;
  }

  template <int items, class Combine>
  T Reduce(const T (&values)[items], Combine combine) {
    T own = values[0];
    for (int item = 1; item < items; ++item) own = combine(own, values[item]);
    return Reduce(own, combine);
  }

  T Sum(T value, int valid = threads) { return Reduce(value, cub::Sum(), valid); }
  template <int items>
  T Sum(const T (&values)[items]) {
    return Reduce(values, cub::Sum());
  }
};

// Each scan takes one value from a thread, or an array of consecutive ones.
template <class T, bool is_block, int threads>
class Scanner : public Collective<is_block, threads> {
  template <class Combine>
  using IfCombines = std::enable_if_t<std::is_invocable_v<Combine&, T&, T&>, int>;

  // `first`, if any, goes before all the values. `extra` is nothing, a place for the total of the
  // values, or a function that the first warp calls with that total to learn what goes before.
  template <class Values, class Combine, class... Extra>
  void scan(bool is_inclusive, const T* input, Values& output, Combine combine, const T* first,
            Extra&... extra) {
    constexpr int count = sizeof(Values) / sizeof(T);
    const Team team = this->team();
    struct Share {
      T own, before, total;
    } share = {input[0], input[0], input[0]};
    for (int item = 1; item < count; ++item) share.own = combine(share.own, input[item]);
    team.pool(share, [&](auto of) {
      T total = share.own;
      for (int rank = 1; rank < threads; ++rank) of(rank).before = total, total = combine(total, of(rank).own);
      for (int rank = 0; rank < threads; ++rank) of(rank).total = total;
    });

    T prefix = share.total;
    [[maybe_unused]] const auto use = [&](auto& given) {
      if constexpr (std::is_same_v<decltype(given), T&>) {
        given = share.total;
      } else {
        if (team.rank() < 32) prefix = given(share.total);
        prefix = team.broadcast(prefix, 0), first = &prefix;
      }
    };
    (use(extra), ...);

    T running = !first ? share.before : team.rank() ? T(combine(*first, share.before)) : *first;
    for (int item = 0; item < count; ++item) {
      const T after = first || team.rank() || item ? T(combine(running, input[item])) : input[item];
      reinterpret_cast<T*>(&output)[item] = is_inclusive ? after : running;
      running = after;
    }
  }

 public:
  using Collective<is_block, threads>::Collective;

#define BRANCHSTAT_SCANS(Input, Output, start, ...)                                               \
  template <__VA_ARGS__ class... Extra>                                                           \
  void InclusiveSum(Input, Output, Extra&... extra) {                                             \
    scan(true, start, output, cub::Sum(), nullptr, extra...);                                     \
  }                                                                                               \
  template <__VA_ARGS__ class... Extra>                                                           \
  void ExclusiveSum(Input, Output, Extra&... extra) {                                             \
    const T zero = {};                                                                            \
    scan(false, start, output, cub::Sum(), &zero, extra...);                                      \
  }                                                                                               \
  BRANCHSTAT_SCAN(InclusiveScan, true, Input, Output, start, __VA_ARGS__)                         \
  BRANCHSTAT_SCAN(ExclusiveScan, false, Input, Output, start, __VA_ARGS__)
#define BRANCHSTAT_SCAN(name, is_inclusive, Input, Output, start, ...)                            \
  template <__VA_ARGS__ class Combine, IfCombines<Combine> = 0, class... Extra>                   \
  void name(Input, Output, Combine combine, Extra&... extra) {                                    \
    scan(is_inclusive, start, output, combine, nullptr, extra...);                                \
  }                                                                                               \
  template <__VA_ARGS__ class Combine, IfCombines<Combine> = 0, class... Extra>                   \
  void name(Input, Output, T first, Combine combine, Extra&... extra) {                           \
    scan(is_inclusive, start, output, combine, &first, extra...);                                 \
  }
  BRANCHSTAT_SCANS(T input, T& output, &input, )
  BRANCHSTAT_SCANS(const T (&input)[items], T (&output)[items], input, int items, )
#undef BRANCHSTAT_SCAN
#undef BRANCHSTAT_SCANS

  template <class Combine>
  void Scan(T input, T& inclusive, T& exclusive, Combine combine) {
    InclusiveScan(input, inclusive, combine), ExclusiveScan(input, exclusive, combine);
  }
  template <class Combine>
  void Scan(T input, T& inclusive, T& exclusive, T first, Combine combine) {
    InclusiveScan(input, inclusive, first, combine), ExclusiveScan(input, exclusive, first, combine);
  }
  T Broadcast(T value, unsigned from) { return this->team().broadcast(value, from); }
};

}  // namespace branchstat::cpu

namespace cub {

enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS
};

template <class T, int x, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int y = 1, int z = 1>
using BlockReduce = branchstat::cpu::Reduction<T, true, x * y * z>;

template <class T, int lanes = 32>
using WarpReduce = branchstat::cpu::Reduction<T, false, lanes>;

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int x, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int y = 1, int z = 1>
using BlockScan = branchstat::cpu::Scanner<T, true, x * y * z>;

template <class T, int lanes = 32>
using WarpScan = branchstat::cpu::Scanner<T, false, lanes>;

// In loads, stores and sorts, a thread's items are consecutive unless they are striped.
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

  // Bits whose order as an integer is that of the keys. The two zeros are equal.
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
