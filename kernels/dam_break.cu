// A dam break in one dimension: the shallow-water equations, with Rusanov's flux and gravity 1.
//
// The time step is fixed from the speed of waves in the reservoir. The flood front is faster than
// those, and the more so the drier the bed is. Alone, the program does one run.
#include <branchstat.cuh>
#include <branchstat/marks.h>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int cells = 1024, iterations = 120;
constexpr float dry = 1e-7f;

struct State {
  float depth, discharge;
};

__device__ State flux(State left, State right) {
  const float u_left = left.discharge / left.depth, u_right = right.discharge / right.depth;
  const float speed = fmaxf(fabsf(u_left) + sqrtf(left.depth), fabsf(u_right) + sqrtf(right.depth));
  const float push_left = left.discharge * u_left + left.depth * left.depth / 2;
  const float push_right = right.discharge * u_right + right.depth * right.depth / 2;
  return {(left.discharge + right.discharge - speed * (right.depth - left.depth)) / 2,
          (push_left + push_right - speed * (right.discharge - left.discharge)) / 2};
}

__global__ void advance(const State* now, State* next, float dt) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x;
  const State here = now[cell];
  const State in = flux(now[max(cell - 1, 0)], here), out = flux(here, now[min(cell + 1, cells - 1)]);
  State then = {here.depth + dt * (in.depth - out.depth), here.discharge + dt * (in.discharge - out.discharge)};
  const float courant = dt * (fabsf(here.discharge / here.depth) + sqrtf(here.depth));
  if (COUNT_IF("negative depth", then.depth < 0, cell, then.depth, courant)) then = {dry, 0};
  next[cell] = then;
}

double setting(const char* name, double otherwise) {
  return std::getenv(name) ? std::atof(std::getenv(name)) : otherwise;
}

int main() {
  State *now, *next;
  if (cudaMalloc(&now, cells * sizeof(State)) || cudaMalloc(&next, cells * sizeof(State))) return 1;
  while (branchstat::next_run()) {
    std::mt19937 random(setting("BRANCHSTAT_SEED32", 1));
    const float bed = std::pow(10, -4 * (random() / 4294967296.0));
    branchstat::record("bed", bed);
    std::vector<State> water(cells, {bed, 0});
    std::fill_n(water.begin(), cells / 2, State{1, 0});
    cudaMemcpy(now, water.data(), cells * sizeof(State), cudaMemcpyHostToDevice);

    for (int iteration = 0; iteration < iterations; ++iteration) {
      advance<<<cells / 256, 256>>>(now, next, setting("BRANCHSTAT_PARAM_dt", 0.5));
      std::swap(now, next);
      branchstat::next_step();
    }
    if (cudaMemcpy(water.data(), now, cells * sizeof(State), cudaMemcpyDeviceToHost)) return 1;
    std::printf("depth at the dam: %g\n", water[cells / 2].depth);
  }
}
