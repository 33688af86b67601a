// How often does a x^2 + b x + c have real roots? With a, b and c uniform on (0, 1), theory says
// (5 + 3 ln 4) / 36, about 0.2544.
#include <branchstat.cuh>
#include <curand_kernel.h>

__global__ void solve(int n, float b_max, unsigned long long seed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;

  curandStatePhilox4_32_10_t random;
  curand_init(seed, i, 0, &random);
  const float4 draw = curand_uniform4(&random);
  const float a = draw.x, b = b_max * draw.y, c = draw.z;

  if (COUNT_IF("real_roots", b * b >= 4 * a * c)) {
    // The textbook formula then subtracts two nearly equal numbers, and loses half its digits.
    COUNT_IF("cancellation", 4 * a * c < 2e-4f * b * b, a, b, c);
  }
}
