// Kernels whose threads work together, or keep state, with results that follow from arithmetic.
#include <branchstat.cuh>
#include <cassert>
#include <cstdint>

template <class T>
struct SharedArray {
  __device__ operator T*() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T*>(bytes);
  }
};

template <class T>
__global__ void tree_sum(const T* values, T* sums) {
  T* cells = SharedArray<T>();
  cells[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2) {
    if (threadIdx.x < half) cells[threadIdx.x] += cells[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = cells[0];
}

extern __shared__ int row[];

__global__ void reverse(int* values, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) row[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = row[n - 1 - i];
}

// Every probe hits when something is wrong. Launched as blocks of 72 threads.
__global__ void warp_functions() {
  const int thread = threadIdx.x, lane = thread % 32, first = thread - lane;
  COUNT_IF("count", __syncthreads_count(thread % 3 == 0) != 24);
  COUNT_IF("and", __syncthreads_and(thread != 70) || !__syncthreads_and(thread < 72));
  COUNT_IF("or", !__syncthreads_or(thread == 70) || __syncthreads_or(thread == 72));
  if (thread >= 64) {
    COUNT_IF("partial ballot", __ballot_sync(0xff, lane % 2) != 0xaa);
    return;
  }
  COUNT_IF("broadcast", __shfl_sync(~0u, thread, 5) != first + 5);
  COUNT_IF("groups", __shfl_sync(~0u, thread, 11, 8) != thread / 8 * 8 + 3);
  COUNT_IF("up", __shfl_up_sync(~0u, thread, 3, 16) != (lane % 16 < 3 ? thread : thread - 3));
  COUNT_IF("down", __shfl_down_sync(~0u, thread, 3) != (lane > 28 ? thread : thread + 3));
  COUNT_IF("xor", __shfl_xor_sync(~0u, thread * 0.5, 9) != (thread ^ 9) * 0.5);
  COUNT_IF("xor in groups", __shfl_xor_sync(~0u, thread, 8, 8) != (lane & 8 ? thread - 8 : thread));
  COUNT_IF("any", !__any_sync(~0u, lane == 31) || __any_sync(~0u, lane == 32));
  COUNT_IF("all", !__all_sync(~0u, lane < 32) || __all_sync(~0u, lane < 31));
#if __CUDA_ARCH__ >= 700
  COUNT_IF("match", __match_any_sync(~0u, lane / 4) != 0xfu << lane / 4 * 4);
#endif
  if (lane % 2) {
    COUNT_IF("odd lanes", __ballot_sync(0xaaaaaaaa, lane < 8) != 0xaa);
  } else {
    COUNT_IF("even lanes", __shfl_sync(0x55555555, thread, 2) != first + 2);
  }
  __syncwarp();
  const unsigned together = __activemask();
  COUNT_IF("together again", together != ~0u);
}

__constant__ int weights[3] = {1, 10, 100};
__device__ int total = 7;

__global__ void accumulate(int* out) {
  static int calls = 0;
  total += weights[calls++ % 3];
  *out = total;
}

template <int Amount>
__global__ void accumulate_by(int* out) {
  *out = total += Amount;
}

__device__ int next(int& state) { return ++state; }
__device__ int digits(int a, int b, const int* unused, int c) { return 100 * a + 10 * b + c; }

__global__ void argument_order(int* out) {
  int state = 0;
  out[0] = digits(next(state), next(state), 0, next(state));
  const int2 pair = make_int2(next(state), digits(next(state), next(state), nullptr, 0));
  out[1] = pair.x;
  out[2] = pair.y;
}

enum class Mode : uint8_t { add, subtract };
typedef float real;

__global__ void typed(double* out, const float4* __restrict__ quads, int8_t small, uint64_t large,
                      real x, bool flag, Mode mode, float3 direction) {
  const double values[] = {quads->w, double(small), double(large >> 60), x, double(flag),
                           double(int(mode)), direction.z};
  for (int k = 0; k < 7; ++k) out[k] = values[k];
}

__global__ void add_one(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x] + 1; }

__global__ void insist(int value) {
  COUNT_IF("before", true);
  assert(value != 3);
}

// The last thread starts a relay, which each thread waits for and passes down.
__global__ void relay(unsigned* baton) {
  const unsigned turn = blockDim.x - 1 - threadIdx.x;
  while (atomicCAS(baton, turn, turn + 1) != turn) {}
}
