// Each thread takes the variance of 32 noisy readings, by the textbook formula.
#include <branchstat.cuh>

// Noise from -0.5 to 0.5, by a linear congruential generator.
__device__ float noise(unsigned long long& state) {
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return (state >> 40) / 16777216.f - 0.5f;
}

__global__ void variance(float* out, int n, float level, unsigned long long seed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;

  unsigned long long state = seed ^ (i * 0x9e3779b97f4a7c15ull);
  float sum = 0, squares = 0;
  for (int k = 0; k < 32; k++) {
    const float reading = level + noise(state);
    sum += reading;
    squares += reading * reading;
  }
  const float mean = sum / 32;
  float v = squares / 32 - mean * mean;

  // A probe is a name, a condition, and any values to keep from the first hits.
  if (COUNT_IF("negative", v < 0, v, mean)) v = 0;
  // Readings that lie within 1 of each other cannot have a variance above 1/4.
  COUNT_IF("too_large", v > 0.25f, v, mean);
  out[i] = v;
}
