// The workloads of classic.cu as uncounted OpenMP loops. Given a workload, its threads and its
// threshold, prints the median seconds. With -DCHECK it counts instead, and prints hits and visits.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#define BRANCHSTAT_CUH
#ifdef CHECK
unsigned long long hits, visits;
#define BRANCHSTAT_PROBE(kind, name, condition) (++visits, (condition) && ++hits)
#else
#define BRANCHSTAT_PROBE(kind, name, condition) (condition)
#endif

#define __global__ static inline
#define __constant__
#define __device__
#define __forceinline__ inline
#define __logf logf
#define __cosf cosf
#define __sinf sinf
// A kernel is the body of the loop, and is given the loop's index as `n`.
#define thread_index() n
struct uint4 {
  unsigned x, y, z, w;
} gridDim, blockDim;

inline unsigned __float_as_uint(float real) {
  unsigned bits;
  memcpy(&bits, &real, sizeof bits);
  return bits;
}

#include "../kernels/classic.cu"

template <auto body>
double seconds(int threads, u32 cut) {
  std::vector<u32> in(threads), out(threads);
  for (int i = 0; i < threads; ++i) fill(in.data(), i);
  std::vector<double> times(REPEATS);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
#pragma omp parallel for
    for (int i = 0; i < threads; ++i) body(in.data(), out.data(), i, cut, nullptr);
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    asm volatile("" ::"r"(out.data()) : "memory");
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int main(int, char** arguments) {
  const std::string name = arguments[1];
  const auto run = name == "stream1"   ? seconds<stream1>
                   : name == "stream8" ? seconds<stream8>
                   : name == "kepler"  ? seconds<kepler>
                                       : seconds<heston>;
  [[maybe_unused]] const double time = run(std::stoi(arguments[2]), std::stoul(arguments[3]));
#ifdef CHECK
  printf("%llu %llu\n", hits, visits);
#else
  printf("%f\n", time);
#endif
}
