// Cooperative groups, and the older ways for threads to work together. A hit means a mistake.
#include <branchstat.cuh>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__device__ int sum_of_ranks(cg::thread_group group, int* scratch) {
  const int rank = group.thread_rank();
  scratch[rank] = rank;
  group.sync();
  int sum = 0;
  for (unsigned other = 0; other < group.size(); ++other) sum += scratch[other];
  group.sync();
  return sum;
}

// For blocks of 64 threads.
__global__ void groups() {
  __shared__ int scratch[64];
  const cg::thread_block block = cg::this_thread_block();
  const int rank = block.thread_rank();
  COUNT_IF("block", sum_of_ranks(block, scratch) != 63 * 64 / 2);
  COUNT_IF("run-time tile", sum_of_ranks(cg::tiled_partition(block, 4), scratch + rank / 4 * 4) != 6);
  COUNT_IF("grid", cg::this_grid().thread_rank() != blockIdx.x * 64 + rank);

  const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  const int first = rank / 8 * 8;
  COUNT_IF("place", tile.meta_group_rank() != rank / 8 || tile.meta_group_size() != 8);
  COUNT_IF("shfl", tile.shfl(rank, 3) != first + 3);
  COUNT_IF("shfl_down", tile.shfl_down(rank, 2) != (rank % 8 < 6 ? rank + 2 : rank));
  COUNT_IF("shfl_xor", tile.shfl_xor(rank, 1) != (rank ^ 1));
  COUNT_IF("ballot", tile.ballot(rank % 2) != 0xaa);
  COUNT_IF("reduce", cg::reduce(tile, rank, cg::plus<int>()) != 8 * first + 28);
  COUNT_IF("greater", cg::reduce(tile, float(rank), cg::greater<float>()) != first + 7);
  COUNT_IF("scan", cg::exclusive_scan(tile, 2) != rank % 8 * 2);

  const auto odd_or_even = cg::binary_partition(tile, rank % 2);
  COUNT_IF("partition", odd_or_even.size() != 4 || odd_or_even.thread_rank() != rank % 8 / 2);
  COUNT_IF("partition's sum", cg::reduce(odd_or_even, 1, cg::plus<int>()) != 4);
}

// A running total that trusts one warp to move in step.
__global__ void lockstep() {
  __shared__ volatile int totals[48];
  const int lane = threadIdx.x, at = 16 + lane;
  if (lane < 16) totals[lane] = 0;
  totals[at] = 1;
  totals[at] += totals[at - 1];
  totals[at] += totals[at - 2];
  totals[at] += totals[at - 4];
  totals[at] += totals[at - 8];
  totals[at] += totals[at - 16];
  COUNT_IF("running total", totals[at] != lane + 1);
}

__global__ void wait_for_the_last(volatile int* flag) {
  if (threadIdx.x == blockDim.x - 1) *flag = 1;
  if (threadIdx.x == 0) {
    while (*flag == 0) {}
    COUNT_IF("flag", *flag != 1);
  }
}
