// Each block sums its part of `in` in shared memory, and writes one element of `out`. The size of a
// block is a power of two, and it needs a float of shared memory for each thread.
#include <branchstat.cuh>

// Threads beyond the end bring a zero, since they too must reach every barrier.
__device__ float* load(const float* in, int n) {
  extern __shared__ float sums[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[threadIdx.x] = COUNT_IF("padding", i >= n) ? 0 : in[i];
  __syncthreads();
  return sums;
}

// The threads that add are spread over all warps.
__global__ void interleaved(float* out, const float* in, int n) {
  float* const sums = load(in, n);
  const unsigned t = threadIdx.x;
  for (unsigned gap = 1; gap < blockDim.x; gap *= 2) {
    if (COUNT_IF("adds", t % (2 * gap) == 0)) sums[t] += sums[t + gap];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = sums[0];
}

// The threads that add are the first ones.
__global__ void sequential(float* out, const float* in, int n) {
  float* const sums = load(in, n);
  const unsigned t = threadIdx.x;
  for (unsigned gap = blockDim.x / 2; gap > 0; gap /= 2) {
    if (COUNT_IF("adds", t < gap)) sums[t] += sums[t + gap];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = sums[0];
}
