#include <branchstat.cuh>
__device__ int fibonacci(int n) {
  return COUNT_IF("leaf", n < 2) ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
extern "C" __global__ void k(int* x) { x[0] = COUNT_IF("large", x[0] > 9) ? 0 : fibonacci(x[0]); }
