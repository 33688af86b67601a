#include "range.cuh"
#include "search.h"

__global__ void multiples(unsigned first, unsigned n, unsigned divisor, unsigned* found) {
  unsigned number;
  if (!take_number(first, n, number)) return;
  if (COUNT_IF("multiple", number % divisor == 0)) atomicAdd(found, 1);
}

__device__ void never_called() { COUNT_EVENT("unused"); }

void find_multiples(unsigned first, unsigned n, unsigned divisor, unsigned* found,
                    cudaStream_t stream) {
  multiples<<<blocks_for(n), block_size, 0, stream>>>(first, n, divisor, found);
}
