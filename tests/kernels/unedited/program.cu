// A whole CUDA program with no probes, which nvcc builds as it stands.
#include <cuda_runtime.h>
#include <stdio.h>
#include <sys/time.h>

#include "helpers.h"

using namespace std;

static vector<float> results;
struct timeval start;

namespace demo {

__device__ int next(int& state) { return ++state; }

#ifdef DOUBLED
static __global__ void kinds(const float* x, float* out, int n, int factor) {
#else
static __global__ void kinds(const float* x, float* out, int n) {
#endif
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float value = x[i];
  if (value < 0) value = -value;
  const float sign = x[i] < 2 ? -1.f : 1.f;
  const float root = SQUARE_ROOT(x[i]);
  float ratio = kScale / x[i];
  ratio /= root - 1;
  out[i] = fminf(value, 3.f) + sign + LARGER(value, 1.f) + (isfinite(ratio) ? ratio : 0);
  if (n < 0) {
    if (value > kLargest / n) out[i] = 0;
  }
}

// Each of these would be miscompiled by a careless rewriting.
__global__ void awkward(float* out, int zero) {
  __shared__ int sized[halved_up(5) > 2 ? 3 : 1];
  int state = 0, i = 12;
  struct { unsigned bits : 5; } field = {20};
  out[0] = i / WIDTH;
  out[1] = (i) - 6 / (zero + 2);
  if (is_wider<double, float>() && i > zero) out[2] = sizeof sized;
  if (int copy = i - 12; copy == zero) out[3] = field.bits / (zero + 4);
  if (int copy = i) out[4] = copy;
  if constexpr (sizeof(int) == 4) out[5] = (Pair{6, 8} / (zero + 2.f)).b;
  out[6] = powf(next(state), next(state));
  out[7] = next(state) * 8 / next(state);
  out[8] = max(i++, 20) + i;
  out[9] = i
#if 1
               > zero
#endif
               ? 1
               : 2;
}

__global__ void by_zero(int* out, int zero) { *out = 7 / zero + 7 % zero; }

}  // namespace demo

int main() {
  float *x, *out;
  gettimeofday(&start, nullptr);
  cudaMalloc(&x, 32);
  cudaMalloc(&out, 64);
#ifndef DOUBLED
  demo::kinds<<<1, 8>>>(x, out, 8);
#endif
  results.resize(8);
  if (cudaMemcpy(results.data(), out, 32, cudaMemcpyDeviceToHost)) printf("failed: %d\n", halved_up(3));
  report(results);
}
