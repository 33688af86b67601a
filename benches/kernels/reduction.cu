// A tree reduction: nine barriers for each thread, and little else.
#include <branchstat.cuh>

__global__ void tree_sum(const unsigned* values, unsigned* sums) {
  __shared__ unsigned cells[256];
  cells[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2) {
    if (threadIdx.x < half) {
      cells[threadIdx.x] += cells[threadIdx.x + half];
      COUNT_IF("carried", cells[threadIdx.x] < cells[threadIdx.x + half]);
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = cells[0];
}
