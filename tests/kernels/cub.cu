// CUB's algorithms for a block of 128 threads, and for a warp.
#if __CUDA_ARCH__ >= 700
#include <cub/cub.cuh>
#endif

#include "expect.cuh"

#if __CUDA_ARCH__ >= 700
// Fresh storage for each use, once the block has finished with the last.
template <class Algorithm>
__device__ Algorithm block_wide() {
  __shared__ typename Algorithm::TempStorage storage;
  __syncthreads();
  return Algorithm(storage);
}

// Associative, and not commutative.
struct Later {
  __device__ int operator()(int a, int b) const { return b ? b : a; }
};

struct RunningTotal {
  int total;
  __device__ int operator()(int more) { return (total += more) - more; }
};

__device__ void reductions(int rank) {
  using Reduce = cub::BlockReduce<int, 128>;
  int pair[2] = {rank, 1};
  const int all = block_wide<Reduce>().Sum(rank), some = block_wide<Reduce>().Sum(rank, 70);
  const int pairs = block_wide<Reduce>().Sum(pair);
  const int last = block_wide<Reduce>().Reduce(rank % 50 ? 0 : 200 - rank, Later());
  using Entry = cub::KeyValuePair<int, float>;
  const Entry top = block_wide<cub::BlockReduce<Entry, 128>>().Reduce(Entry(rank, rank % 50), cub::ArgMax());
  if (rank == 0) EXPECT(all == 8128 && some == 2415 && pairs == 8256 && last == 100 && top.key == 49);

  __shared__ cub::WarpReduce<int, 8>::TempStorage storage[16];
  const int eight = cub::WarpReduce<int, 8>(storage[rank / 8]).Sum(rank);
  if (rank % 8 == 0) EXACT(eight, 8 * rank + 28);
}

__device__ void scans(int rank) {
  using Scan = cub::BlockScan<int, 128>;
  int result, total, pair[2] = {1, 2};
  block_wide<Scan>().InclusiveSum(rank, result);
  EXACT(result, rank * (rank + 1) / 2);
  block_wide<Scan>().ExclusiveSum(pair, pair, total);
  EXPECT(pair[0] == 3 * rank && pair[1] == 3 * rank + 1 && total == 384);
  block_wide<Scan>().ExclusiveScan(rank % 10 ? 0 : rank, result, -1, Later(), total);
  EXPECT(result == (rank > 10 ? (rank - 1) / 10 * 10 : -1) && total == 120);
  RunningTotal running = {5};
  for (int round = 0; round < 2; ++round) {
    block_wide<Scan>().ExclusiveSum(1, result, running);
    EXACT(result, 5 + 128 * round + rank);
  }

  __shared__ cub::WarpScan<int>::TempStorage storage[4];
  cub::WarpScan<int>(storage[rank / 32]).InclusiveSum(2, result, total);
  EXPECT(result == rank % 32 * 2 + 2 && total == 64);
}

__device__ void movements(int rank) {
  __shared__ int memory[256];
  int pair[2] = {rank, -rank};
  block_wide<cub::BlockStore<int, 128, 2, cub::BLOCK_STORE_STRIPED>>().Store(memory, pair);
  block_wide<cub::BlockLoad<int, 128, 2, cub::BLOCK_LOAD_TRANSPOSE>>().Load(memory, pair, 131, 7);
  EXACT(pair[1], rank < 64 ? 2 * rank + 1 : rank == 64 ? -1 : 7);

  // The keys are -64 to 63, twice each, and the values show that equal keys keep their order.
  const int key = rank * 37 % 128 - 64;
  float keys[2] = {float(key), float(key)};
  int values[2] = {2 * key, 2 * key + 1};
  using Sort = cub::BlockRadixSort<float, 128, 2, int>;
  block_wide<Sort>().Sort(keys, values);
  EXPECT(keys[0] == rank - 64 && values[0] == 2 * rank - 128 && values[1] == values[0] + 1);
  block_wide<Sort>().SortDescendingBlockedToStriped(keys, values);
  EXPECT(keys[1] == -1 - rank / 2 && values[1] == 2 * keys[1] + rank % 2);
  unsigned low_bits[1] = {unsigned(rank)};
  block_wide<cub::BlockRadixSort<unsigned, 128, 1>>().Sort(low_bits, 0, 1);
  EXPECT(low_bits[0] == rank % 64 * 2 + rank / 64);
}
#endif

__global__ void check() {
#if __CUDA_ARCH__ >= 700
  reductions(threadIdx.x);
  scans(threadIdx.x);
  movements(threadIdx.x);
#endif
}
