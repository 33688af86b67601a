// Five versions of one kernel, which differ in how they count its even results.
#include <branchstat.cuh>

constexpr int per_thread = 8;

// Writes `per_thread` results, of which about `share` are even, and shows each to `note`.
template <class Note>
__device__ void compute(unsigned* results, int n, float share, Note note) {
  const int first = blockIdx.x * blockDim.x * per_thread + threadIdx.x;
  for (int k = 0; k < per_thread; ++k) {
    const int i = first + k * blockDim.x;
    if (i >= n) break;
    unsigned x = (i + 1) * 0x9e3779b9u;
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    results[i] = 2 * x + ((x >> 8) * 0x1p-24f >= share);
    note(results[i] % 2 == 0);
  }
}

__global__ void uncounted(unsigned* results, int n, float share, unsigned*) {
  compute(results, n, share, [](bool) {});
}

__global__ void global_atomic(unsigned* results, int n, float share, unsigned* counts) {
  compute(results, n, share, [=](bool even) {
    if (even) atomicAdd(counts, 1);
  });
}

// Leaves a count for each block, which `add_up` then sums.
__global__ void per_block(unsigned* results, int n, float share, unsigned* counts) {
  __shared__ unsigned evens;
  if (threadIdx.x == 0) evens = 0;
  __syncthreads();
  compute(results, n, share, [&](bool even) {
    if (even) atomicAdd(&evens, 1);
  });
  __syncthreads();
  if (threadIdx.x == 0) counts[1 + blockIdx.x] = evens;
}

__global__ void add_up(unsigned* counts, int blocks) {
  unsigned sum = 0;
  for (int block = threadIdx.x; block < blocks; block += blockDim.x) sum += counts[1 + block];
  atomicAdd(counts, sum);
}

#ifndef BRANCHSTAT_CPU
__global__ void prof_trigger(unsigned* results, int n, float share, unsigned*) {
  compute(results, n, share, [](bool even) {
    if (even) __prof_trigger(0);
  });
}
#endif

__global__ void count_if(unsigned* results, int n, float share, unsigned*) {
  compute(results, n, share, [](bool even) { COUNT_IF("even", even); });
}
