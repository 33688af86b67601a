#include <branchstat.cuh>
#define A(value) COUNT_IF("a", (value) > 1, value, n, 0.5)
__device__ __noinline__ float pure(float v, int n) { return v * v - A(v); }
__device__ __noinline__ float loading(float* x, int n) { return A(x[n]); }
extern "C" __global__ void k(float* x, int n) {
  float v = x[threadIdx.x];
  while (n--) {
    v = pure(sinf(v), n);
    if (A(v)) break;
  }
  __syncthreads();
  loading(x, n);
  x[threadIdx.x] = v;
}
