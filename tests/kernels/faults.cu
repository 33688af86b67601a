// Kernels that go wrong when told to.
#include <assert.h>
#include <branchstat.cuh>

enum Trouble { none, bad_address, failed_assert, overlong };

__constant__ unsigned offset;
__device__ unsigned launches;
__device__ const unsigned* table;

__device__ unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 0x45d9f3b;
  return x ^ x >> 16;
}

// Ends by itself within 20 s, in case the machine cannot stop a kernel.
__device__ void dawdle(volatile unsigned* out) {
  for (const long long start = clock64(); clock64() - start < 15'000'000'000;) *out = *out + 1;
}

__global__ void draw(const unsigned* weights, unsigned* out, unsigned seed, int trouble) {
  const unsigned value = mix(seed + threadIdx.x) % 1000;
  out[threadIdx.x] = COUNT_IF("small", value < weights[threadIdx.x], value);
  if (threadIdx.x > 0) return;
  assert(trouble != failed_assert);
  if (trouble == bad_address) out[1ll << 40] = 1;
  if (trouble == overlong) dawdle(out);
}

__global__ void tally(const unsigned* out) { COUNT_IF("set", out[threadIdx.x]); }

// What these leave behind is not the same in another process.
__global__ void stamp(unsigned* times) { times[threadIdx.x] = mix(clock64() + threadIdx.x); }
__global__ void point_at(const unsigned* times) { table = times, launches += 1; }

__global__ void look_up(unsigned seed) {
  COUNT_IF("odd", (table[threadIdx.x] + offset + launches) * (seed | 1) >> 9 & 1);
  __syncthreads();
  if (threadIdx.x == 0) launches += 1;
}
