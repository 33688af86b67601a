// Monte Carlo prices under Heston's model, in which a share's variance v is itself random:
//
//   dS = sqrt(v) S dW,    dv = reversion (long_run_variance - v) dt + vol_of_vol sqrt(v) dZ,
//
// with W and Z correlated. The share starts at 100, the horizon is one year, and interest is zero.
#include <branchstat.cuh>
#include <curand_kernel.h>

// Simulates n paths by Euler's method, and leaves each one's final share price in `prices`.
__global__ void paths(float* prices, int n, int time_steps, float initial_variance,
                      float long_run_variance, float reversion, float vol_of_vol, float correlation,
                      unsigned long long seed) {
  const int path = blockIdx.x * blockDim.x + threadIdx.x;
  if (path >= n) return;

  curandStatePhilox4_32_10_t random;
  curand_init(seed, path, 0, &random);
  const float dt = 1.f / time_steps, independence = sqrtf(1 - correlation * correlation);
  float log_return = 0, v = initial_variance;
  for (int step = 0; step < time_steps; ++step) {
    // The true variance is never negative, but a finite step can overshoot. "Full truncation"
    // keeps the negative value, and uses zero in its place until the drift has brought it back.
    const float usable = COUNT_IF("negative_variance", v < 0, v, path) ? 0 : v;
    const float deviation = sqrtf(usable * dt);
    const float2 shock = curand_normal2(&random);
    log_return += deviation * (correlation * shock.x + independence * shock.y) - usable * dt / 2;
    v += reversion * (long_run_variance - usable) * dt + vol_of_vol * deviation * shock.x;
  }
  prices[path] = 100 * expf(log_return);
}

// Block k leaves in values[k] the mean payoff of a call at strikes[k]. The order of the sum is
// fixed, so a solver that asks twice gets the same answer.
__global__ void calls(double* values, const float* strikes, const float* prices, int n) {
  __shared__ double subtotals[1024];
  const float strike = strikes[blockIdx.x];
  double payoffs = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) payoffs += fmaxf(prices[i] - strike, 0);
  subtotals[threadIdx.x] = payoffs;
  __syncthreads();

  if (threadIdx.x != 0) return;
  for (int thread = 1; thread < blockDim.x; ++thread) payoffs += subtotals[thread];
  values[blockIdx.x] = payoffs / n;
}
