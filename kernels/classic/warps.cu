// Do the threads of a warp split?
#include <branchstat.cuh>
#include <curand_kernel.h>

__global__ void toss(int threshold, unsigned long long seed) {
  curandState random;
  curand_init(seed, blockIdx.x * blockDim.x + threadIdx.x, 0, &random);
  COUNT_IF("above", curand(&random) % 100 > threshold);
}
