#include <branchstat.cuh>
extern "C" __global__ void k(const int* next, int at) {
#pragma unroll 1
  while ((at = next[at])) COUNT_IF("odd", at & 1);
}
