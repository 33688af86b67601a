// Integer kernels whose counts follow from arithmetic, and must be the same on every back end.
#include <branchstat.cuh>

__device__ unsigned rank_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ unsigned rank() {
  const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  return block * blockDim.x * blockDim.y * blockDim.z + rank_in_block();
}

__global__ void thirds(unsigned* seen) {
  atomicAdd(seen + rank(), 1);
  if (COUNT_IF("third", rank() % 3 == 0)) COUNT_IF("sixth", rank() % 2 == 0);
  if (rank() % 7 == 0) COUNT_EVENT("seventh", rank());
}

__global__ void return_before_barrier(unsigned n) {
  __shared__ unsigned cells[128];
  if (COUNT_IF("spare", rank() >= n)) return;
  cells[threadIdx.x] = rank();
  __syncthreads();
  COUNT_IF("first_is_visible", cells[0] == blockIdx.x * blockDim.x);
}

__global__ void loops() {
  for (unsigned k = 0; k < 50; ++k) {
    if (COUNT_IF("continue", (k + rank()) % 4 == 0)) continue;
    if (COUNT_IF("break", k > rank() % 23)) break;
  }
}

template <int Divisor, class T>
__device__ bool divisible(T value) {
  return COUNT_IF("divisible", value % Divisor == 0);
}

namespace sieve {
template <class T, int Divisor>
__global__ void mark(T* marks) {
  marks[rank()] = divisible<Divisor>(T(rank())) + divisible<2>(rank());
}
}  // namespace sieve

__device__ __noinline__ unsigned collatz_steps(unsigned n) {
  if (COUNT_IF("reached_one", n == 1)) return 0;
  const unsigned rest = collatz_steps(COUNT_IF("odd", n % 2) ? 3 * n + 1 : n / 2);
  return rest * rest % 1009 + 1;
}

__global__ void recursion(unsigned* out) { out[rank()] = collatz_steps(rank() % 24 + 1); }

__global__ void marathon(unsigned long long laps) {
  for (unsigned long long lap = 0; lap < laps; ++lap) COUNT_IF("lap", lap != 5);
}

constexpr __host__ __device__ int magnitude(int x) { return COUNT_IF("negative", x < 0) ? -x : x; }
static_assert(magnitude(-3) == 3, "a probe is just its condition in a constant expression");

struct Explicit {
  bool value;
  __device__ explicit operator bool() const { return value; }
};

__global__ void evaluation(int* evaluated, const int* null) {
  int conditions = 0, values = 0;
  for (int k = 0; k < 10; ++k) COUNT_IF("once", conditions++ < 3, values++);
  evaluated[0] = conditions;
  evaluated[1] = values;
  evaluated[2] = magnitude(-conditions);
  COUNT_IF("converted", 0.5f);
  COUNT_IF("converted", 1ull << 40);
  COUNT_IF("converted", null);
  COUNT_IF("converted", Explicit{true});
  COUNT_IF("never_true",
           conditions < 0);
  if (conditions < 0) COUNT_IF("never_reached", true);
}

// The recursion above is there to test the portable probe.
#define BRANCHSTAT_ALLOW_PORTABLE
