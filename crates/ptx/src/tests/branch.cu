#include <branchstat.cuh>
extern "C" __global__ void k(float* x) {
  const float v = x[threadIdx.x];
  if (COUNT_IF("negative", v < 0)) x[threadIdx.x] = 0;
}
