#include <branchstat.cuh>
extern "C" __global__ void k(float* x) {
  const float v = x[threadIdx.x];
  x[threadIdx.x] = COUNT_IF("negative", v < 0, v) ? 0 : v;
}
