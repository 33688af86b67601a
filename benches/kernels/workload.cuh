// What the workloads have in common. All are launched in blocks of 256 and take the same arguments:
// random words, room for as many outputs, their number, the threshold under which a word hits, and
// the shards of a hand-written counter.
#pragma once
#include "counters.cuh"

__device__ __forceinline__ u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}

#ifndef thread_index
__device__ __forceinline__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
#endif

__global__ void fill(u32* words, int n) { words[thread_index()] = mix(thread_index() + 1); }
