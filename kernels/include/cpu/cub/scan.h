// CUB's running totals. Each takes one value from a thread, or an array of consecutive ones.
#pragma once

#include "collective.h"

namespace branchstat::cpu {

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

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int x, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int y = 1, int z = 1>
using BlockScan = branchstat::cpu::Scanner<T, true, x * y * z>;

template <class T, int lanes = 32>
using WarpScan = branchstat::cpu::Scanner<T, false, lanes>;

}  // namespace cub
