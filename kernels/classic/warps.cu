// Do the threads of a warp split, and do all warps run at once?
#include <branchstat.cuh>
#include <curand_kernel.h>

__global__ void toss(int threshold, unsigned long long seed) {
  curandState random;
  curand_init(seed, blockIdx.x * blockDim.x + threadIdx.x, 0, &random);
  COUNT_IF("above", curand(&random) % 100 > threshold);
}

// The first thread of each warp asks, as it starts, whether any other warp has already ended.
__global__ void take_turns(unsigned* ended, float* out) {
  const bool is_first = threadIdx.x % 32 == 0;
  if (is_first) COUNT_IF("started_late", atomicAdd(ended, 0) > 0);

  float x = threadIdx.x;
  for (int k = 0; k < 4000; ++k) x = x * 0.999f + 1;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;

  __syncwarp();
  if (is_first) atomicAdd(ended, 1);
}
