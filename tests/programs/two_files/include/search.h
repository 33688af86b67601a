#pragma once

#include <cuda_runtime.h>

// Each adds to `*found` how many of the `n` numbers from `first` on are of its kind.
void find_multiples(unsigned first, unsigned n, unsigned divisor, unsigned* found, cudaStream_t);
void find_squares(unsigned first, unsigned n, unsigned* found, cudaStream_t);
