// The kernels that the stand-in driver plays. `kernels.ptx` is from `branchstat nvcc -ptx kernels.cu`.
#include <branchstat.cuh>

extern "C" __global__ void first(unsigned hits) { COUNT_IF("a", threadIdx.x < hits, threadIdx.x); }
extern "C" __global__ void second(unsigned hits) { COUNT_IF("b", threadIdx.x < hits); }
