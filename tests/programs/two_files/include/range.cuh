#pragma once

#include <branchstat.cuh>

constexpr unsigned block_size = 128;

inline unsigned blocks_for(unsigned n) { return (n + block_size - 1) / block_size; }

// Both CUDA files count here: in a counter each, or with -rdc in one that they share.
__device__ inline bool take_number(unsigned first, unsigned n, unsigned& number) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  number = first + index;
  return !COUNT_IF("spare_thread", index >= n);
}
