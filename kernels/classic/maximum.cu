// The largest value of each group and where it is, by atomics. Two of the three versions race.
//
// Element i belongs to group i % groups, so the first `groups` elements head their groups.
#include <branchstat.cuh>
#include <curand_kernel.h>

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Values in steps of 1/8, so that there are ties. In odd groups all are negative.
__global__ void fill(float* values, float* best, int n, int groups, unsigned long long seed) {
  const int i = element();
  if (i >= n) return;
  curandStatePhilox4_32_10_t random;
  curand_init(seed, i, 0, &random);
  values[i] = (curand(&random) % 1000) / 8.f - (i % groups % 2 ? 200 : 50);
  if (i < groups) best[i] = values[i];
}

// atomicMax for floats. It returns the value that was there.
__device__ float raise_to(float* maximum, float value) {
  int* const bits = reinterpret_cast<int*>(maximum);
  int seen = __float_as_int(*maximum), expected;
  do {
    expected = seen;
    seen = atomicCAS(bits, expected, __float_as_int(fmaxf(value, __int_as_float(expected))));
  } while (seen != expected);
  return __int_as_float(seen);
}

// Takes `best` for final while other threads are still raising it.
__global__ void read_early(const float* values, float* best, int* where, int n, int groups) {
  const int i = element(), group = i % groups;
  if (i >= n) return;
  raise_to(&best[group], values[i]);
  if (values[i] == *static_cast<volatile float*>(&best[group])) atomicExch(&where[group], i);
}

// Each step is atomic, but another thread can come between the two.
__global__ void two_steps(const float* values, float* best, int* where, int n, int groups) {
  const int i = element(), group = i % groups;
  if (i >= n) return;
  if (raise_to(&best[group], values[i]) <= values[i]) atomicExch(&where[group], i);
}

// One word holds both, and sorts by value and then by lower index.
__global__ void one_word(const float* values, unsigned long long* words, int n, int groups) {
  const int i = element();
  if (i >= n) return;
  const unsigned bits = __float_as_uint(values[i]);
  const unsigned long long rank = bits >> 31 ? ~bits : bits | 1u << 31;
  atomicMax(&words[i % groups], rank << 32 | ~unsigned(i));
}

__global__ void unpack(const float* values, const unsigned long long* words, float* best, int* where,
                       int groups) {
  const int group = element();
  if (group >= groups) return;
  where[group] = ~unsigned(words[group]);
  best[group] = values[where[group]];
}

// Compares with a plain loop. Of equal values, the first is the right one.
__global__ void verify(const float* values, const float* best, const int* where, int n, int groups) {
  const int group = element();
  if (group >= groups) return;
  int right = group;
  for (int i = group; i < n; i += groups)
    if (values[i] > values[right]) right = i;

  const int given = where[group];
  const float maximum = values[right], at_given = values[given];
  COUNT_IF("wrong_value", best[group] != maximum, group, maximum, best[group]);
  if (!COUNT_IF("wrong_index", at_given != maximum, group, given, at_given, right, maximum))
    COUNT_IF("other_tie", given != right, group, given, right, maximum);
}
