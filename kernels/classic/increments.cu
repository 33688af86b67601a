// A counter that loses increments, beside one that does not.
#include <branchstat.cuh>

__device__ unsigned count;

__global__ void increment() {
  count = count + 1;
  COUNT_EVENT("increments");
}

__global__ void increment_atomically() {
  atomicAdd(&count, 1);
  COUNT_EVENT("increments");
}
