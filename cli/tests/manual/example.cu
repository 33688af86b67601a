// Stands in for any .cu file that the manual names. It has the kernels, sites and variables that
// the pages speak of, and is quick.
#include <branchstat.cuh>

struct Model {
  float viscosity;
  const float* mesh;
};
struct Stats {
  unsigned failures;
};
__constant__ float weights[8];
__constant__ Model model;
__device__ Stats stats;

__global__ void paths(float* matrix, int n, float vol_of_vol, unsigned long long seed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float draw = ((seed + i) * 0x9e3779b97f4a7c15ull >> 40) / 16777216.f;
  if (COUNT_IF("singular", draw < 0.05f, draw)) matrix[i] = weights[0] + model.viscosity;
  COUNT_IF("negative_variance", draw < vol_of_vol, draw);
  if (draw > 2) {
    COUNT_EVENT("gave_up");
    stats.failures++;
  }
}
