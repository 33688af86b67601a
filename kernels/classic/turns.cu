// Do all warps run at once?
#include <branchstat.cuh>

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
