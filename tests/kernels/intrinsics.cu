// CUDA's intrinsics, in one thread with zero = 0. Expected values follow from their definitions in
// CUDA's reference and the PTX manual.
#include <branchstat.cuh>

#include "expect.cuh"

__device__ void fast_maths(Opaque v) {
  WITHIN(__expf(v(1.f)), 2.718281828, 1e-5);
  WITHIN(__exp10f(v(0.5f)), 3.162277660, 1e-5);
  WITHIN(__logf(v(2.f)), 0.693147181, 1e-5);
  WITHIN(__log2f(v(10.f)), 3.321928095, 1e-5);
  WITHIN(__log10f(v(2.f)), 0.301029996, 1e-5);
  WITHIN(__sinf(v(1.f)), 0.841470985, 1e-5);
  WITHIN(__cosf(v(1.f)), 0.540302306, 1e-5);
  WITHIN(__tanf(v(1.f)), 1.557407725, 1e-5);
  WITHIN(__powf(v(2.f), v(1.5f)), 2.828427125, 1e-5);
  WITHIN(__fdividef(v(1.f), v(3.f)), 0.333333333, 1e-6);
  float sine, cosine;
  __sincosf(v(2.f), &sine, &cosine);
  WITHIN(sine, 0.909297427, 1e-5);
  WITHIN(cosine, -0.416146837, 1e-5);

  EXACT(__logf(v(0.f)), -INFINITY);
  EXACT(__logf(v(-1.f)), NAN);
  EXACT(__expf(v(100.f)), INFINITY);
  EXACT(__powf(v(-2.f), v(2.f)), NAN);
  EXACT(__powf(v(0.f), v(0.f)), NAN);
  EXACT(__fdividef(v(1e38f), v(2e38f)), 0.f);
  EXACT(__fdividef(v(INFINITY), v(2e38f)), NAN);
  EXACT(__saturatef(v(-3.f)), 0.f);
  EXACT(__saturatef(v(0.25f)), 0.25f);
  EXACT(__saturatef(v(INFINITY)), 1.f);
  EXACT(__saturatef(v(NAN)), 0.f);
}

__device__ void rounding(Opaque v) {
  EXACT(__fadd_rn(v(1.f), v(1e-20f)), 1.f);
  EXACT(__fadd_ru(v(1.f), v(1e-20f)), 0x1.000002p0f);
  EXACT(__fadd_rd(v(-1.f), v(-1e-20f)), -0x1.000002p0f);
  EXACT(__fadd_rz(v(-1.f), v(1e-20f)), -0x1.fffffep-1f);
  EXACT(__fadd_ru(1.f, 1e-20f), 0x1.000002p0f);
  EXACT(__fsub_rd(v(1.f), v(1.f)), -0.f);
  EXACT(__fmul_rz(v(FLT_MAX), v(2.f)), FLT_MAX);
  EXACT(__fmul_ru(v(1e-30f), v(1e-30f)), 0x1p-149f);
  EXACT(__fdiv_rd(v(1.f), v(3.f)), 0x1.555554p-2f);
  EXACT(__frcp_ru(v(3.f)), 0x1.555556p-2f);
  EXACT(__fsqrt_rd(v(2.f)), 0x1.6a09e6p0f);
  EXACT(__fsqrt_ru(v(2.f)), 0x1.6a09e8p0f);
  EXACT(__frsqrt_rn(v(2.f)), 0x1.6a09e6p-1f);
  EXACT(__fmaf_rn(v(0x1.000002p0f), v(0x1.000002p0f), v(-0x1.000004p0f)), 0x1p-46f);
  EXACT(__fmaf_ru(v(1e-20f), v(1e-20f), v(1.f)), 0x1.000002p0f);
  EXACT(__dadd_ru(v(1.), v(1e-200)), 0x1.0000000000001p0);
  EXACT(__dsub_rz(v(1.), v(1e-200)), 0x1.fffffffffffffp-1);
  EXACT(__dmul_rd(v(DBL_MAX), v(2.)), DBL_MAX);
  EXACT(__ddiv_ru(v(1.), v(3.)), 0x1.5555555555556p-2);
  EXACT(__drcp_rd(v(3.)), 0x1.5555555555555p-2);
  EXACT(__dsqrt_rz(v(2.)), 0x1.6a09e667f3bccp0);
  EXACT(__fma_rd(v(1e-200), v(-1e-200), v(1.)), 0x1.fffffffffffffp-1);
  // The mode does not leak into ordinary arithmetic.
  EXACT(v(1.f) - v(1e-20f), 1.f);

  EXACT(__double2float_rz(v(1e300)), FLT_MAX);
  EXACT(__double2float_rd(v(0.1)), 0x1.999998p-4f);
  EXACT(__int2float_rn(v(16777217)), 16777216.f);
  EXACT(__int2float_ru(v(16777217)), 16777218.f);
  EXACT(__uint2float_rz(v(UINT_MAX)), 0x1.fffffep31f);
  EXACT(__ll2float_rd(v(-16777217ll)), -16777218.f);
  EXACT(__ull2float_rd(v(ULLONG_MAX)), 0x1.fffffep63f);
  EXACT(__ll2double_rz(v(LLONG_MAX)), 0x1.fffffffffffffp62);
  EXACT(__ull2double_ru(v(0x8000000000000001ull)), 0x1.0000000000001p63);
  EXACT(__ull2double_rd(v(0ull)), 0.);
  EXACT(__uint2double_rn(v(UINT_MAX)), 4294967295.);
}

