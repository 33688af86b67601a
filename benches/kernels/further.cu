// Kernels of other shapes, to time against counters for each block.
#include "workload.cuh"

// The lambda lets a hand-written counter reach its closing barrier after a `return`.
__global__ void guarded(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(3);
  [&] {
    if (thread_index() >= n - 100) return;
    const u32 v = in[thread_index()];
    if (COUNT_IF("invalid 0", v < cut, v)) return;
    float x = v * 0x1p-32f - 0.001f;
    if (COUNT_IF("negative 1", x < 0, x)) x = 0;
    x = sqrtf(x);
    if (COUNT_IF("saturated 2", x > 0.99f, x)) x = 0.99f;
    out[thread_index()] = __float_as_uint(x);
  }();
  END_COUNTING();
}

// Eight sweeps of limited diffusion over a tile.
__global__ void stencil(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(2);
  __shared__ float tile[258];
  const int own = threadIdx.x + 1;
  float u = in[thread_index()] * 0x1p-32f;
  if (threadIdx.x < 2) tile[threadIdx.x * 257] = 0.5f;
  for (int sweep = 0; sweep < 8; ++sweep) {
    tile[own] = u;
    __syncthreads();
    float flux = tile[own - 1] - 2 * u + tile[own + 1];
    if (COUNT_IF("limited 0", fabsf(flux) > 1.5f, flux, sweep)) flux = copysignf(1.5f, flux);
    u += 0.52f * flux;
    if (COUNT_IF("undershoot 1", u < 0, u, sweep)) u = 0;
    __syncthreads();
  }
  out[thread_index()] = __float_as_uint(u);
  END_COUNTING();
}

// Repeated elimination on a 10 by 10 matrix that lives in registers.
__global__ void many_registers(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(2);
  constexpr int size = 10;
  float a[size][size];
  u32 r = in[thread_index()];
#pragma unroll
  for (int cell = 0; cell < size * size; ++cell)
    a[cell / size][cell % size] = (r = r * 1664525 + 1013904223) * 0x1p-31f - 1;
  for (int pass = 0; pass < n >> 24; ++pass) {
#pragma unroll
    for (int k = 0; k < size; ++k) {
      if (COUNT_IF("small pivot 0", fabsf(a[k][k]) < 1e-3f, a[k][k], k)) a[k][k] = 1;
#pragma unroll
      for (int row = k + 1; row < size; ++row) {
        float factor = __fdividef(a[row][k], a[k][k]);
        if (COUNT_IF("growth 1", fabsf(factor) > 50, factor)) factor = 1;
        a[row][k] = factor;
#pragma unroll
        for (int column = k + 1; column < size; ++column) a[row][column] -= factor * a[k][column];
      }
    }
  }
  float trace = 0;
#pragma unroll
  for (int k = 0; k < size; ++k) trace += a[k][k];
  out[thread_index()] = __float_as_uint(trace);
  END_COUNTING();
}

#define MIXED(k) \
  if (COUNT_IF("site " #k, (v = mix(v)) < cut, v)) r += v;
#define TEN(t) \
  MIXED(t##0) MIXED(t##1) MIXED(t##2) MIXED(t##3) MIXED(t##4) MIXED(t##5) MIXED(t##6) MIXED(t##7) \
  MIXED(t##8) MIXED(t##9)

__global__ void sites64(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(64);
  u32 v = in[thread_index()], r = 0;
  TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) MIXED(60) MIXED(61) MIXED(62) MIXED(63)
  out[thread_index()] = r;
  END_COUNTING();
}

__device__ __noinline__ float larger_root(float b, float c) {
  const float discriminant = b * b - 4 * c;
  if (COUNT_IN_FUNCTION(2, "complex 0", discriminant < 0, b, c)) return -b / 2;
  const float root = (sqrtf(discriminant) - b) / 2;
  return COUNT_IN_FUNCTION(2, "tiny 1", fabsf(root) < 1e-3f, root) ? 0 : root;
}

__global__ void not_inlined(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(2);
  u32 r = in[thread_index()];
  float sum = 0;
  for (int k = 0; k < n >> 21; ++k) {
    r = mix(r + k);
    sum += larger_root((r >> 16) * 0x1p-13f - 4, (r & 0xffff) * 0x1p-15f - 1);
  }
  out[thread_index()] = __float_as_uint(sum);
  END_COUNTING();
}

#ifdef COUNTER
#undef COUNT_IF
#define COUNT_IF(...) COUNT_IN_FUNCTION(7, __VA_ARGS__)
#endif
#include "../../kernels/nist_fit.cu"

// From NIST's Rat43.dat.
__constant__ double times[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
__constant__ double weights[] = {16.08,  33.83,  65.80,  97.20,  191.55, 326.20, 386.87, 520.53,
                                 590.03, 651.92, 724.93, 699.56, 689.96, 637.56, 717.41};

__global__ void nist_fit(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(7);
  u32 r = in[thread_index()];
  double b[] = {700, 5, 0.75, 1.3};
  for (double& start : b) start *= exp((r = mix(r)) * 0x1p-30 - 2);
  out[thread_index()] = __float_as_uint(levenberg_marquardt<Rat43>(times, weights, 15, b, 50));
  END_COUNTING();
}
