// Tiles of several warps, in blocks of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "expect.cuh"

namespace cg = cooperative_groups;

__global__ void check() {
#if __CUDA_ARCH__ >= 700
  __shared__ cg::block_tile_memory<128> memory;
  __shared__ int notes[128];
  const cg::thread_block block = cg::this_thread_block(memory);
  const auto tile = cg::tiled_partition<64>(block);
  const int rank = threadIdx.x, first = rank / 64 * 64;
  EXPECT(tile.thread_rank() == rank % 64 && tile.meta_group_rank() == rank / 64);
  EXPECT(tile.size() == 64 && tile.meta_group_size() == 2);

  // The tiles meet unequal numbers of times, so neither can be waiting for the other.
  for (int round = 0; round < (first ? 5 : 2); ++round) {
    notes[rank] = rank + round;
    tile.sync();
    EXACT(notes[rank ^ 63], (rank ^ 63) + round);
    tile.sync();
  }
  EXACT(tile.shfl(rank, 40), first + 40);
  EXACT(bool(tile.any(rank == 100)), first == 64);
  EXACT(bool(tile.all(rank != 100)), first == 0);
  EXACT(cg::reduce(tile, rank, cg::plus<int>()), 64 * first + 63 * 32);
  EXACT(cg::inclusive_scan(tile, 2), rank % 64 * 2 + 2);
  EXACT(cg::exclusive_scan(tile, 2), rank % 64 * 2);
  EXPECT(cg::tiled_partition<16>(tile).meta_group_rank() == rank % 64 / 16);
  EXACT(cg::reduce(cg::tiled_partition<128>(block), float(rank), cg::greater<float>()), 127.f);
#endif
}
