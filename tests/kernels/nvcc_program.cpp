// A whole CUDA program, built by nvcc with nothing of branchstat but the header.
#include <branchstat.cuh>
#include <cstdio>

#define THIRD(value) COUNT_IF("third", (value) % 3 == 0)
__host__ __device__ bool is_third(unsigned value) { return THIRD(value); }
constexpr int probe_line = __LINE__ - 1;

__global__ void count() { is_third(blockIdx.x * blockDim.x + threadIdx.x); }

// A place's counters are named by its words, among them the line.
#undef __LINE__
#define __LINE__ probe_line
__global__ void report() {
  branchstat::u64 hits = 0, visits = 0;
  for (const auto& shard : branchstat::counters<BRANCHSTAT_PLACE(named, "third")>)
    hits += shard.hits, visits += shard.visits;
  printf("%llu %llu\n", hits, visits);
}

int main() {
  count<<<1000, 100>>>();
  report<<<1, 1>>>();
  return cudaDeviceSynchronize() != cudaSuccess || !is_third(3);
}
