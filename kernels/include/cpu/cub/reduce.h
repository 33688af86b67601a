// CUB's reductions. Only the first thread has the answer.
#pragma once

#include "collective.h"

namespace branchstat::cpu {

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

}  // namespace cub
