// Sums the shards of a module's counters into one launch's slot, and clears them for the next.
#include <branchstat.cuh>

// One block for each place, one thread for each shard.
extern "C" __global__ void gather(branchstat::Shard* const* places, branchstat::u64* slot) {
  branchstat::Shard& shard = places[blockIdx.x][threadIdx.x];
  branchstat::u64 hits = shard.hits, visits = shard.visits;
  if (visits) shard.hits = shard.visits = 0;
  for (int distance = 16; distance; distance /= 2) {
    hits += __shfl_down_sync(~0u, hits, distance);
    visits += __shfl_down_sync(~0u, visits, distance);
  }
  if (threadIdx.x % 32 == 0 && visits) {
    atomicAdd(slot + 2 * blockIdx.x, hits);
    atomicAdd(slot + 2 * blockIdx.x + 1, visits);
  }
}
