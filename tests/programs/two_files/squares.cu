#include "range.cuh"
#include "search.h"

template <class Real>
__global__ void squares(unsigned first, unsigned n, unsigned* found) {
  unsigned number;
  if (!take_number(first, n, number)) return;
  const unsigned root = sqrt(Real(number));
  if (root * root == number) {
    COUNT_EVENT("square");
    atomicAdd(found, 1);
  }
}

void find_squares(unsigned first, unsigned n, unsigned* found, cudaStream_t stream) {
  squares<double><<<blocks_for(n), block_size, 0, stream>>>(first, n, found);
}
