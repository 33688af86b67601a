// The loops that people write in CUDA C++. Prints the microseconds of a small run and of a solver's
// step, and the solver's last value.
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "../kernels/small_run.cu"

constexpr int repeats = 20000;

__global__ void counted_by_hand(float* out, unsigned seed, unsigned long long* hits) {
  const unsigned x = scramble(seed);
  if (is_rare(x)) atomicAdd(hits, 1);
  if (x == 0) out[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

template <class Body>
double microseconds_each(Body body) {
  const auto start = std::chrono::steady_clock::now();
  for (int repeat = 0; repeat < repeats; ++repeat) body(repeat);
  const auto end = std::chrono::steady_clock::now();
  if (cudaDeviceSynchronize() != cudaSuccess) exit(1);
  return std::chrono::duration<double, std::micro>(end - start).count() / repeats;
}

int main() {
  float* out;
  unsigned long long* hits;
  unsigned *next, seed = 0;
  cudaMalloc(&out, 65536 * sizeof *out);
  cudaMalloc(&hits, sizeof *hits);
  cudaMalloc(&next, sizeof *next);

  const auto run = [&](int repeat) {
    unsigned long long count = 0;
    cudaMemcpy(hits, &count, sizeof count, cudaMemcpyHostToDevice);
    counted_by_hand<<<256, 256>>>(out, repeat, hits);
    cudaMemcpy(&count, hits, sizeof count, cudaMemcpyDeviceToHost);
  };
  const auto step = [&](int repeat) {
    solver_step<<<256, 256>>>(next, repeat ? seed : 1);
    cudaMemcpy(&seed, next, sizeof seed, cudaMemcpyDeviceToHost);
  };
  microseconds_each(run);
  const double run_time = microseconds_each(run), step_time = microseconds_each(step);
  printf("%f %f %u\n", run_time, step_time, seed);
}