__device__ void casts(Opaque v) {
  EXACT(__float2int_rn(v(2.5f)), 2);
  EXACT(__float2int_rn(v(-3.5f)), -4);
  EXACT(__float2int_rz(v(-1.9f)), -1);
  EXACT(__float2int_ru(v(1.1f)), 2);
  EXACT(__float2int_rd(v(-1.1f)), -2);
  EXACT(__float2int_rz(v(2147483648.f)), INT_MAX);
  EXACT(__float2int_rz(v(-INFINITY)), INT_MIN);
  EXACT(__float2uint_rd(v(-0.5f)), 0u);
  EXACT(__float2uint_rn(v(3e9f)), 3000000000u);
  EXACT(__float2uint_ru(v(1e10f)), UINT_MAX);
  EXACT(__float2ll_rn(v(1e19f)), LLONG_MAX);
  EXACT(__float2ull_rz(v(1e20f)), ULLONG_MAX);
  EXACT(__double2int_rn(v(2147483647.5)), INT_MAX);
  EXACT(__double2uint_ru(v(0.1)), 1u);
  EXACT(__double2ll_rd(v(-1e30)), LLONG_MIN);
  EXACT(__double2ull_rn(v(1e19)), 10000000000000000000ull);
  EXACT(__float2int_rn(v(NAN)), 0);
  EXACT(__float2uint_rz(v(NAN)), 0u);
  EXACT(__float2ll_rz(v(NAN)), LLONG_MIN);
  EXACT(__float2ull_rz(v(NAN)), 0x8000000000000000ull);
  EXACT(__double2int_rz(v(double(NAN))), INT_MIN);
  EXACT(__double2uint_rn(v(double(NAN))), 0x80000000u);

  EXACT(__float_as_int(v(1.f)), 0x3f800000);
  EXACT(__float_as_uint(v(-0.f)), 0x80000000u);
  EXACT(__int_as_float(v(0x7f800000)), INFINITY);
  EXACT(__uint_as_float(v(0xc0000000u)), -2.f);
  EXACT(__double_as_longlong(v(1.)), 0x3ff0000000000000ll);
  EXACT(__longlong_as_double(v(1ll)), 0x1p-1074);
  EXACT(__double2hiint(v(0x1.00000ffffffffp0)), 0x3ff00000);
  EXACT(__double2loint(v(0x1.00000ffffffffp0)), -1);
  EXACT(__hiloint2double(v(0x3ff00000), v(-1)), 0x1.00000ffffffffp0);
}

