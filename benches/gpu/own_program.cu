// own_program KERNEL THREADS CUT: prints and records the median seconds of a workload's launch.
// own_program steps CUT: the same for a step of a small kernel with 100 sites.
//
// WORKLOADS names a file of `../kernels`, and KERNELS has `X(name)` for each of its workloads.
#include <algorithm>
#include <branchstat/marks.h>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include WORKLOADS

constexpr int words = 1 << 27, repeats = 21, steps = 20000;

#define ONE(tens, k) \
  if (COUNT_IF("step " #tens #k, v * (20 * tens + 2 * k + 1) * 0x9e3779b1 < cut)) ++hits;
#define DECADE(t) ONE(t, 0) ONE(t, 1) ONE(t, 2) ONE(t, 3) ONE(t, 4) ONE(t, 5) ONE(t, 6) ONE(t, 7) ONE(t, 8) ONE(t, 9)

__global__ void hundred_sites(u32* out, u32 cut) {
  u32 v = thread_index(), hits = 0;
  DECADE(0) DECADE(1) DECADE(2) DECADE(3) DECADE(4) DECADE(5) DECADE(6) DECADE(7) DECADE(8) DECADE(9)
  out[v] = hits;
}

double time_steps(u32* out, u32 cut) {
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    hundred_sites<<<256, 256>>>(out, cut);
    branchstat::next_step();
  }
  cudaDeviceSynchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / steps;
}

int main(int count, char** arguments) {
#define X(name) {#name, name},
  const std::map<std::string, void (*)(const u32*, u32*, int, u32, u64*)> kernels = {KERNELS};
  u32 *in, *out;
  cudaMalloc(&in, 4ull * words), cudaMalloc(&out, 4ull * words);
  fill<<<words / 256, 256>>>(in, words);
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);

  std::vector<double> times;
  for (int turn = 0; turn < (count == 3 ? 3 : repeats); ++turn) {
    if (count == 3) {
      times.push_back(time_steps(out, std::atol(arguments[2])));
      continue;
    }
    float milliseconds;
    cudaEventRecord(start);
    kernels.at(arguments[1])<<<std::atol(arguments[2]) / 256, 256>>>(in, out, words, std::atol(arguments[3]), nullptr);
    cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&milliseconds, start, end);
    times.push_back(milliseconds / 1e3);
  }
  std::sort(times.begin(), times.end());
  branchstat::record("seconds", times[times.size() / 2]);
  std::printf("%g\n", times[times.size() / 2]);
  return cudaGetLastError();
}
