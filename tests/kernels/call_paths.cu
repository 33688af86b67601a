// Functions that ask which lanes are active, called from both sides of a branch.
#include <cooperative_groups.h>

#include "expect.cuh"

namespace cg = cooperative_groups;

__device__ unsigned active() { return __ballot_sync(__activemask(), true); }
__device__ unsigned nested() { return active(); }
__device__ unsigned recursive(int depth) { return depth ? recursive(depth - 1) : active(); }

struct Lanes {
  unsigned mask;
  __device__ Lanes() : mask(active()) {}
};

// The two sides differ, or a GPU's compiler might make them one.
#define ON_EITHER_SIDE(name, call)                                                      \
  if (threadIdx.x % 2) COUNT_IF(name " when odd", call != 0xaaaaaaaa), atomicAdd(&odd, 1); \
  else atomicMax(&even, 1), COUNT_IF(name " when even", call != 0x55555555);            \
  __syncwarp()

__global__ void masks() {
  __shared__ int odd, even;
  ON_EITHER_SIDE("a function", active());
  ON_EITHER_SIDE("a function within another", nested());
  ON_EITHER_SIDE("a recursive function", recursive(blockIdx.x + 1));
  ON_EITHER_SIDE("a constructor", Lanes().mask);
  EXPECT(nested() == ~0u);
}

// Takes a place in a list with one atomic for each group of lanes.
__device__ int take_place(unsigned* size) {
  const cg::coalesced_group group = cg::coalesced_threads();
  int first = 0;
  if (group.thread_rank() == 0) first = atomicAdd(size, group.size());
  return group.shfl(first, 0) + group.thread_rank();
}

__global__ void partition(unsigned* out, unsigned* sizes, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  if (i % 4 == 0) {
    const int at = take_place(&sizes[0]);
    if (!COUNT_IF("left_overflow", at >= n / 4)) out[at] = i;
  } else {
    const int at = take_place(&sizes[1]);
    if (!COUNT_IF("right_overflow", at >= n - n / 4)) out[n - 1 - at] = i;
  }
}
