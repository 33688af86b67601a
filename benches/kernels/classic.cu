// Streams, a grid-stride loop and two solvers, to time with every way of counting.
#include "workload.cuh"

__global__ void stream1(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(1);
  u32 v = in[thread_index()];
  if (COUNT_IF("site 0", v < cut, v)) v = v * 3 + 1;
  out[thread_index()] = v;
  END_COUNTING();
}

#define MULTIPLE(k) \
  if (COUNT_IF("site " #k, v * (2 * k + 1) < cut, v)) r += k + 1;

__global__ void stream8(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(8);
  u32 v = in[thread_index()], r = v;
  MULTIPLE(0) MULTIPLE(1) MULTIPLE(2) MULTIPLE(3) MULTIPLE(4) MULTIPLE(5) MULTIPLE(6) MULTIPLE(7)
  out[thread_index()] = r;
  END_COUNTING();
}

__global__ void grid_stride(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(1);
  for (int i = thread_index(); i < n / 4; i += gridDim.x * blockDim.x) {
    uint4 v = reinterpret_cast<const uint4*>(in)[i];
    if (COUNT_IF("site 0", v.x < cut, v.x, i)) v.x += 7;
    if (COUNT_IF("site 0", v.y < cut, v.y, i)) v.y += 7;
    if (COUNT_IF("site 0", v.z < cut, v.z, i)) v.z += 7;
    if (COUNT_IF("site 0", v.w < cut, v.w, i)) v.w += 7;
    reinterpret_cast<uint4*>(out)[i] = v;
  }
  END_COUNTING();
}

// Newton on Kepler's equation: the trip count depends on the data.
__global__ void kepler(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(3);
  const u32 word = in[thread_index()];
  const float e = (word & 0xffff) / 65536.f, mean = (word >> 16) * (6.2831853f / 65536.f);
  float x = mean;
  for (int k = 0; k < 40; ++k) {
    float sine, cosine;
    sincosf(x, &sine, &cosine);
    float slope = 1 - e * cosine;
    if (COUNT_IF("flat 0", fabsf(slope) < 1e-3f, e, mean)) slope = 1e-3f;
    float step = (x - e * sine - mean) / slope;
    if (COUNT_IF("long step 1", fabsf(step) > 1, step, k)) step = copysignf(1, step);
    x -= step;
    if (COUNT_IF("converged 2", fabsf(step) < 1e-5f, x, k)) break;
  }
  out[thread_index()] = __float_as_uint(x);
  END_COUNTING();
}

// Heston paths by Euler steps: the variance can go negative.
__global__ void heston(const u32* in, u32* out, int n, u32 cut, u64* totals) {
  BEGIN_COUNTING(2);
  u32 r = mix(thread_index() + 1);
  float v = .04f, x = 0, dt = 1 / 256.f, knocked = 0;
  for (int k = 0; k < 256; ++k) {
    const float u1 = ((r = mix(r + k)) >> 8) * 0x1p-24f + 0x1p-25f;
    const float u2 = ((r = mix(r + 1)) >> 8) * 0x1p-24f;
    const float radius = sqrtf(-2 * __logf(u1));
    const float z1 = radius * __cosf(6.2831853f * u2), z2 = radius * __sinf(6.2831853f * u2);
    const float deviation = sqrtf(v * dt);
    x += -.5f * v * dt + deviation * z1;
    v += 2 * (.04f - v) * dt + .4f * deviation * (-.7f * z1 + .714f * z2);
    if (COUNT_IF("negative 0", v < 0, v, k)) v = -v;
    if (COUNT_IF("knocked 1", x > .1f, x, k)) knocked += dt;
  }
  out[thread_index()] = __float_as_uint(x + knocked);
  END_COUNTING();
}
