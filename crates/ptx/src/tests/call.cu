#include <branchstat.cuh>
__device__ __noinline__ int is_odd(int n) { return COUNT_IF("odd", n & 1); }
extern "C" __global__ void k(int* x) { x[0] = is_odd(x[0]) + is_odd(x[1]); }