__device__ void integers(Opaque v) {
  EXPECT(__popc(v(0xf0f00001u)) == 9);
  EXPECT(__popcll(v(~0ull)) == 64);
  EXPECT(__clz(v(0)) == 32 && __clz(v(1)) == 31 && __clz(v(-1)) == 0);
  EXPECT(__clzll(v(0ll)) == 64 && __clzll(v(1ll << 40)) == 23);
  EXPECT(__ffs(v(0)) == 0 && __ffs(v(12)) == 3);
  EXPECT(__ffsll(v(LLONG_MIN)) == 64);
  EXACT(__fns(v(0xaaaaaaaau), 3, 1), 3u);
  EXACT(__fns(v(0xaaaaaaaau), 2, 2), 5u);
  EXACT(__fns(v(0xaaaaaaaau), 2, -1), 1u);
  EXACT(__fns(v(0xaaaaaaaau), 2, -2), UINT_MAX);
  EXACT(__fns(v(0xaaaaaaaau), 2, 0), UINT_MAX);
  EXACT(__brev(v(0x12345678u)), 0x1e6a2c48u);
  EXACT(__brevll(v(0x112345678ull)), 0x1e6a2c4880000000ull);
  EXACT(__mulhi(v(-2), v(3)), -1);
  EXACT(__umulhi(v(UINT_MAX), v(UINT_MAX)), 0xfffffffeu);
  EXACT(__mul64hi(v(LLONG_MIN), v(4ll)), -2ll);
  EXACT(__umul64hi(v(~0ull), v(16ull)), 15ull);
  EXACT(__mul24(v(0x01ffffff), v(5)), -5);
  EXACT(__umul24(v(0x01ffffffu), v(2u)), 0x01fffffeu);
  EXACT(__sad(v(-3), v(4), 10), 17u);
  EXACT(__usad(v(1u), v(UINT_MAX), 0), 0xfffffffeu);
  EXACT(__hadd(v(INT_MAX), v(INT_MAX)), INT_MAX);
  EXACT(__hadd(v(-1), v(-2)), -2);
  EXACT(__rhadd(v(-1), v(-2)), -1);
  EXACT(__uhadd(v(UINT_MAX), v(2u)), 0x80000000u);
  EXACT(__urhadd(v(UINT_MAX), v(2u)), 0x80000001u);
  EXACT(__byte_perm(v(0x33221100u), v(0x77665544u), v(0x0527u)), 0x00552277u);
  EXACT(__funnelshift_l(v(0x89abcdefu), v(0x01234567u), v(36u)), 0x12345678u);
  EXACT(__funnelshift_lc(v(0x89abcdefu), v(0x01234567u), v(36u)), 0x89abcdefu);
  EXACT(__funnelshift_r(v(0x89abcdefu), v(0x01234567u), v(36u)), 0x789abcdeu);
  EXACT(__funnelshift_rc(v(0x89abcdefu), v(0x01234567u), v(36u)), 0x01234567u);
// NVRTC 12.0 declares these and does not define them.
#if __CUDA_ARCH__ >= 610 && (defined(BRANCHSTAT_CPU) || __CUDACC_VER_MAJOR__ >= 13)
  EXACT(__dp4a(v(0x01ff0203), v(0x04050607), 100), 132);
  EXACT(__dp4a(v(0x01ff0203u), v(0x04050607u), 100u), 1412u);
  EXACT(__dp2a_lo(v(0x0002ffff), v(0x04050607), 100), 105);
  EXACT(__dp2a_hi(v(0x0002ffffu), v(0x04050607u), 100u), 327783u);
#endif
}

__device__ float4 read_only[2] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
__device__ double written[4];

__device__ void memory_and_clock(int zero) {
  EXACT(__ldg(&read_only[1 + zero]).z, 7.f);
  EXACT(__ldca(&read_only[zero].x), 1.f);
  EXACT(__ldcg(&read_only[zero].y), 2.f);
  EXACT(__ldcs(&read_only[zero].z), 3.f);
  EXACT(__ldlu(&read_only[zero].w), 4.f);
  EXACT(__ldcv(&read_only[1 + zero].x), 5.f);

  double* slots = written + zero;
  __stwb(slots, 1);
  __stcg(slots + 1, 2);
  __stcs(slots + 2, 3);
  __stwt(slots + 3, 4);
  __threadfence();
  EXPECT(slots[0] == 1 && slots[1] == 2 && slots[2] == 3 && slots[3] == 4);

  long long start = clock64(), now = start;
  for (int i = 0; i < 1000000 && now == start; ++i) now = clock64();
  EXPECT(now > start);
}

__global__ void check(int zero) {
  Opaque v{zero};
  fast_maths(v);
  rounding(v);
  casts(v);
  integers(v);
  memory_and_clock(zero);
}
