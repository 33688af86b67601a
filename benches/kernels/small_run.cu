// A run so small that everything but the kernel is what costs.
#include <branchstat.cuh>

__device__ unsigned scramble(unsigned seed) {
  unsigned x = (blockIdx.x * blockDim.x + threadIdx.x + 1) * 0x9e3779b9u ^ seed;
  for (int round = 0; round < 4; ++round) x = (x ^ x >> 15) * 0x846ca68bu;
  return x;
}

__device__ bool is_rare(unsigned x) { return x < 1u << 22; }

__global__ void small_run(float* out, unsigned seed) {
  const unsigned x = scramble(seed);
  COUNT_IF("rare", is_rare(x));
  if (x == 0) out[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

// A solver reads `next`, and passes it back as the seed of the following step.
__global__ void solver_step(unsigned* next, unsigned seed) {
  const unsigned x = scramble(seed);
  COUNT_IF("rare", is_rare(x));
  if (blockIdx.x == 0 && threadIdx.x == 0) *next = x;
}

// The hits of each seed, by plain atomics.
__global__ void check(const unsigned long long* seeds, unsigned long long* hits) {
  if (is_rare(scramble(seeds[blockIdx.y]))) atomicAdd(hits + blockIdx.y, 1);
}
